//! Timers and signals, for a process that can have no thread to wait for them.

use std::time::Duration;
use std::{io, ptr};

use super::check;

/// Runs `action` in a signal's handler from now on, beside any others that `signal-hook` has for it.
///
/// # Safety
/// The action must be safe to run in a handler.
pub(crate) unsafe fn on_signal(signal: i32, action: impl Fn() + Send + Sync + 'static) -> io::Result<()> {
    // SAFETY: promised by the caller.
    unsafe { signal_hook_registry::register(signal, action) }.map(drop)
}

/// Has the kernel send the process `SIGALRM` once, after some time.
pub fn raise_alarm_after(delay: Duration) -> io::Result<()> {
    // Zero would stop the timer.
    let delay = delay.clamp(Duration::from_micros(1), Duration::from_secs(i32::MAX as u64));
    let timer = libc::itimerval {
        it_value: libc::timeval { tv_sec: delay.as_secs() as _, tv_usec: delay.subsec_micros().into() },
        it_interval: libc::timeval { tv_sec: 0, tv_usec: 0 },
    };
    // SAFETY: the pointer is to a value of the right type, and the old timer is not asked for.
    check(unsafe { libc::setitimer(libc::ITIMER_REAL, &timer, ptr::null_mut()) }).map(drop)
}
