//! The frame: its layout, and the code that builds it and tears it down.
//!
//! ```text
//!  fp + 8  │ return address
//!  fp      │ the caller's fp
//!  fp - 8  │ the caller's context
//!          │ the caller's other registers, for residents and a memory's base
//!          │ locals              ◀ top of the frame image
//!          │ operands
//!          │ padding to 16
//!  sp      │ saved registers, if the function has handlers
//! ```

use std::ops::Range;

use stoker_abi::convention::{self, Passed};
use stoker_abi::layout::Header;
use stoker_abi::probe::When;
use stoker_abi::{Builtin, Countdown, Local};
use stoker_module::{MAX_CAUGHT, MAX_OPERANDS, Repr};

use super::Codegen;
use super::cold::Cold;
use crate::front::isa::{Address, Condition, Register};
use crate::front::reg_set::RegSet;
use crate::front::residents::busiest;
use crate::front::value::{Slot, Source};
use crate::masm::*;

/// Where the caller's context register is kept.
pub const SAVED_CONTEXT: Slot = Slot(-8);

/// Validation's limit on locals.
const MAX_LOCALS: u32 = 50_000;

/// More than all the registers that a frame saves, with its padding.
const MAX_SAVED_SIZE: u32 = 1024;

// No valid function has too large a frame, even with a payload on top of all its operands.
const _: () = assert!(
    16 * (MAX_LOCALS + MAX_OPERANDS + MAX_CAUGHT + convention::MAX_ARITY as u32) + MAX_SAVED_SIZE
        <= convention::MAX_FRAME_SIZE
);

impl<I: Backend> Codegen<'_, I>
where
    Self: MacroAssembler<I>,
{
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
        let homes = I::RESIDENT.without(self.memory).without_if(self.settings.metered, I::METER);
        let locals = busiest(self.module.body_bytes(self.function), self.image.locals(), I::RESIDENT.count());
        for (local, home) in locals.zip(homes) {
            self.regs.remember(local, home);
            self.saved = self.saved.with(home);
        }
        self.image_top = self.saved_slots().last().map_or(SAVED_CONTEXT, |(_, slot)| slot);
    }

    /// Where each of the caller's registers is kept, but for its context.
    pub fn saved_slots(&self) -> impl Iterator<Item = (I::Reg, Slot)> + use<I> {
        self.saved.zip((1..).map(|index| Slot(SAVED_CONTEXT.0 - 8 * index)))
    }

    /// Returns where in the code the size of the frame is.
    pub fn prologue(&mut self) -> u32 {
        let frame_size = self.enter_frame();
        if self.memory == I::DISTANT_BASE {
            self.load(Repr::I64, I::DISTANT_BASE, I::Address::at(I::CONTEXT_ARGUMENT, self.layout.memory_base(0)));
        }

        let params = self.receive_arguments();
        self.zero_locals(params);
        self.regs.residents().filter(|it| usize::from(it.0) >= params).for_each(|(_, home)| self.zero(home));
        self.check_stack();
        self.probe(self.position, When::Before);
        if self.settings.countdowns {
            self.count_down(Countdown::Entries);
            let expired = self.detour(I::Cond::NEGATIVE);
            self.defer(expired, Cold::Call(Builtin::EntryExpired, self.function));
        }
        frame_size
    }

    /// Fills in the size of the frame, once the whole body has been seen.
    pub fn size_frame(&mut self, field: u32) {
        let needed = self.frame_size(self.slots, self.has_handlers);
        self.frames.frame_size = self.set_frame_size(field, needed);
        self.frames.context = -(self.frames.frame_size as i32);
    }

    /// The size, below the frame pointer, of a frame with so many operands' slots.
    pub fn frame_size(&self, slots: usize, has_handlers: bool) -> u32 {
        let for_handlers = if has_handlers { 8 * I::KEPT.len() as u32 } else { 0 };
        (self.image_top.0.unsigned_abs() + self.image.size(slots) + for_handlers).next_multiple_of(16)
    }

    /// Stores the arguments in their slots, and returns how many there are.
    fn receive_arguments(&mut self) -> usize {
        let params = self.module.function_type(self.function).params();
        // Where stores go in pairs, nothing is put between them.
        let mut unextended = RegSet::<I>::EMPTY;
        for (local, (repr, passed)) in (0..).zip(convention::arguments(params)) {
            let (slot, home) = (self.local(local).1, self.regs.home(local));
            let reg = match passed {
                Passed::Integer(number) => I::ARGUMENTS[usize::from(number)],
                Passed::Vector(number) => I::Reg::vector(number),
                Passed::Buffer(offset) => {
                    let address = self.buffer(offset);
                    self.copy_to_slot(repr, slot, address);
                    home.inspect(|&home| self.load_slot(repr, home, slot));
                    continue;
                }
            };
            if let Some(home) = home {
                // The move zero-extends an `i32`.
                self.set_resident(local, home, Source::Reg(reg));
                continue;
            }
            self.store_slot(repr, slot, reg);
            if Self::PAIRS_ACCESSES && repr == Repr::I32 {
                unextended = unextended.with(reg);
            } else {
                self.receive(repr, reg, reg);
            }
            self.regs.remember(local, reg);
        }
        unextended.for_each(|reg| self.receive(Repr::I32, reg, reg));
        params.len()
    }

    fn zero_locals(&mut self, params: usize) {
        let Range { start: bottom, end: top } =
            self.image.slots_of(params, |local| self.writes_through || self.regs.home(local).is_none());
        self.zero_slots(Slot(self.image_top.0 + top), top - bottom);
    }

    /// This is also the poll for interrupts. The runtime tells the two apart.
    pub fn check_stack(&mut self) {
        self.compare_stack_pointer(I::Address::at(I::CONTEXT, Header::STACK_LIMIT));
        let below = self.detour(I::Cond::BELOW);
        let references = self.references();
        self.defer(below, Cold::Yield(references));
    }

    pub fn return_(&mut self) {
        self.probe(self.position, When::Leaving);
        let results = self.module.function_type(self.function).results();
        self.send(results.len(), convention::results(results), I::RESULTS);
        self.finish_moves();
        self.leave();
        self.reachable = false;
    }
}
