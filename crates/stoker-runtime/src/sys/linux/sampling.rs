//! What sampling needs of the kernel: a timer that signals one thread, and that thread's clocks.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{io, mem, ptr};

use super::check;
use super::processor::{FrameRegisters, Interrupted};
use super::signals::{Handler, call_handler};

pub(super) const SIGNAL: c_int = libc::SIGPROF;

/// Another profiler may have the same signal.
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

/// What our timers' signals carry.
fn mark() -> *mut c_void {
    (&raw const PREVIOUS).cast_mut().cast()
}

/// Takes samples.
///
/// # Safety
/// It must do so with no allocation, and wait for no lock.
pub(crate) unsafe trait Samples {
    /// `was_asleep` says whether the signal has woken the thread from a system call. Returns whether to block further ones.
    ///
    /// # Safety
    /// `registers` must be this thread's, as a signal has found them.
    unsafe fn take(registers: FrameRegisters, was_asleep: bool) -> bool;
}

/// Installs the handler, unless that has been done.
pub(crate) fn handle_samples<S: Samples>() {
    // SAFETY: a zeroed `sigaction` is valid, and `handle` has the type that `SA_SIGINFO` asks for.
    PREVIOUS.get_or_init(|| unsafe {
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) = mem::zeroed();
        action.sa_sigaction = handle::<S> as Handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        assert_eq!(libc::sigaction(SIGNAL, &action, &mut previous), 0, "the signal for samples can be handled");
        previous
    });
}

unsafe extern "C" fn handle<S: Samples>(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes these, and `errno` is this thread's.
    unsafe {
        let is_ours = (*info).si_code == libc::SI_TIMER && (*info).si_value().sival_ptr == mark();
        let errno = *libc::__errno_location();
        let interrupted = Interrupted(&mut *context.cast());
        if S::take(interrupted.registers(), interrupted.was_asleep()) {
            libc::sigaddset(&mut interrupted.0.uc_sigmask, SIGNAL);
        }
        *libc::__errno_location() = errno;
        let is_handled = |previous: &&libc::sigaction| ![libc::SIG_DFL, libc::SIG_IGN].contains(&previous.sa_sigaction);
        if let Some(previous) = PREVIOUS.get().filter(is_handled).filter(|_| !is_ours) {
            call_handler(previous, signal, info, context);
        }
    }
}

/// Makes this thread's samples wait, or lets them in. Says whether they were waiting.
pub(crate) fn block_samples(is_blocked: bool) -> bool {
    // SAFETY: each set is initialised before it is read.
    unsafe {
        let (mut set, mut before) = mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, SIGNAL);
        libc::pthread_sigmask(if is_blocked { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK }, &set, &mut before);
        libc::sigismember(&before, SIGNAL) == 1
    }
}

const BILLION: u64 = 1_000_000_000;

fn read_clock(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a value of the right type.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * BILLION + time.tv_nsec as u64
}

/// The nanoseconds on the clock that a [`Timer`] follows.
pub(crate) fn wall_time() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC)
}

/// Those that this thread has spent on a processor.
pub(crate) fn cpu_time() -> u64 {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// Signals the thread that made it.
pub(crate) struct Timer(libc::timer_t);

impl Timer {
    pub fn new() -> io::Result<Self> {
        // SAFETY: a zeroed `sigevent` is valid, and the pointers are to values of the right types.
        unsafe {
            let (mut event, mut timer): (libc::sigevent, _) = (mem::zeroed(), ptr::null_mut());
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, SIGNAL);
            (event.sigev_notify_thread_id, event.sigev_value.sival_ptr) = (libc::gettid(), mark());
            check(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer))?;
            Ok(Self(timer))
        }
    }

    /// Has it signal once, at a [`wall_time`], or with zero stops it. A handler may call this.
    pub fn set(&self, time: u64) {
        let timespec = |time| libc::timespec { tv_sec: (time / BILLION) as _, tv_nsec: (time % BILLION) as _ };
        let times = libc::itimerspec { it_value: timespec(time), it_interval: timespec(0) };
        // SAFETY: the timer exists, and the old times are not asked for.
        unsafe { libc::timer_settime(self.0, libc::TIMER_ABSTIME, &times, ptr::null_mut()) };
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: it exists, and is not used again.
        unsafe { libc::timer_delete(self.0) };
    }
}
