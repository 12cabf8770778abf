//! Why a module is refused.

use std::fmt;

use wasmparser::WasmFeatures;

/// What Stoker implements: WebAssembly 3.0, which `wasmparser` takes to include threads.
pub(crate) const FEATURES: WasmFeatures = WasmFeatures::WASM3.difference(WasmFeatures::THREADS);

/// What it does not, by the names that users know.
const MISSING_FEATURES: &[(WasmFeatures, &str)] = &[
    (WasmFeatures::LEGACY_EXCEPTIONS, "legacy exceptions"),
    (WasmFeatures::THREADS, "threads"),
    (WasmFeatures::SHARED_EVERYTHING_THREADS, "shared-everything threads"),
    (WasmFeatures::STACK_SWITCHING, "stack switching"),
    (WasmFeatures::WIDE_ARITHMETIC, "wide arithmetic"),
];

/// A fault in a module, and where it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<(Cause, u64)>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Cause {
    Invalid(String),
    Unsupported(&'static str),
    Limit(String),
}

/// The result of reading a module.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// The module needs a feature that Stoker lacks.
    pub fn unsupported(feature: &'static str, offset: u64) -> Self {
        Self(Box::new((Cause::Unsupported(feature), offset)))
    }

    pub(crate) fn invalid(message: impl Into<String>, offset: u64) -> Self {
        Self(Box::new((Cause::Invalid(message.into()), offset)))
    }

    /// The module may be valid, but `message` says which of Stoker's limits it passes.
    pub fn limit(message: impl Into<String>, offset: u64) -> Self {
        Self(Box::new((Cause::Limit(message.into()), offset)))
    }

    /// The feature that the module needs and Stoker lacks, if that is the fault.
    pub fn unsupported_feature(&self) -> Option<&'static str> {
        match self.0.0 {
            Cause::Unsupported(feature) => Some(feature),
            _ => None,
        }
    }
}

impl From<wasmparser::Error> for Error {
    #[cold]
    fn from(error: wasmparser::Error) -> Self {
        let missing = error.missing_wasm_feature().unwrap_or(WasmFeatures::empty());
        match MISSING_FEATURES.iter().find(|(feature, _)| missing.contains(*feature)) {
            Some((_, name)) => Self::unsupported(name, error.offset()),
            None => Self::invalid(error.message(), error.offset()),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (cause, offset) = &*self.0;
        match cause {
            Cause::Invalid(message) => write!(f, "invalid module at offset {offset:#x}: {message}"),
            Cause::Unsupported(feature) => write!(f, "unsupported feature at offset {offset:#x}: {feature}"),
            Cause::Limit(message) => write!(f, "limit exceeded at offset {offset:#x}: {message}"),
        }
    }
}

impl std::error::Error for Error {}
