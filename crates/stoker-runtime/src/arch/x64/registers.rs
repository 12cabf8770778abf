//! The registers that pass between Rust and generated code, by the parts that they play.

use std::mem::MaybeUninit;
use std::ptr;

use super::stubs;
use crate::arch::{FrameRecord, MachineFrame};

/// Registers as a stub leaves them on the stack. Above them is a [`FrameRecord`], and below them the vector registers that
/// pass no values.
#[repr(C)]
pub(crate) struct Registers {
    xmm: [MaybeUninit<u128>; 8],
    pub(super) rdi: u64,
    pub(super) rsi: u64,
    pub(super) rdx: u64,
    pub(super) rcx: u64,
    pub(super) r8: u64,
    pub(super) r9: u64,
    pub(super) rax: u64,
    pub(super) r10: u64,
    pub(super) r11: u64,
    pub(super) r15: u64,
}

impl Registers {
    /// Those for a call with a context, before its arguments are put in.
    #[inline(always)]
    pub fn for_call(context: usize) -> Self {
        let [rsi, rdx, rcx, r8, r9, rax, r10, r11, r15] = [0; 9];
        Self { xmm: [MaybeUninit::uninit(); 8], rdi: context as u64, rsi, rdx, rcx, r8, r9, rax, r10, r11, r15 }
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
        self.rdi as usize
    }

    /// The function whose first call this is.
    pub fn callee(&self) -> u32 {
        self.rax as u32
    }

    /// Says where that call is to go on.
    pub fn set_callee_code(&mut self, code: usize) {
        self.rax = code as u64;
    }

    /// The integer arguments after the context.
    pub fn arguments(&self) -> [u64; 5] {
        [self.rsi, self.rdx, self.rcx, self.r8, self.r9]
    }

    #[inline(always)]
    pub fn argument(&mut self, index: u8) -> &mut u64 {
        match index {
            0 => &mut self.rsi,
            1 => &mut self.rdx,
            2 => &mut self.rcx,
            3 => &mut self.r8,
            _ => &mut self.r9,
        }
    }

    #[inline(always)]
    pub fn result(&mut self, index: u8) -> &mut u64 {
        match index {
            0 => &mut self.rax,
            1 => &mut self.rcx,
            2 => &mut self.rdx,
            _ => &mut self.rsi,
        }
    }

    /// An argument or a result. A stub saves these only if the function's type has a value in one.
    #[inline(always)]
    pub fn vector(&mut self, index: u8) -> &mut MaybeUninit<u128> {
        &mut self.xmm[usize::from(index)]
    }

    #[inline(always)]
    pub fn meter(&self) -> i64 {
        self.r15 as i64
    }

    #[inline(always)]
    pub fn set_meter(&mut self, meter: i64) {
        self.r15 = meter as u64;
    }

    /// Makes the exit go on in an outer frame, which catches an exception.
    ///
    /// # Safety
    /// These must be the registers of an exit that is under way, and code must be able to go on so.
    pub unsafe fn resume_in(&mut self, MachineFrame { pc, fp, sp }: MachineFrame) {
        (self.r10, self.r11) = (sp as u64, pc as u64);
        // SAFETY: promised by the caller.
        unsafe { self.caller().redirect(stubs::land as *const () as usize, fp) };
    }
}
