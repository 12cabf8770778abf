//! Why a function was not compiled.

use std::fmt;

/// Why a function was not compiled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The function is invalid, or passes one of Stoker's limits.
    Module(stoker_module::Error),
    /// The function is valid, and should stay in the code that it has.
    Refused(Refusal),
}

macro_rules! refusals {
    ($($variant:ident = $name:literal, $message:literal;)*) => {
        /// A reason for refusing a valid function.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Refusal {
            $(#[doc = $message] $variant,)*
        }

        impl Refusal {
            /// Every reason, each at the index that is its number.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// One word for it, as in the counter `compile/failed/<name>`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }

        impl fmt::Display for Refusal {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $message,)*
                })
            }
        }
    };
}

refusals! {
    TooLarge = "size", "the function is too large";
    TooTangled = "tangled", "optimising the function would take too long for its size";
    FrameTooLarge = "frame", "the function's frame is too large";
    UnsuitableLoop = "loop", "no reachable loop begins at that offset";
    BackEndFailed = "backend", "Cranelift could not compile the function";
}

impl From<stoker_module::Error> for Error {
    fn from(error: stoker_module::Error) -> Self {
        Self::Module(error)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Module(error) => error.fmt(f),
            Self::Refused(refusal) => refusal.fmt(f),
        }
    }
}

impl std::error::Error for Error {}
