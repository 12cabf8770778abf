//! Frames as the host sees them, and giving them up: for a trap, an error or an exception.
//!
//! An exception is an object whose type is its tag's, and whose fields are its payload. A throw first finds the frame that
//! catches it, and only then discards those in between, so one that is not caught still has its backtrace.

use std::collections::HashMap;

use stoker_abi::ANY_TAG;

use super::Store;
use crate::arch::{MachineFrame, Registers};
use crate::exec::{StackFrame, walk};
use crate::gc::header;
use crate::objects::{ContextPtr, Objects};
use crate::{Activity, Bits, Cause, Failure, Frame, Host, TagId};

/// How many frames a backtrace keeps. A stack overflow has hundreds of thousands.
pub const BACKTRACE_FRAMES: usize = 100;

/// The functions that one frame of machine code stands for, from the inside out.
pub(super) fn functions<'a>(objects: &Objects, frame: StackFrame<'a>) -> impl Iterator<Item = Frame> + use<'a> {
    let (module, optimized) = (objects.module_at(frame.body.start), frame.body.kind.is_optimized());
    frame.positions().map(move |position| Frame { module, position, optimized })
}

/// The same, each with that frame's pointer.
fn placed<'a>(objects: &Objects, frame: StackFrame<'a>) -> impl Iterator<Item = (usize, Frame)> + use<'a> {
    functions(objects, frame).map(move |function| (frame.machine.fp, function))
}

/// Where a frame goes on, if it catches exceptions with this tag.
fn landing(objects: &Objects, frame: StackFrame<'_>, tag: TagId) -> Option<MachineFrame> {
    let (MachineFrame { pc, fp, .. }, body) = (frame.machine, frame.body);
    let (tables, safepoint) = body.safepoint(pc)?;
    // SAFETY: a function with handlers keeps its context there.
    let context = || unsafe { ContextPtr::new(*(fp.wrapping_add_signed(tables.context as isize) as *const usize)) };
    let catches = |entry: i32| entry == ANY_TAG || objects.instances[context().instance()].tags[entry as usize] == tag;
    let landing = MachineFrame { pc: body.start + safepoint.landing as usize, fp, sp: fp - tables.frame_size as usize };
    tables.items(safepoint.tags).any(catches).then_some(landing)
}

impl Store {
    /// This store's frames that are waiting for the caller to return, from the inside out.
    pub fn live_frames(&self) -> impl Iterator<Item = Frame> {
        self.exec.frames().flat_map(|frame| functions(&self.objects, frame))
    }

    /// Those of them that the host's latest call has made.
    pub fn running_frames(&self) -> impl Iterator<Item = Frame> {
        self.exec.innermost_frames().flat_map(|frame| functions(&self.objects, frame))
    }

    /// How many frames have entered a block and not left it, by module and position: the abandoned and the live.
    /// Only frames that are counted are among them. `has_entered_part` is as [`Host::has_entered_part`].
    pub fn stops(&self, has_entered_part: impl Fn(usize, u32) -> bool) -> HashMap<(usize, u32), u64> {
        let (mut stops, mut open_roots) = (self.measurements.stops.clone(), self.shared.open_roots.get());
        let mut resumptions = self.measurements.goroutines.iter().flat_map(|it| &it.resumptions).rev().peekable();
        for (fp, Frame { module, position, .. }) in self.exec.frames().flat_map(|it| placed(&self.objects, it)) {
            open_roots -= resumptions.next_if(|it| it.caller == (fp, position)).map_or(0, |it| it.roots);
            if open_roots == 0 {
                break;
            }
            *stops.entry((module, position)).or_default() += 1;
            open_roots -= u64::from(has_entered_part(module, position));
        }
        stops
    }

