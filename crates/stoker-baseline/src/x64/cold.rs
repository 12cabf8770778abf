//! What follows a function's body: the paths that are seldom taken, and then its constants.

use stoker_abi::{Builtin, List, Trap};
use stoker_asm::x64::Width::W64;
use stoker_asm::x64::avx::Op;
use stoker_asm::x64::{Cond, Label, RAX, RCX, RDI, RDX, RSI, RSP, Reg, Rip, Slot};

use super::Codegen;
use super::probes::Argument;
use crate::front::registers::CONTEXT;

/// How many of the latest literals are searched for one that can be shared.
const SHARED_LITERALS: usize = 16;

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
pub struct ColdPath {
    entry: Label,
    /// Where in the code it goes back to.
    resume: u32,
    position: u32,
    what: Cold,
}

#[derive(Clone, Copy)]
pub struct Literal {
    bits: u128,
    bytes: u32,
    label: Label,
}

impl Codegen<'_> {
    /// Jumps on a condition to a path that has yet to be [deferred](Self::defer).
    #[inline]
    pub fn detour(&mut self, cond: Cond) -> Label {
        let mut label = Label::default();
        self.asm.jump(cond, &mut label);
        label
    }

    /// Puts a cold path at `entry`. If it comes back, it does so here.
    #[inline]
    pub fn defer(&mut self, entry: Label, what: Cold) {
        self.cold.push(ColdPath { entry, resume: self.asm.offset(), position: self.position, what });
    }

    pub fn trap_if(&mut self, cond: Cond, trap: Trap) {
        let entry = self.detour(cond);
        self.defer(entry, Cold::Trap(trap));
    }

    pub fn trap(&mut self, trap: Trap) {
        self.may_trap(trap);
        self.asm.ud2();
    }

    pub fn emit_cold_paths(&mut self) {
        for index in 0..self.cold.len() {
            let ColdPath { entry, resume, position, what } = self.cold[index];
            self.asm.bind(entry);
            self.set_position(position);
            match what {
                Cold::Trap(trap) => self.trap(trap),
                Cold::Call(builtin, argument) => {
                    self.call_preserving(builtin, Argument::Id(argument));
                    self.asm.jump_back(Cond::ALWAYS, resume);
                }
                Cold::Yield(references) => {
                    self.call_preserving_with_map(Builtin::Yield, Argument::None, references);
                    self.asm.jump_back(Cond::ALWAYS, resume);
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
            self.store(repr, slot, home);
        }
        self.asm.mov(W64, RDI, CONTEXT);
        self.asm.mov_imm(RSI, self.position.into());
        self.asm.lea(W64, RDX, self.image_top);
        self.asm.mov_imm(RCX, self.image.size(operands as usize).into());
        self.call_builtin(Builtin::LoopExpired);
        self.asm.lea(W64, RSP, Slot(self.image_top.0 - self.frame_size() as i32));
        if self.has_handlers {
            self.save_registers();
        }
        self.asm.test(W64, RAX, RAX);
        self.asm.jump_back(Cond::EQUAL, header);
        self.asm.mov(W64, RDI, CONTEXT);
        self.tear_down();
        self.asm.jump_indirect(RAX);
    }

    /// Points the last instruction's `Rip` operand, which must end it, at a constant of 4, 8 or 16 bytes.
    pub fn literal(&mut self, bits: u128, bytes: u32) {
        let mut latest = self.literals.iter_mut().rev().take(SHARED_LITERALS);
        if let Some(literal) = latest.find(|literal| literal.bits == bits && literal.bytes >= bytes) {
            return self.asm.refer(&mut literal.label);
        }
        let mut label = Label::default();
        self.asm.refer(&mut label);
        self.literals.push(Literal { bits, bytes, label });
    }

    /// `op to, left, constant`, on whole vectors.
    pub fn with_literal(&mut self, op: Op, to: Reg, left: Reg, bits: u128) {
        self.asm.avx3(op, to, left, Rip);
        self.literal(bits, 16);
    }

    /// The largest go first, so that one run of padding aligns them all.
    pub fn emit_literals(&mut self) {
        let Some(largest) = self.literals.iter().map(|literal| literal.bytes).max() else { return };
        while !self.asm.offset().is_multiple_of(largest) {
            self.asm.data(0, 1);
        }
        for bytes in [16, 8, 4] {
            for literal in self.literals.iter().filter(|literal| literal.bytes == bytes) {
                self.asm.bind(literal.label);
                self.asm.data(literal.bits as u64, bytes.min(8));
                self.asm.data((literal.bits >> 64) as u64, bytes.saturating_sub(8));
            }
        }
    }
}
