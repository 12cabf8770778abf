//! The frame: its layout, and the code that builds it and tears it down.
//!
//! ```text
//!  rbp + 8 │ return address
//!  rbp     │ the caller's rbp
//!  rbp - 8 │ the caller's rbx
//!          │ the caller's other registers, for residents and a memory's base
//!          │ locals              ◀ top of the frame image
//!          │ operands
//!          │ padding to 16
//!  rsp     │ saved registers, if the function has handlers
//! ```

use std::ops::Range;

use stoker_abi::convention::{self, Passed};
use stoker_abi::layout::Header;
use stoker_abi::probe::When;
use stoker_abi::{Builtin, Countdown, Local, Target};
use stoker_asm::x64::Width::{W32, W64};
use stoker_asm::x64::avx::{VMOVUPS_OUT, VXORPS};
use stoker_asm::x64::{ARGUMENT_GPRS, Alu, Cond, METER, Mem, RBP, RDI, RESULT_GPRS, RSP, Reg, Rip, Slot, xmm};
use stoker_module::{MAX_CAUGHT, MAX_OPERANDS, Repr};

use super::Codegen;
use super::cold::Cold;
use super::control::SAVED_SIZE;
use crate::front::registers::{CONTEXT, DISTANT_BASE, RegSet, SCRATCH, VECTOR_SCRATCH};
use crate::front::residents::busiest;
use crate::front::value::Source;

/// Where the caller's context register is kept.
const SAVED_CONTEXT: Slot = Slot(-8);

/// Validation's limit on locals.
const MAX_LOCALS: u32 = 50_000;

// No valid function has too large a frame, even with a payload on top of all its operands.
const _: () = assert!(
    16 * (MAX_LOCALS + MAX_OPERANDS + MAX_CAUGHT + convention::MAX_ARITY as u32 + 4) + SAVED_SIZE
        <= convention::MAX_FRAME_SIZE
);

/// The size of the widest store.
const YMM: i32 = 32;

/// More bytes of locals than this are zeroed by a loop.
const MAX_UNROLLED_ZEROING: i32 = 8 * YMM;

/// The end of the prologue's field for the size of the frame.
pub struct FrameSize(u32);

