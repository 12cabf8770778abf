//! Calls from Rust into generated code, and that code's way back to the store.

use std::any::TypeId;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::ptr;

use stoker_abi::Trap;
use stoker_abi::layout::FuncRef;
use stoker_module::ValType;

use super::exits::Exits;
use super::traces::sampling;
use super::{Store, marshal};
use crate::arch::{Registers, next, passes_floats};
use crate::exec::{Activation, Ending, Placement, Stack};
use crate::measure::{ContextMark, Contexts};
use crate::{Bits, Cause, Error, Failure, FuncId, Host, Values, code, sys};

/// A function that takes a `P` and gives an `R`.
pub struct Typed<P, R> {
    /// The [id](Store::id) of its store.
    store: u64,
    id: FuncId,
    cell: usize,
    context: usize,
    signature: PhantomData<fn(P) -> R>,
}

impl<P, R> Typed<P, R> {
    /// The id of its store, and its id there.
    pub fn ids(self) -> (u64, FuncId) {
        (self.store, self.id)
    }
}

impl<P, R> Copy for Typed<P, R> {}

impl<P, R> Clone for Typed<P, R> {
    fn clone(&self) -> Self {
        *self
    }
}

/// An activation, and what it lends to its exits. Every activation is the start of one of these.
#[repr(C)]
struct Call<'a> {
    activation: Activation<'a>,
    store: *mut Store,
    host: *mut dyn Host,
}

/// What an activation puts back if it is unwound.
struct Saved {
    depth_left: i64,
    contexts: ContextMark,
    open_allocators: u64,
}

impl Store {
    /// Calls a function. `values` holds the arguments, and gets the results; it must be long enough for both.
    pub fn call<H: Host>(&mut self, host: &mut H, id: FuncId, values: &mut [Bits]) -> Result<(), Box<Failure>> {
        assert!(TypeId::of::<H>() == self.host_type, "the store is for another type of host");
        let func = &self.objects.funcs[id];
        let (FuncRef { cell, context, .. }, ty) = (func.reference.read(), func.ty.clone());
        let mut registers = Registers::for_call(context);
        // SAFETY: the types are the function's, and its results are read only once it has returned them.
        unsafe {
            marshal::arguments(self, &mut registers, ty.params()).write_slice(values)?;
            self.activate::<true>(host, cell, &mut registers)?;
            marshal::results(self, &mut registers, ty.results()).read_slice(values);
        }
        Ok(())
    }

    /// A function with its type known to Rust, if the two agree.
    ///
    /// A reference need only be of the right hierarchy, since each call checks its arguments. But a result that may be null
    /// needs a type that can say so.
    pub fn typed<P: Values, R: Values>(&self, id: FuncId) -> Option<Typed<P, R>> {
        let agree = |ours: &[ValType], theirs: &[ValType], are_results: bool| {
            let agrees = |pair| match pair {
                (&ValType::Ref(ours), &ValType::Ref(theirs)) => {
                    ours.heap.top() == theirs.heap.top() && (ours.nullable || !theirs.nullable || !are_results)
                }
                (ours, theirs) => ours == theirs,
            };
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(agrees)
        };
        let func = &self.objects.funcs[id];
        let FuncRef { cell, context, .. } = func.reference.read();
        let typed = Typed { store: self.id, id, cell, context, signature: PhantomData };
        (agree(P::TYPES, func.ty.params(), false) && agree(R::TYPES, func.ty.results(), true)).then_some(typed)
    }

    /// Gets a stack now for the thread that is to run this store, so that its first call cannot fail for lack of one.
    pub fn reserve_stack(&mut self) -> Result<(), Error> {
        self.exec.reserved_stack = Some(Stack::new(self.exec.stack_limit)?);
        Ok(())
    }

