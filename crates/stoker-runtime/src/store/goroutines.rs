//! Giving a frame that Go resumes its callers back: its calling context, the part that is counted, and its stack traces.

use std::collections::hash_map::Entry;
use std::mem;
use std::sync::Arc;

use stoker_module::GoFrameKind;

use super::Store;
use crate::arch::MachineFrame;
use crate::exec::Activation;
use crate::measure::ContextMark;
use crate::measure::goroutines::{GO_WORD, Placing, Resumption, walk};
use crate::objects::{ContextPtr, Objects};
use crate::{Error, Host, InstanceId};

/// The globals that hold the stack pointer, and the address of the goroutine's record.
pub(super) const STACK_POINTER: usize = 0;
const GOROUTINE: usize = 2;
/// Where in that record the address of the top of its stack is.
const STACK_TOP: u64 = 8;

impl Objects {
    /// The low half of one of an instance's globals.
    pub(super) fn address_in(&self, id: InstanceId, global: usize) -> Option<u32> {
        Some(self.globals[*self.instances[id].globals.get(global)?].get() as u32)
    }

    /// A little-endian number in an instance's first memory.
    pub(super) fn load(&self, id: InstanceId, pointer: u64, size: usize) -> Option<u64> {
        let (memory, mut bytes) = (*self.instances[id].memories.first()?, [0; 8]);
        self.memories[memory].read(pointer, &mut bytes[..size]).ok()?;
        Some(u64::from_le_bytes(bytes))
    }
}

impl Store {
    /// The resume loop in the frame `top` is about to make its call, at `offset`.
    pub(super) fn resume_frame(
        &mut self,
        host: &dyn Host,
        instance: ContextPtr,
        top: MachineFrame,
        offset: u32,
    ) -> Result<(), Error> {
        let (id, objects) = (instance.instance(), &self.objects);
        let (number, module) = (objects.instances[id].number, objects.instances[id].module.module());
        let [record, sp] = [GOROUTINE, STACK_POINTER].map(|global| objects.address_in(id, global).unwrap_or(0));
        let stack_top = objects.load(id, u64::from(record) + STACK_TOP, 4).unwrap_or(0) as u32;

        let goroutines = self.measurements.goroutines.get_or_insert_default();
        let goroutine = goroutines.all.entry(*goroutines.running.insert((id, record))).or_default();
        let (frames, here) = (Arc::make_mut(&mut goroutine.frames), ContextMark::now(&self.shared));
        if mem::replace(&mut goroutine.resumed_from, (offset, here)) != (offset, here) {
            frames.clear();
        }
        let walked = walk(frames, stack_top.saturating_sub(sp), |depth| {
            // A frame's PC is just below it, where its callee has returned from.
            let pc = objects.load(id, (stack_top - depth).checked_sub(GO_WORD)?.into(), GO_WORD as usize)?;
            let describe = || {
                let frame = module.go_stack_frame(pc)?;
                Some((frame, host.has_entered_part(number, module.body(frame.function).end - 1)))
            };
            let (frame, is_root) = match goroutines.known.entry((number, pc)) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(unknown) => *unknown.insert(describe()?),
            };
            Some((pc, frame, is_root))
        });

        let was_growing = mem::take(&mut goroutine.is_growing);
        let is_start = frames.last().is_some_and(|frame| frame.is_at_entry) && !was_growing;
        // A new goroutine may have the record of one that has ended.
        let suspended_in = goroutine.suspended_in.take().filter(|_| !is_start);

        let (open_roots, mut is_grafted) = (self.shared.open_roots.get(), false);
        // Past a bound, the loop has no node of its own.
        if let Some(contexts) = self.measurements.contexts.as_mut().filter(|contexts| contexts.innermost() == here) {
            let caller = match walked.first_new.checked_sub(1) {
                Some(known) => frames[known].context.own,
                None if walked.outermost == Some(GoFrameKind::Export) => contexts.caller_of(here),
                None => here,
            };
            let placing = Placing { caller, suspended_in, open_roots, module: (number, instance.first_function()) };
            placing.find_contexts(contexts, &mut frames[walked.first_new..])?;
            if let Some(resumed) = frames.last() {
                contexts.graft(resumed.context, is_start, self.exec.meter);
                is_grafted = true;
            }
        }

        frames.pop();
        let roots = frames.last().map_or(0, |caller| caller.roots.into());
        self.shared.open_roots.set(open_roots + roots);
        let callers = goroutine.frames.clone();
        // SAFETY: the exit's activation is current, and `end_resumption` takes the frames back before it drops them.
        unsafe { (*Activation::current()).set_suspended(Arc::as_ptr(&callers)) };
        goroutines.resumptions.push(Resumption { caller: (top.fp, offset), roots, is_grafted, _callers: callers });
        Ok(())
    }

    /// Undoes that, if the frame with the pointer `fp` is at such a call. That frame must be of the current activation.
    pub(super) fn end_resumption(&mut self, fp: usize, offset: u32) -> Option<Resumption> {
        let ended = self.measurements.goroutines.as_mut()?.resumptions.pop_if(|it| it.caller == (fp, offset))?;
        // SAFETY: an activation is current only while it is under way.
        unsafe { (*Activation::current()).set_suspended(std::ptr::null()) };
        self.shared.open_roots.update(|open| open - ended.roots);
        if let Some(contexts) = self.measurements.contexts.as_mut().filter(|_| ended.is_grafted) {
            contexts.end_graft(self.exec.meter);
        }
        Some(ended)
    }

    /// The goroutine that is running is about to be suspended. If `is_growing`, it has just asked for a larger stack.
    pub(super) fn suspend_goroutine(&mut self, is_growing: bool) {
        let Some(goroutines) = &mut self.measurements.goroutines else { return };
        if let Some(goroutine) = goroutines.running.and_then(|id| goroutines.all.get_mut(&id)) {
            goroutine.is_growing |= is_growing;
            goroutine.suspended_in = self.measurements.contexts.as_ref().map(|contexts| contexts.innermost());
        }
    }
}
