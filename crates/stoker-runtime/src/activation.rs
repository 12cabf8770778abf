//! An activation is one call from Rust into generated code: its stack, and how it ends.
//!
//! Guests run on a stack of the runtime's own, so that their depth does not depend on the embedder's threads:
//!
//! ```text
//!  guard │ reserve │ guest frames … │
//!                  ▲ limit          ▲ top
//! ```
//!
//! The reserve takes the frames that pass the limit before they check it, and all the Rust that a guest calls.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::ptr;

use stoker_module::Trap;
use stoker_module::abi::MAX_FRAME_SIZE;

use crate::contexts::Contexts;
use crate::mapping::{Mapping, NO_ACCESS, READ_WRITE};
use crate::stubs::{self, Registers};
use crate::walk::Top;
use crate::{Cause, Error, Failure, Host, Store, signals};

const GUARD: usize = 1 << 20;
/// Two of the largest frames, and as much for Rust as a main thread usually has.
const RESERVE: usize = 2 * MAX_FRAME_SIZE as usize + (8 << 20);

thread_local! {
    /// The innermost activation. The signal handler reads this, so it must need no initialisation.
    static CURRENT: Cell<*const Activation> = const { Cell::new(ptr::null()) };
    static SPARE_STACK: Cell<Option<Mapping>> = const { Cell::new(None) };
}

pub(crate) struct Activation {
    pub store: *mut Store,
    host: *mut dyn Host,
    /// The same store's activation that waits for this one, perhaps on another thread.
    pub waiting: *const Activation,
    /// The addresses of the stack that it runs on.
    stack: std::ops::Range<usize>,
    resume_sp: Cell<usize>,
    /// Its innermost generated frame, while Rust code that was called from there runs.
    pub top: Cell<Option<Top>>,
    ending: Cell<Option<Ending>>,
}

enum Ending {
    Failure(Failure),
    Panic(Box<dyn Any + Send>),
}

#[inline]
pub(crate) fn current() -> *const Activation {
    CURRENT.get()
}

#[inline]
fn take_stack(size: usize) -> Result<Mapping, Error> {
    let len = (GUARD + RESERVE).saturating_add(size);
    let spare = SPARE_STACK.try_with(Cell::take).ok().flatten();
    spare.filter(|stack| stack.end() - stack.start() == len).map_or_else(|| new_stack(len), Ok)
}

#[cold]
fn new_stack(len: usize) -> Result<Mapping, Error> {
    // No thread runs a guest before it has made a stack.
    signals::install();
    let stack = Mapping::private(len, READ_WRITE).map_err(Error::allocating("a stack"))?;
    stack.protect(stack.start()..stack.start() + GUARD, NO_ACCESS).map_err(Error::allocating("a stack"))?;
    Ok(stack)
}

