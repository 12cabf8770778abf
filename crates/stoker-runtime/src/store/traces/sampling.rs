//! A store's side of sampling: a timer's signal, the handler that records the stack, and keeping both from the host's functions.
//!
//! The signal is blocked during a host function, so that no system call of its fails. The ticks that it has missed are charged
//! when it returns. Only the runtime, and host functions that have said that they can take a signal, are sampled as they run.

use std::cell::{Cell, OnceCell};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64};
use std::sync::{Arc, Mutex};

use crate::arch::{Leaf, MachineFrame};
use crate::code::{body_at, is_generated};
use crate::exec::Activation;
use crate::measure::{Place, SamplerOptions, Seen, StackTree, StackWriter, Ticks, Work};
use crate::sys::{self, FrameRegisters, Samples, Timer};
use crate::{Error, gc, lock};

/// A signal reaches a thread that is running within this time, even in a virtual machine.
const SIGNALLED: Seen = Seen::RunningIfWithin(100_000);
/// No sleep is shorter than this.
const RETURNED: Seen = Seen::RunningIfWithin(5_000);
const NO_WORK: u8 = u8::MAX;

thread_local! {
    /// That of the innermost call on this thread into a store that is sampled.
    static CURRENT: Cell<*const Sampling> = const { Cell::new(ptr::null()) };
    static TIMER: OnceCell<Timer> = const { OnceCell::new() };
}

/// The samples that have had one stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SampleSum {
    /// How many there have been.
    pub count: u64,
    /// The time that they stand for.
    pub nanoseconds: u64,
}

/// The threads of a program share one.
pub(in crate::store) type SampleTree = Arc<Mutex<StackTree<SampleSum>>>;

/// Only the thread that runs its store uses it, but that may do so in the handler.
pub(in crate::store) struct Sampling {
    tree: SampleTree,
    ticks: Ticks,
    /// Its store's innermost. The thread's may be that of another store, which a host function has called.
    activation: AtomicPtr<Activation<'static>>,
    /// The time of samples that could not be recorded. The next stands for them too.
    owed: AtomicU64,
    /// The [`Work`] of the exit that is under way.
    work: AtomicU8,
    /// Whether the signal is blocked until that ends.
    is_blocked: AtomicBool,
}

/// What a call must put back when it ends.
pub(in crate::store) struct SampledCall {
    outer: *const Sampling,
    activation: *mut Activation<'static>,
    work: u8,
    /// By this store.
    is_blocked: bool,
    /// By anyone.
    was_blocked: bool,
}

/// Adds the frames that wait in an activation, from `top` outwards, and then those of its store's outer activations.
///
/// # Safety
/// `top` must have been found on this thread's stack, in a call that is still under way.
#[inline(always)]
pub(in crate::store) unsafe fn write_stack(
    activation: &Activation<'_>,
    top: Option<MachineFrame>,
    stack: &mut StackWriter<'_>,
) {
    let (mut activation, mut top) = (activation, top);
    // SAFETY: promised by the caller.
    while unsafe { activation.return_addresses(top) }.all(|address| stack.push(Place::Call(address)))
        && activation.suspended().iter().rev().all(|frame| stack.push(Place::Suspended(frame.pc)))
    {
        let Some(outer) = activation.waiting() else { break };
        stack.push(Place::Work(Work::Host));
        (activation, top) = (outer, outer.top());
    }
}

/// Sees that this thread can be sampled.
pub(in crate::store) fn prepare_thread() -> Result<(), Error> {
    let prepare = |timer: &OnceCell<Timer>| match timer.get() {
        Some(_) => Ok(()),
        None => Timer::new().map(|new| _ = timer.set(new)).map_err(Error::allocating("a timer for samples")),
    };
    // A thread that is being destroyed goes without.
    TIMER.try_with(prepare).unwrap_or(Ok(()))
}

