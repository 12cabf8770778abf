//! Building a frame, reaching its slots, and tearing it down.
//!
//! One instruction reaches only 256 bytes below the frame pointer, but 16 KiB or more above the stack pointer. So the lower
//! slots are reached from there, which takes the size of the frame before the body has been read. That size is a guess, with
//! room for more operands than nearly any function has. A frame that has no such slot is only as large as it needs to be.

use stoker_asm::aarch64::Width::W64;
use stoker_asm::aarch64::{
    Access, Alu, BASELINE_ENTRY, CONTEXT_ARGUMENT, Cond, FP, INSTRUCTION, Mem, POP_FRAME, PUSH_FRAME, Reg, SP, ZR,
};
use stoker_module::Repr;

use super::{Aarch64, Address, CONTEXT, Codegen, SCRATCH, SECOND_SCRATCH, VECTOR_SCRATCH};
use crate::codegen::SAVED_CONTEXT;
use crate::front::isa::Address as _;
use crate::front::value::Slot;
use crate::masm::*;

/// The lowest slot that is reached from the frame pointer.
const LOWEST_NEAR_SLOT: i32 = -256;

/// How many operands' slots a frame is guessed to need.
const GUESSED_SLOTS: usize = 16;

/// One instruction subtracts less than this, or a multiple of it.
const IMMEDIATE_LIMIT: u32 = 1 << 12;

const VECTOR: i32 = 16;

/// More bytes of locals than this are zeroed by a loop.
const MAX_UNROLLED_ZEROING: i32 = 16 * VECTOR;

#[derive(Default)]
pub struct FramePlan {
    /// The guess, and once the body has been read, the truth. A later attempt guesses no less.
    size: u32,
    /// Whether any code depends on the guess.
    is_relied_on: bool,
    pub is_outgrown: bool,
}

impl FramePlan {
    #[inline(always)]
    pub fn address(&mut self, Slot(offset): Slot) -> Address {
        if offset >= LOWEST_NEAR_SLOT {
            return Address::at(FP, offset);
        }
        self.is_relied_on = true;
        Address::at(SP, self.size.cast_signed() + offset)
    }
}

impl Frames<Aarch64> for Codegen<'_> {
    fn enter_frame(&mut self) -> u32 {
        let size = self.frame_size(GUESSED_SLOTS, self.writes_through).max(self.state.frame.size);
        self.state.frame = FramePlan { size, ..FramePlan::default() };
        self.asm.word(u32::from_le_bytes(BASELINE_ENTRY));
        self.asm.word(PUSH_FRAME);
        self.asm.mov_sp(FP, SP);
        let subtraction = self.asm.offset();
        self.asm.alu_imm(Alu::Sub, W64, SP, SP, 0, SCRATCH);
        if size >= IMMEDIATE_LIMIT {
            self.asm.alu_imm(Alu::Sub, W64, SP, SP, IMMEDIATE_LIMIT.into(), SCRATCH);
        }
        self.store_slot(Repr::I64, SAVED_CONTEXT, CONTEXT);
        self.saved_slots().for_each(|(reg, slot)| self.store_slot(Repr::I64, slot, reg));
        self.asm.mov(W64, CONTEXT, CONTEXT_ARGUMENT);
        subtraction
    }

    fn set_frame_size(&mut self, subtraction: u32, needed: u32) -> u32 {
        let FramePlan { size: guess, is_relied_on, .. } = self.state.frame;
        let size = if is_relied_on { needed.max(guess) } else { needed };
        self.asm.set_immediate(subtraction, size % IMMEDIATE_LIMIT);
        if guess >= IMMEDIATE_LIMIT {
            self.asm.set_immediate(subtraction + INSTRUCTION, size / IMMEDIATE_LIMIT);
        }
        let is_outgrown = size > guess && (is_relied_on || size >= IMMEDIATE_LIMIT);
        self.state.frame = FramePlan { size, is_relied_on, is_outgrown };
        size
    }

    /// It moves in one step, or a signal in between could overwrite the frame.
    fn reset_stack_pointer(&mut self, frame_size: u32) {
        if !self.asm.try_alu_imm(Alu::Sub, W64, SP, FP, frame_size.into()) {
            self.asm.alu_imm(Alu::Sub, W64, SCRATCH, FP, frame_size.into(), SCRATCH);
            self.asm.mov_sp(SP, SCRATCH);
        }
    }

    /// The stores may overshoot past the stack pointer, where nothing lives.
    fn zero_slots(&mut self, Slot(top): Slot, size: i32) {
        match size {
            0 => {}
            4 => self.store_slot(Repr::I32, Slot(top - 4), ZR),
            8 => self.store_slot(Repr::I64, Slot(top - 8), ZR),
            ..=VECTOR => [8, 16].into_iter().for_each(|depth| self.store_slot(Repr::I64, Slot(top - depth), ZR)),
            _ => self.zero_by_vectors(top, top - size),
        }
    }

    #[inline]
    fn leave(&mut self) {
        self.tear_down();
        self.asm.ret();
    }

    fn leave_for(&mut self, code: Reg) {
        self.tear_down();
        self.asm.br(code);
    }
}

impl Codegen<'_> {
    fn zero_by_vectors(&mut self, top: i32, bottom: i32) {
        let zero = VECTOR_SCRATCH[0];
        self.zero_vector(zero);
        // Only an aligned store can be half of a pair.
        let aligned_top = top & -VECTOR;
        if aligned_top != top {
            self.store_slot(Repr::V128, Slot(top - VECTOR), zero);
        }
        if top - bottom <= MAX_UNROLLED_ZEROING {
            for offset in (bottom & -VECTOR..aligned_top).step_by(VECTOR as usize) {
                self.store_slot(Repr::V128, Slot(offset), zero);
            }
            return;
        }
        self.load_address(Repr::I64, SCRATCH, Address::at(FP, aligned_top));
        self.load_address(Repr::I64, SECOND_SCRATCH, Address::at(FP, bottom));
        let again = self.jump_target();
        self.asm.store_pair(Access::Q, zero, zero, Mem::at(SCRATCH, -2 * VECTOR));
        self.asm.store_pair(Access::Q, zero, zero, Mem::PreIndex(SCRATCH, -4 * VECTOR));
        self.asm.cmp(W64, SCRATCH, SECOND_SCRATCH);
        self.asm.jump_back(Cond::HI, again);
    }

    /// The very next instruction must leave the function.
    pub(super) fn tear_down(&mut self) {
        self.load_slot(Repr::I64, CONTEXT, SAVED_CONTEXT);
        self.saved_slots().for_each(|(reg, slot)| self.load_slot(Repr::I64, reg, slot));
        self.asm.mov_sp(SP, FP);
        self.asm.word(POP_FRAME);
    }
}
