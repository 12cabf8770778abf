//! Why a function cannot be given code. The API's [`Error`](crate::Error) is made from this.

use stoker_runtime::BoxError;

pub(crate) type Result<T, E = CompileError> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) enum CompileError {
    /// The module is at fault.
    Invalid(BoxError),
    /// Something is larger than a limit, or there is no memory for it.
    Resource(BoxError),
}

impl From<stoker_module::Error> for CompileError {
    fn from(error: stoker_module::Error) -> Self {
        Self::Invalid(error.into())
    }
}

impl From<stoker_runtime::Error> for CompileError {
    fn from(error: stoker_runtime::Error) -> Self {
        Self::Resource(error.into())
    }
}