impl Store {
    /// Runs the code in `cell`, whose arguments are in place.
    pub(crate) fn activate(
        &mut self,
        host: &mut dyn Host,
        cell: usize,
        registers: &mut Registers,
    ) -> Result<(), Failure> {
        if self.options.contexts && self.contexts.is_none() {
            self.contexts = Some(Contexts::new(&self.shared, self.options.stack_size, self.meter)?);
        }

        // A host function that calls back into a guest is on a guest stack already.
        let (outer, here) = (current(), ptr::from_mut(registers) as usize);
        // SAFETY: an activation is current only while the frame that owns it is live.
        let inherited =
            unsafe { outer.as_ref() }.map(|outer| outer.stack.clone()).filter(|stack| stack.contains(&here));
        let own = if inherited.is_none() { Some(take_stack(self.options.stack_size)?) } else { None };
        let stack = inherited.or(own.as_ref().map(|own| own.start()..own.end())).expect("one of the two exists");
        // A store has room to record calling contexts only as deep as its own size of stack allows, so its activations
        // share that size even if each has a stack of its own.
        let waiting = self.innermost as *const Activation;
        // SAFETY: an activation is its store's innermost only while the frame that owns it is live.
        let waiting_at = unsafe { waiting.as_ref() }.and_then(|waiting| waiting.top.get());
        let room = waiting_at.map_or(self.options.stack_size, |top| top.sp.saturating_sub(self.stack_limit));
        let start = if own.is_some() { stack.end } else { here };
        let limit = (stack.start + GUARD + RESERVE).max(start.saturating_sub(room));
        if start <= limit {
            return Err(Trap::StackOverflow.into());
        }

        let outer_limit = self.set_stack_limit(limit);
        let (depth_left, context_top) = (self.shared.depth_left.get(), self.shared.context_top.get());
        registers.r15 = self.meter as u64;
        let scope = self.heap.handles.open_scope();
        self.interrupts.begin_call(self.has_evictable_code);
        let activation = Activation {
            store: self,
            host,
            waiting,
            stack,
            resume_sp: Cell::new(0),
            top: Cell::new(None),
            ending: Cell::new(None),
        };
        CURRENT.set(&activation);
        // SAFETY: the pointer was made from `self` just above.
        unsafe { (*activation.store).innermost = &raw const activation as usize };
        // SAFETY: the caller has passed arguments of the function's type, and the activation is current. Until this
        // returns, the store and the host are reached only through the activation's pointers.
        let returned = unsafe {
            stubs::enter(registers, cell, own.as_ref().map_or(0, Mapping::end), activation.resume_sp.as_ptr())
        };
        CURRENT.set(outer);
        self.innermost = waiting as usize;
        self.interrupts.end_call();

        if !waiting.is_null() {
            self.set_stack_limit(outer_limit);
        }
        if own.is_some() {
            // A thread that is being destroyed keeps no spare.
            let _ = SPARE_STACK.try_with(|spare| spare.set(own));
        }
        if returned {
            if self.options.metered {
                self.meter = registers.r15 as i64;
            }
            return Ok(());
        }
        self.shared.depth_left.set(depth_left);
        if let Some(contexts) = &self.contexts {
            contexts.unwind(&self.shared, context_top, self.meter);
        }
        match activation.ending.take().expect("`end` says why it unwinds") {
            Ending::Failure(failure @ Failure { cause: Cause::Exception(address), .. }) => {
                Err(Failure { cause: Cause::Exception(self.lift_object(address as usize)), ..failure })
            }
            Ending::Failure(failure) => Err(failure),
            Ending::Panic(payload) => {
                self.heap.handles.close_scope(scope);
                panic::resume_unwind(payload)
            }
        }
    }

    #[inline]
    fn set_stack_limit(&mut self, limit: usize) -> usize {
        if limit != self.stack_limit {
            self.interrupts.set_limit(limit);
        }
        std::mem::replace(&mut self.stack_limit, limit)
    }
}

/// Serves an exit to the runtime, and returns as [`serve_exit`] does.
///
/// # Safety
/// Only the `exit` stub may call this.
pub(crate) unsafe extern "sysv64" fn dispatch(registers: &mut Registers, reason: u32) -> usize {
    // SAFETY: the registers and the reason are those of a real exit from the current store's code.
    unsafe { serve_exit(registers, |store, host, registers| store.serve(host, registers, reason)) }
}

/// Lends `serve` the store and the host. Returns zero to go on, or the stack pointer to unwind to.
///
/// # Safety
/// Generated code must have just left through a stub, which has saved `registers`.
#[inline(always)]
pub(crate) unsafe fn serve_exit(
    registers: &mut Registers,
    serve: impl FnOnce(&mut Store, &mut dyn Host, &mut Registers) -> Result<(), Cause>,
) -> usize {
    // SAFETY: generated code runs only within `activate`, which lends these until it returns.
    let (activation, store, host) = unsafe {
        let activation = &*current();
        (activation, &mut *activation.store, &mut *activation.host)
    };
    activation.top.set(Some(Top::of(registers)));
    let is_metered = store.options.metered;
    if is_metered {
        store.meter = registers.r15 as i64;
    }
    match panic::catch_unwind(AssertUnwindSafe(|| serve(store, host, registers))) {
        Ok(Ok(())) => {
            if is_metered {
                registers.r15 = store.meter as u64;
            }
            activation.top.set(None);
            0
        }
        Ok(Err(cause)) => activation.end(store, Ok(cause)),
        Err(payload) => activation.end(store, Err(payload)),
    }
}

impl Activation {
    /// Records a failure or a panic of the exit under way, and returns the stack pointer to unwind to.
    #[cold]
    fn end(&self, store: &mut Store, why: std::thread::Result<Cause>) -> usize {
        let top = self.top.get().expect("an exit is under way");
        // SAFETY: an activation has a top only while the frames from there up are on the stack.
        let mut abandon = |cause| unsafe { store.abandon(top, cause) };
        self.ending.set(Some(match why {
            Ok(cause) => Ending::Failure(abandon(cause)),
            Err(payload) => {
                abandon(Trap::Interrupted.into());
                Ending::Panic(payload)
            }
        }));
        self.resume_sp.get()
    }
}
