//! Finding a frame's caller from wherever a signal has stopped it, which may be before it has a frame pointer or after.
//!
//! Generated code signs no return address. One that C or Rust has signed is never taken for an address of generated code.

use std::arch::naked_asm;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use stoker_abi::aarch64::{POP_FRAME, PUSH_FRAME};

use crate::arch::{Leaf, MachineFrame};
use crate::sys::FrameRegisters;

const INSTRUCTION: usize = size_of::<u32>();

impl MachineFrame {
    /// The frame that has called code which has made no frame, and no call.
    ///
    /// # Safety
    /// The stack pointer must be in a stack.
    pub unsafe fn caller_of_frameless(FrameRegisters { sp, fp, lr, .. }: FrameRegisters) -> Self {
        Self { pc: lr, fp, sp }
    }

    /// The frame that has called the body at `addresses`.
    ///
    /// # Safety
    /// The registers must be those of a thread that has been stopped there.
    pub unsafe fn caller_of_interrupted(
        addresses: Range<usize>,
        registers: FrameRegisters,
        _is_generated: fn(usize) -> bool,
    ) -> Self {
        let FrameRegisters { pc, sp, fp, .. } = registers;
        // SAFETY: the code is running, and so are the calls that its stack records. Another thread may patch an instruction, but
        // never to or from one that is looked for.
        unsafe {
            let instruction = |address: usize| (*(address as *const AtomicU32)).load(Relaxed);
            let push = addresses.start + if instruction(addresses.start) == PUSH_FRAME { 0 } else { INSTRUCTION };
            // The instruction after the push is the one that sets the frame pointer.
            if pc <= push + INSTRUCTION || instruction(pc - INSTRUCTION) == POP_FRAME {
                Self::caller_of_frameless(registers)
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
        "stp x29, x30, [sp, -16]!",
        // Or a sample would find the caller twice.
        "mov x30, xzr",
        "mov x29, sp",
        "stp x0, x1, [sp, -48]!",
        "stp x2, x3, [sp, 16]",
        "stp x4, x5, [sp, 32]",
        "add x0, x29, 16",
        "bl {begin}",
        "mov x16, x0",
        "ldp x0, x1, [sp]",
        "ldp x2, x3, [sp, 16]",
        "ldp x4, x5, [sp, 32]",
        "blr x16",
        "str x0, [sp]",
        "mov x0, xzr",
        "bl {mark}",
        "ldr x0, [sp], 48",
        "ldp x29, x30, [sp], 16",
        "ret",
        begin = sym begin::<L>,
        mark = sym L::mark,
    )
}
