//! Finding a frame's caller from wherever a signal has stopped it, which may be before it has a frame pointer or after.

use std::arch::naked_asm;
use std::ops::Range;
use std::slice;

use super::link::Entry;
use crate::arch::{Leaf, MachineFrame};
use crate::sys::FrameRegisters;

const PUSH_RBP: u8 = 0x55;
const POP_RBP: u8 = 0x5d;
const LEAVE: u8 = 0xc9;
const WORD: usize = size_of::<usize>();

/// Whether the instruction at an offset in a body's code comes after its frame has been torn down.
fn is_after_epilogue(code: &[u8], offset: usize) -> bool {
    let follows_teardown = matches!(code[offset - 1], POP_RBP | LEAVE);
    match code[offset..] {
        // `ret`.
        [0xc3, ..] => true,
        // A direct jump is a tail call if it leaves the body, or goes to its start.
        [0xe9, a, b, c, d, ..] => {
            let target = (offset + 5).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]) as isize);
            follows_teardown && !(1..code.len()).contains(&target)
        }
        // An indirect jump.
        [0xff, operand, ..] | [0x41, 0xff, operand, ..] => follows_teardown && operand >> 3 & 7 == 4,
        // Padding before either.
        [0x90, ..] | [0x66, 0x90, ..] | [0x0f, 0x1f, ..] | [0x66, 0x0f, 0x1f, ..] => follows_teardown,
        _ => false,
    }
}

impl MachineFrame {
    /// The frame that has called code which has pushed nothing.
    ///
    /// # Safety
    /// The stack pointer must be in a stack.
    pub unsafe fn caller_of_frameless(FrameRegisters { sp, fp, .. }: FrameRegisters) -> Self {
        // SAFETY: promised by the caller.
        Self { pc: unsafe { *(sp as *const usize) }, fp, sp: sp + WORD }
    }

    /// The frame that has called the body at `addresses`. `is_generated` knows the addresses of generated code.
    ///
    /// # Safety
    /// The registers must be those of a thread that has been stopped there.
    pub unsafe fn caller_of_interrupted(
        addresses: Range<usize>,
        registers: FrameRegisters,
        is_generated: fn(usize) -> bool,
    ) -> Self {
        let FrameRegisters { pc, sp, fp } = registers;
        // SAFETY: the code is running, and so are the calls that its stack records. A thread that patches it writes only
        // fields and its first instruction, and either value of those will do.
        unsafe {
            let (code, offset) =
                (slice::from_raw_parts(addresses.start as *const u8, addresses.len()), pc - addresses.start);
            let push = if code[0] == PUSH_RBP { 0 } else { size_of::<Entry>() };
            let frameless = Self::caller_of_frameless(registers);
            if offset <= push {
                frameless
            } else if offset == push + 1 {
                Self::caller_of_frameless(FrameRegisters { sp: sp + WORD, ..registers })
            } else if offset < code.len() && is_after_epilogue(code, offset) && is_generated(frameless.pc) {
                frameless
            } else {
                Self { pc, fp, sp }.caller()
            }
        }
    }
}

/// Calls a [`Leaf`], which takes up to six integers, and says meanwhile where its caller's frame is.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn marked<L: Leaf>() {
    extern "C" fn begin<L: Leaf>(sp: usize) -> *const () {
        L::mark(sp);
        L::CODE
    }
    naked_asm!(
        "push rbp",
        "mov rbp, rsp",
        ".irp r, rdi, rsi, rdx, rcx, r8, r9", "push \\r", ".endr",
        "lea rdi, [rbp + 16]",
        "call {begin}",
        ".irp r, r9, r8, rcx, rdx, rsi, rdi", "pop \\r", ".endr",
        "call rax",
        "push rax",
        "push rax",
        "xor edi, edi",
        "call {mark}",
        "pop rax",
        "leave",
        "ret",
        begin = sym begin::<L>,
        mark = sym L::mark,
    )
}
