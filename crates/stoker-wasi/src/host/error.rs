//! The ways a service can fail.

use std::io;

pub(crate) use rustix::io::Errno;

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Error {
    /// For the guest to handle.
    Os(Errno),
    /// A wait was cancelled, which ends the run.
    Interrupted,
}

impl From<Errno> for Error {
    fn from(errno: Errno) -> Self {
        Self::Os(errno)
    }
}

pub(crate) fn errno_of(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(match error.kind() {
        // How `cap-primitives` reports a path that leads out of its folder.
        io::ErrorKind::PermissionDenied => Errno::PERM,
        io::ErrorKind::InvalidInput => Errno::INVAL,
        _ => Errno::IO,
    })
}
