//! All that calls the kernel or the C library. Another system is another folder with the same names in it.

mod linux;

pub(crate) use self::linux::*;
pub use self::linux::{ExitingAllocator, raise_alarm_after, read_file};
