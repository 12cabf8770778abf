//! Functions as the host sees them: calling a guest's, and being called by one.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use stoker_module::abi::{self, Passed};
use stoker_module::layout::FuncRef;
use stoker_module::{FuncType, HeapType, RefType, Repr, Trap, ValType};

use crate::mapping::Pinned;
use crate::stubs::{HOST_CELL, Registers};
use crate::{Cause, Error, Failure, FuncId, Host, InstanceId, Store};

/// A value whose type is known from elsewhere.
///
/// A number or vector is its bits. A null reference is zero, and a function reference is one more than its [`FuncId`].
/// Any other is an `i31`, doubled and plus one, or the even handle of an object.
pub type Bits = u128;

type HostClosure = dyn Fn(HostCall<'_>) -> Result<(), Cause> + Send + Sync;

/// A function of the host's, which any number of stores may share.
pub struct HostFunc {
    ty: FuncType,
    closure: Box<HostClosure>,
}

/// What a host function is called with.
pub struct HostCall<'a> {
    /// The store.
    pub store: &'a mut Store,
    /// The embedder's state.
    pub host: &'a mut dyn Host,
    /// The instance that imported the function, if it was reached through an import.
    pub caller: Option<InstanceId>,
    /// The arguments, to be overwritten with the results. It is long enough for both.
    pub values: &'a mut [Bits],
}

impl HostFunc {
    /// A function of a type whose references are numbered as in the engine's registry.
    pub fn new(ty: FuncType, closure: impl Fn(HostCall<'_>) -> Result<(), Cause> + Send + Sync + 'static) -> Self {
        Self { ty, closure: Box::new(closure) }
    }
}

/// A host function in one store. Its address serves as the function's context.
#[repr(C)]
pub(crate) struct HostBinding {
    reference: std::cell::Cell<FuncRef>,
    func: Arc<HostFunc>,
    importer: Option<InstanceId>,
}

pub(crate) struct Func {
    /// The address of its [`FuncRef`].
    reference: usize,
    ty: Arc<FuncType>,
}

impl Store {
    /// Adds a host function.
    pub fn new_func(&mut self, func: Arc<HostFunc>) -> FuncId {
        let type_id = self.types.intern(&func.ty);
        let reference = self.new_binding(func, type_id, None, 0);
        self.func_id(reference)
    }

    fn new_binding(&mut self, func: Arc<HostFunc>, type_id: u32, importer: Option<InstanceId>, index: u32) -> usize {
        self.meet_type(type_id);
        let reference = FuncRef { cell: &raw const HOST_CELL as usize, context: 0, type_id, index };
        let binding = Pinned::new(HostBinding { reference: reference.into(), func, importer });
        let address = binding.address();
        binding.reference.set(FuncRef { context: address, ..reference });
        self.hosts.push(binding);
        address
    }

    /// The address of the reference through which an instance calls an import. A host function gets one for each
    /// importer, so that it knows its caller even after a tail call, and has the type that it is imported as.
    pub(crate) fn bind(&mut self, id: FuncId, importer: InstanceId, index: u32, type_id: u32) -> usize {
        let address = self.funcs[id].reference;
        match self.read_ref(address) {
            (_, Some(binding)) => {
                let func = binding.func.clone();
                self.new_binding(func, type_id, Some(importer), index)
            }
            (_, None) => address,
        }
    }

    /// Whether a function may be imported as the type with this id. The host says nothing of its own functions' recursion
    /// groups or supertypes, so for those the signature is enough.
    pub(crate) fn func_satisfies(&self, id: FuncId, wanted: u32) -> bool {
        match self.read_ref(self.funcs[id].reference) {
            (_, Some(binding)) if binding.func.ty == *self.types.get(wanted).signature => true,
            (reference, _) => reference.type_id == wanted || self.heap.ty(reference.type_id).extends(wanted),
        }
    }

    /// Whether a word is the address of one of this store's function references.
    pub(crate) fn is_func_ref(&self, word: usize) -> bool {
        self.instances.0.iter().any(|instance| instance.has_func_ref(word))
            || self.hosts.iter().any(|binding| binding.address() == word)
    }

    /// Reads a reference that came from this store's objects or its generated code, and so is one of its own.
    fn read_ref(&self, address: usize) -> (FuncRef, Option<&HostBinding>) {
        // SAFETY: the store keeps every reference that it makes, and `lower` lets no other in.
        let reference = unsafe { *(address as *const FuncRef) };
        let is_host = reference.cell == &raw const HOST_CELL as usize;
        // SAFETY: only `new_binding` makes references with that cell, and their context is a binding in `hosts`.
        (reference, is_host.then(|| unsafe { &*(reference.context as *const HostBinding) }))
    }

    /// The instance that defines or imported the function at `address`, and the function's index there.
    pub(crate) fn owner(&self, address: usize) -> Option<(InstanceId, u32)> {
        match self.read_ref(address) {
            (reference, Some(binding)) => binding.importer.map(|importer| (importer, reference.index)),
            // SAFETY: a reference that is not to a host function holds its instance's context.
            (reference, None) => Some((unsafe { self.instance_at(reference.context) }, reference.index)),
        }
    }

    pub(crate) fn func_id(&mut self, address: usize) -> FuncId {
        self.func_ids.get(&address).copied().unwrap_or_else(|| {
            let ty = self.heap.ty(self.read_ref(address).0.type_id).signature.clone();
            let id = self.funcs.push(Func { reference: address, ty });
            self.func_ids.insert(address, id);
            id
        })
    }

    /// A function's type.
    pub fn func_type(&self, id: FuncId) -> &Arc<FuncType> {
        &self.funcs[id].ty
    }

