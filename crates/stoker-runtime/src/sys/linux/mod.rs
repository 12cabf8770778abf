//! Linux: mappings, files and signals. What also depends on the processor is in a folder for that.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod alarm;
mod allocator;
mod bell;
mod file;
mod growable;
mod huge;
mod mapping;
mod membarrier;
mod memfd;
mod pagemap;
mod sampling;
mod signals;
#[cfg(target_arch = "x86_64")]
mod x64;

pub(crate) use libc::{memmove, memset};

#[cfg(target_arch = "aarch64")]
use self::aarch64 as processor;
pub(crate) use self::alarm::on_signal;
pub use self::alarm::raise_alarm_after;
pub use self::allocator::ExitingAllocator;
pub(crate) use self::bell::Bell;
pub use self::file::read_file;
pub(crate) use self::growable::Growable;
pub(crate) use self::mapping::{Advice, HUGE_PAGE, Mapping, address_space, table_with_capacity};
pub(crate) use self::membarrier::{refetch_in_all_threads, register_for_refetching};
pub(crate) use self::memfd::sealed_file;
pub(crate) use self::pagemap::private_pages;
pub(crate) use self::processor::{FrameRegisters, page_size};
pub(crate) use self::sampling::{Samples, Timer, block_samples, cpu_time, handle_samples, wall_time};
pub(crate) use self::signals::{Faults, handle_faults};
#[cfg(target_arch = "x86_64")]
use self::x64 as processor;

/// The error of a system call that returns a negative number for one.
fn check(result: libc::c_int) -> std::io::Result<libc::c_int> {
    if result < 0 { Err(std::io::Error::last_os_error()) } else { Ok(result) }
}
