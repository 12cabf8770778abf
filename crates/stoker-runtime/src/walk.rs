//! Walking generated frames. Every tier keeps a chain of frame pointers, so one walk serves them all.

use std::collections::HashMap;
use std::iter;
use std::ops::Range;

use stoker_abi::Trap;

use crate::activation::Activation;
use crate::code::Place;
use crate::{Cause, Failure, Store};

/// How many frames a backtrace keeps. A stack overflow has hundreds of thousands.
pub const BACKTRACE_FRAMES: usize = 100;

/// A guest function that is, or was, under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Its module's number in the store.
    pub module: usize,
    /// The offset in that module of the instruction under way.
    pub position: u32,
    /// Whether it is in optimised code.
    pub optimized: bool,
}

/// A frame of machine code that has made a call: where that returns to, and its pointers then.
#[derive(Clone, Copy)]
pub(crate) struct Top {
    pub pc: usize,
    pub fp: usize,
    pub sp: usize,
}

impl Top {
    /// The frame whose call has left for the runtime.
    ///
    /// # Safety
    /// `sp` must be the [`caller_sp`](crate::stubs::Registers::caller_sp) of an exit that is under way.
    pub unsafe fn at(sp: usize) -> Self {
        // SAFETY: the call and the stub have pushed these.
        let [fp, pc] = unsafe { *(sp as *const [usize; 2]).sub(1) };
        Self { pc, fp, sp }
    }

    /// Makes that exit return to `pc`, with `fp` as its frame pointer.
    ///
    /// # Safety
    /// `self` must be the frame of an exit that is under way, and code must be able to go on so.
    pub unsafe fn redirect(self, pc: usize, fp: usize) {
        // SAFETY: the stub will pop these.
        unsafe { *(self.sp as *mut [usize; 2]).sub(1) = [fp, pc] };
    }
}

impl Store {
    pub(crate) fn module_at(&self, pc: usize) -> Option<usize> {
        self.modules.iter().position(|module| module.code.contains(pc))
    }

    /// Going on from an address that no compiler declared would be a guess, so that ends the process.
    fn site(&self, module: usize, return_address: usize) -> Place {
        self.modules[module].code.site(return_address - 1).unwrap_or_else(|| {
            eprintln!("stoker: generated code stopped at {return_address:#x}, where it never should; this is a bug");
            std::process::abort()
        })
    }

    pub(crate) fn trap_at(&self, return_address: usize) -> Trap {
        let module = self.module_at(return_address).expect("the signal handler found it");
        self.site(module, return_address).trap.expect("only a trapping instruction faults")
    }

    /// Each frame of one activation, with its module. The chain ends in the entry stub.
    ///
    /// # Safety
    /// The frames from `top` up must stay on the stack while the result is used.
    pub(crate) unsafe fn chain(&self, mut top: Top) -> impl Iterator<Item = (usize, Top)> {
        iter::from_fn(move || {
            let frame = (self.module_at(top.pc)?, top);
            // SAFETY: `pc` is in generated code, so `fp` points to its caller's frame pointer and return address.
            let [fp, pc] = unsafe { *(top.fp as *const [usize; 2]) };
            top = Top { pc, fp, sp: top.fp + size_of::<[usize; 2]>() };
            Some(frame)
        })
    }

    /// The frames that one machine frame stands for, from the inside out.
    fn frames(&self, (module, Top { pc: return_address, .. }): (usize, Top)) -> impl Iterator<Item = Frame> + use<> {
        let optimized = self.modules[module].code.is_optimized_at(return_address);
        let Place { positions, .. } = self.site(module, return_address);
        positions.into_iter().map(move |position| Frame { module, position, optimized })
    }

    /// Whether only one of the two innermost frames is optimised.
    ///
    /// # Safety
    /// The frames from `top` up must be on the stack.
    pub(crate) unsafe fn crosses_tiers(&self, top: Top) -> bool {
        // SAFETY: promised by the caller.
        let mut tiers = unsafe { self.chain(top) }.map(|(module, at)| self.modules[module].code.is_optimized_at(at.pc));
        tiers.next().zip(tiers.next()).is_some_and(|(callee, caller)| callee != caller)
    }

