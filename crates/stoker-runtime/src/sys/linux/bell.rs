//! Sleeping until another thread, or a signal's handler, has something to say.

use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

/// A count of rings, on which one thread can sleep.
///
/// The sleeper reads the count, then looks for news, and then sleeps only if the count is the same. So it misses no ring.
#[derive(Debug, Default)]
pub(crate) struct Bell(AtomicU32);

impl Bell {
    pub fn rings(&self) -> u32 {
        self.0.load(SeqCst)
    }

    /// It neither waits nor allocates, so a signal's handler may call it.
    pub fn ring(&self) {
        self.0.fetch_add(1, SeqCst);
        self.futex(libc::FUTEX_WAKE, 1, None);
    }

    /// Sleeps while there have been just so many rings. It may return early for no reason.
    pub fn sleep(&self, rings: u32, timeout: Option<Duration>) {
        let timeout = timeout.map(|timeout| libc::timespec {
            tv_sec: timeout.as_secs().min(i32::MAX as u64) as _,
            tv_nsec: timeout.subsec_nanos().into(),
        });
        self.futex(libc::FUTEX_WAIT, rings, timeout.as_ref());
    }

    fn futex(&self, operation: i32, value: u32, timeout: Option<&libc::timespec>) {
        let timeout = timeout.map_or(ptr::null(), ptr::from_ref);
        // SAFETY: both pointers are to values that are borrowed, and the kernel only reads them.
        unsafe {
            libc::syscall(libc::SYS_futex, self.0.as_ptr(), operation | libc::FUTEX_PRIVATE_FLAG, value, timeout)
        };
    }
}

impl AsRef<Bell> for Bell {
    fn as_ref(&self) -> &Bell {
        self
    }
}
