//! Walking generated frames. Every tier keeps a chain of frame pointers, so one walk serves them all.

use std::collections::HashMap;
use std::iter;

use stoker_module::Trap;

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
    /// Whether its path is being counted, as it always is in a store that counts and does not sample.
    pub(crate) is_counted: bool,
}

/// A return address and the frame pointer that goes with it.
#[derive(Clone, Copy)]
pub(crate) struct Top {
    pub pc: usize,
    pub fp: usize,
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

    /// The module and return address of each frame of one activation. The chain ends in the entry stub.
    ///
    /// # Safety
    /// The frames from `top` up must stay on the stack while the result is used.
    unsafe fn chain(&self, mut top: Top) -> impl Iterator<Item = (usize, usize)> {
        iter::from_fn(move || {
            let frame = (self.module_at(top.pc)?, top.pc);
            // SAFETY: `pc` is in generated code, so `fp` points to its caller's frame pointer and return address.
            let [fp, pc] = unsafe { *(top.fp as *const [usize; 2]) };
            top = Top { pc, fp };
            Some(frame)
        })
    }

    /// The frames that one machine frame stands for, from the inside out.
    fn frames(&self, (module, return_address): (usize, usize)) -> impl Iterator<Item = Frame> + use<> {
        let optimized = self.modules[module].code.is_optimized_at(return_address);
        let Place { positions, is_counted, .. } = self.site(module, return_address);
        positions.into_iter().map(move |position| Frame { module, position, optimized, is_counted })
    }

    /// Whether only one of the two innermost frames is optimised.
    ///
    /// # Safety
    /// The frames from `top` up must be on the stack.
    pub(crate) unsafe fn crosses_tiers(&self, top: Top) -> bool {
        // SAFETY: promised by the caller.
        let mut tiers = unsafe { self.chain(top) }.map(|(module, pc)| self.modules[module].code.is_optimized_at(pc));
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
            if self.options.counting && frame.is_counted {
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

    /// The module and return address of each of this store's frames that waits for the caller to return.
    fn live_chain(&self) -> impl Iterator<Item = (usize, usize)> {
        // SAFETY: a store leads only to activations that are live, and none of them can end while it is borrowed.
        let resolve = |activation: *const Activation| unsafe { activation.as_ref() };
        let activations = iter::successors(resolve(self.innermost as _), move |inner| resolve(inner.waiting));
        let tops = activations.filter_map(|activation| activation.top.get());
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
            code.release_evicted(user, || self.live_chain().map(|link| link.1).collect());
        }
    }

    /// How many frames have entered a block and not left it, by module and position: the abandoned and the live.
    pub fn stops(&self) -> HashMap<(usize, u32), u64> {
        let mut stops = self.stops.clone();
        for frame in self.live_frames().filter(|frame| frame.is_counted) {
            *stops.entry((frame.module, frame.position)).or_default() += 1;
        }
        stops
    }
}
