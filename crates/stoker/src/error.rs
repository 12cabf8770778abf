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

impl CompileError {
    /// Names the module if it is in a component, where an offset alone says little. An unsupported feature keeps its own error.
    pub fn in_module(self, module: &stoker_module::Module) -> Self {
        let Self::Invalid(cause) = &self else { return self };
        let feature = cause.downcast_ref().and_then(stoker_module::Error::unsupported_feature);
        match module.name_in_component().filter(|_| feature.is_none()) {
            Some(name) => Self::Invalid(format!("in the core module {name:?}: {cause}").into()),
            None => self,
        }
    }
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
