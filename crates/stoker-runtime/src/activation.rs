//! An activation is one call from Rust into generated code: where it runs, and how it ends.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::ptr;

use stoker_abi::Trap;

use crate::contexts::Contexts;
use crate::stack::Stack;
use crate::stubs::{self, Registers, next};
use crate::walk::Top;
use crate::{Cause, Failure, Host, Store};

thread_local! {
    /// The innermost activation. The signal handler reads this, so it must need no initialisation.
    static CURRENT: Cell<*const Activation> = const { Cell::new(ptr::null()) };
}

pub(crate) struct Activation {
    pub store: *mut Store,
    host: *mut dyn Host,
    /// The same store's activation that waits for this one, perhaps on another thread.
    pub waiting: *const Activation,
    stack: Stack,
    resume_sp: Cell<usize>,
    /// The stack pointer of its innermost generated frame while Rust code that was called from there runs, or else zero.
    exit_sp: Cell<usize>,
}

pub(crate) enum Ending {
    Failure(Failure),
    Panic(Box<dyn Any + Send>),
}

#[inline]
pub(crate) fn current() -> *const Activation {
    CURRENT.get()
}

/// What an activation puts back if it is unwound.
struct Saved {
    depth_left: i64,
    context_top: usize,
}

impl Store {
    /// Runs the code in `cell`, whose arguments are in place. `FLOATS` is as for [`stubs::enter`].
    #[inline(always)]
    pub(crate) fn activate<const FLOATS: bool>(
        &mut self,
        host: &mut dyn Host,
        cell: usize,
        registers: &mut Registers,
    ) -> Result<(), Box<Failure>> {
        let is_usual = current().is_null() && self.innermost == 0 && self.options.contexts == self.contexts.is_some();
        match Stack::kept(self.options.stack_size) {
            Some(stack) if is_usual => {
                self.run::<FLOATS>(host, cell, registers, stack, stack.top, self.options.stack_size)
            }
            _ => self.activate_first_or_nested(host, cell, registers),
        }
    }

    #[inline(never)]
    fn activate_first_or_nested(
        &mut self,
        host: &mut dyn Host,
        cell: usize,
        registers: &mut Registers,
    ) -> Result<(), Box<Failure>> {
        if self.options.contexts && self.contexts.is_none() {
            self.contexts = Some(Contexts::new(&self.shared, self.options.stack_size, self.meter)?);
        }
        // SAFETY: an activation is current, or its store's innermost, only while the frame that owns it is live.
        let (outer, waiting) = unsafe { (current().as_ref(), (self.innermost as *const Activation).as_ref()) };
        // A store's activations share its size of stack, even if each has a stack of its own.
        let waiting_at = waiting.and_then(Activation::top);
        let room = waiting_at.map_or(self.options.stack_size, |top| top.sp.saturating_sub(self.stack_limit));

        // A host function that calls back into a guest is on a guest stack already.
        let here = ptr::from_mut(registers) as usize;
        let inherited = outer.map(|outer| outer.stack).filter(|stack| stack.contains(here));
        let (stack, new) = match inherited.or_else(|| Stack::kept(room).filter(|_| outer.is_none())) {
            Some(stack) => (stack, None),
            None => Stack::new(self.options.stack_size).map(|(stack, pages)| (stack, Some(pages)))?,
        };
        let start = if inherited.is_some() { here } else { stack.top };
        let outcome = self.run::<true>(host, cell, registers, stack, start, room);
        if let Some(pages) = new.filter(|_| outer.is_none()) {
            Stack::keep(pages);
        }
        outcome
    }

    /// Lets guest frames take `room` bytes from `start` down. That is either the top of a free stack, or here.
    #[inline(always)]
    fn run<const FLOATS: bool>(
        &mut self,
        host: &mut dyn Host,
        cell: usize,
        registers: &mut Registers,
        stack: Stack,
        start: usize,
        room: usize,
    ) -> Result<(), Box<Failure>> {
        let limit = stack.floor.max(start.saturating_sub(room));
        if start <= limit {
            return Err(Box::new(Trap::StackOverflow.into()));
        }
        let (outer, waiting) = (current(), self.innermost as *const Activation);
        let outer_limit = self.set_stack_limit(limit);
        let saved = Saved { depth_left: self.shared.depth_left.get(), context_top: self.shared.context_top.get() };
        registers.r15 = self.meter as u64;
        self.interrupts.begin_call(self.has_evictable_code);
        let activation =
            Activation { store: self, host, waiting, stack, resume_sp: Cell::new(0), exit_sp: Cell::new(0) };
        CURRENT.set(&activation);
        // SAFETY: the pointer was made from `self` just above.
        unsafe { (*activation.store).innermost = &raw const activation as usize };
        // SAFETY: the caller has passed arguments of the function's type, and the activation is current. Until this
        // returns, the store and the host are reached only through the activation's pointers.
        let returned = unsafe {
            stubs::enter::<FLOATS>(
                registers,
                cell,
                if start == stack.top { start } else { 0 },
                activation.resume_sp.as_ptr(),
            )
        };
        CURRENT.set(outer);
        self.innermost = waiting as usize;
        self.interrupts.end_call();

        if !waiting.is_null() {
            self.set_stack_limit(outer_limit);
        }
        if !returned {
            return Err(self.recover(saved));
        }
        if self.options.metered {
            self.meter = registers.r15 as i64;
        }
        Ok(())
    }

