//! The frames that goroutines have on Go's own stacks, and no longer on the machine's. `stoker-module` says how they come to be there.
//!
//! They are read from the guest's memory, and then kept: a suspended frame cannot change until it is resumed or a panic has passed
//! it, and either shows in the stack pointer. So each is read once for each time that it is suspended, however deep the stack is.

use std::sync::Arc;

use foldhash::HashMap;
use stoker_module::{GoFrameKind, GoStackFrame};

use super::{ContextMark, Contexts, FrameContext};
use crate::{Error, InstanceId};

/// The size of a PC on Go's stack.
pub(crate) const GO_WORD: u32 = 8;

/// A frame that waits on a goroutine's stack.
#[derive(Clone, Copy)]
pub(crate) struct Suspended {
    /// Where it will go on.
    pub pc: u64,
    pub function: u32,
    /// Whether its function has yet to begin.
    pub is_at_entry: bool,
    /// How far its stack pointer is below the top of the stack. That stays the same when Go moves the stack.
    pub depth: u32,
    /// How many roots of the part that is counted are among it and its suspended callers.
    pub roots: u32,
    pub context: FrameContext,
}

/// A goroutine, by its instance and the address of Go's record of it.
pub(crate) type GoroutineId = (InstanceId, u32);

#[derive(Default)]
pub(crate) struct Goroutine {
    /// From the outside in, without the one that was last resumed. The activation that runs that one shares them.
    pub frames: Arc<Vec<Suspended>>,
    /// The call that last resumed it, and that call's context. What is known of the frames holds only for those.
    pub resumed_from: (u32, ContextMark),
    /// The innermost context when it was last suspended.
    pub suspended_in: Option<ContextMark>,
    /// Whether its innermost function has asked for a larger stack, and so will be entered again.
    pub is_growing: bool,
}

/// A call by a resume loop that has not returned.
pub(crate) struct Resumption {
    /// The loop's frame pointer, and the offset of the call.
    pub caller: (usize, u32),
    /// How many roots it has opened.
    pub roots: u64,
    pub is_grafted: bool,
    /// The callers of the frame, which must last while its activation points to them.
    pub _callers: Arc<Vec<Suspended>>,
}

#[derive(Default)]
pub(crate) struct Goroutines {
    pub all: HashMap<GoroutineId, Goroutine>,
    /// The one whose frames are on the machine's stack. An export runs on the one that was last resumed, too.
    pub running: Option<GoroutineId>,
    /// From the outside in.
    pub resumptions: Vec<Resumption>,
    /// What each PC that has been met stands for, by its module, and whether that is a root of the part that is counted.
    /// A word that is no PC is left out, since a guest can put any number of those on its stack.
    pub known: HashMap<(usize, u64), (GoStackFrame, bool)>,
}

/// What a walk of a goroutine's stack has found.
pub(crate) struct Walked {
    /// The index of the first frame that was not known before.
    pub first_new: usize,
    /// If the walk has reached a frame that is never suspended, its kind.
    pub outermost: Option<GoFrameKind>,
}

/// Brings a goroutine's frames up to date, so that the last is the one that is about to be resumed with its stack pointer at `depth`.
///
/// `frame_at` gives the frame whose stack pointer is at some depth, with its PC and whether it is a root. If there is none, the
/// frames within it do without their callers.
pub(crate) fn walk(
    frames: &mut Vec<Suspended>,
    mut depth: u32,
    mut frame_at: impl FnMut(u32) -> Option<(u64, GoStackFrame, bool)>,
) -> Walked {
    let (mut new, mut outermost) = (Vec::new(), None);
    loop {
        while frames.pop_if(|known| known.depth > depth).is_some() {}
        let Some((pc, frame, is_root)) = frame_at(depth) else { break frames.clear() };
        // Only `goexit` is both resumed and outermost.
        if frame.kind != GoFrameKind::Inner && !new.is_empty() {
            outermost = Some(frame.kind);
            break frames.clear();
        }
        if let Some(known) = frames.last_mut().filter(|it| (it.depth, it.function) == (depth, frame.function)) {
            (known.pc, known.is_at_entry) = (pc, frame.is_at_entry);
            break;
        }
        let GoStackFrame { function, is_at_entry, .. } = frame;
        new.push(Suspended { pc, function, is_at_entry, depth, roots: is_root.into(), context: <_>::default() });
        match depth.checked_sub(frame.size.saturating_add(GO_WORD)).filter(|_| frame.kind == GoFrameKind::Inner) {
            Some(caller) => depth = caller,
            None => break frames.clear(),
        }
    }
    let first_new = frames.len();
    for frame in new.into_iter().rev() {
        let roots = frame.roots + frames.last().map_or(0, |caller| caller.roots);
        frames.push(Suspended { roots, ..frame });
    }
    Walked { first_new, outermost }
}

/// What decides the contexts of the frames that a walk has found.
pub(crate) struct Placing {
    /// The context that the first was called in.
    pub caller: ContextMark,
    /// The innermost context when they were suspended, if they have run.
    pub suspended_in: Option<ContextMark>,
    /// How many roots of the part that is counted are open at the resume loop.
    pub open_roots: u64,
    /// Their module's number, and their instance's first function.
    pub module: (usize, u32),
}

impl Placing {
    pub fn find_contexts(self, contexts: &mut Contexts, frames: &mut [Suspended]) -> Result<(), Error> {
        let Self { mut caller, suspended_in, open_roots, module: (module, first_function) } = self;
        // A function that has jumped to another is on this path, though it has left Go's stack.
        let mut path = contexts.path(caller, suspended_in.unwrap_or(caller));
        for frame in frames {
            frame.context = if open_roots == 0 && frame.roots == 0 {
                FrameContext::without_node(caller)
            } else if let Some((_, context)) = path.find(|&(function, _)| function == frame.function) {
                context
            } else {
                contexts.callee_of(caller, module, frame.function, first_function)?
            };
            caller = frame.context.own;
        }
        Ok(())
    }
}
