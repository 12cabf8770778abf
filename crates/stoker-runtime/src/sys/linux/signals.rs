//! Turning a fault in generated code into a trap.
//!
//! The handler does as little as it can: it decides whether the fault is ours, and if so makes the thread call a
//! stub once the handler has returned. Any other fault goes to whoever handled it before.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

use super::processor::Interrupted;

const SIGNALS: [c_int; 3] = [libc::SIGSEGV, libc::SIGILL, libc::SIGFPE];

/// A signal's disposition belongs to the process, so this is the one thing that is not kept in an engine.
static PREVIOUS: OnceLock<[libc::sigaction; 3]> = OnceLock::new();

pub(super) type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// Says which faults are traps.
///
/// # Safety
/// The answer must be found with no lock and no allocation. The stub must never return, and the frame must need nothing
/// below its stack pointer.
pub(crate) unsafe trait Faults {
    /// The address of the stub that a thread should call if it faults at `pc`.
    fn stub_for(pc: usize) -> Option<usize>;
}

/// Installs the handlers, unless that has been done.
pub(crate) fn handle_faults<F: Faults>() {
    PREVIOUS.get_or_init(|| {
        // SAFETY: a zeroed `sigaction` is valid, and `handle` has the type that `SA_SIGINFO` asks for.
        SIGNALS.map(|signal| unsafe {
            let (mut action, mut previous): (libc::sigaction, libc::sigaction) = mem::zeroed();
            action.sa_sigaction = handle::<F> as Handler as usize;
            // With `SA_ONSTACK`, the standard library can still report an overflow of a host thread's stack.
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            // That stack may have no room for a second signal's frame.
            libc::sigaddset(&mut action.sa_mask, super::sampling::SIGNAL);
            assert_eq!(libc::sigaction(signal, &action, &mut previous), 0, "signal {signal} can be handled");
            previous
        })
    });
}

unsafe extern "C" fn handle<F: Faults>(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes these. A code of zero or less means that a process sent the signal.
    let (interrupted, is_fault) = unsafe { (Interrupted(&mut *context.cast()), (*info).si_code > 0) };
    match F::stub_for(interrupted.registers().pc).filter(|_| is_fault) {
        // SAFETY: `F` has promised that the frame can be made to call its stub.
        Some(stub) => unsafe { interrupted.call(stub) },
        // SAFETY: the arguments are the kernel's.
        None => unsafe { pass_on(signal, info, context, is_fault) },
    }
}

/// # Safety
/// The arguments must be those that the kernel gave a handler.
unsafe fn pass_on(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void, is_fault: bool) {
    let index = SIGNALS.iter().position(|&ours| ours == signal).unwrap_or_default();
    // `handle_faults` is still running on another thread. A fault will happen again once this returns.
    let Some(previous) = PREVIOUS.get().map(|all| &all[index]) else { return };
    // SAFETY: promised by the caller. Restoring the default and returning makes a fault happen again, and end the process as
    // it would have without us.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_IGN if !is_fault => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::sigaction(signal, previous, ptr::null_mut());
                if !is_fault {
                    libc::raise(signal);
                }
            }
            _ => call_handler(previous, signal, info, context),
        }
    }
}

/// # Safety
/// The action must have a handler, and the arguments must be those that the kernel gave another.
pub(super) unsafe fn call_handler(
    action: &libc::sigaction,
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    // SAFETY: `sa_flags` says which of the two types the handler has.
    unsafe {
        match action.sa_flags & libc::SA_SIGINFO {
            0 => mem::transmute::<usize, unsafe extern "C" fn(c_int)>(action.sa_sigaction)(signal),
            _ => mem::transmute::<usize, Handler>(action.sa_sigaction)(signal, info, context),
        }
    }
}
