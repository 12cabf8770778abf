//! Why a function was not compiled.

/// Why a function was not compiled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The function is invalid, or passes one of Stoker's limits.
    #[error(transparent)]
    Module(#[from] stoker_module::Error),
    /// The function is valid, and should stay in the code that it has.
    #[error(transparent)]
    Refused(#[from] Refusal),
}

macro_rules! refusals {
    ($($variant:ident = $name:literal, $message:literal;)*) => {
        /// A reason for refusing a valid function.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
        pub enum Refusal {
            $(#[doc = $message] #[error($message)] $variant,)*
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
    };
}

refusals! {
    TooLarge = "size", "the function is too large";
    TooTangled = "tangled", "optimising the function would take too long for its size";
    FrameTooLarge = "frame", "the function's frame is too large";
    UnsuitableLoop = "loop", "no reachable loop begins at that offset";
    BackEndFailed = "backend", "Cranelift could not compile the function";
}
