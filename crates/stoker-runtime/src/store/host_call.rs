//! Calls from generated code to the host's functions.
//!
//! A host function's cell leads to a stub that saves only the argument registers, and calls the function's own
//! [`serve`]. That is compiled for its closure, so the whole way out is two calls, with no search and no allocation.

use std::any::TypeId;

use smallvec::{SmallVec, smallvec};
use stoker_module::{FuncType, HeapType, RefType, ValType};

use super::call::{Exit, Outcome};
use super::traces::sampling::Sampling;
use super::{Store, marshal};
use crate::arch::Registers;
use crate::objects::HostBinding;
use crate::{Bits, Cause, Host, HostFunc, InstanceId, StoreOptions, Values, Work};

/// What a host function is called with, besides its arguments.
pub struct HostCall<'a, H> {
    /// The store.
    pub store: &'a mut Store,
    /// The embedder's state.
    pub host: &'a mut H,
    /// The instance that imported the function, if it was reached through an import.
    pub caller: Option<InstanceId>,
}

/// A function of a type whose references are numbered as in the engine's registry. The closure overwrites its
/// arguments with its results, in a slice that is long enough for both.
pub fn untyped_host_func<H: Host>(
    ty: FuncType,
    closure: impl Fn(HostCall<'_, H>, &mut [Bits]) -> Result<(), Box<Cause>> + Send + Sync + 'static,
) -> HostFunc {
    over_registers(ty.clone(), move |HostCall { store, host, caller }, registers| {
        let mut values: SmallVec<[Bits; 12]> = smallvec![0; ty.params().len().max(ty.results().len())];
        // SAFETY: generated code has called a function of this type.
        unsafe { marshal::arguments(store, registers, ty.params()) }.read_slice(&mut values);
        closure(HostCall { store, host, caller }, &mut values)?;
        // SAFETY: these are only put.
        Ok(unsafe { marshal::results(store, registers, ty.results()) }.write_slice(&values)?)
    })
}

/// A function whose type is known to Rust.
pub fn typed_host_func<H: Host, P: Values, R: Values>(
    closure: impl Fn(HostCall<'_, H>, P) -> Result<R, Box<Cause>> + Send + Sync + 'static,
) -> HostFunc {
    let ty = FuncType::new(P::TYPES.iter().copied(), R::TYPES.iter().copied());
    over_registers(ty, move |HostCall { store, host, caller }, registers| {
        // SAFETY: generated code has called a function of this type.
        let arguments = P::read(&mut unsafe { marshal::arguments(store, registers, P::TYPES) });
        let results = closure(HostCall { store, host, caller }, arguments)?;
        // SAFETY: these are only put.
        Ok(unsafe { marshal::results(store, registers, R::TYPES) }.write(results)?)
    })
}

fn over_registers<H: Host, F>(ty: FuncType, closure: F) -> HostFunc
where
    F: Fn(HostCall<'_, H>, &mut Registers) -> Result<(), Box<Cause>> + Send + Sync + 'static,
{
    // SAFETY: the server is compiled for this closure and this host, and both callers marshal values of this type.
    unsafe { HostFunc::new(ty, TypeId::of::<H>(), serve::<H, F>, Box::new(closure)) }
}

/// Runs the host function that generated code has called, and says what the stub should do [next](crate::arch::next).
///
/// # Safety
/// Only a host function's stub may call this, with the binding of a function whose closure is an `F`.
unsafe extern "C" fn serve<H: Host, F>(binding: &HostBinding, registers: &mut Registers) -> usize
where
    F: Fn(HostCall<'_, H>, &mut Registers) -> Result<(), Box<Cause>>,
{
    // SAFETY: promised by the caller.
    let (mut exit, closure) = unsafe { (Exit::of(registers), &*(&raw const *binding.func.closure).cast::<F>()) };
    let StoreOptions { metered, reports_host_calls, .. } = exit.store.options;
    // SAFETY: it lasts as long as the store.
    let sampling = exit.store.traces.sampling().map(|it| unsafe { it.as_ref() });
    if let Some(sampling) = sampling.filter(|it| it.work().is_none()) {
        // SAFETY: promised by the caller, and `exit` is not used again.
        return unsafe { serve_sampled(binding, registers, sampling, serve::<H, F>) };
    }
    let scope = exit.store.heap.handles.open_scope();
    exit.read_meter(registers);
    if metered && exit.store.has_fuel_to_settle() {
        // SAFETY: promised by the caller, and `exit` is not used again.
        return unsafe { settle_and_serve(binding, registers, serve::<H, F>) };
    }
    let outcome = exit.attempt(|store, host| {
        // SAFETY: a store checks that its functions, and the state that each call lends it, are for one type of host.
        let host = unsafe { &mut *(&raw mut *host).cast::<H>() };
        closure(HostCall { store, host, caller: binding.importer }, registers)
    });
    match outcome {
        Ok(Ok(())) if !(metered || reports_host_calls) && exit.store.heap.handles.open_scope() == scope => {
            exit.leave_quickly()
        }
        // SAFETY: as above.
        _ => unsafe { finish(registers, scope, outcome) },
    }
}

// What is rare is done in these last steps, so that `serve` keeps nothing across a call but the function's own.

/// Has the function's time charged to it, and keeps signals from it unless it can take them.
///
/// # Safety
/// As for [`serve`], which `again` must be.
#[inline(never)]
unsafe fn serve_sampled(
    binding: &HostBinding,
    registers: &mut Registers,
    sampling: &Sampling,
    again: unsafe extern "C" fn(&HostBinding, &mut Registers) -> usize,
) -> usize {
    // SAFETY: promised by the caller. The frames stay on the stack until the stub goes on.
    unsafe {
        let top = registers.caller();
        sampling.set_work(Work::Host);
        if !binding.func.takes_signals {
            sampling.block();
        }
        let next = again(binding, registers);
        sampling.end_work(top);
        next
    }
}

/// # Safety
/// As for [`serve`], which `again` must be.
#[cold]
unsafe fn settle_and_serve(
    binding: &HostBinding,
    registers: &mut Registers,
    again: unsafe extern "C" fn(&HostBinding, &mut Registers) -> usize,
) -> usize {
    // SAFETY: promised by the caller. `exit` is not used once `again` has been called.
    unsafe {
        let exit = Exit::of(registers);
        if let Err(trap) = exit.store.settle_fuel() {
            return exit.leave(registers, Ok(Err(Box::new(trap.into()))));
        }
        registers.set_meter(exit.store.exec.meter);
        again(binding, registers)
    }
}

/// Throws what a host function has thrown, and releases its handles.
///
/// # Safety
/// As for [`Exit::of`].
#[cold]
unsafe fn finish(registers: &mut Registers, scope: usize, outcome: Outcome) -> usize {
    // SAFETY: promised by the caller.
    let mut exit = unsafe { Exit::of(registers) };
    let outcome = outcome.and_then(|result| {
        exit.attempt(|store, host| {
            if store.options.reports_host_calls {
                host.after_host_call(store);
            }
            let Err(cause) = result else { return Ok(()) };
            let Cause::Exception(handle) = *cause else { return Err(cause) };
            let exception = store.lower(ValType::Ref(RefType { nullable: false, heap: HeapType::Exn }), handle)?;
            // SAFETY: the registers are those of a call from this store's code, and `lower` has checked the exception.
            Ok(unsafe { store.throw(host, registers, exception as usize) }?)
        })
    });
    exit.store.heap.handles.close_scope(scope);
    // SAFETY: the registers are the exit's own.
    unsafe { exit.leave(registers, outcome) }
}
