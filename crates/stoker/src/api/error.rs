//! The one error type of the API.

use std::fmt;

use stoker_runtime::{BoxError, Cause, Failure};

use super::store::StoreId;
use crate::error::CompileError;
use crate::{Backtrace, ExnRef, Module, Trap};

/// The result of an operation that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The broad reason for an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A module or a component cannot be read, is malformed or invalid, or needs a feature that Stoker lacks.
    Module,
    /// An import is missing, or has the wrong type.
    Link,
    /// The guest trapped. [`Error::trap`] says how, unless it broke a rule of the component model.
    Trap,
    /// An exception was thrown and not caught. [`Error::exception`] gives it.
    Exception,
    /// The guest asked to end. [`Error::exit_status`] gives its status.
    Exit,
    /// A host function failed.
    Host,
    /// Memory or address space ran out, or something is larger than a limit.
    Resource,
    /// The API was given a value of the wrong type or size, or an index out of bounds,
    /// or asked for something that was not configured.
    Usage,
}

/// Why an operation failed. Its text may quote a module, and so hold any character.
pub struct Error(Box<Inner>);

struct Inner {
    kind: ErrorKind,
    cause: BoxError,
    backtrace: Option<Backtrace>,
}

#[derive(Debug, thiserror::Error)]
#[error("the program exited with status {0}")]
struct Exit(i32);

#[derive(Debug, thiserror::Error)]
#[error("uncaught exception{}", tag.as_ref().map(|name| format!(" with the tag {name:?}")).unwrap_or_default())]
struct Thrown {
    exception: ExnRef,
    tag: Option<String>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, cause: impl Into<BoxError>) -> Self {
        Self(Box::new(Inner { kind, cause: cause.into(), backtrace: None }))
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message.into())
    }

    /// For a host function to return: it ends the guest's call with an error of the host's own.
    pub fn host(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::new(ErrorKind::Host, cause)
    }

    /// For a host function to return: it ends the program, as `proc_exit` does.
    pub fn exit(status: i32) -> Self {
        Self::new(ErrorKind::Exit, Exit(status))
    }

    /// For a host function to return: it throws an exception, which the guest that called the function may catch.
    ///
    /// Passing on the error of a call that ended with an exception does the same.
    pub fn throw(exception: ExnRef) -> Self {
        Self::new(ErrorKind::Exception, Thrown { exception, tag: None })
    }

    /// The broad reason.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The trap, if the guest trapped.
    pub fn trap(&self) -> Option<Trap> {
        self.downcast_ref().copied()
    }

    /// The exception, if one was not caught. It stays in the heap until its handle is released.
    pub fn exception(&self) -> Option<ExnRef> {
        self.downcast_ref().map(|thrown: &Thrown| thrown.exception)
    }

    /// The guest's status, if it exited.
    pub fn exit_status(&self) -> Option<i32> {
        self.downcast_ref().map(|exit: &Exit| exit.0)
    }

    /// The name of the feature that a module needs and Stoker lacks, if that is the reason.
    pub fn unsupported_feature(&self) -> Option<&'static str> {
        self.downcast_ref::<stoker_module::Error>()?.unsupported_feature()
    }

    /// The underlying error, if it is an `E`, such as one that was given to [`host`](Self::host).
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.0.cause.downcast_ref()
    }

    /// The guest's frames, if there were any when this happened.
    pub fn backtrace(&self) -> Option<&Backtrace> {
        self.0.backtrace.as_ref()
    }

    #[cfg(feature = "component")]
    pub(crate) fn with_backtrace_of(mut self, other: Self) -> Self {
        self.0.backtrace = other.0.backtrace;
        self
    }

    /// Recovers an error that has unwound a guest. One that has crossed several keeps its innermost backtrace,
    /// to which a component adds its own frames.
    #[cold]
    pub(crate) fn unwound(store: &stoker_runtime::Store, modules: &[Module], failure: Failure) -> Self {
        let backtrace = Backtrace::new(modules, &failure.frames, failure.depth);
        let mut error = match failure.cause {
            Cause::Exception(handle) => {
                let tag = store.exception_tag(handle).ok().and_then(|tag| store.tag_name(tag));
                Self::new(
                    ErrorKind::Exception,
                    Thrown { exception: ExnRef(StoreId(store.id()).tag(handle as u64)), tag },
                )
            }
            Cause::Trap(trap) => trap.into(),
            Cause::Runtime(error) => error.into(),
            Cause::Error(other) => other.downcast::<Self>().map_or_else(Self::host, |ours| *ours),
        };
        error.0.backtrace = Backtrace::joined(error.0.backtrace.take(), backtrace);
        error
    }

    /// Another store's exception is only an error in this one.
    #[cold]
    pub(crate) fn into_cause(self, store: StoreId) -> Box<Cause> {
        Box::new(match self.exception().filter(|exception| exception.0.belongs_to(store)) {
            Some(exception) => Cause::Exception(exception.bits(store)),
            None => Cause::Error(Box::new(self)),
        })
    }
}

impl From<Trap> for Error {
    fn from(trap: Trap) -> Self {
        Self::new(ErrorKind::Trap, trap)
    }
}

#[doc(hidden)]
impl From<stoker_module::Error> for Error {
    fn from(error: stoker_module::Error) -> Self {
        Self::new(ErrorKind::Module, error)
    }
}

#[doc(hidden)]
impl From<stoker_runtime::Error> for Error {
    fn from(error: stoker_runtime::Error) -> Self {
        use stoker_runtime::Error::*;
        let kind = match error {
            Trap(trap) => return trap.into(),
            Module(error) => return error.into(),
            Allocation { .. } | TooLarge { .. } | OverQuota { .. } | CodeSpaceFull | NoMembarrier(_) => {
                ErrorKind::Resource
            }
            ImportType { .. } | Arity { .. } => ErrorKind::Link,
            ValueType(_) | Limits(_) | Released | Immutable | ForeignEngine => ErrorKind::Usage,
        };
        Self::new(kind, error)
    }
}

#[doc(hidden)]
impl From<CompileError> for Error {
    fn from(error: CompileError) -> Self {
        match error {
            CompileError::Invalid(cause) => Self::new(ErrorKind::Module, cause),
            CompileError::Resource(cause) => Self::new(ErrorKind::Resource, cause),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.cause.fmt(f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())?;
        self.backtrace().map_or(Ok(()), |backtrace| write!(f, "\n{backtrace}"))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.source()
    }
}