    /// Calls a function whose type is known to Rust.
    #[inline]
    pub fn call_typed<H: Host, P: Values, R: Values>(
        &mut self,
        host: &mut H,
        func: Typed<P, R>,
        arguments: P,
    ) -> Result<R, Box<Failure>> {
        assert!(func.store == self.id, "a handle was used with a store that it does not belong to");
        assert!(TypeId::of::<H>() == self.host_type, "the store is for another type of host");
        let mut registers = Registers::for_call(func.context);
        // SAFETY: `typed` has checked the types but for the arguments that are references, which are given the function's
        // own. Its results are read only once it has returned them.
        unsafe {
            if const { has_reference(P::TYPES) } {
                let ty = self.objects.funcs[func.id].ty.clone();
                marshal::arguments(self, &mut registers, ty.params()).write(arguments)?;
            } else {
                marshal::arguments(self, &mut registers, P::TYPES).write(arguments)?;
            }
            match const { passes_floats(P::TYPES) || passes_floats(R::TYPES) } {
                true => self.activate::<true>(host, func.cell, &mut registers)?,
                false => self.activate::<false>(host, func.cell, &mut registers)?,
            }
            Ok(R::read(&mut marshal::results(self, &mut registers, R::TYPES)))
        }
    }

    /// Runs the code in `cell`. `FLOATS` says whether it takes or gives anything in a vector register.
    ///
    /// # Safety
    /// The registers and the buffer must hold what that code expects, and `host` must be of the store's type.
    #[inline(always)]
    unsafe fn activate<const FLOATS: bool>(
        &mut self,
        host: &mut dyn Host,
        cell: usize,
        registers: &mut Registers,
    ) -> Result<(), Box<Failure>> {
        let is_ready = self.options.contexts == self.measurements.contexts.is_some() && !self.options.traces();
        let is_usual = is_ready && Activation::current().is_null() && !self.exec.is_active();
        let size = self.exec.stack_limit.bytes();
        // SAFETY: promised by the caller.
        let run =
            |stack: &Stack| unsafe { self.run::<FLOATS, false>(host, cell, registers, self.exec.place_on(stack)) };
        if is_usual && let Some(outcome) = Stack::lend_spare(size, run) {
            return outcome;
        }
        // SAFETY: promised by the caller.
        unsafe { self.activate_first_or_nested(host, cell, registers) }
    }

    /// # Safety
    /// As for [`activate`](Self::activate).
    #[inline(never)]
    unsafe fn activate_first_or_nested(
        &mut self,
        host: &mut dyn Host,
        cell: usize,
        registers: &mut Registers,
    ) -> Result<(), Box<Failure>> {
        let size = self.exec.stack_limit.bytes();
        if self.options.contexts && self.measurements.contexts.is_none() {
            self.measurements.contexts = Some(Box::new(Contexts::new(&self.shared, size)?));
        }
        self.traces.prepare(&self.options)?;
        if self.options.sampler.is_some() {
            sampling::prepare_thread()?;
        }
        // SAFETY: the placement is used only here, and the rest is promised by the caller.
        unsafe {
            if let Some(placement) = self.exec.place_below(ptr::from_mut(registers) as usize)? {
                return self.run::<true, true>(host, cell, registers, placement);
            }
        }
        // No thread runs a guest before it has been here for a stack.
        sys::handle_faults::<Exits>();
        code::prepare_thread();
        let stack = self.exec.reserved_stack.take().or_else(|| Stack::take_spare(size));
        let stack = stack.map_or_else(|| Stack::new(self.exec.stack_limit), Ok)?;
        // SAFETY: promised by the caller.
        let outcome = unsafe { self.run::<true, true>(host, cell, registers, self.exec.place_on(&stack)) };
        stack.give_back();
        outcome
    }