    /// Records where the functions in some frames stand, and takes them out of the part that is counted. `visit` is shown
    /// each of them, with the number of roots that were open while it ran, and whether those before it have just left their contexts.
    fn stop<'a>(
        &mut self,
        host: &dyn Host,
        frames: impl Iterator<Item = StackFrame<'a>>,
        mut visit: impl FnMut(Frame, u64, bool),
    ) {
        for stack_frame in frames {
            for (fp, frame) in placed(&self.objects, stack_frame) {
                let has_left_contexts = self.end_resumption(fp, frame.position).is_some_and(|it| it.is_grafted);
                let open_roots = self.shared.open_roots.get();
                if self.options.counting && open_roots != 0 {
                    *self.measurements.stops.entry((frame.module, frame.position)).or_default() += 1;
                    let is_root = host.has_entered_part(frame.module, frame.position);
                    self.shared.open_roots.set(open_roots - u64::from(is_root));
                }
                visit(frame, open_roots, has_left_contexts);
            }
        }
    }

    /// Accounts for the frames of an activation that is about to be unwound.
    ///
    /// # Safety
    /// The frames from `top` up must be on the stack.
    pub(super) unsafe fn abandon(&mut self, host: &mut dyn Host, top: MachineFrame, cause: Cause) -> Failure {
        let mut failure = Failure::from(cause);
        // SAFETY: promised by the caller.
        let frames = || unsafe { walk(top) };
        // The frames above the first are all at calls, and a frame settles with the meter before it calls.
        let first = frames().flat_map(|frame| functions(&self.objects, frame)).next();
        if let Some(frame) = first.filter(|_| self.options.metered) {
            self.exec.meter = self.exec.meter.wrapping_sub(host.uncharged(frame.module, frame.position));
        }
        self.stop(host, frames(), |frame, _, _| {
            if failure.depth < BACKTRACE_FRAMES {
                failure.frames.push(frame);
            }
            failure.depth += 1;
        });
        failure
    }

    /// Changes `registers` so that the exit goes on in the frame that catches an exception. If no frame of this activation
    /// does, the cause holds the exception's address.
    ///
    /// # Safety
    /// `registers` must be those of a call from this store's code, and `exception` must be one.
    pub(super) unsafe fn throw(
        &mut self,
        host: &mut dyn Host,
        registers: &mut Registers,
        exception: usize,
    ) -> Result<(), Cause> {
        // SAFETY: promised by the caller. The frames stay on the stack until the exit ends.
        let (frames, tag) = unsafe { (|| walk(registers.caller()), TagId(header(exception).extra)) };
        let caught =
            frames().enumerate().find_map(|(discarded, it)| Some((discarded, landing(&self.objects, it, tag)?)));
        host.report(self, Activity::Thrown { tag, is_caught: caught.is_some() });
        let (discarded, landing) = caught.ok_or(Cause::Exception(exception as Bits))?;

        let is_measured = self.options.counting || self.options.contexts || self.measurements.goroutines.is_some();
        if is_measured || self.options.max_depth.is_some() {
            // The frame that catches stops too, and enters its function again by the edge of a clause. No function with
            // a handler is inlined, so every function that is inlined at its call is abandoned.
            let (mut stopped, mut counted, mut open_at_catch) = (0, 0, 0);
            self.stop(host, frames().take(discarded + 1), |_, open_roots, has_left_contexts| {
                stopped += 1;
                counted = usize::from(open_roots != 0) + if has_left_contexts { 0 } else { counted };
                open_at_catch = open_roots;
            });
            self.shared.depth_left.update(|left| left + stopped - 1);
            self.shared.open_roots.set(open_at_catch);
            if let Some(contexts) = &self.measurements.contexts {
                let abandoned = counted - usize::from(open_at_catch != 0);
                (0..abandoned).for_each(|_| contexts.leave(self.exec.meter));
            }
        }
        if self.shared.open_allocators.get() != 0 {
            self.recount_allocators(host, discarded);
        }
        self.shared.buffer(0).set(exception as u128);
        // SAFETY: the frame's own table has said where it catches, and with what stack.
        unsafe { registers.resume_in(landing) };
        Ok(())
    }
}
