//! Labels, and the paths that are seldom taken, which follow a function's body.

use stoker_abi::{Builtin, List, Trap};
use stoker_module::Repr;

use super::Codegen;
use super::probes::Argument;
use crate::front::isa::{Address, Condition, Isa};
use crate::masm::*;

#[derive(Clone, Copy)]
pub enum Cold {
    Trap(Trap),
    /// Calls a preserving builtin with an argument, and goes back.
    Call(Builtin, u32),
    /// Answers an interrupt, with this stack map for the map check, and goes back.
    Yield(List),
    /// Has the runtime allocate an object of a type, with this stack map, and goes back.
    Allocate(u32, List),
    /// Has it remember a store of a young object in an old one, and goes back.
    Remember,
    /// Offers the runtime a frame with this many operands, at a loop's header.
    LoopExpired(u32),
}

#[derive(Clone, Copy)]
pub struct ColdPath<I: Isa> {
    entry: I::Label,
    /// Where in the code it goes back to.
    resume: u32,
    position: u32,
    what: Cold,
}

impl<I: Backend> Codegen<'_, I>
where
    Self: MacroAssembler<I>,
{
    /// The offset of the next instruction, for a jump back to it.
    #[inline(always)]
    pub fn jump_target(&mut self) -> u32 {
        self.begin_basic_block();
        self.asm.offset()
    }

    #[inline(always)]
    pub fn bind(&mut self, label: I::Label) {
        self.begin_basic_block();
        self.asm.bind(label);
    }

    #[inline(always)]
    pub fn land(&mut self, skip: <I::Assembler as Jumps<I>>::Skip) {
        self.begin_basic_block();
        self.asm.land(skip);
    }

    /// Jumps on a condition to a path that has yet to be [deferred](Self::defer).
    #[inline]
    pub fn detour(&mut self, cond: I::Cond) -> I::Label {
        let mut label = I::Label::default();
        self.asm.jump(cond, &mut label);
        label
    }

    /// Puts a cold path at `entry`. If it comes back, it does so here.
    #[inline]
    pub fn defer(&mut self, entry: I::Label, what: Cold) {
        let resume = self.jump_target();
        self.cold.push(ColdPath { entry, resume, position: self.position, what });
    }

    pub fn trap_if(&mut self, cond: I::Cond, trap: Trap) {
        let entry = self.detour(cond);
        self.defer(entry, Cold::Trap(trap));
    }

    pub fn trap(&mut self, trap: Trap) {
        self.may_trap(trap);
        self.fault();
    }

    pub fn emit_cold_paths(&mut self) {
        for index in 0..self.cold.len() {
            let ColdPath { entry, resume, position, what } = self.cold[index];
            self.bind(entry);
            self.set_position(position);
            match what {
                Cold::Trap(trap) => self.trap(trap),
                Cold::Call(builtin, argument) => {
                    self.call_preserving(builtin, Argument::Id(argument));
                    self.asm.jump_back(I::Cond::ALWAYS, resume);
                }
                Cold::Yield(references) => {
                    self.call_preserving_with_map(Builtin::Yield, Argument::None, references);
                    self.asm.jump_back(I::Cond::ALWAYS, resume);
                }
                Cold::Allocate(ty, references) => self.allocate_slowly(ty, references, resume),
                Cold::Remember => self.remember(resume),
                Cold::LoopExpired(operands) => self.offer_osr(operands, resume),
            }
        }
    }

    /// At a loop's header everything but the residents is in its slot, so the frame image is ready and no register matters.
    ///
    /// For the same reason, the runtime may make the call return into the same function compiled with other probes. That
    /// may need a larger frame.
    fn offer_osr(&mut self, operands: u32, header: u32) {
        for (local, home) in self.regs.residents() {
            let (repr, slot) = self.local(local);
            self.store_slot(repr, slot, home);
        }
        let [context, position, top, size, ..] = I::BUILTIN_ARGUMENTS;
        self.move_reg(Repr::I64, context, I::CONTEXT);
        self.move_int(position, self.position.into());
        self.load_address(Repr::I64, top, I::Address::at(I::FRAME_POINTER, self.image_top.0));
        self.move_int(size, self.image.size(operands as usize).into());
        self.call_builtin(Builtin::LoopExpired);
        self.reset_stack_pointer(self.frames.frame_size);
        if self.has_handlers {
            self.save_registers();
        }
        let has_code = self.is_nonzero(Repr::I64, I::BUILTIN_RESULT);
        self.asm.jump_back(!has_code, header);
        self.move_reg(Repr::I64, I::CONTEXT_ARGUMENT, I::CONTEXT);
        self.leave_for(I::BUILTIN_RESULT);
    }
}
