//! The assembly between Rust and generated code.
//!
//! The way in is [`enter`]. The way out is [`exit`], which saves every register that a caller might need, or for a host
//! function the shorter [`exit_to_host`]. If Rust reports a failure, [`unwind`] resets the stack pointer to where `enter`
//! left it. By then Rust has returned, so only generated frames are skipped.

use std::arch::naked_asm;
use std::mem::offset_of;

use super::Registers;
use crate::arch::{Dispatch, HOST_SERVER, next, reason};

/// Calls the code in `cell` with `registers`, on the stack that ends at `stack_top`, or on this one if that is zero.
/// Writes to `resume_sp` the stack pointer from which [`unwind`] can make it return `false` instead. Without
/// `FLOATS`, it passes no vector register in either direction.
///
/// # Safety
/// The registers and the store's buffer must hold what that code expects, and an activation must be current.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn enter<const FLOATS: bool>(
    registers: *mut Registers,
    cell: usize,
    stack_top: usize,
    resume_sp: *mut usize,
) -> bool {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        ".irp r, rbx, r12, r13, r14, r15", "push \\r", ".endr",
        "mov [rcx], rsp",
        "test rdx, rdx",
        "cmovnz rsp, rdx",
        "and rsp, -16",
        "mov rbx, rdi",
        "mov r11, rsi",
        ".if {floats}", ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "movaps xmm\\n, [rbx + 16 * \\n]", ".endr", ".endif",
        "mov rdi, [rbx + {rdi}]",
        "mov rsi, [rbx + {rsi}]",
        "mov rdx, [rbx + {rdx}]",
        "mov rcx, [rbx + {rcx}]",
        "mov r8, [rbx + {r8}]",
        "mov r9, [rbx + {r9}]",
        "mov r15, [rbx + {r15}]",
        "call [r11]",
        ".if {floats}", ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "movaps [rbx + 16 * \\n], xmm\\n", ".endr", ".endif",
        "mov [rbx + {rax}], rax",
        "mov [rbx + {rcx}], rcx",
        "mov [rbx + {rdx}], rdx",
        "mov [rbx + {rsi}], rsi",
        "mov [rbx + {r15}], r15",
        "mov eax, 1",
        "lea rsp, [rbp - 40]",
        ".irp r, r15, r14, r13, r12, rbx, rbp", "pop \\r", ".endr",
        "ret",
        ".cfi_endproc",
        floats = const FLOATS as u8,
        rdi = const offset_of!(Registers, rdi),
        rsi = const offset_of!(Registers, rsi),
        rdx = const offset_of!(Registers, rdx),
        rcx = const offset_of!(Registers, rcx),
        r8 = const offset_of!(Registers, r8),
        r9 = const offset_of!(Registers, r9),
        rax = const offset_of!(Registers, rax),
        r15 = const offset_of!(Registers, r15),
    )
}

/// Saves [`Registers`], lets `D` read and change them, and goes on with them. That suits a preserving builtin, a C call
/// and a Wasm call alike. After a first call it goes on to the code in `rax`, with the arguments still in place.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn exit<D: Dispatch, const REASON: u32>() {
    naked_asm!(
        "push rbp",
        "mov rbp, rsp",
        ".irp r, r15, r11, r10, rax, r9, r8, rcx, rdx, rsi, rdi", "push \\r", ".endr",
        "sub rsp, 256",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15", "movaps [rsp + 16 * (\\n ^ 8)], xmm\\n", ".endr",
        "lea rdi, [rsp + 128]",
        "mov esi, {reason}",
        "call {dispatch}",
        "cmp rax, {restore}",
        "jne {unwind}",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15", "movaps xmm\\n, [rsp + 16 * (\\n ^ 8)]", ".endr",
        "add rsp, 256",
        ".irp r, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11, r15, rbp", "pop \\r", ".endr",
        ".if {reason} == {first_call}", "jmp rax", ".else", "ret", ".endif",
        reason = const REASON,
        first_call = const reason::FIRST_CALL,
        dispatch = sym D::dispatch,
        restore = const next::RESTORE,
        unwind = sym unwind,
    )
}

/// The same for a Wasm call of a host function, whose binding is the context. It saves only the arguments, and usually
/// restores only the results.
///
/// A `WIDTH` of 0 passes two integers and returns one, 1 passes all the integer registers, and 2 the vector registers too.
#[unsafe(naked)]
pub(in crate::arch) unsafe extern "C" fn exit_to_host<const WIDTH: u8>() {
    naked_asm!(
        "push rbp",
        "sub rsp, {size}",
        "mov [rsp + {r15}], r15",
        "mov [rsp + {rsi}], rsi",
        "mov [rsp + {rdx}], rdx",
        ".if {width} > 0", "mov [rsp + {rcx}], rcx", "mov [rsp + {r8}], r8", "mov [rsp + {r9}], r9", ".endif",
        ".if {width} > 1", ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "movaps [rsp + 16 * \\n], xmm\\n", ".endr", ".endif",
        "mov rsi, rsp",
        "call [rdi + {serve}]",
        "cmp rax, {restore}",
        "jae 3f",
        "2:",
        "mov rax, [rsp + {rax}]",
        ".if {width} > 0", "mov rcx, [rsp + {rcx}]", "mov rdx, [rsp + {rdx}]", "mov rsi, [rsp + {rsi}]", ".endif",
        ".if {width} > 1", ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "movaps xmm\\n, [rsp + 16 * \\n]", ".endr", ".endif",
        "add rsp, {size} + 8",
        "ret",
        "3:",
        "jne {unwind}",
        // The meter, and what [`land`] needs.
        "mov r15, [rsp + {r15}]",
        "mov r10, [rsp + {r10}]",
        "mov r11, [rsp + {r11}]",
        "mov rbp, [rsp + {size}]",
        "jmp 2b",
        width = const WIDTH,
        size = const size_of::<Registers>(),
        serve = const HOST_SERVER,
        restore = const next::RESTORE,
        unwind = sym unwind,
        rsi = const offset_of!(Registers, rsi),
        rdx = const offset_of!(Registers, rdx),
        rcx = const offset_of!(Registers, rcx),
        r8 = const offset_of!(Registers, r8),
        r9 = const offset_of!(Registers, r9),
        rax = const offset_of!(Registers, rax),
        r10 = const offset_of!(Registers, r10),
        r11 = const offset_of!(Registers, r11),
        r15 = const offset_of!(Registers, r15),
    )
}

/// Makes [`enter`] return `false`, from the stack pointer in `rax`.
#[unsafe(naked)]
unsafe extern "C" fn unwind() {
    naked_asm!("mov rsp, rax", "xor eax, eax", ".irp r, r15, r14, r13, r12, rbx, rbp", "pop \\r", ".endr", "ret")
}

/// Where an exit returns to if an exception is caught. It takes a stack pointer from `r10`, and goes to `r11`.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn land() {
    naked_asm!("mov rsp, r10", "jmp r11")
}
