//! The ways to break a rule of the canonical ABI.

use crate::{Error, ErrorKind};

/// A rule of the canonical ABI that was broken. It is the [cause](Error::downcast_ref) of an error whose kind is
/// [`ErrorKind::Trap`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum AbiTrap {
    #[error("unaligned pointer: {what} at {address:#x} must be aligned to {align} bytes")]
    Unaligned { what: &'static str, address: u32, align: u32 },
    #[error("pointer out of bounds: {what} of {size} bytes at {address:#x} passes the end of memory")]
    OutOfBounds { what: &'static str, address: u32, size: u64 },
    #[error("a string or a list of {0} bytes is too long: the canonical ABI allows less than 256 MiB")]
    TooLong(u64),
    #[error("{0:#x} is not a valid char")]
    InvalidChar(u32),
    #[error("a string is not valid {0}")]
    InvalidString(&'static str),
    #[error("invalid discriminant {found} for a type with {cases} cases")]
    InvalidDiscriminant { found: u32, cases: usize },
    #[error("unknown handle index {0}")]
    UnknownHandle(u32),
    #[error("handle index {0} is of another resource type")]
    WrongHandleType(u32),
    #[error("handle index {0} cannot be dropped or given away while it is lent")]
    HandleIsLent(u32),
    #[error("handle index {0} is borrowed, so it cannot be given away")]
    HandleIsBorrowed(u32),
    #[error("a function returned without dropping the handles that it had borrowed")]
    BorrowsRemain,
    #[error("cannot leave component instance during its realloc or post-return function")]
    CannotLeave,
    #[error("cannot enter component instance while a call of it is under way")]
    CannotEnter,
    #[error("cannot enter component instance, since an earlier call of it failed")]
    Poisoned,
    #[error("uncaught exception: none may cross a component's boundary")]
    UncaughtException,
    #[error("the store's limit of {0} handles has been reached")]
    TooManyHandles(usize),
    #[error("the values of one call would take more than the limit of {0} bytes of the host's memory")]
    TooMuchLifted(usize),
}

impl From<AbiTrap> for Error {
    #[cold]
    fn from(trap: AbiTrap) -> Self {
        Self::new(ErrorKind::Trap, trap)
    }
}
