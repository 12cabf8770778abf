//! Functions: the references that generated code holds, the ids that the host sees, and the host's own.

use std::any::{Any, TypeId};
use std::cell::Cell;
use std::collections::HashMap;
use std::mem::offset_of;
use std::ops::Index;
use std::sync::Arc;

use stoker_abi::layout::FuncRef;
use stoker_module::FuncType;

use super::ids::Arena;
use super::{ContextPtr, FuncId, InstanceId};
use crate::arch::{HOST_SERVER, Registers, host_cell, is_host_cell};
use crate::gc::Heap;
use crate::pinned::Pinned;

/// The address of one of a store's function references. They last as long as the store, and this never leaves it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct FuncRefPtr(usize);

impl FuncRefPtr {
    /// # Safety
    /// `address` must be that of a [`FuncRef`] that the store has made.
    #[inline]
    pub unsafe fn new(address: usize) -> Self {
        Self(address)
    }

    #[inline]
    pub fn address(self) -> usize {
        self.0
    }

    #[inline]
    pub fn read(self) -> FuncRef {
        // SAFETY: promised to `new`.
        unsafe { *(self.0 as *const FuncRef) }
    }

    /// The host function that it is to, if it is to one.
    pub fn binding(&self) -> Option<&HostBinding> {
        let FuncRef { cell, context, .. } = self.read();
        // SAFETY: only `bind` makes references with those cells, and their context is a binding that the store keeps.
        is_host_cell(cell).then(|| unsafe { &*(context as *const HostBinding) })
    }

    /// The instance that defines or imported the function, and the function's index there.
    pub fn owner(self) -> Option<(InstanceId, u32)> {
        let FuncRef { context, index, .. } = self.read();
        let instance = match self.binding() {
            Some(binding) => binding.importer?,
            // SAFETY: a reference that is not to a host function holds its instance's context.
            None => unsafe { ContextPtr::new(context) }.instance(),
        };
        Some((instance, index))
    }
}

/// Runs a host function that generated code has called, and says what the stub should do [next](crate::arch::next).
pub(crate) type Server = unsafe extern "C" fn(&HostBinding, &mut Registers) -> usize;

/// A function of the host's, which any number of stores may share.
pub struct HostFunc {
    pub(crate) ty: FuncType,
    /// The type of the [`Host`](crate::Host) that it is for.
    pub(crate) host: TypeId,
    /// The address of its entry cell.
    cell: usize,
    server: Server,
    pub(crate) closure: Box<dyn Any + Send + Sync>,
    /// Whether a sample's signal may interrupt it.
    pub takes_signals: bool,
}

impl HostFunc {
    /// # Safety
    /// `server` must run this closure as a function of this type, in stores for that host.
    pub(crate) unsafe fn new(ty: FuncType, host: TypeId, server: Server, closure: Box<dyn Any + Send + Sync>) -> Self {
        Self { cell: host_cell(&ty), ty, host, server, closure, takes_signals: false }
    }
}

/// A host function in one store. Its address serves as the function's context.
#[repr(C)]
pub(crate) struct HostBinding {
    reference: Cell<FuncRef>,
    server: Server,
    pub func: Arc<HostFunc>,
    pub importer: Option<InstanceId>,
}

const _: () = assert!(offset_of!(HostBinding, server) == HOST_SERVER);

pub(crate) struct Func {
    pub reference: FuncRefPtr,
    pub ty: Arc<FuncType>,
}

/// The functions that the host has seen in one store, and those that it has given to it.
#[derive(Default)]
pub(crate) struct Funcs {
    seen: Arena<FuncId, Func>,
    ids: HashMap<FuncRefPtr, FuncId>,
    bindings: Vec<Pinned<HostBinding>>,
}

impl Funcs {
    pub fn id(&mut self, heap: &Heap, reference: FuncRefPtr) -> FuncId {
        let new = || self.seen.add(Func { reference, ty: heap.ty(reference.read().type_id).signature.clone() });
        *self.ids.entry(reference).or_insert_with(new)
    }

    /// The function with an id that the host may have made up.
    pub fn get(&self, id: FuncId) -> Option<&Func> {
        self.seen.get(usize::from(id))
    }

    pub(super) fn reserve_bindings(&mut self, count: usize) {
        self.bindings.reserve(count);
    }

    /// A new reference to a host function. Each importer gets its own, so that the function knows its caller even after a tail
    /// call, and has the type that it was first imported as.
    ///
    /// # Safety
    /// The function must be for this store's type of host, and the id must be of a type with its signature.
    pub unsafe fn bind(&mut self, func: Arc<HostFunc>, type_id: u32, import: Option<(InstanceId, u32)>) -> FuncRefPtr {
        let (importer, index) = import.unzip();
        let reference = FuncRef { cell: func.cell, context: 0, type_id, index: index.unwrap_or(0) };
        let binding = Pinned::new(HostBinding { reference: reference.into(), server: func.server, func, importer });
        let address = binding.address();
        binding.reference.set(FuncRef { context: address, ..reference });
        self.bindings.push(binding);
        FuncRefPtr(address)
    }

    pub(super) fn is_binding(&self, word: usize) -> bool {
        self.bindings.iter().any(|binding| binding.address() == word)
    }
}

impl Index<FuncId> for Funcs {
    type Output = Func;

    #[inline]
    fn index(&self, id: FuncId) -> &Func {
        &self.seen[id]
    }
}
