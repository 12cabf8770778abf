//! Files that exist only in memory.

use std::ffi::{CStr, c_uint};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};

use super::check;

/// An empty file that may grow to `len` bytes.
fn create(name: &CStr, flags: c_uint, len: usize) -> io::Result<File> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a value of the type that the call fills.
    check(unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) })?;
    // Growing past the limit would raise `SIGXFSZ`.
    if len as u64 > limit.rlim_cur {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    // SAFETY: the name is a C string, and the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(check(libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC | flags))?) })
}

/// So many zeros, each page of which is charged only when it is first touched.
pub(super) fn sparse_file(len: usize) -> io::Result<File> {
    let file = create(c"stoker-code", 0, len)?;
    file.set_len(len as u64)?;
    Ok(file)
}

/// A file that nothing can change or shorten, so a mapping of it never faults or differs.
pub(crate) fn sealed_file(bytes: &[u8]) -> io::Result<File> {
    let mut file = create(c"stoker-image", libc::MFD_ALLOW_SEALING, bytes.len())?;
    file.write_all(bytes)?;
    let seals = libc::F_SEAL_WRITE | libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_SEAL;
    // SAFETY: this command takes an integer, and touches no memory.
    check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, seals) })?;
    Ok(file)
}
