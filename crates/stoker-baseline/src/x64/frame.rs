//! Building a frame, and tearing it down.

use stoker_asm::x64::Width::W64;
use stoker_asm::x64::avx::{VMOVUPS_OUT, VXORPS};
use stoker_asm::x64::{Alu, Cond, Mem, RBP, RDI, RSP, Reg, Slot, xmm};
use stoker_module::Repr;

use super::{CONTEXT, Codegen, SCRATCH, VECTOR_SCRATCH, X64};
use crate::codegen::SAVED_CONTEXT;
use crate::front::value;
use crate::masm::*;

/// The size of the widest store.
const YMM: i32 = 32;

/// More bytes of locals than this are zeroed by a loop.
const MAX_UNROLLED_ZEROING: i32 = 8 * YMM;

impl Frames<X64> for Codegen<'_> {
    #[inline(always)]
    fn enter_frame(&mut self) -> u32 {
        // This is `BASELINE_ENTRY`. A signal leaves the 128 bytes below the stack pointer alone.
        self.asm.store(W64, Mem::at(RSP, SAVED_CONTEXT.0 - 8), CONTEXT);
        self.asm.push(RBP);
        self.asm.store(W64, RBP, RSP);
        self.asm.alu_imm(Alu::Sub, W64, RSP, i32::MAX);
        let frame_size = self.asm.offset();
        self.asm.mov(W64, CONTEXT, RDI);
        self.saved_slots().for_each(|(reg, slot)| self.store_slot(Repr::I64, slot, reg));
        frame_size
    }

    #[inline(always)]
    fn set_frame_size(&mut self, field: u32, needed: u32) -> u32 {
        self.asm.patch(field, needed.to_le_bytes());
        needed
    }

    fn reset_stack_pointer(&mut self, frame_size: u32) {
        self.asm.lea(W64, RSP, Slot(-frame_size.cast_signed()));
    }

    /// The stores may overshoot past the stack pointer, where nothing lives.
    #[inline(always)]
    fn zero_slots(&mut self, value::Slot(top): value::Slot, size: i32) {
        let zero = VECTOR_SCRATCH[0];
        match size {
            0 => {}
            4 | 8 => self.asm.store_imm(size as u8, Slot(top - size), 0),
            ..=16 => {
                self.asm.avx3(VXORPS, zero, xmm(0), xmm(0));
                self.asm.avx2(VMOVUPS_OUT, zero, Slot(top - 16));
            }
            _ => {
                self.asm.avx3(VXORPS, zero, xmm(0), xmm(0));
                self.zero_by_ymm(top, size, zero);
            }
        }
    }

    #[inline(always)]
    fn leave(&mut self) {
        self.tear_down();
        self.asm.ret();
    }

    fn leave_for(&mut self, code: Reg) {
        self.tear_down();
        self.asm.jump_indirect(code);
    }
}

impl Codegen<'_> {
    /// Only writing to a `ymm` register calls for a `vzeroupper`, and these stores only read one.
    fn zero_by_ymm(&mut self, top: i32, size: i32, zero: Reg) {
        if size <= MAX_UNROLLED_ZEROING {
            for done in (0..size).step_by(YMM as usize) {
                self.asm.avx2(VMOVUPS_OUT.on_ymm(), zero, Slot(top - done - YMM));
            }
            return;
        }
        const TURN: i32 = 2 * YMM;
        self.asm.mov_imm(SCRATCH, (i64::from(-size) & i64::from(-TURN)) as u64);
        let again = self.asm.offset();
        for offset in [top, top + YMM] {
            self.asm.avx2(VMOVUPS_OUT.on_ymm(), zero, Mem::indexed(RBP, SCRATCH, 0, offset));
        }
        self.asm.alu_imm(Alu::Add, W64, SCRATCH, TURN);
        self.asm.jump_back(Cond::NOT_EQUAL, again);
    }

    #[inline]
    pub(super) fn tear_down(&mut self) {
        self.saved_slots().for_each(|(reg, slot)| self.load_slot(Repr::I64, reg, slot));
        self.load_slot(Repr::I64, CONTEXT, SAVED_CONTEXT);
        self.asm.leave();
    }
}