/// Sets this thread's timer for the next of some ticks, or stops it.
fn set_timer(ticks: Option<&Ticks>) {
    let time = ticks.map_or(0, Ticks::upcoming);
    let _ = TIMER.try_with(|timer| timer.get().inspect(|timer| timer.set(time)).is_some());
}

impl Sampling {
    pub fn new(options: SamplerOptions, tree: SampleTree) -> Self {
        sys::handle_samples::<Self>();
        let (activation, owed, is_blocked) = Default::default();
        Self { tree, ticks: Ticks::new(options), activation, owed, work: AtomicU8::new(NO_WORK), is_blocked }
    }

    #[inline]
    pub fn work(&self) -> Option<Work> {
        Work::ALL.get(usize::from(self.work.load(Relaxed))).copied()
    }

    /// Says what an exit has begun to do, or has gone on to.
    #[inline]
    pub fn set_work(&self, work: Work) {
        self.work.store(work as u8, Relaxed);
    }

    /// Keeps signals from the rest of it.
    pub fn block(&self) {
        sys::block_samples(true);
        self.is_blocked.store(true, Relaxed);
    }

    /// Says that it has done its work, which was for the frame `top`.
    ///
    /// # Safety
    /// As for [`record`](Self::record).
    #[inline]
    pub unsafe fn end_work(&self, top: MachineFrame) {
        let work = self.work();
        self.work.store(NO_WORK, Relaxed);
        if self.is_blocked.load(Relaxed) {
            // SAFETY: promised by the caller.
            unsafe { self.catch_up(work.map(Place::Work), Some(top)) };
            sys::block_samples(false);
        }
    }

    /// Charges the ticks that have passed while the signal has been blocked.
    ///
    /// # Safety
    /// As for [`record`](Self::record).
    unsafe fn catch_up(&self, leaf: Option<Place>, top: Option<MachineFrame>) {
        self.is_blocked.store(false, Relaxed);
        let time = self.ticks.take(RETURNED);
        if time != 0 {
            // The stack is known to have been the same at each of them.
            let sum = SampleSum { count: time.div_ceil(self.ticks.period), nanoseconds: time };
            // SAFETY: promised by the caller.
            unsafe { self.record(&mut lock(&self.tree), sum, leaf, top) };
        }
    }

    /// Charges some samples to the stack of its store's innermost activation, from `leaf` and `top` outwards.
    ///
    /// # Safety
    /// A call into its store must be under way on this thread, and `top` must be as [`write_stack`] wants it.
    unsafe fn record(
        &self,
        tree: &mut StackTree<SampleSum>,
        samples: SampleSum,
        leaf: Option<Place>,
        top: Option<MachineFrame>,
    ) {
        let node = tree.insert(|stack| {
            leaf.map(|leaf| stack.push(leaf));
            // SAFETY: promised by the caller.
            unsafe { write_stack(&*self.activation.load(Relaxed), top, stack) };
        });
        let sum = tree.value(node);
        sum.count += samples.count;
        sum.nanoseconds += samples.nanoseconds;
    }

    /// # Safety
    /// A new activation of its store's must have become current.
    pub unsafe fn begin_call(&self) -> SampledCall {
        let activation = self.activation.swap(Activation::current().cast_mut().cast(), Relaxed);
        let (work, is_blocked) = (self.work.swap(NO_WORK, Relaxed), self.is_blocked.load(Relaxed));
        if is_blocked {
            // SAFETY: promised by the caller. The activation has no frames yet, so its stack ends in the host function.
            unsafe { self.catch_up(None, None) };
        }
        let outer = CURRENT.get();
        if !ptr::eq(outer, self) {
            self.ticks.start();
            CURRENT.set(self);
            set_timer(Some(&self.ticks));
        }
        SampledCall { outer, activation, work, is_blocked, was_blocked: sys::block_samples(false) }
    }

