//! Turning a fault in generated code into a trap.
//!
//! The handler does as little as it can: it decides whether the fault is ours, and if so makes the thread call the
//! `fault` stub once the handler has returned. Any other fault goes to whoever handled it before.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

use crate::{activation, stubs};

const SIGNALS: [c_int; 3] = [libc::SIGSEGV, libc::SIGILL, libc::SIGFPE];

/// A signal's disposition belongs to the process, so this is the one thing that is not kept in an engine.
static PREVIOUS: OnceLock<[libc::sigaction; 3]> = OnceLock::new();

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

pub(crate) fn install() {
    PREVIOUS.get_or_init(|| {
        // SAFETY: a zeroed `sigaction` is valid, and `handle` has the type that `SA_SIGINFO` asks for.
        SIGNALS.map(|signal| unsafe {
            let (mut action, mut previous): (libc::sigaction, libc::sigaction) = mem::zeroed();
            action.sa_sigaction = handle as Handler as usize;
            // With `SA_ONSTACK`, the standard library can still report an overflow of a host thread's stack.
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            assert_eq!(libc::sigaction(signal, &action, &mut previous), 0, "signal {signal} can be handled");
            previous
        })
    });
}

unsafe extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes these. A code of zero or less means that a process sent the signal.
    let (registers, is_fault) =
        unsafe { (&mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs, (*info).si_code > 0) };
    let pc = registers[libc::REG_RIP as usize] as usize;
    if !(is_fault && is_guest_code(pc)) {
        // SAFETY: the arguments are the kernel's.
        return unsafe { pass_on(signal, info, context, is_fault) };
    }
    let sp = (registers[libc::REG_RSP as usize] as usize & !15) - 8;
    // SAFETY: this is in the red zone, which the kernel leaves alone and a frame that has trapped needs no more.
    unsafe { (sp as *mut usize).write(pc + 1) };
    registers[libc::REG_RSP as usize] = sp as i64;
    registers[libc::REG_RIP as usize] = stubs::fault() as i64;
}

fn is_guest_code(pc: usize) -> bool {
    // SAFETY: an activation is current only while it is live.
    unsafe { activation::current().as_ref() }.is_some_and(|activation| {
        // SAFETY: with no `top`, this thread is in generated code or a stub, so nothing is changing the store.
        activation.top().is_none() && unsafe { &*activation.store }.module_at(pc).is_some()
    })
}

/// # Safety
/// The arguments must be those that the kernel gave a handler.
unsafe fn pass_on(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void, is_fault: bool) {
    let index = SIGNALS.iter().position(|&ours| ours == signal).unwrap_or_default();
    // `install` is still running on another thread. A fault will happen again once this returns.
    let Some(previous) = PREVIOUS.get().map(|all| &all[index]) else { return };
    // SAFETY: `sa_flags` says which of the two types the previous handler has. Restoring the default and returning makes
    // a fault happen again, and end the process as it would have without us.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_IGN if !is_fault => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::sigaction(signal, previous, ptr::null_mut());
                if !is_fault {
                    libc::raise(signal);
                }
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
            handler => mem::transmute::<usize, unsafe extern "C" fn(c_int)>(handler)(signal),
        }
    }
}
