//! How the runtime fails.

use std::io;

use stoker_abi::Trap;
use stoker_module::{ExternType, ValType};

use crate::Bits;

/// An error of the host's, or of a compiler's.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why the runtime refused a request.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("cannot allocate {what}: {cause}")]
    Allocation { what: &'static str, cause: io::Error },
    #[error("a {what} of {size} {unit} is larger than the limit of {limit}")]
    TooLarge { what: &'static str, size: u64, unit: &'static str, limit: u64 },
    #[error("{what} would take {size} bytes, which is over the limit of {limit}")]
    OverQuota { what: &'static str, size: u64, limit: u64 },
    #[error("the module's machine code is larger than its code space")]
    CodeSpaceFull,
    #[error("cannot run machine code safely without `membarrier` and its `SYNC_CORE`, which a sandbox may refuse: {0}")]
    NoMembarrier(io::Error),
    #[error("incompatible import type for {module:?} {name:?}: expected {expected}, found {found}")]
    ImportType { module: String, name: String, expected: Box<ExternType>, found: Box<ExternType> },
    #[error("expected {expected} {what}, found {found}")]
    Arity { what: &'static str, expected: usize, found: usize },
    #[error("expected a value of type {0}")]
    ValueType(ValType),
    #[error("{0}")]
    Limits(&'static str),
    #[error("the reference has been released")]
    Released,
    #[error("the global is immutable")]
    Immutable,
    #[error("the module and the store belong to different engines")]
    ForeignEngine,
    #[error(transparent)]
    Module(#[from] stoker_module::Error),
    #[error(transparent)]
    Trap(#[from] Trap),
}

impl Error {
    pub(crate) fn allocating(what: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Allocation { what, cause }
    }
}

/// What ended a call early.
#[derive(Debug)]
pub enum Cause {
    /// The guest trapped.
    Trap(Trap),
    /// An exception was thrown, by a guest that did not catch it or by a host function. The host sees a handle for it.
    Exception(Bits),
    /// The runtime could not do what the guest needed.
    Runtime(Error),
    /// A host function or a compiler gave an error.
    Error(BoxError),
}

impl From<Trap> for Cause {
    fn from(trap: Trap) -> Self {
        Self::Trap(trap)
    }
}

impl From<Error> for Cause {
    fn from(error: Error) -> Self {
        match error {
            Error::Trap(trap) => Self::Trap(trap),
            other => Self::Runtime(other),
        }
    }
}

/// A guest function that is, or was, under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Its module's number in the store.
    pub module: usize,
    /// The offset in that module of the instruction under way.
    pub position: u32,
    /// Whether it is in optimised code.
    pub optimized: bool,
}

/// A call that ended early, and the frames that it abandoned.
#[derive(Debug)]
pub struct Failure {
    /// What happened.
    pub cause: Cause,
    /// The innermost frames, from the inside out.
    pub frames: Vec<Frame>,
    /// How many frames there were in all.
    pub depth: usize,
}

impl<C: Into<Cause>> From<C> for Failure {
    fn from(cause: C) -> Self {
        Self { cause: cause.into(), frames: Vec::new(), depth: 0 }
    }
}

// The quick ways in and out box their errors, so that their results fit a register.

impl From<Error> for Box<Cause> {
    #[cold]
    fn from(error: Error) -> Self {
        Self::new(error.into())
    }
}

impl From<Error> for Box<Failure> {
    #[cold]
    fn from(error: Error) -> Self {
        Self::new(error.into())
    }
}