    #[cold]
    fn recover(&mut self, saved: Saved) -> Box<Failure> {
        self.shared.depth_left.set(saved.depth_left);
        if let Some(contexts) = &self.contexts {
            contexts.unwind(&self.shared, saved.context_top, self.meter);
        }
        Box::new(match *self.ending.take().expect("`leave` says why it unwinds") {
            Ending::Failure(failure @ Failure { cause: Cause::Exception(address), .. }) => {
                Failure { cause: Cause::Exception(self.lift_object(address as usize)), ..failure }
            }
            Ending::Failure(failure) => failure,
            Ending::Panic(payload) => panic::resume_unwind(payload),
        })
    }

    #[inline]
    fn set_stack_limit(&mut self, limit: usize) -> usize {
        if limit != self.stack_limit {
            self.interrupts.set_limit(limit);
        }
        std::mem::replace(&mut self.stack_limit, limit)
    }
}

impl Activation {
    /// Its innermost generated frame, while Rust code that was called from there runs.
    pub fn top(&self) -> Option<Top> {
        // SAFETY: `exit_sp` is set only while that exit is under way.
        (self.exit_sp.get() != 0).then(|| unsafe { Top::at(self.exit_sp.get()) })
    }
}

/// Generated code's visit to Rust, for which it lends the store and the host.
pub(crate) struct Exit<'a> {
    activation: &'a Activation,
    pub store: &'a mut Store,
    pub host: &'a mut dyn Host,
}

/// What came of some Rust that generated code has called.
pub(crate) type Outcome = std::thread::Result<Result<(), Box<Cause>>>;

impl Exit<'_> {
    /// # Safety
    /// Generated code must have left through a stub, which has saved `registers`. No other `Exit` of it may be in use.
    #[inline(always)]
    pub unsafe fn of(registers: &Registers) -> Self {
        // SAFETY: generated code runs only within `run`, which lends these until it returns.
        let exit = unsafe {
            let activation = &*current();
            Self { activation, store: &mut *activation.store, host: &mut *activation.host }
        };
        exit.activation.exit_sp.set(registers.caller_sp());
        exit
    }

    /// Takes the meter from its register.
    #[inline(always)]
    pub fn read_meter(&mut self, registers: &Registers) {
        if self.store.options.metered {
            self.store.meter = registers.r15 as i64;
        }
    }

    /// Runs something that may fail or panic, since no panic may reach generated code.
    #[inline(always)]
    pub fn attempt(&mut self, work: impl FnOnce(&mut Store, &mut dyn Host) -> Result<(), Box<Cause>>) -> Outcome {
        panic::catch_unwind(AssertUnwindSafe(|| work(self.store, self.host)))
    }

    /// Ends an exit that has changed nothing but its results, and says what the stub should do [`next`].
    #[inline(always)]
    pub fn leave_quickly(self) -> usize {
        self.activation.exit_sp.set(0);
        next::RETURN
    }

    /// Ends any exit, and says what the stub should do [`next`].
    pub fn leave(self, registers: &mut Registers, outcome: Outcome) -> usize {
        let Self { activation, store, .. } = self;
        // SAFETY: the exit is under way, so the frames from there up are on the stack.
        let mut abandon = |cause| unsafe { store.abandon(Top::at(registers.caller_sp()), cause) };
        let ending = match outcome {
            Ok(Ok(())) => {
                if store.options.metered {
                    registers.r15 = store.meter as u64;
                }
                activation.exit_sp.set(0);
                return next::RESTORE;
            }
            Ok(Err(cause)) => Ending::Failure(abandon(*cause)),
            Err(payload) => {
                abandon(Trap::Interrupted.into());
                Ending::Panic(payload)
            }
        };
        store.ending = Some(Box::new(ending));
        activation.resume_sp.get()
    }
}

/// Serves an exit to the runtime, and says what the stub should do [`next`].
///
/// # Safety
/// Only the `exit` stub may call this.
pub(crate) unsafe extern "sysv64" fn dispatch(registers: &mut Registers, reason: u32) -> usize {
    // SAFETY: promised by the caller.
    let mut exit = unsafe { Exit::of(registers) };
    exit.read_meter(registers);
    // SAFETY: the registers and the reason are those of a real exit from this store's code.
    let outcome = exit.attempt(|store, host| Ok(unsafe { store.serve(host, registers, reason) }?));
    exit.leave(registers, outcome)
}
