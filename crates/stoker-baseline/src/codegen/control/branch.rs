//! Branches.
//!
//! The code on the taken side of a branch may move values, but must not change the compiler's record of
//! where they are: that record goes on to describe the side that is not taken.

use stoker_abi::Trap;
use stoker_abi::probe::When;
use stoker_module::instr::{BrTable, Condition, arms};
use stoker_module::{BlockKind, Repr};

use crate::codegen::Codegen;
use crate::front::blocks::{Carried, Join};
use crate::front::isa::{Address, Condition as _};
use crate::front::value::{Location, Source};
use crate::masm::*;

/// A branch that carries more values than this moves them with a loop, so that its code stays small.
const MAX_UNROLLED_MOVES: usize = 4;

/// The size of an operand's slot.
const SLOT: i32 = 16;

impl<I: Backend> Codegen<'_, I>
where
    Self: MacroAssembler<I>,
{
    /// Does what [`carry`](Self::carry) needs done before the ways part.
    #[inline(always)]
    pub fn prepare_branch(&mut self, target: usize) {
        if let Carried::InSlots(_) = self.blocks[target].data.carried {
            self.settle_all();
        }
    }

    /// Whether the values that a branch carries are already where its target wants them.
    #[inline(always)]
    fn is_in_place(&self, target: usize) -> bool {
        let block = &self.blocks[target].data;
        match block.carried {
            Carried::Nothing => true,
            Carried::InReg(_, reg) => self.source(self.top()) == Source::Reg(reg),
            Carried::InSlots(count) => block.height as usize + usize::from(count) == self.stack.len(),
        }
    }

    /// Moves the values that a branch carries to where its target wants them.
    #[inline]
    pub fn carry(&mut self, target: usize) {
        let Join { carried, height, .. } = self.blocks[target].data;
        match carried {
            Carried::Nothing => {}
            Carried::InReg(repr, reg) => self.move_to_reg(repr, reg, self.source(self.top())),
            Carried::InSlots(count) => self.lower_operands(count.into(), height as usize),
        }
    }

    /// Copies the top `count` operands, which are in their slots, to those from `height` up.
    fn lower_operands(&mut self, count: usize, height: usize) {
        let first = self.stack.len() - count;
        if first == height {
            return;
        }
        if count <= MAX_UNROLLED_MOVES {
            for index in 0..count {
                let (value, slot) = (self.stack[first + index], self.operand_slot(height + index));
                self.move_to_slot(value.repr(), slot, self.source(value));
            }
            return;
        }
        // The ranges may overlap, so the deepest goes first. It has the highest address.
        let (from, to) = (self.operand_slot(first + count - 1), self.operand_slot(height + count - 1));
        self.move_int(I::SCRATCH, (count as u64 - 1) * SLOT as u64);
        let again = self.jump_target();
        self.load(Repr::V128, I::VECTOR_SCRATCH, I::Address::indexed(I::FRAME_POINTER, I::SCRATCH, 0, from.0));
        self.store(Repr::V128, I::Address::indexed(I::FRAME_POINTER, I::SCRATCH, 0, to.0), I::VECTOR_SCRATCH);
        self.apply(Operation::Sub, Repr::I32, I::SCRATCH, SLOT);
        self.asm.jump_back(I::Cond::ABOVE_OR_EQUAL, again);
    }

    #[inline(always)]
    fn jump_to(&mut self, cond: I::Cond, target: usize) {
        let block = &mut self.blocks[target];
        if block.kind == BlockKind::Loop {
            self.asm.jump_back(cond, block.data.back_edge);
        } else {
            self.asm.jump(cond, block.data.end.add(&self.regs.cache));
        }
    }

    pub fn br(&mut self, depth: u32) {
        let mut target = self.blocks.target(depth);
        if self.blocks[target].data.is_dispatched {
            target = self.dispatch(target);
        }
        self.branch(target);
    }

    /// Goes to a block's label, whatever came before. A `catch` clause is emitted far from where it is reached.
    #[inline]
    pub fn branch(&mut self, target: usize) {
        self.prepare_branch(target);
        self.carry(target);
        self.jump_to(I::Cond::ALWAYS, target);
        self.reachable = false;
    }

    #[inline(always)]
    pub fn br_on(&mut self, condition: Condition, depth: u32) {
        match condition {
            Condition::NonZero => self.br_if(depth),
            Condition::Null => self.br_on_null(depth, true),
            Condition::NonNull => self.br_on_null(depth, false),
            Condition::Cast { cast, on_success } => self.br_on_cast(depth, cast, on_success),
        }
        self.probe(self.position, When::NotTaken);
    }

    fn br_if(&mut self, depth: u32) {
        let cond = self.pop_condition();
        self.fork(cond, depth);
    }

    /// Branches if a condition holds.
    #[inline(always)]
    pub fn fork(&mut self, cond: I::Cond, depth: u32) {
        let target = self.blocks.target(depth);
        self.prepare_branch(target);
        if self.is_in_place(target) && !self.has_probes(self.position, When::Taken) {
            return self.jump_to(cond, target);
        }
        let not_taken = self.detour(!cond);
        self.take(When::Taken, target);
        self.bind(not_taken);
    }

    /// The taken side of a branch that needs more than a jump.
    #[inline(never)]
    fn take(&mut self, when: When, target: usize) {
        self.probe(self.position, when);
        self.carry(target);
        self.jump_to(I::Cond::ALWAYS, target);
    }

    /// Whether the reference on top of the stack is null.
    fn is_null(&mut self) -> I::Cond {
        match self.source(self.top()) {
            Source::Reg(reg) => return !self.is_nonzero(Repr::Ref, reg),
            Source::Slot(slot) => {
                let address = self.slot_address(slot);
                self.compare_memory_with_constant(Repr::Ref, address, 0);
            }
            Source::Const(_) => self.set_equal(),
        }
        I::Cond::EQUAL
    }

    pub fn ref_as_non_null(&mut self) {
        let is_null = self.is_null();
        self.trap_if(is_null, Trap::NullReference);
    }

    /// Branches if a reference is null, or if it is not. Only a null is dropped.
    fn br_on_null(&mut self, depth: u32, if_null: bool) {
        let is_null = self.is_null();
        if if_null {
            let reference = self.pop();
            self.fork(is_null, depth);
            match reference.location() {
                Location::Reg(reg) => self.push_reg(Repr::Ref, reg),
                _ => self.stack.push(reference),
            }
        } else {
            self.fork(!is_null, depth);
            self.pop();
        }
    }

    /// The default is the last entry of the table.
    pub fn br_table(&mut self, table: &BrTable<'_>) {
        let is_dispatcher = self.note_dispatcher(table);
        let index = self.pop_reg();
        if is_dispatcher && !self.has_probes(self.position, When::Arm(0)) {
            // What comes this way has mostly come from above, with the selector as yet unset.
            let is_unset = !self.is_nonzero(Repr::I32, index);
            self.jump_to(is_unset, self.blocks.target(arms(table).next().expect("a table has a default")));
        }
        // One arm may be a loop, which takes in a slot what the others take in a register.
        if self.blocks[self.blocks.target(table.default())].data.carried != Carried::Nothing {
            self.settle_all();
        }
        let spare = self.result(Repr::I64);
        self.jump_through_table(index, table.len(), spare);
        self.emit_jump_table(table);
        self.reachable = false;
    }

    fn emit_jump_table(&mut self, table: &BrTable<'_>) {
        let start = self.asm.offset();
        let is_direct =
            |this: &Self, arm, target| this.is_in_place(target) && !this.has_probes(this.position, When::Arm(arm));
        let mut all_direct = true;
        for (arm, depth) in (0..).zip(arms(table)) {
            let target = self.blocks.target(depth);
            if !is_direct(self, arm, target) {
                self.asm.blank_table_entry();
                all_direct = false;
                continue;
            }
            let block = &mut self.blocks[target];
            if block.kind == BlockKind::Loop {
                self.asm.table_entry_back(block.data.back_edge);
            } else {
                self.asm.table_entry(block.data.end.add(&self.regs.cache));
            }
        }
        if all_direct {
            return;
        }
        for (arm, depth) in (0..).zip(arms(table)) {
            let target = self.blocks.target(depth);
            if !is_direct(self, arm, target) {
                self.asm.bind_table_entry(start, arm);
                self.take(When::Arm(arm), target);
            }
        }
    }
}
