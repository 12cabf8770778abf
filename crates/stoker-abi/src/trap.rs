//! The reasons for which a guest is stopped.

use std::fmt;

macro_rules! traps {
    ($($name:ident = $message:literal,)*) => {
        /// Why a guest was stopped.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Trap {
            $(#[doc = $message] $name,)*
        }

        impl Trap {
            /// Every trap, each at the index that is its number.
            #[doc(hidden)]
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }

        impl fmt::Display for Trap {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$name => $message,)*
                })
            }
        }
    };
}

traps! {
    Unreachable = "unreachable instruction executed",
    MemoryOutOfBounds = "out of bounds memory access",
    TableOutOfBounds = "out of bounds table access",
    UndefinedElement = "undefined element: out of bounds table access",
    UninitializedElement = "uninitialized element",
    SignatureMismatch = "indirect call type mismatch",
    NullReference = "null reference",
    NullFunction = "null function reference",
    NullStruct = "null structure reference",
    NullArray = "null array reference",
    NullI31 = "null i31 reference",
    NullException = "null exception reference",
    CastFailure = "cast failure",
    ArrayOutOfBounds = "out of bounds array access",
    HeapExhausted = "out of memory: the heap has reached its limit",
    DivisionByZero = "integer divide by zero",
    IntegerOverflow = "integer overflow",
    InvalidConversion = "invalid conversion to integer",
    StackOverflow = "call stack exhausted",
    OutOfFuel = "all fuel consumed",
    Interrupted = "interrupted",
    UnalignedAtomic = "unaligned atomic",
    UnsharedWait = "expected shared memory",
}

impl std::error::Error for Trap {}
