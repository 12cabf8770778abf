//! `try_table`, `throw` and `throw_ref`.
//!
//! A call within a `try_table` ends its node, and has the **landing** of the innermost one as a second successor. That
//! tries each clause in turn, and then goes on to the landing of the `try_table` around it.

use stoker_abi::probe::When;
use stoker_abi::{List, tag_entry};
use stoker_module::instr::{BlockType, Catch};
use stoker_module::{BlockKind, Repr};

use super::build::Builder;
use super::{Exit, NodeId, Op};

/// A `try_table` that is open.
#[derive(Clone, Copy)]
pub(super) struct Handler {
    landing: NodeId,
    /// What it and those around it catch.
    tags: List,
}

impl<'m> Builder<'m, '_> {
    pub(super) fn begin_try(&mut self, ty: BlockType) {
        let (module, outer) = (self.job.module, self.handlers.last().copied());
        let (body, landing, height) = (self.node(), self.node(), self.operands.height());
        let base = height - ty.params(module).len();
        self.goto(body, height, 0);

        let (mut next, mut tags) = (landing, outer.map_or(List::default(), |outer| outer.tags));
        for (clause, catch) in (0..).zip(module.catches(self.offset)) {
            self.operands.reset(base, &[]);
            self.begin(next);
            next = self.catch(clause, catch);
            tags = self.graph.frames.prepend(tag_entry(catch), tags);
        }
        self.operands.reset(base, &[]);
        self.begin(next);
        match outer {
            Some(outer) => self.goto(outer.landing, base, 0),
            // The runtime comes here only if some clause matches.
            None => self.stop(Exit::Unreachable, 0),
        }

        self.operands.reset(base, ty.params(module));
        self.begin(body);
        self.begin_block(BlockKind::Try, ty);
        self.handlers.push(Handler { landing, tags });
    }

    /// Tries one clause, and returns the node that is to try the next.
    fn catch(&mut self, clause: u32, catch: Catch) -> NodeId {
        let (next, base) = (self.node(), self.operands.height());
        if let Some(tag) = catch.tag {
            self.operands.replace(base, [Repr::I32]);
            self.emit(Op::HasTag(tag));
            let (test, caught) = (self.close_with_test(false), self.node());
            self.graph.connect(test, Exit::Branch, &[caught, next]);
            self.begin(caught);
        }
        self.probes(self.offset, When::Caught(clause));
        let payload = catch.payload(self.job.module).iter().map(|field| field.repr());
        self.operands.replace(base, payload.chain(catch.by_reference.then_some(Repr::Ref)));
        self.emit(Op::Unpack(catch));
        self.jump(catch.depth);
        next
    }

    pub(super) fn throw(&mut self, op: Op<'m>, operands: usize) {
        self.operands.replace(self.operands.height() - operands, []);
        self.emit_throwing(op);
        self.stop(Exit::Unreachable, 0);
    }

    /// Emits an op that may throw, whose effect on the operands has been noted.
    pub(super) fn emit_throwing(&mut self, op: Op<'m>) {
        let Some(&Handler { landing, tags }) = self.handlers.last().filter(|handler| !handler.tags.is_empty()) else {
            return self.emit(op);
        };
        self.emit(Op::Protect(tags));
        self.emit(op);
        let (node, next) = (self.close(self.operands.height(), 0), self.node());
        self.graph.connect(node, Exit::Invoke, &[next, landing]);
        self.begin(next);
    }
}
