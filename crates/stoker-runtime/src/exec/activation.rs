//! An **activation** is one call from Rust into generated code: where it runs, how far down it may go, and how it ends.

use std::any::Any;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;
use std::{iter, ptr};

use stoker_abi::Trap;

use super::stack::{Calls, KEPT_GRANT, LARGE_FRAME, grant_by_calls, grant_by_depth};
use super::{Interrupts, SharedFuel, Stack, StackFrame, StackLimit, walk};
use crate::arch::{MachineFrame, Registers, stubs};
use crate::code::is_generated;
use crate::measure::goroutines::Suspended;
use crate::{Error, Failure};

/// Under a limit on depth, a call back from the host counts as this many, for its frames are as large.
const CALLS_PER_NESTING: usize = 32;

/// So many frames are taken to show all the functions of a recursion.
const LONGEST_CYCLE: usize = 64;

thread_local! {
    /// This thread's innermost activation.
    static CURRENT: Cell<*const Activation<'static>> = const { Cell::new(ptr::null()) };
}

/// The part of a stack that an activation has.
#[derive(Clone, Copy)]
pub(crate) struct Placement<'a> {
    stack: &'a Stack,
    /// The stack's top, or else about where the Rust that makes the call has its frame.
    start: usize,
    /// How far down its frames may ever go.
    floor: usize,
    /// Whether [`StackLimit::Depth`] holds too.
    limits_depth: bool,
    /// How many other activations the stack has.
    nesting: u32,
}

impl Placement<'_> {
    /// How far down its frames may go before they call the runtime.
    #[inline]
    fn limit(&self) -> usize {
        self.floor.max(self.stack.granted())
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.start > self.floor
    }
}

pub(crate) struct Activation<'a> {
    placement: Placement<'a>,
    /// The thread's activation that waits for this one.
    outer: *const Activation<'static>,
    /// The store's, which may be on another thread.
    waiting: *const Activation<'static>,
    /// The stack pointer from which the entry stub can be made to return.
    resume_sp: Cell<usize>,
    /// The stack pointer of its innermost generated frame while Rust code that was called from there runs, or else zero.
    exit_sp: Cell<usize>,
    /// The callers of the frame that its resume loop is running, or null. A signal's handler reads them.
    suspended: AtomicPtr<Vec<Suspended>>,
}

/// Why an activation is being unwound.
pub(crate) enum Ending {
    Failure(Failure),
    Panic(Box<dyn Any + Send>),
}

impl Activation<'_> {
    /// This thread's innermost, or null.
    #[inline]
    pub fn current() -> *const Activation<'static> {
        CURRENT.get()
    }

    /// `LocalKey::set` would not be inlined in the embedder's crate.
    #[inline(always)]
    fn make_current(activation: *const Activation<'static>) {
        CURRENT.with(|current| current.set(activation));
    }

    /// Runs the code in `cell`, and says whether it returned. `FLOATS` is as for [`stubs::enter`].
    ///
    /// # Safety
    /// It must have [begun](Execution::begin), and the registers and the store's buffer must hold what the code expects.
    #[inline(always)]
    pub unsafe fn enter<const FLOATS: bool>(&self, cell: usize, registers: &mut Registers) -> bool {
        let new_top = if self.placement.nesting == 0 { self.placement.start } else { 0 };
        // SAFETY: promised by the caller.
        unsafe { stubs::enter::<FLOATS>(registers, cell, new_top, self.resume_sp.as_ptr()) }
    }

    /// # Safety
    /// Generated code must have left through a stub, which has saved `registers`. [`end_exit`](Self::end_exit) must be called
    /// before it goes on.
    #[inline(always)]
    pub unsafe fn begin_exit(&self, registers: &Registers) {
        self.exit_sp.set(registers.caller_sp());
    }

    #[inline(always)]
    pub fn end_exit(&self) {
        self.exit_sp.set(0);
    }

    pub fn resume_sp(&self) -> usize {
        self.resume_sp.get()
    }

    /// Its innermost generated frame, while Rust code that was called from there runs.
    pub fn top(&self) -> Option<MachineFrame> {
        // SAFETY: `exit_sp` is set only while that exit is under way.
        (self.exit_sp.get() != 0).then(|| unsafe { MachineFrame::at(self.exit_sp.get()) })
    }

    /// Says where that frame is, while it calls some Rust that makes no exit. Zero says that it has returned.
    ///
    /// # Safety
    /// The call must have pushed a frame pointer.
    pub unsafe fn mark_top(&self, sp: usize) {
        self.exit_sp.set(sp);
    }

    /// # Safety
    /// The frames must stay as they are until this is next called, or it ends.
    pub unsafe fn set_suspended(&self, frames: *const Vec<Suspended>) {
        self.suspended.store(frames.cast_mut(), Release);
    }

    /// The frames that Go has taken off the machine's stack at its resume loop, from the outside in.
    #[inline]
    pub fn suspended(&self) -> &[Suspended] {
        // SAFETY: `set_suspended` was promised that they last.
        unsafe { self.suspended.load(Acquire).as_ref() }.map_or(&[], Vec::as_slice)
    }

    /// Its store's activation that waits for it.
    pub fn waiting(&self) -> Option<&Activation<'_>> {
        // SAFETY: that outlasts it.
        unsafe { self.waiting.as_ref() }
    }

    /// Whether an address is in its stack.
    #[inline]
    pub fn holds(&self, address: usize) -> bool {
        self.placement.stack.contains(address)
    }

    /// Where each of its generated frames from `top` outwards is to go on.
    ///
    /// # Safety
    /// `top.sp` must not be below the thread's stack pointer. Nothing else is trusted, since it may be a guess.
    #[inline]
    pub unsafe fn return_addresses(&self, top: Option<MachineFrame>) -> impl Iterator<Item = usize> {
        let end = self.placement.stack.top();
        // SAFETY: all of the stack above the thread's stack pointer can be read.
        let caller = move |frame: &MachineFrame| unsafe { frame.caller_below(end) };
        let top = top.filter(|top| self.holds(top.sp - 1));
        iter::successors(top, caller).map(|frame| frame.pc).take_while(|&pc| is_generated(pc))
    }
}

