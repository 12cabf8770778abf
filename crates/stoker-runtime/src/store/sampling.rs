//! A store's side of sampling: recording its stack in the signal's handler, and on its ways in and out of generated code.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::Store;
use crate::arch::MachineFrame;
use crate::arch::interrupted::Leaf;
use crate::code::{body_at, is_generated};
use crate::exec::Activation;
use crate::measure::{MachineStacks, Place, Sampler, StackTree, StackWriter, Target, Work};
use crate::sys::{self, Samples, Thread};
use crate::{Error, gc, lock};

/// If a guest leaves generated code so often that signals keep missing it, it owes at most so many periods. They are then put
/// down to the place where it leaves.
const MAX_OWED_PERIODS: u64 = 8;

thread_local! {
    /// That of the innermost call on this thread into a store that is sampled.
    static CURRENT: Cell<*const Sampling> = const { Cell::new(ptr::null()) };
    static THREAD: Thread = {
        // It may have been started by a host function, while samples were blocked.
        sys::block_samples(false);
        Thread::current()
    };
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
pub(super) type SampleTree = Arc<Mutex<StackTree<SampleSum>>>;

pub(super) struct Sampling {
    target: Arc<Target>,
    tree: SampleTree,
    /// In nanoseconds.
    period: u64,
    is_in_guest: AtomicBool,
    /// Whether it has blocked a signal that was on its way when it left generated code.
    is_blocking: AtomicBool,
}

/// What a call must put back when it ends.
pub(super) struct SampledCall {
    outer: *const Sampling,
    is_nested: bool,
}

/// Adds the frames that wait in an activation, from `top` outwards, and then those of its store's outer activations.
///
/// # Safety
/// `top` must have been found on this thread's stack, in a call that is still under way.
#[inline(always)]
pub(super) unsafe fn write_stack(activation: &Activation<'_>, top: Option<MachineFrame>, stack: &mut StackWriter<'_>) {
    let (mut activation, mut top) = (activation, top);
    // SAFETY: promised by the caller.
    while unsafe { activation.return_addresses(top) }.all(|address| stack.push(Place::Call(address))) {
        let Some(outer) = activation.waiting() else { break };
        stack.push(Place::Work(Work::Host));
        (activation, top) = (outer, outer.top());
    }
}

impl Sampling {
    pub fn new(sampler: &Arc<Sampler>, tree: SampleTree) -> Result<Self, Error> {
        sys::handle_samples::<Self>();
        Ok(Self {
            target: sampler.add_target().map_err(Error::allocating("a thread to sample time"))?,
            tree,
            period: sampler.options.period.as_nanos() as u64,
            is_in_guest: AtomicBool::new(false),
            is_blocking: AtomicBool::new(false),
        })
    }

    #[inline]
    pub fn is_in_guest(&self) -> bool {
        self.is_in_guest.load(Relaxed)
    }

    /// Says whether it was blocking. Only its own thread uses the flag, so this needs no locked instruction.
    #[inline]
    fn stop_blocking(&self) -> bool {
        let was_blocking = self.is_blocking.load(Relaxed);
        self.is_blocking.store(false, Relaxed);
        was_blocking
    }

    /// Charges some time to the stack of the thread's innermost activation, from `leaf` and `top` outwards.
    ///
    /// # Safety
    /// That activation must be this store's, and `top` must be as [`write_stack`] wants it.
    unsafe fn record(
        &self,
        tree: &mut StackTree<SampleSum>,
        time: u64,
        leaf: Option<Place>,
        top: Option<MachineFrame>,
    ) {
        let node = tree.insert(|stack| {
            leaf.map(|leaf| stack.push(leaf));
            // SAFETY: an activation is current only while it is under way, and the caller has promised the rest.
            unsafe { write_stack(&*Activation::current(), top, stack) };
        });
        let sum = tree.value(node);
        sum.count += ((time + self.period / 2) / self.period).max(1);
        sum.nanoseconds += time;
    }

    /// To be called, within an activation, before the thread does anything that may make a system call.
    ///
    /// # Safety
    /// As for [`record`](Self::record). So it is for the rest.
    #[inline]
    pub unsafe fn leave_guest(&self, top: Option<MachineFrame>) {
        self.is_in_guest.store(false, Relaxed);
        if self.target.leave_guest() {
            self.is_blocking.store(true, Relaxed);
            sys::block_samples(true);
        }
        if top.is_some() && self.target.owed() >= MAX_OWED_PERIODS * self.period {
            // SAFETY: promised by the caller.
            unsafe { self.record(&mut lock(&self.tree), self.target.take_owed(), None, top) };
        }
    }

    /// To be called when it has finished. `top` is the frame that it did that for.
    #[inline]
    pub unsafe fn enter_guest(&self, work: Option<Work>, top: Option<MachineFrame>) {
        if self.stop_blocking() {
            sys::block_samples(false);
        }
        let away = self.target.enter_guest();
        if away != 0 {
            // SAFETY: promised by the caller.
            unsafe { self.record(&mut lock(&self.tree), away, work.map(Place::Work), top) };
        }
        self.is_in_guest.store(true, Relaxed);
    }

    /// Once a signal has been sent, any system call lets it in.
    fn await_signal(&self) {
        self.target.await_sampler();
        sys::block_samples(false);
    }

    /// To be called once a new activation is current.
    pub unsafe fn begin_call(&self, is_nested: bool) -> SampledCall {
        // SAFETY: the store of an outer call is still borrowed by it.
        if let Some(outer) = unsafe { CURRENT.get().as_ref() }.filter(|outer| outer.stop_blocking()) {
            outer.await_signal();
        }
        let outer = CURRENT.replace(self);
        self.target.set_thread(THREAD.try_with(|thread| *thread).ok());
        // SAFETY: promised by the caller.
        unsafe { self.enter_guest(None, None) };
        SampledCall { outer, is_nested }
    }

    /// To be called while it still is. What the guest owes is put down to `entry`, the code that was called.
    pub unsafe fn end_call(&self, SampledCall { outer, is_nested }: SampledCall, entry: usize) {
        self.is_in_guest.store(false, Relaxed);
        if self.target.leave_guest() {
            self.await_signal();
        }
        if !is_nested {
            self.target.set_thread(None);
        }
        let owed = self.target.take_owed();
        if owed != 0 {
            let leaf = is_generated(entry).then_some(Place::Code(entry));
            // SAFETY: promised by the caller.
            unsafe { self.record(&mut lock(&self.tree), owed, leaf, None) };
        }
        CURRENT.set(outer);
    }
}

/// Where a thread that has been interrupted in an activation is: its innermost place, and the frame that waits for that.
/// It is unknown within a few instructions of the stubs.
///
/// # Safety
/// As for [`Samples::take`].
unsafe fn locate(activation: &Activation<'_>, [pc, sp, fp]: [usize; 3]) -> Option<(Place, MachineFrame)> {
    let outside = Place::Work(Work::Instruction);
    if let Some(top) = activation.top() {
        return Some((outside, top));
    }
    if !activation.holds(sp) {
        return None;
    }
    // SAFETY: the stack pointer is in the stack, and code is not freed while it runs.
    unsafe {
        match body_at(pc) {
            Some(body) => Some((
                Place::Code(pc),
                MachineFrame::caller_of_interrupted(body.addresses(), [pc, sp, fp], is_generated),
            )),
            // Thunks, `memmove` and `memset` push nothing.
            None => Some((outside, MachineFrame::caller_of_frameless(sp, fp))).filter(|(_, top)| is_generated(top.pc)),
        }
    }
}

// SAFETY: the tree allocates nothing, and is only tried for.
unsafe impl Samples for Sampling {
    unsafe fn take(pc: usize, sp: usize, fp: usize) {
        // SAFETY: it is current only during a call into its store, and in generated code that call's activation is current.
        unsafe {
            let Some(sampling) = CURRENT.get().as_ref() else { return };
            if !sampling.target.receive_signal() || !sampling.is_in_guest() || sampling.target.owed() == 0 {
                return;
            }
            // If either is lacking, the next sample stands for this one too.
            if let Some((leaf, top)) = locate(&*Activation::current(), [pc, sp, fp])
                && let Ok(mut tree) = sampling.tree.try_lock()
            {
                sampling.record(&mut tree, sampling.target.take_owed(), Some(leaf), Some(top));
            }
        }
    }
}

/// Defines, for each builtin that works on a whole array, one that the handler can see the caller of.
macro_rules! leaves {
    ($($name:ident = $code:path;)*) => {$(
        pub(super) struct $name;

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

impl Store {
    /// The stacks that have been sampled, in it and in the stores whose budget it shares. With `reset`, later ones count from now.
    pub fn samples(&self, reset: bool) -> Option<MachineStacks<SampleSum>> {
        let read = |sum: &mut SampleSum| if reset { std::mem::take(sum) } else { *sum };
        Some(lock(self.traces.samples.as_ref()?).copy(read))
    }
}
