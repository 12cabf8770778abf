//! Handlers and throws.
//!
//! A call within a block that has a handler ends its node, and has the **landing** of the innermost one as a second
//! successor. That tries each clause in turn, and then goes on to the landing of the handler around it.

use stoker_abi::Handler;
use stoker_abi::probe::When;
use stoker_module::instr::{BlockType, Catch};
use stoker_module::{BlockKind, Repr};

use super::build::Builder;
use super::{NodeId, Op, Terminator};

impl<'m> Builder<'m, '_> {
    pub(super) fn begin_try_table(&mut self, ty: BlockType) {
        let (module, block) = (self.job.module, self.labels.len());
        let (body, landing, height) = (self.node(), self.node(), self.operands.height());
        let base = height - ty.params(module).len();
        self.goto(body, height, 0);

        let (mut next, clauses) = (landing, module.catches(self.offset));
        for (clause, &catch) in (0..).zip(&clauses) {
            self.operands.reset(base, &[]);
            self.begin(next);
            next = self.test_clause(clause, catch);
            self.unpack(catch);
            self.jump(catch.depth);
        }
        self.operands.reset(base, &[]);
        self.begin(next);
        self.pass_on(block);

        self.operands.reset(base, ty.params(module));
        self.begin(body);
        self.begin_block(BlockKind::TryTable, ty);
        self.handlers.open_table(block, landing, &clauses, &mut self.graph.frames);
    }

    pub(super) fn begin_try(&mut self, ty: BlockType) {
        self.settle_operands();
        let landing = self.node();
        self.handlers.open_try(self.labels.len(), landing, landing, &mut self.graph.frames);
        self.begin_block(BlockKind::Try, ty);
    }

    /// Goes on in a new node, so that every operand is in its variable.
    fn settle_operands(&mut self) {
        let next = self.node();
        self.goto(next, self.operands.height(), 0);
        self.begin(next);
    }

    /// Ends the body or the arm of the innermost `try`, and goes on where its clauses so far have not matched.
    fn leave_arm(&mut self) {
        if self.is_reachable() {
            self.jump(0);
        }
        if !self.labels.enter_catch() {
            self.current_mut().operands -= 1;
        }
        self.handlers.leave(self.labels.target(0));
        self.operands.reset(self.labels.label(0).data.base, &[]);
        self.begin(self.handlers.next_clause());
    }

    pub(super) fn begin_catch(&mut self, tag: Option<u32>) {
        self.leave_arm();
        let catch = Catch::of_arm(tag);
        let other = self.test_clause(0, catch);
        self.handlers.add_clause(catch, other, &mut self.graph.frames);
        self.unpack(Catch::EXCEPTION);
        self.unpack(catch);
        self.current_mut().operands += 1;
        self.settle_operands();
    }

    /// Does all but close a `try`. What it does not catch goes to the handlers of the blocks up to `outer`.
    pub(super) fn end_try(&mut self, outer: usize) {
        self.leave_arm();
        self.pass_on(outer);
        self.handlers.close_try(outer, &mut self.graph.frames);
        self.labels.label(0).kind = BlockKind::Plain;
    }

    pub(super) fn delegate(&mut self, depth: u32) {
        self.end_try(self.labels.target(depth + 1));
        self.end();
    }

    /// Goes to the landing of the innermost handler of the blocks up to `outer`.
    fn pass_on(&mut self, outer: usize) {
        match self.handlers.around(outer) {
            Some(handler) => self.goto(handler.landing, self.operands.height(), 0),
            // The runtime comes to a landing only if some clause matches.
            None => self.stop(Terminator::Unreachable, 0),
        }
    }

    /// Goes on if a clause matches, and returns the node that is to try the next.
    fn test_clause(&mut self, clause: u32, catch: Catch) -> NodeId {
        let next = self.node();
        if let Some(tag) = catch.tag {
            self.operands.replace(self.operands.height(), [Repr::I32]);
            self.emit(Op::HasTag(tag));
            let (test, caught) = (self.close_with_test(false), self.node());
            self.graph.connect(test, Terminator::Branch, &[caught, next]);
            self.begin(caught);
        }
        self.probes(self.offset, When::Caught(clause));
        next
    }

    fn unpack(&mut self, catch: Catch) {
        let payload = catch.payload(self.job.module).iter().map(|field| field.repr());
        self.operands.replace(self.operands.height(), payload.chain(catch.by_reference.then_some(Repr::Ref)));
        self.emit(Op::Unpack(catch));
    }

    pub(super) fn rethrow(&mut self, depth: u32) {
        let exception = self.operands.operand(self.labels.label(depth).data.base, Repr::Ref);
        self.operands.replace(self.operands.height(), [Repr::Ref]);
        self.emit(Op::Get(exception));
        self.throw(Op::ThrowRef, 1);
    }

    pub(super) fn throw(&mut self, op: Op<'m>, operands: usize) {
        self.operands.replace(self.operands.height() - operands, []);
        self.emit_throwing(op);
        self.stop(Terminator::Unreachable, 0);
    }

    /// Emits an op that may throw, whose effect on the operands has been noted.
    pub(super) fn emit_throwing(&mut self, op: Op<'m>) {
        let Some(Handler { landing, tags, .. }) = self.handlers.innermost().filter(|handler| !handler.tags.is_empty())
        else {
            return self.emit(op);
        };
        self.emit(Op::Protect(tags));
        self.emit(op);
        let (node, next) = (self.close(self.operands.height(), 0), self.node());
        self.graph.connect(node, Terminator::Invoke, &[next, landing]);
        self.begin(next);
    }
}
