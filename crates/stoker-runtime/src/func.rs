//! Functions as the host sees them, and its calls of them.

use std::any::TypeId;
use std::marker::PhantomData;
use std::sync::Arc;

use stoker_abi::Trap;
use stoker_abi::layout::FuncRef;
use stoker_module::{FuncType, ValType};

use crate::host::HostBinding;
use crate::stubs::{HOST_CELLS, Registers, passes_floats};
use crate::{Bits, Error, Failure, FuncId, Host, InstanceId, Store, Values};

pub(crate) struct Func {
    /// The address of its [`FuncRef`].
    pub reference: usize,
    ty: Arc<FuncType>,
}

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

impl Store {
    /// Whether a word is the address of one of this store's function references.
    pub(crate) fn is_func_ref(&self, word: usize) -> bool {
        self.instances.0.iter().any(|instance| instance.has_func_ref(word))
            || self.hosts.iter().any(|binding| binding.address() == word)
    }

    /// Reads a reference that came from this store's objects or its generated code, and so is one of its own.
    pub(crate) fn read_ref(&self, address: usize) -> (FuncRef, Option<&HostBinding>) {
        // SAFETY: the store keeps every reference that it makes, and `lower` lets no other in.
        let reference = unsafe { *(address as *const FuncRef) };
        let is_host = HOST_CELLS.as_ptr_range().contains(&(reference.cell as *const _));
        // SAFETY: only `bind` makes references with those cells, and their context is a binding in `hosts`.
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

    /// Calls a function. `values` holds the arguments, and gets the results; it must be long enough for both.
    pub fn call<H: Host>(&mut self, host: &mut H, id: FuncId, values: &mut [Bits]) -> Result<(), Box<Failure>> {
        assert!(TypeId::of::<H>() == self.host_type, "the store is for another type of host");
        let Func { reference, ref ty } = self.funcs[id];
        let (reference, ty) = (self.read_ref(reference).0, ty.clone());
        let mut registers = Registers::for_call(reference.context);
        self.arguments(&mut registers, ty.params()).write_slice(values)?;
        self.activate::<true>(host, reference.cell, &mut registers)?;
        self.check_meter()?;
        self.results(&mut registers, ty.results()).read_slice(values);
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
        let Func { reference, ty } = &self.funcs[id];
        let FuncRef { cell, context, .. } = self.read_ref(*reference).0;
        let typed = Typed { store: self.id(), id, cell, context, signature: PhantomData };
        (agree(P::TYPES, ty.params(), false) && agree(R::TYPES, ty.results(), true)).then_some(typed)
    }

    /// Calls a function whose type is known to Rust.
    #[inline]
    pub fn call_typed<H: Host, P: Values, R: Values>(
        &mut self,
        host: &mut H,
        func: Typed<P, R>,
        arguments: P,
    ) -> Result<R, Box<Failure>> {
        assert!(func.store == self.id(), "a handle was used with a store that it does not belong to");
        assert!(TypeId::of::<H>() == self.host_type, "the store is for another type of host");
        let mut registers = Registers::for_call(func.context);
        if const { has_reference(P::TYPES) } {
            let ty = self.funcs[func.id].ty.clone();
            self.arguments(&mut registers, ty.params()).write(arguments)?;
        } else {
            self.arguments(&mut registers, P::TYPES).write(arguments)?;
        }
        match const { passes_floats(P::TYPES) || passes_floats(R::TYPES) } {
            true => self.activate::<true>(host, func.cell, &mut registers)?,
            false => self.activate::<false>(host, func.cell, &mut registers)?,
        }
        self.check_meter()?;
        Ok(R::read(&mut self.results(&mut registers, R::TYPES)))
    }

    #[inline]
    fn check_meter(&self) -> Result<(), Error> {
        if self.meter < 0 { Err(Trap::OutOfFuel.into()) } else { Ok(()) }
    }
}

const fn has_reference(types: &[ValType]) -> bool {
    match types {
        [] => false,
        [first, rest @ ..] => matches!(first, ValType::Ref(_)) || has_reference(rest),
    }
}
