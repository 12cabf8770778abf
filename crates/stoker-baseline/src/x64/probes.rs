//! Probes, and calls to preserving builtins.
//!
//! Neither changes which register holds what, so the code around a probe is the same as without it, and
//! a probe can sit on one side of a branch.

use stoker_abi::probe::{Action, When};
use stoker_abi::{Builtin, List, Target};
use stoker_asm::x64::Width::{W32, W64};
use stoker_asm::x64::avx::{VMOVD_OUT, VMOVQ_OUT};
use stoker_asm::x64::{Alu, Cond, METER, Mem, RDI, RDX, RSI, Reg, Rip};
use stoker_module::Repr;

use super::Codegen;
use super::cold::Cold;
use crate::front::registers::{CONTEXT, SCRATCH};
use crate::front::value::Source;

/// What a preserving builtin is passed besides the context.
#[derive(Clone, Copy)]
pub enum Argument {
    None,
    Id(u32),
    /// An id, and the top operand.
    Operand(u32),
    /// What is in [`SCRATCH`].
    Scratch,
}

impl Codegen<'_> {
    #[inline(always)]
    pub fn has_probes(&self, offset: u32, when: When) -> bool {
        !self.probes.at(offset, when).is_empty()
    }

    /// Emits the probes at a point. They may change the flags and the scratch registers.
    #[inline(always)]
    pub fn probe(&mut self, offset: u32, when: When) {
        for &action in self.probes.at(offset, when) {
            self.act(offset, action);
        }
    }

    #[inline(never)]
    fn act(&mut self, offset: u32, action: Action) {
        let position = std::mem::replace(&mut self.position, offset);
        let layout = self.layout;
        match action {
            Action::Count(slot) => self.asm.alu_imm(Alu::Add, W64, Mem::at(CONTEXT, layout.slot(slot)), 1),
            Action::AddOperand(slot) => {
                self.copy_top_bits(SCRATCH);
                self.asm.add_to_memory(W64, Mem::at(CONTEXT, layout.slot(slot)), SCRATCH);
            }
            Action::PassOperand(builtin, id) => self.call_preserving(builtin, Argument::Operand(id)),
            Action::PassParameter(role, local) => {
                self.local_get(self.owner(local));
                self.call_preserving(Builtin::AllocatorArgument, Argument::Operand(role as u32));
                self.drop_operand();
            }
            // At a call, the target is kept on top of the arguments.
            Action::CountTarget(_) => self.call_preserving(Builtin::CountTarget, Argument::Operand(offset)),
            Action::CountType => self.call_preserving(Builtin::CountType, Argument::Operand(offset)),
            Action::Profile(slot) => {
                // The carry of an overflow takes the addition back.
                for (op, amount) in [(Alu::Add, 1), (Alu::Sbb, 0)] {
                    self.asm.alu_imm(op, W32, Rip, amount);
                    self.relocate(Target::ProfileSlot(slot), 1);
                }
            }
            Action::ProfileTarget(slot) => self.call_preserving(Builtin::ProfileTarget, Argument::Operand(slot)),
            Action::ProfileType(slot) => self.call_preserving(Builtin::ProfileType, Argument::Operand(slot)),
            Action::Call(builtin, id) => self.call_preserving(builtin, Argument::Id(id)),
            Action::Charge(amount) => self.asm.alu_imm(Alu::Sub, W64, METER, amount),
            Action::CheckFuel => {
                self.asm.test(W64, METER, METER);
                let spent = self.detour(Cond::SIGN);
                self.defer(spent, Cold::Call(Builtin::Refuel, 0));
            }
        }
        self.position = position;
    }

    /// Copies the top operand, zero-extended, or the low half of a vector.
    fn copy_top_bits(&mut self, to: Reg) {
        let repr = if self.top().repr().size() == 4 { Repr::I32 } else { Repr::I64 };
        match self.source(self.top()) {
            Source::Reg(from) if !from.is_gpr() => {
                self.asm.avx2(if repr == Repr::I32 { VMOVD_OUT } else { VMOVQ_OUT }, from, to);
            }
            source => self.move_to_reg(repr, to, source),
        }
    }

    /// A preserving builtin keeps every register, so only those that carry its arguments have to be saved.
    pub fn call_preserving(&mut self, builtin: Builtin, argument: Argument) {
        self.call_preserving_with_map(builtin, argument, List::default());
    }

    pub fn call_preserving_with_map(&mut self, builtin: Builtin, argument: Argument, references: List) {
        // An even number of them keeps the stack aligned.
        let saved: &[Reg] = match argument {
            Argument::None | Argument::Id(_) | Argument::Scratch => &[RDI, RSI],
            Argument::Operand(_) => &[RDI, RSI, RDX, RDX],
        };
        saved.iter().for_each(|&reg| self.asm.push(reg));
        if let Argument::Operand(_) = argument {
            self.copy_top_bits(RDX);
        }
        if let Argument::Id(id) | Argument::Operand(id) = argument {
            self.asm.mov_imm(RSI, id.into());
        } else if let Argument::Scratch = argument {
            self.asm.mov(W64, RSI, SCRATCH);
        }
        self.asm.mov(W64, RDI, CONTEXT);
        self.call_builtin(builtin);
        self.add_stack_map(references);
        saved.iter().rev().for_each(|&reg| self.asm.pop(reg));
    }
}
