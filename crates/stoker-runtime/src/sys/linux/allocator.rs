//! Ending a process in good order when Rust's allocator fails.

use std::alloc::{GlobalAlloc, Layout, System};

/// The system's allocator, for a command to install. Rust aborts after an allocation that it cannot do without, and a shell
/// reports that as it does a guest's trap. With this, the process says that it is out of memory, and has status 1.
///
/// Callers that can do without, as those of `try_reserve` can, still get their error.
pub struct ExitingAllocator;

// SAFETY: every call is passed on to `System`, and gives what that gave.
unsafe impl GlobalAlloc for ExitingAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: promised by the caller.
        checked(unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: promised by the caller.
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: promised by the caller.
        checked(unsafe { System.realloc(old, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        // SAFETY: promised by the caller.
        unsafe { System.dealloc(old, layout) }
    }
}

/// Only the caller knows whether a failure is fatal. So this prepares for the abort that may follow.
#[inline]
fn checked(allocated: *mut u8) -> *mut u8 {
    if allocated.is_null() {
        // SAFETY: the handler makes only calls that a handler may.
        unsafe { libc::signal(libc::SIGABRT, exit_for_want_of_memory as *const () as libc::sighandler_t) };
    }
    allocated
}

extern "C" fn exit_for_want_of_memory(_signal: libc::c_int) {
    const MESSAGE: &[u8] = b"error: Stoker is out of memory; see `ulimit -d` and `ulimit -v`\n";
    // SAFETY: the message is live and has this length.
    unsafe {
        libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
        libc::_exit(1)
    }
}
