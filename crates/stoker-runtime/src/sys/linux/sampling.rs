//! What sampling needs of the kernel: a signal for one thread, and what that thread is doing.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::time::Duration;
use std::{mem, ptr};

use super::signals::{Handler, call_handler};
use super::x64::Interrupted;

pub(super) const SIGNAL: c_int = libc::SIGPROF;

/// Another profiler may have the same signal.
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

/// Takes samples.
///
/// # Safety
/// It must do so with no allocation, and wait for no lock.
pub(crate) unsafe trait Samples {
    /// # Safety
    /// The arguments must be this thread's program counter, stack pointer and frame pointer, as a signal has found them.
    unsafe fn take(pc: usize, sp: usize, fp: usize);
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
        let errno = *libc::__errno_location();
        let interrupted = Interrupted(&mut *context.cast());
        S::take(interrupted.pc(), interrupted.sp(), interrupted.fp());
        *libc::__errno_location() = errno;
        let is_handled = |previous: &&libc::sigaction| ![libc::SIG_DFL, libc::SIG_IGN].contains(&previous.sa_sigaction);
        if let Some(previous) = PREVIOUS.get().filter(is_handled).filter(|_| (*info).si_code != libc::SI_TKILL) {
            call_handler(previous, signal, info, context);
        }
    }
}

/// Makes this thread's samples wait, or lets them in. One that has been waiting is taken before this returns.
pub(crate) fn block_samples(is_blocked: bool) {
    // SAFETY: the set is initialised before it is used, and the old one is not asked for.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, SIGNAL);
        libc::pthread_sigmask(if is_blocked { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK }, &set, ptr::null_mut());
    }
}

/// A thread of this process, as the kernel knows it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Thread {
    id: libc::pid_t,
    clock: libc::clockid_t,
}

impl Thread {
    pub fn current() -> Self {
        let mut clock = 0;
        // SAFETY: the calling thread exists, and the pointer is to a clock's id.
        unsafe {
            libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock);
            Self { id: libc::gettid(), clock }
        }
    }

    /// Has it take a sample.
    pub fn signal(self) {
        // SAFETY: the call takes only numbers, and reaches no other process.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), self.id, SIGNAL) };
    }

    /// How long it has been on a processor, unless it has ended.
    pub fn cpu_time(self) -> Option<Duration> {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a value of the right type.
        let is_read = unsafe { libc::clock_gettime(self.clock, &mut time) } == 0;
        is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }

    /// Whether it is known to be waiting for something other than a processor.
    pub fn is_asleep(self) -> bool {
        // The line begins with its id, its name of up to 15 bytes in brackets, and its state.
        let mut line = [0; 32];
        let read = File::open(format!("/proc/self/task/{}/stat", self.id)).and_then(|file| file.read_at(&mut line, 0));
        let state = line.iter().rposition(|&byte| byte == b')').and_then(|end| line.get(end + 2));
        read.is_ok() && state.is_some_and(|&state| state != b'R')
    }
}
