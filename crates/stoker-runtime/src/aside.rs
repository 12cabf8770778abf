//! The routines that let optimised code make a rare call without giving up its registers.
//!
//! Its stub calls the first, makes the call, and jumps to the second. The registers go on the stack beneath the stub's
//! return address, in so many words that the stack is aligned again.

use std::arch::naked_asm;

/// `rax` takes the place of this routine's own return address, which is pushed again so that `ret` is predicted.
#[unsafe(naked)]
pub(crate) unsafe extern "sysv64" fn save_integers() {
    naked_asm!(
        ".irp r, rcx, rdx, rsi, rdi, r8, r9, r10, r11",
        "push \\r",
        ".endr",
        "mov r11, [rsp + 64]",
        "mov [rsp + 64], rax",
        "push r11",
        "ret",
    )
}

#[unsafe(naked)]
pub(crate) unsafe extern "sysv64" fn restore_integers() {
    naked_asm!(".irp r, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax", "pop \\r", ".endr", "ret")
}