impl Codegen<'_> {
    #[inline(always)]
    pub fn local(&self, local: u16) -> (Repr, Slot) {
        let Local { repr, offset, .. } = self.image.locals()[usize::from(local)];
        (repr, Slot(self.image_top.0 + offset))
    }

    /// The slot of the operand at `height`. The frame will have room for it.
    #[inline(always)]
    pub fn operand_slot(&mut self, height: usize) -> Slot {
        self.slots = self.slots.max(height + 1);
        Slot(self.image_top.0 + self.image.operand(height))
    }

    /// Gives the busiest locals the registers that are left. That decides where every slot is, so it comes first.
    pub fn choose_residents(&mut self) {
        let taken =
            RegSet::of(&[self.memory]) | if self.settings.metered { RegSet::of(&[METER]) } else { RegSet::EMPTY };
        let locals = busiest(self.module.body_bytes(self.function), self.image.locals());
        for (local, home) in locals.zip(RegSet::RESIDENT - taken) {
            self.regs.remember(local, home);
            self.saved = self.saved.with(home);
        }
        self.image_top = self.saved_slots().last().map_or(SAVED_CONTEXT, |(_, slot)| slot);
    }

    /// Where each of the caller's registers is kept, but for its context.
    fn saved_slots(&self) -> impl Iterator<Item = (Reg, Slot)> + use<> {
        self.saved.zip((1..).map(|index| Slot(SAVED_CONTEXT.0 - 8 * index)))
    }

    pub fn prologue(&mut self) -> FrameSize {
        // This is `BASELINE_ENTRY`. A signal leaves the 128 bytes below the stack pointer alone.
        self.asm.store(W64, Mem::at(RSP, SAVED_CONTEXT.0 - 8), CONTEXT);
        self.asm.push(RBP);
        self.asm.store(W64, RBP, RSP);
        self.asm.alu_imm(Alu::Sub, W64, RSP, i32::MAX);
        let frame_size = FrameSize(self.asm.offset());
        self.asm.mov(W64, CONTEXT, RDI);
        self.saved_slots().for_each(|(reg, slot)| self.asm.store(W64, slot, reg));
        if self.memory == DISTANT_BASE {
            self.asm.mov(W64, DISTANT_BASE, Mem::at(RDI, self.layout.memory_base(0)));
        }

        let params = self.receive_arguments();
        self.zero_locals(params);
        self.regs.residents().filter(|it| usize::from(it.0) >= params).for_each(|(_, home)| self.asm.zero(home));
        self.check_stack();
        self.probe(self.position, When::Before);
        if self.settings.countdowns {
            self.count_down(Countdown::Entries);
            let expired = self.detour(Cond::SIGN);
            self.defer(expired, Cold::Call(Builtin::EntryExpired, self.function));
        }
        frame_size
    }

    /// Fills in the size of the frame, once the whole body has been seen.
    pub fn size_frame(&mut self, field: FrameSize) {
        self.frames.frame_size = self.frame_size() + self.image_top.0.unsigned_abs();
        self.asm.patch(field.0, self.frames.frame_size.to_le_bytes());
        self.frames.context = -(self.frames.frame_size as i32);
    }

    /// The size of the frame below the top of its image.
    pub fn frame_size(&self) -> u32 {
        let saved = self.image_top.0.unsigned_abs();
        let for_handlers = if self.has_handlers { SAVED_SIZE } else { 0 };
        (saved + self.image.size(self.slots) + for_handlers).next_multiple_of(16) - saved
    }

    /// Stores the arguments in their slots, and returns how many there are.
    fn receive_arguments(&mut self) -> usize {
        let params = self.module.function_type(self.function).params();
        for (local, (repr, passed)) in (0..).zip(convention::arguments(params)) {
            let (slot, home) = (self.local(local).1, self.regs.home(local));
            let reg = match passed {
                Passed::Integer(number) => ARGUMENT_GPRS[usize::from(number)],
                Passed::Vector(number) => xmm(number),
                Passed::Buffer(offset) => {
                    let address = self.buffer(offset);
                    self.copy_memory(repr, slot, address);
                    home.inspect(|&home| self.load(repr, home, slot));
                    continue;
                }
            };
            if let Some(home) = home {
                // The move zero-extends an `i32`.
                self.set_resident(local, home, Source::Reg(reg));
                continue;
            }
            self.store(repr, slot, reg);
            self.zero_extend(repr, reg);
            self.regs.remember(local, reg);
        }
        params.len()
    }

    /// Clears the upper half of an `i32` that comes from another function.
    #[inline]
    pub fn zero_extend(&mut self, repr: Repr, reg: Reg) {
        if repr == Repr::I32 {
            self.asm.mov(W32, reg, reg);
        }
    }

    /// The stores may overshoot into the operands' slots or past the stack pointer, where nothing lives.
    fn zero_locals(&mut self, params: usize) {
        let Range { start: bottom, end: top } =
            self.image.slots_of(params, |local| self.writes_through || self.regs.home(local).is_none());
        let (top, size) = (self.image_top.0 + top, top - bottom);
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

    /// This is also the poll for interrupts. The runtime tells the two apart.
    pub fn check_stack(&mut self) {
        self.asm.alu(Alu::Cmp, W64, RSP, Mem::at(CONTEXT, Header::STACK_LIMIT));
        let below = self.detour(Cond::BELOW);
        let references = self.references();
        self.defer(below, Cold::Yield(references));
    }

    /// Subtracts from a countdown. The amount is the instruction's last byte, and is one unless patched.
    pub fn count_down(&mut self, countdown: Countdown) {
        self.asm.alu_imm(Alu::Sub, W32, Rip, 1);
        self.relocate(Target::Countdown(self.function, countdown), 1);
    }

    #[inline]
    pub fn tear_down(&mut self) {
        self.saved_slots().for_each(|(reg, slot)| self.asm.mov(W64, reg, slot));
        self.asm.mov(W64, CONTEXT, SAVED_CONTEXT);
        self.asm.leave();
    }

    pub fn return_(&mut self) {
        self.probe(self.position, When::Leaving);
        let results = self.module.function_type(self.function).results();
        self.send(results.len(), convention::results(results), &RESULT_GPRS);
        self.finish_moves();
        self.tear_down();
        self.asm.ret();
        self.reachable = false;
    }
}