    /// To be called while that activation is still current.
    pub fn end_call(&self, SampledCall { outer, activation, work, is_blocked, was_blocked }: SampledCall) {
        if was_blocked {
            sys::block_samples(true);
        }
        if !ptr::eq(outer, self) {
            // This comes first, or the handler could set the timer again.
            CURRENT.set(outer);
            // SAFETY: the store of an outer call is still borrowed by it.
            set_timer(unsafe { outer.as_ref() }.map(|outer| &outer.ticks));
        }
        self.work.store(work, Relaxed);
        self.activation.store(activation, Relaxed);
        self.is_blocked.store(is_blocked, Relaxed);
    }

    /// Where a thread that has been interrupted in an activation is: its innermost place, and the frame that waits for that.
    /// It is unknown within a few instructions of the stubs.
    ///
    /// # Safety
    /// As for [`Samples::take`].
    unsafe fn locate(&self, activation: &Activation<'_>, registers: FrameRegisters) -> Option<(Place, MachineFrame)> {
        let FrameRegisters { pc, sp, .. } = registers;
        if let Some(top) = activation.top() {
            // A throw writes over the frame's return address, and a first call may have no frame.
            let is_known = is_generated(top.pc) || self.work().is_some_and(|work| work != Work::Instruction);
            return is_known.then(|| (Place::Work(self.work().unwrap_or(Work::Instruction)), top));
        }
        if !activation.holds(sp) {
            return None;
        }
        // SAFETY: the stack pointer is in the stack, and code is not freed while it runs.
        unsafe {
            if let Some(body) = body_at(pc).filter(|body| !body.veneers().contains(&pc)) {
                let top = MachineFrame::caller_of_interrupted(body.addresses(), registers, is_generated);
                return Some((Place::Code(pc), top));
            }
            // Thunks and veneers push nothing, and nor do `memmove` and `memset`.
            let top = MachineFrame::caller_of_frameless(registers);
            let work = if is_generated(pc) { Work::Instruction } else { Work::Guessed };
            is_generated(top.pc).then_some((Place::Work(work), top))
        }
    }
}

// SAFETY: the tree allocates nothing, and is only tried for.
unsafe impl Samples for Sampling {
    unsafe fn take(registers: FrameRegisters, was_asleep: bool) -> bool {
        // SAFETY: it is current only during a call into its store, and so within an activation.
        unsafe {
            let Some(sampling) = CURRENT.get().as_ref() else { return false };
            set_timer(Some(&sampling.ticks));
            if sampling.is_blocked.load(Relaxed) {
                return false;
            }
            // A sleep need not be broken again.
            let blocks = was_asleep && sampling.work().is_some();
            sampling.is_blocked.store(blocks, Relaxed);
            sampling.ticks.leaving_time(|| {
                let time = sampling.ticks.take(if blocks { Seen::Asleep } else { SIGNALLED });
                if time != 0 {
                    sampling.owed.fetch_add(time, Relaxed);
                    if let Some((leaf, top)) = sampling.locate(&*sampling.activation.load(Relaxed), registers)
                        && let Ok(mut tree) = sampling.tree.try_lock()
                    {
                        let sample = SampleSum { count: 1, nanoseconds: sampling.owed.swap(0, Relaxed) };
                        sampling.record(&mut tree, sample, Some(leaf), Some(top));
                    }
                }
            });
            blocks
        }
    }
}

/// Defines, for each builtin that works on a whole array, one that the handler can see the caller of.
macro_rules! leaves {
    ($($name:ident = $code:path;)*) => {$(
        pub(in crate::store) struct $name;

        impl Leaf for $name {
            const CODE: *const () = $code as *const ();

            extern "C" fn mark(sp: usize) {
                // SAFETY: only the stub calls this, within an activation.
                unsafe { (*Activation::current()).mark_top(sp) }
            }
        }
    )*};
}

leaves! {
    FillArray = gc::fill_array;
    CopyArray = gc::copy_array;
    FillReferences = gc::fill_references;
    CopyReferences = gc::copy_references;
}