    /// Without `TRACES`, the store must record no stack traces.
    ///
    /// # Safety
    /// As for [`activate`](Self::activate).
    #[inline(always)]
    unsafe fn run<const FLOATS: bool, const TRACES: bool>(
        &mut self,
        host: &mut dyn Host,
        cell: usize,
        registers: &mut Registers,
        placement: Placement<'_>,
    ) -> Result<(), Box<Failure>> {
        if !placement.has_room() {
            return Err(Error::Trap(Trap::StackOverflow).into());
        }
        let saved = Saved {
            depth_left: self.shared.depth_left.get(),
            contexts: ContextMark::now(&self.shared),
            open_allocators: if TRACES { self.shared.open_allocators.get() } else { 0 },
        };
        let sampling = if TRACES { self.traces.sampling() } else { None };
        registers.set_meter(self.exec.meter);
        let call = Call { activation: self.exec.activation(placement), store: self, host };
        // SAFETY: the call stays here until it ends, and the caller has passed the right arguments. Until then the store and
        // the host are reached only through its pointers.
        let returned = unsafe {
            (*call.store).exec.begin((&raw const call).cast());
            let sampled = sampling.map(|it| (it, it.as_ref().begin_call()));
            let returned = call.activation.enter::<FLOATS>(cell, registers);
            if let Some((sampling, sampled)) = sampled {
                sampling.as_ref().end_call(sampled);
            }
            returned
        };
        self.exec.end(&call.activation);
        if !returned {
            return Err(self.recover(saved));
        }
        if self.options.metered {
            self.exec.meter = registers.meter();
            self.settle_fuel().map_err(Error::Trap)?;
        }
        Ok(())
    }

    #[cold]
    fn recover(&mut self, saved: Saved) -> Box<Failure> {
        self.shared.depth_left.set(saved.depth_left);
        self.set_open_allocators(saved.open_allocators);
        if let Some(contexts) = &self.measurements.contexts {
            contexts.unwind(saved.contexts, self.exec.meter);
        }
        self.return_lease();
        let mut failure = match *self.exec.ending.take().expect("`leave` says why it unwinds") {
            Ending::Failure(failure) => failure,
            Ending::Panic(payload) => panic::resume_unwind(payload),
        };
        if let Cause::Exception(exception) = &mut failure.cause {
            // SAFETY: this is the address that `throw` was given, and nothing has been collected since.
            *exception = unsafe { self.lift_object(*exception as usize) };
        }
        Box::new(failure)
    }
}

const fn has_reference(types: &[ValType]) -> bool {
    match types {
        [] => false,
        [first, rest @ ..] => matches!(first, ValType::Ref(_)) || has_reference(rest),
    }
}

/// Generated code's visit to Rust, for which it lends the store and the host.
pub(super) struct Exit<'a> {
    activation: &'a Activation<'a>,
    pub store: &'a mut Store,
    pub host: &'a mut dyn Host,
}

/// What came of some Rust that generated code has called. An exception in it is an address.
pub(super) type Outcome = std::thread::Result<Result<(), Box<Cause>>>;

impl Exit<'_> {
    /// # Safety
    /// Generated code must have left through a stub, which has saved `registers`. No other `Exit` of it may be in use.
    #[inline(always)]
    pub unsafe fn of(registers: &Registers) -> Self {
        // SAFETY: generated code runs only within `run`, which lends these until it returns.
        unsafe {
            let call = &*Activation::current().cast::<Call<'_>>();
            call.activation.begin_exit(registers);
            Self { activation: &call.activation, store: &mut *call.store, host: &mut *call.host }
        }
    }

    /// Takes the meter from its register.
    #[inline(always)]
    pub fn read_meter(&mut self, registers: &Registers) {
        if self.store.options.metered {
            self.store.exec.meter = registers.meter();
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
        self.activation.end_exit();
        next::RETURN
    }

    /// Ends any exit, and says what the stub should do [`next`].
    ///
    /// # Safety
    /// The registers must be the exit's own.
    pub unsafe fn leave(self, registers: &mut Registers, outcome: Outcome) -> usize {
        let Self { activation, store, host } = self;
        // SAFETY: the exit is under way, so the frames from there up are on the stack.
        let mut abandon = |cause| unsafe { store.abandon(host, registers.caller(), cause) };
        let ending = match outcome {
            Ok(Ok(())) => {
                if store.options.metered {
                    registers.set_meter(store.exec.meter);
                }
                activation.end_exit();
                return next::RESTORE;
            }
            Ok(Err(cause)) => Ending::Failure(abandon(*cause)),
            Err(payload) => {
                abandon(Trap::Interrupted.into());
                Ending::Panic(payload)
            }
        };
        store.exec.ending = Some(Box::new(ending));
        activation.resume_sp()
    }
}
