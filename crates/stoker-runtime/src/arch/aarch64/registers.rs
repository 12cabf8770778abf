//! The registers that pass between Rust and generated code, by the parts that they play.

use std::mem::MaybeUninit;
use std::ptr;

use super::stubs;
use crate::arch::{FrameRecord, MachineFrame};

/// Registers as a stub leaves them on the stack. Above them is a [`FrameRecord`], and below them those that pass no values.
#[repr(C)]
pub(crate) struct Registers {
    vectors: [MaybeUninit<u128>; 8],
    /// The context and the integer arguments, and later the results. They are `x2` to `x7` for a function, and `x0` to `x5` for a
    /// builtin.
    pub(super) integers: [u64; 6],
    pub(super) x16: u64,
    x17: u64,
    pub(super) x21: u64,
}

impl Registers {
    /// Those for a call with a context, before its arguments are put in.
    #[inline(always)]
    pub fn for_call(context: usize) -> Self {
        Self { vectors: [MaybeUninit::uninit(); 8], integers: [context as u64, 0, 0, 0, 0, 0], x16: 0, x17: 0, x21: 0 }
    }

    /// The stack pointer of the frame that has left through a stub, if these are what that saved.
    #[inline(always)]
    pub fn caller_sp(&self) -> usize {
        ptr::from_ref(self) as usize + size_of::<Self>() + size_of::<FrameRecord>()
    }

    /// That frame.
    ///
    /// # Safety
    /// These must be the registers of an exit that is under way.
    #[inline]
    pub unsafe fn caller(&self) -> MachineFrame {
        // SAFETY: promised by the caller.
        unsafe { MachineFrame::at(self.caller_sp()) }
    }

    pub fn context(&self) -> usize {
        self.integers[0] as usize
    }

    /// The function whose first call this is.
    pub fn callee(&self) -> u32 {
        self.x17 as u32
    }

    /// Says where that call is to go on.
    pub fn set_callee_code(&mut self, code: usize) {
        self.x16 = code as u64;
    }

    /// The integer arguments after the context.
    pub fn arguments(&self) -> [u64; 5] {
        let [_, arguments @ ..] = self.integers;
        arguments
    }

    #[inline(always)]
    pub fn argument(&mut self, index: u8) -> &mut u64 {
        &mut self.integers[1 + usize::from(index)]
    }

    #[inline(always)]
    pub fn result(&mut self, index: u8) -> &mut u64 {
        &mut self.integers[usize::from(index)]
    }

    /// An argument or a result. A stub saves these only if the function's type has a value in one.
    #[inline(always)]
    pub fn vector(&mut self, index: u8) -> &mut MaybeUninit<u128> {
        &mut self.vectors[usize::from(index)]
    }

    #[inline(always)]
    pub fn meter(&self) -> i64 {
        self.x21 as i64
    }

    #[inline(always)]
    pub fn set_meter(&mut self, meter: i64) {
        self.x21 = meter as u64;
    }

    /// Makes the exit go on in an outer frame, which catches an exception.
    ///
    /// # Safety
    /// These must be the registers of an exit that is under way, and code must be able to go on so.
    pub unsafe fn resume_in(&mut self, MachineFrame { pc, fp, sp }: MachineFrame) {
        (self.x16, self.x17) = (sp as u64, pc as u64);
        // SAFETY: promised by the caller.
        unsafe { self.caller().redirect(stubs::land as *const () as usize, fp) };
    }
}
