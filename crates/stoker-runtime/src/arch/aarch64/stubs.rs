//! The assembly between Rust and generated code.
//!
//! The way in is [`enter`]. The way out is [`exit`], which saves every register that a caller might need, or for a host
//! function the shorter [`exit_to_host`]. If Rust reports a failure, [`unwind`] resets the stack pointer to where `enter`
//! left it. By then Rust has returned, so only generated frames are skipped.

use std::arch::naked_asm;
use std::mem::offset_of;

use stoker_abi::Builtin;

use super::Registers;
use crate::arch::{Dispatch, HOST_SERVER, next, reason};

/// Loads or stores the vector registers that pass values, in the [`Registers`] at `base`.
macro_rules! passed_vectors {
    ($op:literal, $base:literal) => {
        concat!(
            concat!($op, " q0, q1, [", $base, "]\n"),
            concat!($op, " q2, q3, [", $base, ", 32]\n"),
            concat!($op, " q4, q5, [", $base, ", 64]\n"),
            concat!($op, " q6, q7, [", $base, ", 96]"),
        )
    };
}

/// The same for some pairs of registers, which lie one after another from the stack pointer and an offset.
macro_rules! pairs {
    ($op:literal, $offset:literal, $size:literal, $($pair:literal),*) => {
        concat!(".set .Lstoker_at, ", $offset, "\n", $($op, " ", $pair, ", [sp, .Lstoker_at]\n.set .Lstoker_at, .Lstoker_at + ", $size, "\n",)*)
    };
}

/// The same for all that C has a callee keep, above a frame record.
macro_rules! kept_by_callee {
    ($op:literal) => {
        pairs!(
            $op, 16, 16, "x19, x20", "x21, x22", "x23, x24", "x25, x26", "x27, x28", "d8, d9", "d10, d11", "d12, d13",
            "d14, d15"
        )
    };
}

/// The size of those with the record.
const ENTRY_FRAME: usize = 160;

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
        "stp x29, x30, [sp, -{frame}]!",
        ".cfi_def_cfa_offset {frame}",
        ".cfi_offset x29, -{frame}",
        ".cfi_offset x30, 8 - {frame}",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        kept_by_callee!("stp"),
        "str x29, [x3]",
        "cmp x2, 0",
        "csel x2, x29, x2, eq",
        "and sp, x2, -16",
        "mov x19, x0",
        "ldr x16, [x1]",
        ".if {floats}", passed_vectors!("ldp", "x19"), ".endif",
        "ldp x2, x3, [x19, {integers}]",
        "ldp x4, x5, [x19, {integers} + 16]",
        "ldp x6, x7, [x19, {integers} + 32]",
        "ldr x21, [x19, {x21}]",
        "blr x16",
        ".if {floats}", passed_vectors!("stp", "x19"), ".endif",
        "stp x2, x3, [x19, {integers}]",
        "stp x4, x5, [x19, {integers} + 16]",
        "str x21, [x19, {x21}]",
        "mov w0, 1",
        "mov sp, x29",
        kept_by_callee!("ldp"),
        "ldp x29, x30, [sp], {frame}",
        ".cfi_def_cfa sp, 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
        frame = const ENTRY_FRAME,
        floats = const FLOATS as u8,
        integers = const offset_of!(Registers, integers),
        x21 = const offset_of!(Registers, x21),
    )
}

/// Loads or stores all that [`exit`] keeps: from the stack pointer up, the registers that pass no values and then [`Registers`].
macro_rules! kept_by_exit {
    ($op:literal, $single:literal) => {
        concat!(
            pairs!($op, 16, 16, "x8, x9", "x10, x11", "x12, x13", "x14, x15"),
            pairs!($op, 80, 32, "q8, q9", "q10, q11", "q12, q13", "q14, q15", "q16, q17", "q18, q19"),
            pairs!($op, 272, 32, "q20, q21", "q22, q23", "q24, q25", "q26, q27", "q28, q29", "q30, q31"),
            "add x30, sp, {others}\n",
            passed_vectors!($op, "x30"),
            "\n.if {is_function}\n",
            concat!($op, " x0, x1, [sp]\n"),
            concat!($op, " x2, x3, [x30, {integers}]\n"),
            concat!($op, " x4, x5, [x30, {integers} + 16]\n"),
            concat!($op, " x6, x7, [x30, {integers} + 32]\n"),
            ".else\n",
            concat!($op, " x0, x1, [x30, {integers}]\n"),
            concat!($op, " x2, x3, [x30, {integers} + 16]\n"),
            concat!($op, " x4, x5, [x30, {integers} + 32]\n"),
            concat!($op, " x6, x7, [sp]\n"),
            ".endif\n",
            concat!($op, " x16, x17, [x30, {x16}]\n"),
            concat!($single, " x21, [x30, {x21}]"),
        )
    };
}

