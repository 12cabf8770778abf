//! Having every thread of the process fetch its instructions afresh.

use std::ffi::c_int;
use std::io;
use std::sync::LazyLock;

use super::check;

fn membarrier(command: c_int) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    check(unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } as c_int).map(drop)
}

/// Tells the kernel, once, that the process will call [`refetch_in_all_threads`]. That takes milliseconds if it has other threads.
pub(crate) fn register_for_refetching() -> io::Result<()> {
    static REFUSAL: LazyLock<Option<i32>> =
        LazyLock::new(|| membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE).err()?.raw_os_error());
    REFUSAL.map_or(Ok(()), |code| Err(io::Error::from_raw_os_error(code)))
}

/// Interrupts each core that is running one of the threads, and waits for it. It is a full barrier on memory there too.
pub(crate) fn refetch_in_all_threads() {
    membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE).expect("the process has registered for `membarrier`");
}
