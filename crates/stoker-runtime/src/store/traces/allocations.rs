//! A store's side of recording allocations: what it makes of calls of allocators, and of the heap's objects.

use std::sync::{Arc, Mutex};

use stoker_abi::allocator::{AllocatorKind, Role};
use stoker_module::Repr;

use super::sampling::write_stack;
use crate::Store;
use crate::exec::Activation;
use crate::measure::{Block, Ledger};
use crate::store::goroutines::STACK_POINTER;
use crate::store::unwind::functions;
use crate::{Host, InstanceId, lock};

/// In Go's calling convention, how far above its stack pointer a function's first argument is.
const GO_FIRST_ARGUMENT: u64 = 8;

/// Marks the address of a block from an allocator that the user has named. An arena's first block may be where the arena is.
const NAMED: usize = 1 << 63;

pub(in crate::store) type SharedLedger = Arc<Mutex<Ledger>>;

/// Counts an allocation by the frames that wait for the exit that is under way.
fn allocate(ledger: &mut Ledger, size: u64) -> Block {
    // SAFETY: an activation is current only while it is under way.
    ledger.allocate(size, |stack| unsafe {
        if let Some(activation) = Activation::current().as_ref() {
            write_stack(activation, activation.top(), stack);
        }
    })
}

impl Store {
    fn allocator_argument(&self, role: Role) -> u64 {
        self.shared.allocator_arguments[role as usize].get()
    }

    /// The address in this process of a pointer into an instance's first memory.
    fn block_address(&self, id: InstanceId, kind: AllocatorKind, pointer: u64) -> usize {
        let memory = self.objects.instances[id].memories.first();
        let address = memory.map_or(0, |&memory| self.objects.memories[memory].base()).wrapping_add(pointer as usize);
        if kind.is_named() { address ^ NAMED } else { address }
    }

    /// An outermost allocator that frees has been called. Another thread may be given the block before it returns.
    pub(in crate::store) fn enter_allocator(&mut self, id: InstanceId, kind: AllocatorKind) {
        let Some(ledger) = &self.traces.ledger else { return };
        let (mut ledger, address) = (lock(ledger), self.block_address(id, kind, self.allocator_argument(Role::Free)));
        // A wrapper that makes a tail call has taken the block already.
        let taken = self.traces.resized.take_if(|it| it.0 | NAMED == address | NAMED);
        let mut take = |address| Some((address, ledger.take(address)?));
        match taken.or_else(|| take(address)).or_else(|| take(address ^ NAMED)) {
            Some(block) if kind.has(Role::Size) => self.traces.resized = Some(block),
            Some((_, block)) => ledger.free(block),
            None => {}
        }
    }

    /// An outermost allocator that allocates is returning.
    pub(in crate::store) fn leave_allocator(&mut self, id: InstanceId, kind: AllocatorKind, result: u64) {
        let Some(ledger) = &self.traces.ledger else { return };
        let mut ledger = lock(ledger);
        if kind == AllocatorKind::GO {
            return self.go_size(id).into_iter().for_each(|size| _ = allocate(&mut ledger, size));
        }
        let count = if kind.has(Role::Count) { self.allocator_argument(Role::Count) } else { 1 };
        let size = self.allocator_argument(Role::Size).saturating_mul(count);
        let pointer = match kind.has(Role::Out) {
            true if result == 0 => self.load_pointer(id, self.allocator_argument(Role::Out)).unwrap_or(0),
            true => 0,
            false => result,
        };
        match self.traces.resized.take() {
            // It has failed, and the block stays as it was.
            Some((address, block)) if pointer == 0 && size != 0 => ledger.place(address, block),
            Some((_, block)) => ledger.free(block),
            None => {}
        }
        if pointer != 0 {
            let block = allocate(&mut ledger, size);
            ledger.place(self.block_address(id, kind, pointer), block);
            ledger.make_live(block);
        }
    }

    fn load_pointer(&self, id: InstanceId, at: u64) -> Option<u64> {
        let is_wide =
            !self.objects.instances[id].memories.is_empty() && self.module_of(id).module().address_repr(0) == Repr::I64;
        self.objects.load(id, at, if is_wide { 8 } else { 4 })
    }

    /// The size that Go's allocator has been called with, unless it is only being resumed.
    fn go_size(&self, id: InstanceId) -> Option<u64> {
        let stack_pointer = self.objects.address_in(id, STACK_POINTER)?;
        let size = self.objects.load(id, u64::from(stack_pointer) + GO_FIRST_ARGUMENT, 8)?;
        (self.allocator_argument(Role::Size) == 0 && size != 0).then_some(size)
    }

    /// Counts again the allocators that are under way, now that an exception has been caught below so many frames.
    pub(in crate::store) fn recount_allocators(&mut self, host: &dyn Host, discarded: usize) {
        // What is inlined at the catching frame's call is abandoned too.
        let mut frames = self.exec.frames().skip(discarded).map(|frame| functions(&self.objects, frame));
        let catching = frames.next().and_then(Iterator::last);
        let open =
            catching.into_iter().chain(frames.flatten()).filter(|it| host.is_allocator(it.module, it.position)).count();
        self.set_open_allocators(open as u64);
    }

    /// Says how many are left once some have been abandoned. A block that was being resized stays as it was.
    pub(in crate::store) fn set_open_allocators(&mut self, open: u64) {
        self.shared.open_allocators.set(open);
        if let Some((ledger, (address, block))) =
            self.traces.ledger.as_ref().zip(self.traces.resized.take_if(|_| open == 0))
        {
            lock(ledger).place(address, block);
        }
    }

    /// Counts the objects that constant expressions have made, which have no stack.
    pub(in crate::store) fn count_constants(&mut self) {
        for size in self.heap.followed.take_constants() {
            self.traces.ledger.iter().for_each(|ledger| _ = lock(ledger).allocate(size, |_| {}));
        }
    }

    /// Tells the ledger that all its objects are about to go with it.
    pub fn end_objects(&mut self) {
        self.heap.followed.sweep(true, |_| None);
        self.settle_objects();
        // The blocks in its own memories go too. That matters only to a ledger that outlives it.
        if let Some(ledger) = self.traces.ledger.as_ref().filter(|ledger| Arc::strong_count(ledger) > 1) {
            let memories: Vec<_> = self.objects.memories.own_addresses().collect();
            lock(ledger).free_where(|address| memories.iter().any(|memory| memory.contains(&(address & !NAMED))));
        }
    }

    /// Counts the object that is about to be made, and has the heap follow it.
    pub(in crate::store) fn count_object(&mut self, size: u64) {
        if let Some(ledger) = &self.traces.ledger {
            let Block { stack, size } = allocate(&mut lock(ledger), size);
            self.heap.followed.expect((stack, size));
        }
    }

    /// Tells the ledger what a collection has found.
    pub(in crate::store) fn settle_objects(&mut self) {
        if let Some(ledger) = &self.traces.ledger {
            let mut ledger = lock(ledger);
            self.heap.followed.take_dead().for_each(|(stack, size)| ledger.free(Block { stack, size }));
            self.heap.followed.take_survivors().for_each(|(stack, size)| ledger.make_live(Block { stack, size }));
        }
    }
}
