//! Resuming a frame in the context that it was suspended in.
//!
//! The machine's stack then has the resume loop where the frame's callers were. For as long as the frame runs, a **graft** makes
//! its caller's node the current one, so generated code finds the right child as usual. The nodes above are not entered again,
//! which would take time in proportion to their depth. Instead what has run meanwhile is moved from the loop's node to the caller's,
//! whose own instructions then come out as they were.

use stoker_abi::ContextNode;

use super::{ContextMark, Contexts, Node};
use crate::Error;

#[derive(Clone, Copy)]
pub(super) struct Graft {
    /// The address of the resume loop's node.
    pub origin: usize,
    /// That of the caller's.
    pub caller: usize,
    /// That of the frame's own, with the calls that it had, unless entering it is a call.
    resumed: Option<(usize, u64)>,
}

/// Where a frame is in the tree. Past a bound it has no node, and both are its innermost caller's.
#[derive(Clone, Copy, Default)]
pub(crate) struct FrameContext {
    pub parent: ContextMark,
    pub own: ContextMark,
}

impl FrameContext {
    pub fn without_node(caller: ContextMark) -> Self {
        Self { parent: caller, own: caller }
    }
}

impl Contexts {
    /// The innermost node that is under way.
    pub fn innermost(&self) -> ContextMark {
        ContextMark(self.open().next().expect("the host is always under way").address())
    }

    /// The context that called one. The host has no caller, and stands for its own.
    pub fn caller_of(&self, context: ContextMark) -> ContextMark {
        if context.0 == self.host() { context } else { ContextMark(self.node(context.0).head.parent.get()) }
    }

    /// The nodes that lead down from `outer` to `inner`, each with its function. There are none if that is not below it.
    pub fn path(&self, outer: ContextMark, inner: ContextMark) -> impl Iterator<Item = (u32, FrameContext)> + use<> {
        let (mut path, mut own) = (Vec::new(), inner);
        while self.node(own.0).depth > self.node(outer.0).depth {
            path.push((self.node(own.0).function, FrameContext { parent: self.caller_of(own), own }));
            own = self.caller_of(own);
        }
        path.into_iter().rev().filter(move |_| own == outer)
    }

    /// Finds or makes the node for a call of a function in some context.
    pub fn callee_of(
        &mut self,
        parent: ContextMark,
        module: usize,
        function: u32,
        first_function: u32,
    ) -> Result<FrameContext, Error> {
        let key = first_function.wrapping_add(function);
        let entries = self.node(parent.0).entries_for(function).map(|entry| self.node(entry.get()));
        let found = entries.take_while(|node| node.head.key != ContextNode::NO_KEY).find(|node| node.head.key == key);
        let child = match found.map(Node::address) {
            None => self.add_child(parent.0, module, function, key)?,
            found => found,
        };
        Ok(FrameContext { parent, own: child.map_or(parent, ContextMark) })
    }

    /// Makes ready for the current context to enter a frame that belongs elsewhere. Unless `is_call`, its calls stay as they are.
    pub fn graft(&mut self, frame: FrameContext, is_call: bool, meter: i64) {
        let resumed = (!is_call && frame.own != frame.parent).then(|| self.node(frame.own.0));
        let resumed = resumed.map(|node| (node.address(), node.head.calls.get()));
        let graft = Graft { origin: self.shared.context.replace(frame.parent.0), caller: frame.parent.0, resumed };
        self.grafts.push(graft);
        self.moved.resize(self.nodes.all().len(), 0);
        self.move_instructions(graft, meter);
    }

    /// Goes back to the loop of the latest graft. Any frames that are left in it have been abandoned.
    pub fn end_graft(&mut self, meter: i64) {
        let graft = self.grafts.pop().expect("a graft is under way");
        self.unwind(ContextMark(graft.caller), meter);
        self.shared.context.set(graft.origin);
        self.move_instructions(graft, meter.wrapping_neg());
        if let Some(node) = self.miscounted(graft) {
            node.head.calls.update(|calls| calls - 1);
        }
    }

    /// The node in which a graft's frame has been counted as a call. A frame may be stopped before it enters its context.
    fn miscounted(&self, graft: Graft) -> Option<&Node> {
        let (node, calls) = graft.resumed?;
        Some(self.node(node)).filter(|node| node.head.calls.get() > calls)
    }

    pub(super) fn move_instructions(&mut self, graft: Graft, amount: i64) {
        for (node, amount) in [(graft.caller, amount), (graft.origin, amount.wrapping_neg())] {
            let index = self.index(node);
            self.moved[index] = self.moved[index].wrapping_add(amount);
        }
    }

    /// Corrects the calls and the own instructions of a copy of the nodes, the host's apart.
    pub(super) fn allow_for_grafts(&self, contexts: &mut [super::Context], meter: i64) {
        let open = self.grafts.iter().flat_map(|it| [(it.caller, meter.wrapping_neg()), (it.origin, meter)]);
        let moves = self.moved.iter().copied().enumerate().chain(open.map(|(node, amount)| (self.index(node), amount)));
        for (index, amount) in moves.filter(|&(index, _)| index != 0) {
            let own = &mut contexts[index - 1].instructions;
            *own = own.wrapping_add_signed(amount);
        }
        for node in self.grafts.iter().filter_map(|&graft| self.miscounted(graft)) {
            let calls = &mut contexts[self.index(node.address()) - 1].calls;
            *calls = calls.saturating_sub(1);
        }
    }
}