    /// Accounts for the frames of an activation that is about to be unwound.
    ///
    /// # Safety
    /// The frames from `top` up must be on the stack.
    pub(crate) unsafe fn abandon(&mut self, top: Top, cause: Cause) -> Failure {
        let mut stops = std::mem::take(&mut self.stops);
        let mut failure = Failure::from(cause);
        // SAFETY: promised by the caller.
        for frame in unsafe { self.chain(top) }.flat_map(|link| self.frames(link)) {
            if failure.depth < BACKTRACE_FRAMES {
                failure.frames.push(frame);
            }
            if self.options.counting {
                *stops.entry((frame.module, frame.position)).or_default() += 1;
            }
            failure.depth += 1;
        }
        self.stops = stops;
        // The frames above the first are all at calls, and a frame settles with the meter before it calls.
        if let Some(frame) = failure.frames.first().filter(|_| self.options.metered) {
            self.meter = self.meter.wrapping_sub(self.modules[frame.module].driver.uncharged(frame.position));
        }
        failure
    }

    /// Records where the functions in some frames of machine code stand, and returns how many they are.
    ///
    /// # Safety
    /// The frames from `top` up must be on the stack.
    pub(crate) unsafe fn stop_frames(&mut self, top: Top, count: usize) -> usize {
        let (mut stops, mut functions) = (std::mem::take(&mut self.stops), 0);
        // SAFETY: promised by the caller.
        for frame in unsafe { self.chain(top) }.take(count).flat_map(|link| self.frames(link)) {
            if self.options.counting {
                *stops.entry((frame.module, frame.position)).or_default() += 1;
            }
            functions += 1;
        }
        self.stops = stops;
        functions
    }

    /// Shows `visit` the address of each slot that a frame's stack map calls a reference.
    pub(crate) fn visit_stack_map(&self, (module, Top { pc, fp, .. }): (usize, Top), visit: impl FnMut(usize)) {
        self.modules[module].code.at_safepoint(pc, |tables, safepoint, _| {
            tables.items(safepoint.references).map(|slot| fp.wrapping_add_signed(slot as isize)).for_each(visit);
        });
    }

    /// Each waiting frame of machine code: its outer function, the addresses that it takes, and those that its map names.
    pub(crate) fn mapped_frames(&self) -> impl Iterator<Item = (Frame, Range<usize>, Vec<usize>)> {
        self.live_chain().map(|link| {
            let mut mapped = Vec::new();
            self.visit_stack_map(link, |slot| mapped.push(slot));
            (self.frames(link).last().expect("a site is in a function"), link.1.sp..link.1.fp, mapped)
        })
    }

    /// Each of this store's frames that waits for the caller to return, with its module.
    pub(crate) fn live_chain(&self) -> impl Iterator<Item = (usize, Top)> {
        // SAFETY: a store leads only to activations that are live, and none of them can end while it is borrowed.
        let resolve = |activation: *const Activation| unsafe { activation.as_ref() };
        let activations = iter::successors(resolve(self.innermost as _), move |inner| resolve(inner.waiting));
        let tops = activations.filter_map(Activation::top);
        // SAFETY: as above.
        tops.flat_map(|top| unsafe { self.chain(top) })
    }

    /// This store's frames that are waiting for the caller to return, from the inside out.
    pub fn live_frames(&self) -> impl Iterator<Item = Frame> {
        self.live_chain().flat_map(|link| self.frames(link))
    }

    /// Says which evicted code this store's frames still need, so that the rest can be freed. The caller
    /// must not hold the address of any code that it has yet to jump to.
    #[inline]
    pub(crate) fn release_evicted(&self) {
        for (code, user) in self.modules.iter().filter_map(|module| Some((&module.code, module.user.as_ref()?))) {
            code.release_evicted(user, || self.live_chain().map(|link| link.1.pc).collect());
        }
    }

    /// How many frames have entered a block and not left it, by module and position: the abandoned and the live.
    pub fn stops(&self) -> HashMap<(usize, u32), u64> {
        let mut stops = self.stops.clone();
        for frame in self.live_frames() {
            *stops.entry((frame.module, frame.position)).or_default() += 1;
        }
        stops
    }
}