/// The size of those that pass no values: 10 integer registers and 24 vector ones.
const OTHERS: usize = 10 * 8 + 24 * 16;

/// Saves [`Registers`], lets `D` read and change them, and goes on with them. That suits a preserving builtin, a C call
/// and a Wasm call alike. After a first call it goes on to the code in `x16`, with the arguments still in place.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn exit<D: Dispatch, const REASON: u32>() {
    naked_asm!(
        "stp x29, x30, [sp, -16]!",
        "sub sp, sp, {size}",
        kept_by_exit!("stp", "str"),
        // `x30` has changed by now, so no sample finds the caller both there and by the frame pointer.
        "add x29, sp, {size}",
        "mov x0, x30",
        "mov w1, {reason}",
        "bl {dispatch}",
        "cmp x0, {restore}",
        "b.ne 2f",
        kept_by_exit!("ldp", "ldr"),
        "add sp, sp, {size}",
        "ldp x29, x30, [sp], 16",
        ".if {reason} == {first_call}", "br x16", ".else", "ret", ".endif",
        "2:",
        "b {unwind}",
        size = const OTHERS + size_of::<Registers>(),
        others = const OTHERS,
        is_function = const (REASON == reason::FIRST_CALL || REASON == Builtin::Throw as u32) as u8,
        integers = const offset_of!(Registers, integers),
        x16 = const offset_of!(Registers, x16),
        x21 = const offset_of!(Registers, x21),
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
        "sub sp, sp, {size} + 16",
        "stp x29, x30, [sp, {size}]",
        "str x21, [sp, {x21}]",
        "stp x3, x4, [sp, {integers} + 8]",
        ".if {width} > 0", "stp x5, x6, [sp, {integers} + 24]", "str x7, [sp, {integers} + 40]", ".endif",
        ".if {width} > 1", passed_vectors!("stp", "sp"), ".endif",
        "ldr x16, [x2, {serve}]",
        "mov x0, x2",
        "mov x1, sp",
        "blr x16",
        "cmp x0, {restore}",
        "b.hs 3f",
        "2:",
        "ldr x2, [sp, {integers}]",
        ".if {width} > 0", "ldp x3, x4, [sp, {integers} + 8]", "ldr x5, [sp, {integers} + 24]", ".endif",
        ".if {width} > 1", passed_vectors!("ldp", "sp"), ".endif",
        "ldp x29, x30, [sp, {size}]",
        "add sp, sp, {size} + 16",
        "ret",
        "3:",
        "b.ne 4f",
        // The meter, and what [`land`] needs.
        "ldr x21, [sp, {x21}]",
        "ldp x16, x17, [sp, {x16}]",
        "b 2b",
        "4:",
        "b {unwind}",
        width = const WIDTH,
        size = const size_of::<Registers>(),
        serve = const HOST_SERVER,
        restore = const next::RESTORE,
        unwind = sym unwind,
        integers = const offset_of!(Registers, integers),
        x16 = const offset_of!(Registers, x16),
        x21 = const offset_of!(Registers, x21),
    )
}

/// Makes [`enter`] return `false`, from the stack pointer in `x0`.
#[unsafe(naked)]
unsafe extern "C" fn unwind() {
    naked_asm!(
        "mov sp, x0",
        "mov w0, 0",
        kept_by_callee!("ldp"),
        "ldp x29, x30, [sp], {frame}",
        "ret",
        frame = const ENTRY_FRAME,
    )
}

/// Where an exit returns to if an exception is caught. It takes a stack pointer from `x16`, and goes to `x17`.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn land() {
    naked_asm!("mov sp, x16", "br x17")
}
