//! Handlers and throws.
//!
//! The runtime finds the frame that catches an exception, and goes to the **landing** of its innermost handler. That
//! tries each clause in turn, and then those of the handler around it.
//!
//! The frames that are discarded on the way may have changed the registers that this one must keep for its caller. So it
//! saves them at the bottom of its frame when it enters a block with a handler, and a landing loads them again.

use stoker_abi::Builtin;
use stoker_abi::layout::Object;
use stoker_abi::probe::When;
use stoker_module::instr::{BlockType, Catch};
use stoker_module::{BlockKind, Contents, Repr};

use crate::codegen::Codegen;
use crate::front::isa::{Address, Condition};
use crate::masm::*;

/// Where in the code a handler is.
#[derive(Clone, Copy)]
pub struct Landing {
    pub start: u32,
    /// Where its first clause is tried.
    clauses: u32,
}

impl<I: Backend> Codegen<'_, I>
where
    Self: MacroAssembler<I>,
{
    /// The context comes first, where the runtime looks for it.
    fn saved_registers(&self) -> impl Iterator<Item = (I::Reg, I::Address)> + use<I> {
        let meter = self.settings.metered.then_some(I::METER);
        let saved = I::KEPT.iter().copied().filter(move |&reg| Some(reg) != meter);
        saved.zip((0..).map(|index| I::Address::at(I::STACK_POINTER, 8 * index)))
    }

    pub fn save_registers(&mut self) {
        self.saved_registers().for_each(|(reg, slot)| self.store(Repr::I64, slot, reg));
    }

    /// Opens a block that has a handler, which `emit_clauses` emits and opens.
    ///
    /// The landing is emitted here, where the labels are those that a `try_table` names, and the way in jumps over it.
    fn begin_protected(
        &mut self,
        kind: BlockKind,
        ty: BlockType,
        emit_clauses: impl FnOnce(&mut Self, Landing, usize),
    ) {
        self.settle_all();
        self.has_handlers = true;
        if self.handlers.innermost().is_none() {
            self.save_registers();
        }
        let (body, cache, params) = (self.detour(I::Cond::ALWAYS), self.regs.cache, ty.params(self.module));
        let (start, height) = (self.jump_target(), self.stack.len() - params.len());
        self.saved_registers().for_each(|(reg, slot)| self.load(Repr::I64, reg, slot));
        for (local, home) in self.regs.residents() {
            let (repr, slot) = self.local(local);
            self.load_slot(repr, home, slot);
        }
        let exception = self.buffer(0);
        self.load(Repr::I64, I::SPARE, exception);
        let clauses = self.jump_target();
        emit_clauses(self, Landing { start, clauses }, height);

        self.bind(body);
        self.truncate(height);
        params.iter().for_each(|param| self.push_slot(param.repr()));
        self.regs.restore(&cache);
        self.reachable = true;
        self.open_block(kind, ty);
    }

    pub fn begin_try_table(&mut self, ty: BlockType) {
        self.begin_protected(BlockKind::TryTable, ty, |this, landing, height| {
            let clauses = this.module.catches(this.position);
            for (clause, &catch) in (0..).zip(&clauses) {
                this.truncate(height);
                let other = this.test_clause(clause, catch);
                this.unpack(catch);
                this.branch(this.blocks.target(catch.depth));
                this.bind(other);
            }
            this.pass_on(this.blocks.len());
            this.handlers.open_table(this.blocks.len(), landing, &clauses, &mut this.frames);
        });
    }

    pub fn begin_try(&mut self, ty: BlockType) {
        self.begin_protected(BlockKind::Try, ty, |this, landing, _| {
            let first_clause = this.detour(I::Cond::ALWAYS);
            this.handlers.open_try(this.blocks.len(), landing, first_clause, &mut this.frames);
        });
    }

    /// Ends the body or the arm of the innermost `try`, and goes on where its clauses so far have not matched.
    fn leave_arm(&mut self) {
        if self.reachable {
            self.branch(self.blocks.target(0));
        }
        self.blocks.enter_catch();
        self.handlers.leave(self.blocks.target(0));
        self.bind(self.handlers.next_clause());
    }

    pub fn begin_catch(&mut self, tag: Option<u32>) {
        self.leave_arm();
        let (catch, height) = (Catch::of_arm(tag), self.blocks.label(0).data.height);
        self.truncate(height as usize);
        let other = self.test_clause(0, catch);
        self.handlers.add_clause(catch, other, &mut self.frames);
        self.unpack(Catch::EXCEPTION);
        self.spill(I::SPARE);
        self.unpack(catch);
        self.reachable = true;
    }

    /// Does all but close a `try`. What it does not catch goes to the handlers of the blocks up to `outer`.
    pub fn end_try(&mut self, outer: usize) {
        self.leave_arm();
        self.pass_on(outer);
        self.handlers.close_try(outer, &mut self.frames);
        self.blocks.label(0).kind = BlockKind::Plain;
    }

    pub fn delegate(&mut self, depth: u32) {
        self.end_try(self.blocks.target(depth + 1));
        self.end();
    }

    /// Jumps to the clauses of the innermost handler of the blocks up to `outer`. The runtime comes to a landing only if some
    /// clause matches, so with no such handler this is never reached.
    fn pass_on(&mut self, outer: usize) {
        if let Some(handler) = self.handlers.around(outer) {
            self.asm.jump_back(I::Cond::ALWAYS, handler.landing.clauses);
        }
    }

    /// Tries a clause on the exception in [`Isa::SPARE`], and returns the jump that is taken if it does not match.
    fn test_clause(&mut self, clause: u32, catch: Catch) -> I::Label {
        self.regs.cache.clear();
        let other = catch.tag.map(|tag| {
            self.load(Repr::I32, I::SCRATCH, I::Address::at(I::SPARE, Object::EXTRA));
            self.compare_with_memory(Repr::I32, I::SCRATCH, I::Address::at(I::CONTEXT, self.layout.tag(tag)), None);
            self.detour(I::Cond::NOT_EQUAL)
        });
        self.probe(self.position, When::Caught(clause));
        other.unwrap_or_default()
    }

    /// Pushes what a clause passes on of the exception in [`Isa::SPARE`].
    fn unpack(&mut self, catch: Catch) {
        for field in catch.payload(self.module) {
            let slot = self.operand_slot(self.stack.len());
            self.copy_to_slot(field.repr(), slot, I::Address::at(I::SPARE, field.offset));
            self.push_slot(field.repr());
        }
        if catch.by_reference {
            self.push_reg(Repr::Ref, I::SPARE);
        }
    }

    pub fn rethrow(&mut self, depth: u32) {
        let height = self.blocks.label(depth).data.height;
        let exception = self.copy(self.stack[height as usize]);
        self.push_reg(Repr::Ref, exception);
        self.throw_ref();
    }

    pub fn throw(&mut self, tag: u32) {
        self.new_object(self.module.tags[tag as usize], Contents::Fields);
        self.load(Repr::I32, I::SCRATCH, I::Address::at(I::CONTEXT, self.layout.tag(tag)));
        self.store(Repr::I32, I::Address::at(I::SPARE, Object::EXTRA), I::SCRATCH);
        self.throw_ref();
    }

    pub fn throw_ref(&mut self) {
        self.pass_integers(&I::ARGUMENTS[..1]);
        self.move_reg(Repr::I64, I::CONTEXT_ARGUMENT, I::CONTEXT);
        self.call_builtin(Builtin::Throw);
        self.safepoint();
        self.reachable = false;
    }
}
