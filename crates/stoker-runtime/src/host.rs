//! Calls from generated code to the host's functions.
//!
//! A host function's cell leads to a stub that saves only the argument registers, and calls the function's own
//! [`serve`]. That is compiled for its closure, so the whole way out is two calls, with no search and no allocation.

use std::any::{Any, TypeId};
use std::cell::Cell;
use std::mem::offset_of;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use stoker_abi::Trap;
use stoker_abi::layout::FuncRef;
use stoker_module::{FuncType, HeapType, RefType, ValType};

use crate::activation::{Exit, Outcome};
use crate::mapping::Pinned;
use crate::stubs::{Registers, host_cell};
use crate::{Bits, Cause, FuncId, Host, InstanceId, Store, StoreOptions, Values};

type Serve = unsafe extern "sysv64" fn(&HostBinding, &mut Registers) -> usize;

/// A function of the host's, which any number of stores may share.
pub struct HostFunc {
    pub(crate) ty: FuncType,
    /// The address of its entry cell.
    cell: usize,
    /// The type of the [`Host`] that it is for.
    host: TypeId,
    serve: Serve,
    closure: Box<dyn Any + Send + Sync>,
}

/// What a host function is called with, besides its arguments.
pub struct HostCall<'a, H> {
    /// The store.
    pub store: &'a mut Store,
    /// The embedder's state.
    pub host: &'a mut H,
    /// The instance that imported the function, if it was reached through an import.
    pub caller: Option<InstanceId>,
}

impl HostFunc {
    /// A function of a type whose references are numbered as in the engine's registry. The closure overwrites its
    /// arguments with its results, in a slice that is long enough for both.
    pub fn new<H: Host>(
        ty: FuncType,
        closure: impl Fn(HostCall<'_, H>, &mut [Bits]) -> Result<(), Box<Cause>> + Send + Sync + 'static,
    ) -> Self {
        Self::over_registers(ty.clone(), move |HostCall { store, host, caller }, registers| {
            let mut values: SmallVec<[Bits; 12]> = smallvec![0; ty.params().len().max(ty.results().len())];
            store.arguments(registers, ty.params()).read_slice(&mut values);
            closure(HostCall { store, host, caller }, &mut values)?;
            Ok(store.results(registers, ty.results()).write_slice(&values)?)
        })
    }

    /// A function whose type is known to Rust.
    pub fn typed<H: Host, P: Values, R: Values>(
        closure: impl Fn(HostCall<'_, H>, P) -> Result<R, Box<Cause>> + Send + Sync + 'static,
    ) -> Self {
        let ty = FuncType::new(P::TYPES.iter().copied(), R::TYPES.iter().copied());
        Self::over_registers(ty, move |HostCall { store, host, caller }, registers| {
            let arguments = P::read(&mut store.arguments(registers, P::TYPES));
            let results = closure(HostCall { store, host, caller }, arguments)?;
            Ok(store.results(registers, R::TYPES).write(results)?)
        })
    }

    fn over_registers<H: Host, F>(ty: FuncType, closure: F) -> Self
    where
        F: Fn(HostCall<'_, H>, &mut Registers) -> Result<(), Box<Cause>> + Send + Sync + 'static,
    {
        Self { cell: host_cell(&ty), ty, host: TypeId::of::<H>(), serve: serve::<H, F>, closure: Box::new(closure) }
    }
}

/// A host function in one store. Its address serves as the function's context.
#[repr(C)]
pub(crate) struct HostBinding {
    reference: Cell<FuncRef>,
    serve: Serve,
    pub func: Arc<HostFunc>,
    pub importer: Option<InstanceId>,
}

impl HostBinding {
    pub const SERVE: usize = offset_of!(Self, serve);
}

/// Runs the host function that generated code has called, and says what the stub should do [next](crate::stubs::next).
///
/// # Safety
/// Only a host function's stub may call this, with the binding of a function whose closure is an `F`.
unsafe extern "sysv64" fn serve<H: Host, F>(binding: &HostBinding, registers: &mut Registers) -> usize
where
    F: Fn(HostCall<'_, H>, &mut Registers) -> Result<(), Box<Cause>>,
{
    // SAFETY: promised by the caller.
    let (mut exit, closure) = unsafe { (Exit::of(registers), &*(&raw const *binding.func.closure).cast::<F>()) };
    let (StoreOptions { metered, reports_host_calls, .. }, scope) =
        (exit.store.options, exit.store.heap.handles.open_scope());
    exit.read_meter(registers);
    if metered && exit.store.meter < 0 {
        // SAFETY: the exit is under way, and `exit` is not used again.
        return unsafe { run_out_of_fuel(registers) };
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

/// # Safety
/// As for [`Exit::of`].
#[cold]
unsafe fn run_out_of_fuel(registers: &mut Registers) -> usize {
    // SAFETY: promised by the caller.
    unsafe { Exit::of(registers) }.leave(registers, Ok(Err(Box::new(Trap::OutOfFuel.into()))))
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
            // SAFETY: the registers are those of a call from this store's code.
            result.or_else(|cause| unsafe { store.throw_if_exception(registers, cause) })
        })
    });
    exit.store.heap.handles.close_scope(scope);
    exit.leave(registers, outcome)
}

impl Store {
    /// Adds a host function.
    pub fn new_func(&mut self, func: Arc<HostFunc>) -> FuncId {
        let type_id = self.types.intern(&func.ty);
        self.meet_type(type_id);
        let reference = self.bind(func, type_id, None, 0);
        self.func_id(reference)
    }

    /// The address of a new reference to a host function. Each importer gets its own, so that the function knows its
    /// caller even after a tail call, and has the type that it was first imported as.
    pub(crate) fn bind(
        &mut self,
        func: Arc<HostFunc>,
        type_id: u32,
        importer: Option<InstanceId>,
        index: u32,
    ) -> usize {
        assert!(func.host == self.host_type, "the function is for stores with another type of data");
        let reference = FuncRef { cell: func.cell, context: 0, type_id, index };
        let binding = Pinned::new(HostBinding { reference: reference.into(), serve: func.serve, func, importer });
        let address = binding.address();
        binding.reference.set(FuncRef { context: address, ..reference });
        self.hosts.push(binding);
        address
    }

    /// # Safety
    /// `registers` must be those of a call from this store's code.
    unsafe fn throw_if_exception(&mut self, registers: &mut Registers, cause: Box<Cause>) -> Result<(), Box<Cause>> {
        let Cause::Exception(handle) = *cause else { return Err(cause) };
        let exception = self.lower(ValType::Ref(RefType { nullable: false, heap: HeapType::Exn }), handle)?;
        // SAFETY: promised by the caller, and `lower` has checked that it is an exception.
        Ok(unsafe { self.throw(registers, exception as usize) }?)
    }
}