/// The state of one store's calls.
pub(crate) struct Execution {
    pub interrupts: Arc<Interrupts>,
    pub stack_limit: StackLimit,
    /// What yieldpoints compare the stack pointer with, unless there is an interrupt.
    limit: usize,
    /// The address of its innermost activation, or zero.
    innermost: usize,
    /// Why that is being unwound.
    pub ending: Option<Box<Ending>>,
    pub has_evictable_code: bool,
    /// How many more instructions may be executed.
    pub meter: i64,
    /// What the meter would read if no instruction had been executed. It may have wrapped.
    pub meter_origin: i64,
    /// The fuel that it can raise the meter with, if it shares a budget with other stores.
    pub shared_fuel: Option<Arc<SharedFuel>>,
    /// Whether the meter holds a lease of that.
    pub has_lease: bool,
    /// A stack for the first thread that calls into the store and has none.
    pub reserved_stack: Option<Stack>,
    /// The sum of the timeouts that have run out in its guests' waits.
    pub time_waited: Duration,
    /// The turns of spin loops since it last gave the core away.
    pub spins: u32,
    /// The copy of a frame image that on-stack replacement hands over.
    pub frame_image: Vec<u8>,
}

impl Execution {
    pub fn new(stack_limit: StackLimit) -> Self {
        Self {
            interrupts: Arc::default(),
            stack_limit,
            limit: 0,
            innermost: 0,
            ending: None,
            has_evictable_code: false,
            meter: i64::MAX,
            meter_origin: i64::MAX,
            shared_fuel: None,
            has_lease: false,
            reserved_stack: None,
            time_waited: Duration::ZERO,
            spins: 0,
            frame_image: Vec::new(),
        }
    }

    /// Whether a call into the store is under way.
    #[inline]
    pub fn is_active(&self) -> bool {
        self.innermost != 0
    }