    /// Turns what generated code holds into what the host may see.
    #[inline]
    pub(crate) fn lift(&mut self, ty: ValType, raw: u128) -> Bits {
        let bits = match ty.repr() {
            Repr::I32 | Repr::F32 => (raw as u32).into(),
            Repr::I64 | Repr::F64 | Repr::Ref => (raw as u64).into(),
            Repr::V128 => raw,
        };
        match ty {
            ValType::Ref(_) if bits != 0 && ty.is_traced() => self.lift_object(bits as usize),
            ValType::Ref(_) if bits != 0 => Bits::from(self.func_id(bits as usize).0) + 1,
            _ => bits,
        }
    }

    /// The reverse of `lift`. Generated code trusts its references, so this is where they are checked.
    #[inline]
    pub(crate) fn lower(&self, ty: ValType, bits: Bits) -> Result<u128, Error> {
        let ValType::Ref(wanted) = ty else { return Ok(bits) };
        let checked = match (bits.checked_sub(1), wanted.heap) {
            (None, _) => wanted.nullable.then_some(0),
            (Some(_), heap) if ty.is_traced() => self.lower_object(heap, bits)?,
            (Some(id), heap) => {
                self.funcs.0.get(id as usize).map(|func| func.reference).filter(|&address| match heap {
                    HeapType::Concrete(id) => self.heap.ty(self.read_ref(address).0.type_id).extends(id),
                    _ => heap == HeapType::Func,
                })
            }
        };
        checked.map(|word| word as u128).ok_or(Error::ValueType(ty))
    }

    /// Calls a function. `values` holds the arguments, and gets the results; it must be long enough for both.
    pub fn call(&mut self, host: &mut dyn Host, id: FuncId, values: &mut [Bits]) -> Result<(), Failure> {
        let Func { reference, ref ty } = self.funcs[id];
        let (reference, ty) = (self.read_ref(reference).0, ty.clone());
        let mut registers = Registers { rdi: reference.context as u64, ..Registers::default() };
        for (index, (_, passed)) in abi::arguments(ty.params()).enumerate() {
            self.pass(&mut registers, Registers::argument, passed, self.lower(ty.params()[index], values[index])?);
        }
        self.activate(host, reference.cell, &mut registers).map_err(|failure| match failure.cause {
            Cause::Exception(address) => {
                Failure { cause: Cause::Exception(self.lift_object(address as usize)), ..failure }
            }
            _ => failure,
        })?;
        for (index, (_, passed)) in abi::results(ty.results()).enumerate() {
            values[index] = self.lift(ty.results()[index], self.receive(&mut registers, Registers::result, passed));
        }
        Ok(self.check_meter()?)
    }

    /// Runs the host function that generated code has called.
    ///
    /// # Safety
    /// `registers` must be those of a call through a reference that `new_binding` made for this store.
    pub(crate) unsafe fn serve_host_call(
        &mut self,
        host: &mut dyn Host,
        registers: &mut Registers,
    ) -> Result<(), Cause> {
        self.check_meter()?;
        let scope = self.heap.handles.open_scope();
        // SAFETY: promised by the caller.
        let outcome = match unsafe { self.call_host(host, registers) } {
            Err(Cause::Exception(handle)) => {
                let exception = ValType::Ref(RefType { nullable: false, heap: HeapType::Exn });
                // SAFETY: as above, and `lower` has checked that it is an exception.
                self.lower(exception, handle)
                    .map_err(Cause::from)
                    .and_then(|it| unsafe { self.throw(registers, it as usize) })
            }
            other => other,
        };
        self.heap.handles.close_scope(scope);
        outcome
    }

    /// # Safety
    /// As for `serve_host_call`.
    #[inline]
    unsafe fn call_host(&mut self, host: &mut dyn Host, registers: &mut Registers) -> Result<(), Cause> {
        // SAFETY: the context is the binding, which the store never frees or moves, whatever the function does.
        let HostBinding { func, importer, .. } = unsafe { &*(registers.rdi as *const HostBinding) };
        let (params, results) = (func.ty.params(), func.ty.results());
        let mut values: SmallVec<[Bits; 12]> = smallvec![0; params.len().max(results.len())];
        for (index, (_, passed)) in abi::arguments(params).enumerate() {
            values[index] = self.lift(params[index], self.receive(registers, Registers::argument, passed));
        }
        (func.closure)(HostCall { store: self, host, caller: *importer, values: &mut values })?;
        for (index, (_, passed)) in abi::results(results).enumerate() {
            self.pass(registers, Registers::result, passed, self.lower(results[index], values[index])?);
        }
        Ok(())
    }

    fn check_meter(&self) -> Result<(), Trap> {
        if self.meter < 0 { Err(Trap::OutOfFuel) } else { Ok(()) }
    }

    #[inline]
    fn pass(&self, registers: &mut Registers, gpr: fn(&mut Registers, u8) -> &mut u64, passed: Passed, raw: u128) {
        match passed {
            Passed::Gpr(index) => *gpr(registers, index) = raw as u64,
            Passed::Xmm(index) => registers.xmm[usize::from(index)] = raw,
            Passed::Buffer(offset) => self.buffer(offset).set(raw),
        }
    }

    #[inline]
    fn receive(&self, registers: &mut Registers, gpr: fn(&mut Registers, u8) -> &mut u64, passed: Passed) -> u128 {
        match passed {
            Passed::Gpr(index) => (*gpr(registers, index)).into(),
            Passed::Xmm(index) => registers.xmm[usize::from(index)],
            Passed::Buffer(offset) => self.buffer(offset).get(),
        }
    }
}
