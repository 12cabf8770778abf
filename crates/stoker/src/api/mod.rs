//! What users name.

mod backtrace;
mod binary;
mod config;
mod context;
mod engine;
mod error;
mod externs;
mod func;
mod instance;
mod interrupt;
mod linker;
mod module;
mod notice;
mod reference;
mod source_lines;
mod store;
mod threads;
mod typed;
mod value;

pub use self::backtrace::{Backtrace, Frame};
pub use self::binary::{Binary, read_module};
pub use self::config::{Config, Tier};
pub use self::context::{AsContext, Caller};
pub use self::engine::Engine;
pub use self::error::{Error, ErrorKind, Result};
pub use self::externs::{Extern, Global, Memory, Table};
pub use self::func::Func;
pub use self::instance::Instance;
pub use self::interrupt::InterruptHandle;
pub use self::linker::{Definition, InstancePre, Linker};
pub use self::module::Module;
pub use self::notice::Notice;
pub use self::reference::{AnyRef, ExnRef, ExternRef, Tag};
pub use self::source_lines::SourceLine;
pub use self::store::Store;
pub use self::threads::{ProfileGroup, SharedMemory, SharedMemoryHandle, ThreadGroup};
pub use self::typed::{IntoFunc, TypedFunc, WasmList, WasmResults, WasmTy};
pub use self::value::Val;
#[cfg(feature = "component")]
pub(crate) use self::{
    context::Parts,
    func::run_host,
    store::{State, StoreId, Stored},
};