    /// Its activations, from the inside out.
    #[inline]
    fn activations(&self) -> impl Iterator<Item = &Activation<'_>> {
        // SAFETY: a store leads only to activations that are live, and none of them can end while it is borrowed.
        let resolve = |activation: *const Activation<'static>| unsafe { activation.as_ref() };
        iter::successors(resolve(self.innermost as _), move |inner| resolve(inner.waiting))
    }

    /// Its frames that wait for the caller to return, from the inside out.
    pub fn frames(&self) -> impl Iterator<Item = StackFrame<'_>> {
        // SAFETY: an exit cannot end while the store is borrowed.
        self.activations().filter_map(Activation::top).flat_map(|top| unsafe { walk(top) })
    }

    /// Those of its innermost activation.
    pub fn innermost_frames(&self) -> impl Iterator<Item = StackFrame<'_>> {
        // SAFETY: as above.
        self.activations().take(1).filter_map(Activation::top).flat_map(|top| unsafe { walk(top) })
    }

    /// The lowest address that a new activation may reach from `start`. A store's activations share its limit, even if each
    /// has a stack of its own.
    #[inline]
    fn floor(&self, stack: &Stack, start: usize) -> usize {
        match self.activations().next() {
            None => start.saturating_sub(self.stack_limit.bytes()),
            Some(waiting) if ptr::eq(waiting.placement.stack, stack) => waiting.placement.floor,
            Some(waiting) => start.saturating_sub(waiting.exit_sp.get().saturating_sub(waiting.placement.floor)),
        }
    }

    /// Places a call at the top of a stack that is as large as the store's limit.
    #[inline]
    pub fn place_on<'a>(&self, stack: &'a Stack) -> Placement<'a> {
        let (start, limits_depth) = (stack.top(), self.stack_limit == StackLimit::Depth);
        Placement { stack, start, floor: self.floor(stack, start), limits_depth, nesting: 0 }
    }

    /// Places a call below `here`, if that is on a guest's stack, as a host function's frame is.
    ///
    /// # Safety
    /// The result must not be used once the calling function has returned.
    pub unsafe fn place_below<'a>(&self, here: usize) -> Result<Option<Placement<'a>>, Error> {
        // SAFETY: an activation is current only while it and its stack are live, and the caller is within it.
        let outer = unsafe { Activation::current().as_ref() }.map(|outer| outer.placement);
        let Some(outer) = outer.filter(|outer| outer.stack.contains(here)) else { return Ok(None) };
        let placement = Placement {
            stack: outer.stack,
            start: here,
            floor: self.floor(outer.stack, here).max(outer.floor),
            limits_depth: outer.limits_depth || self.stack_limit == StackLimit::Depth,
            nesting: outer.nesting + 1,
        };
        // Host functions can recurse with no guest frame to check the stack.
        self.make_room(&placement, here).map(|()| Some(placement))
    }

    #[inline(always)]
    pub fn activation<'a>(&self, placement: Placement<'a>) -> Activation<'a> {
        let (outer, waiting) = (Activation::current(), self.innermost as _);
        let (resume_sp, exit_sp, suspended) = Default::default();
        Activation { placement, outer, waiting, resume_sp, exit_sp, suspended }
    }

    /// Makes a new activation the innermost of the store and the thread.
    ///
    /// # Safety
    /// It must stay where it is until it is given to [`end`](Self::end).
    #[inline(always)]
    pub unsafe fn begin(&mut self, activation: *const Activation<'_>) {
        // SAFETY: promised by the caller.
        self.set_limit(unsafe { &*activation }.placement.limit());
        self.interrupts.begin_call(self.has_evictable_code);
        self.innermost = activation as usize;
        Activation::make_current(activation.cast());
    }

    #[inline(always)]
    pub fn end(&mut self, activation: &Activation<'_>) {
        Activation::make_current(activation.outer);
        self.innermost = activation.waiting as usize;
        self.interrupts.end_call();
        self.refresh_limit();
    }

    #[inline]
    fn refresh_limit(&mut self) {
        let innermost = self.activations().next().map(|activation| activation.placement.limit());
        if let Some(limit) = innermost {
            self.set_limit(limit);
        }
    }

    #[inline]
    fn set_limit(&mut self, limit: usize) {
        if limit != self.limit {
            self.limit = limit;
            self.interrupts.set_limit(limit);
        }
    }

    /// Sees that the innermost frame, which is at a yieldpoint, may have this stack pointer.
    pub fn check_stack(&mut self, sp: usize) -> Result<(), Error> {
        if sp < self.limit {
            let placement = self.activations().next().expect("a guest is running").placement;
            self.make_room(&placement, sp)?;
            self.refresh_limit();
        }
        Ok(())
    }

    /// The unoptimised functions with large frames that are among the innermost, if the stack is deep and must grow again.
    pub fn large_frames(&self, sp: usize) -> impl Iterator<Item = StackFrame<'_>> {
        let is_deep = |Placement { stack, .. }: Placement<'_>| sp < stack.granted() && stack.top() - sp > KEPT_GRANT;
        let is_due = sp < self.limit && self.activations().next().is_some_and(|it| is_deep(it.placement));
        let innermost = self.frames().take(if is_due { LONGEST_CYCLE } else { 0 });
        innermost.filter(|frame| !frame.body.kind.is_optimized() && frame.size() > LARGE_FRAME)
    }

    fn make_room(&self, placement: &Placement<'_>, sp: usize) -> Result<(), Error> {
        let Placement { stack, floor, limits_depth, nesting, .. } = *placement;
        if sp < floor {
            return Err(Trap::StackOverflow.into());
        }
        if sp >= stack.granted() {
            return Ok(());
        }
        let used = stack.top() - sp;
        let grant = match self.stack_limit {
            _ if limits_depth => grant_by_depth(used, self.calls(nesting)),
            StackLimit::Calls { calls, bytes } => {
                grant_by_calls(used, self.calls(nesting).depth, calls as usize, bytes)
            }
            StackLimit::Depth | StackLimit::Bytes(_) => Some(2 * used),
        };
        let grant = grant.ok_or(Trap::StackOverflow)?;
        stack.grant(stack.top().saturating_sub(grant).max(floor)).map_err(Error::allocating("a stack"))
    }

    /// Its calls that are under way, on a stack that has so many other activations.
    fn calls(&self, nesting: u32) -> Calls {
        let (mut calls, mut last_pc, mut functions) = (Calls::default(), 0, 0);
        for frame in self.frames() {
            if frame.machine.pc != last_pc {
                (last_pc, functions) = (frame.machine.pc, frame.positions().count());
            }
            calls.depth += functions;
            calls.optimized_bytes += if frame.body.kind.is_optimized() { frame.size() } else { 0 };
        }
        Calls { depth: calls.depth.max(CALLS_PER_NESTING * nesting as usize), ..calls }
    }
}

impl Drop for Execution {
    fn drop(&mut self) {
        self.interrupts.forget_contexts();
    }
}
