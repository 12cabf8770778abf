//! What Stoker's generated code runs on: the code space, stores and their objects, the collector, traps and unwinding.
//!
//! This crate holds nearly all of Stoker's `unsafe`. Its interface is safe but for [`LoadedModule::install`], where it
//! has to trust a compiler. Values cross that interface as [`Bits`], which are checked on the way in.
//!
//! It is internal to Stoker, and makes no promise of stability.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("Stoker runs on x86-64 Linux only");

mod activation;
mod builtins;
mod code;
mod contexts;
mod error;
mod exception;
mod exits;
mod file;
mod func;
mod global;
mod heap;
mod hooks;
mod host;
mod ids;
mod image;
mod imports;
mod instance;
mod interrupt;
mod lease;
mod libcalls;
mod mapping;
mod memory;
mod passage;
mod quota;
mod segments;
mod signals;
mod stack;
mod store;
mod stubs;
mod table;
mod tally;
mod template;
mod types;
mod walk;

pub use code::{CodeKind, LoadedModule};
pub use contexts::{CallTree, Context, MAX_CONTEXT_DEPTH, MAX_CONTEXTS};
pub use error::{BoxError, Cause, Error, Failure};
pub use file::read_file;
pub use func::Typed;
pub use heap::{HeapOptions, MAX_HEAP_LIMIT};
pub use host::{HostCall, HostFunc};
pub use ids::{Extern, FuncId, GlobalId, InstanceId, MemoryId, TableId, TagId};
pub use imports::Import;
pub use instance::Slots;
pub use interrupt::{Interrupts, Requests};
pub use passage::{Bits, Passage, Places, Values};
pub use store::{Activity, Driver, Host, Resume, Store, StoreOptions};
pub use tally::{CallCount, Operand};
pub use types::TypeRegistry;
pub use walk::{BACKTRACE_FRAMES, Frame};

/// Takes a lock whose data stays consistent even if a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
