//! Handlers and throws.
//!
//! A call within a block that has a handler ends its node, and has the **landing** of the innermost one as a second
//! successor. That tries each clause in turn, and then goes on to the landing of the handler around it.

use stoker_abi::probe::When;
use stoker_abi::{List, tag_entry};
use stoker_module::instr::{BlockType, Catch};
use stoker_module::{BlockKind, Repr};

use super::build::Builder;
use super::{NodeId, Op, Terminator};

/// A `try_table`, or the body of a `try`, that is open.
#[derive(Clone, Copy)]
pub(super) struct Handler {
    landing: NodeId,
    /// What it and those around it catch.
    tags: List,
    /// The index of its block.
    block: usize,
}

/// What is left to do for the clauses of an open `try` that have not been read yet.
pub(super) struct Try {
    /// The node that is to try the first of them.
    uncaught: NodeId,
    /// What they and the handlers after them catch. It is yet to be defined.
    tags: List,
}

impl<'m> Builder<'m, '_> {
    pub(super) fn begin_try_table(&mut self, ty: BlockType) {
        let (module, block) = (self.job.module, self.labels.len());
        let (body, landing, height) = (self.node(), self.node(), self.operands.height());
        let base = height - ty.params(module).len();
        self.goto(body, height, 0);

        let (mut next, mut tags) = (landing, self.handlers.last().map_or(List::default(), |outer| outer.tags));
        for (clause, catch) in (0..).zip(module.catches(self.offset)) {
            self.operands.reset(base, &[]);
            self.begin(next);
            next = self.test_clause(clause, catch);
            self.unpack(catch);
            self.jump(catch.depth);
            tags = self.graph.frames.prepend(tag_entry(catch), tags);
        }
        self.operands.reset(base, &[]);
        self.begin(next);
        self.pass_on(block);

        self.operands.reset(base, ty.params(module));
        self.begin(body);
        self.begin_block(BlockKind::TryTable, ty);
        self.handlers.push(Handler { landing, tags, block });
    }

    pub(super) fn begin_try(&mut self, ty: BlockType) {
        self.settle_operands();
        let (landing, tags) = (self.node(), self.graph.frames.declare());
        self.handlers.push(Handler { landing, tags, block: self.labels.len() });
        self.tries.push(Try { uncaught: landing, tags });
        self.begin_block(BlockKind::Try, ty);
    }

    /// Goes on in a new node, so that every operand is in its variable.
    fn settle_operands(&mut self) {
        let next = self.node();
        self.goto(next, self.operands.height(), 0);
        self.begin(next);
    }

    /// Ends the body or the arm of the innermost `try`, and goes on where its clauses so far have not matched.
    fn leave_arm(&mut self) -> List {
        if self.is_reachable() {
            self.jump(0);
        }
        if self.labels.enter_catch() {
            self.handlers.pop();
        } else {
            self.current_mut().operands -= 1;
        }
        let Try { uncaught, tags } = self.tries.pop().expect("each `try` has one");
        self.operands.reset(self.labels.label(0).data.base, &[]);
        self.begin(uncaught);
        tags
    }

    pub(super) fn begin_catch(&mut self, tag: Option<u32>) {
        let (catch, declared, rest) = (Catch::of_arm(tag), self.leave_arm(), self.graph.frames.declare());
        let tags = self.graph.frames.prepend(tag_entry(catch), rest);
        self.graph.frames.define(declared, tags);

        let uncaught = self.test_clause(0, catch);
        self.tries.push(Try { uncaught, tags: rest });
        self.unpack(Catch::EXCEPTION);
        self.unpack(catch);
        self.current_mut().operands += 1;
        self.settle_operands();
    }

    /// Does all but close a `try`. What it does not catch goes to the handlers of the blocks up to `outer`.
    pub(super) fn end_try(&mut self, outer: usize) {
        let (declared, tags) = (self.leave_arm(), self.pass_on(outer));
        self.graph.frames.define(declared, tags);
        self.labels.label(0).kind = BlockKind::Plain;
    }

    pub(super) fn delegate(&mut self, depth: u32) {
        self.end_try(self.labels.target(depth + 1));
        self.end();
    }

    /// Goes to the landing of the innermost handler of the blocks up to `outer`, and returns its tags.
    fn pass_on(&mut self, outer: usize) -> List {
        let around = &self.handlers[..self.handlers.partition_point(|handler| handler.block <= outer)];
        let Some(&Handler { landing, tags, .. }) = around.last() else {
            // The runtime comes to a landing only if some clause matches.
            self.stop(Terminator::Unreachable, 0);
            return List::default();
        };
        self.goto(landing, self.operands.height(), 0);
        tags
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
        let Some(&Handler { landing, tags, .. }) = self.handlers.last().filter(|handler| !handler.tags.is_empty())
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
