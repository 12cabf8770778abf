//! Walking generated frames.

use std::iter;

use crate::arch::MachineFrame;
use crate::code::{Body, body_at};

/// A frame of generated code that waits for a call, and what the code map knows of it.
#[derive(Clone, Copy)]
pub(crate) struct StackFrame<'a> {
    pub machine: MachineFrame,
    pub body: &'a Body,
}

/// Each frame of one activation, from the inside out. The chain ends in the entry stub.
///
/// # Safety
/// The frames from `top` up must stay on the stack while the result is used.
pub(crate) unsafe fn walk<'a>(top: MachineFrame) -> impl Iterator<Item = StackFrame<'a>> {
    let mut next = top;
    iter::from_fn(move || {
        // SAFETY: a body stays while it has a frame. A call may be its last instruction, so the address before is looked up.
        let frame = StackFrame { machine: next, body: unsafe { body_at(next.pc - 1) }? };
        // SAFETY: the frame has just been found to be generated code's.
        next = unsafe { next.caller() };
        Some(frame)
    })
}

impl<'a> StackFrame<'a> {
    /// The offset of the instruction under way in each function that it stands for, from the inside out.
    pub fn positions(self) -> impl Iterator<Item = u32> + 'a {
        self.body.positions(self.machine.pc)
    }

    /// How many bytes of the stack it takes, with its link to its caller.
    pub fn size(self) -> usize {
        // SAFETY: the frame was found by a walk.
        unsafe { self.machine.caller() }.sp - self.machine.sp
    }

    /// The address of each slot that its stack map calls a reference.
    pub fn references(self) -> impl Iterator<Item = usize> + 'a {
        let safepoint = self.body.safepoint(self.machine.pc).into_iter();
        let offsets = safepoint.flat_map(|(tables, safepoint)| tables.items(safepoint.references));
        offsets.map(move |offset| self.machine.fp.wrapping_add_signed(offset as isize))
    }
}
