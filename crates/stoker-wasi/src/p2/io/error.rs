//! The ways a stream can fail.

use std::error::Error as StdError;
use std::fmt;

use stoker::component::ResourceTableError;

/// The resource `wasi:io/error.error`: why a stream failed.
#[derive(Debug)]
pub struct IoError(Box<dyn StdError + Send + Sync>);

impl IoError {
    /// Wraps any error. The guest can read its text.
    pub fn new(error: impl StdError + Send + Sync + 'static) -> Self {
        Self(Box::new(error))
    }

    /// The error inside, if it is an `E`. This serves functions such as `filesystem-error-code`.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        self.0.downcast_ref()
    }
}

impl fmt::Display for IoError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The result of an operation on a stream. After any error, the stream is dropped and the guest finds it closed.
pub type StreamResult<T> = Result<T, StreamError>;

/// Why an operation on a stream did not succeed.
#[derive(Debug)]
pub enum StreamError {
    /// An input has ended, or an output takes no more.
    Closed,
    /// It failed, for a reason that the guest may ask for.
    LastOperationFailed(IoError),
    /// The guest's run ends with this error.
    Trap(stoker::Error),
}

impl From<stoker::Error> for StreamError {
    fn from(error: stoker::Error) -> Self {
        Self::Trap(error)
    }
}

impl From<ResourceTableError> for StreamError {
    fn from(error: ResourceTableError) -> Self {
        Self::Trap(error.into())
    }
}
