//! Modules and their instances, and the functions, memories, tables, globals and tags that those share.
//!
//! All of these hold values as generated code does, so whatever takes a raw value is `unsafe`.

mod constant;
mod func;
mod global;
mod ids;
mod image;
mod imports;
mod instance;
mod memory;
mod module;
mod quota;
mod reservation;
mod segments;
mod shared_memory;
mod slots;
mod table;
mod template;
mod waiters;
mod wipe;

use std::cell::Cell;
use std::sync::Arc;

use stoker_module::{Entity, ExternType};

pub(crate) use self::constant::evaluate;
pub use self::func::HostFunc;
pub(crate) use self::func::{FuncRefPtr, Funcs, HostBinding};
pub(crate) use self::global::Global;
use self::ids::Arena;
pub use self::ids::{Extern, FuncId, GlobalId, InstanceId, MemoryId, TableId, TagId};
pub use self::imports::Import;
pub(crate) use self::imports::{check_imports, link};
pub(crate) use self::instance::{ContextPtr, Instance, Progress};
pub(crate) use self::memory::{Memories, Memory, atomic_offset};
pub use self::module::{LoadedModule, ModuleOptions};
pub(crate) use self::quota::Pool;
pub(crate) use self::segments::{Elements, Init, Source, apply_segments, init_memory, init_table};
pub use self::shared_memory::{SharedMemory, Word};
pub use self::slots::CounterSlots;
pub(crate) use self::table::Tables;
pub use self::waiters::WaitResult;
use crate::Error;
use crate::code::User;
use crate::gc::{Heap, Roots};
use crate::pinned::{Field, Pinned};

/// A module that has instances in a store.
pub(crate) struct Linked {
    pub module: Arc<LoadedModule>,
    /// How many functions the modules before it have.
    pub first_function: u32,
    /// Present if the module's code may be evicted.
    pub user: Option<Arc<User>>,
}

pub(crate) struct Tag {
    pub type_id: u32,
    /// The instance that defines it and its index there, unless the host made it.
    pub owner: Option<(InstanceId, u32)>,
}

/// One store's objects. None is freed before the store is.
#[derive(Default)]
pub(crate) struct Objects {
    /// A module's place here is its number in the store.
    pub modules: Vec<Linked>,
    pub instances: Arena<InstanceId, Instance>,
    pub funcs: Funcs,
    pub memories: Memories,
    pub tables: Tables,
    pub globals: Arena<GlobalId, Global>,
    pub tags: Arena<TagId, Tag>,
    fields: Vec<Pinned<Cell<u128>>>,
}

impl Objects {
    /// The number of the module whose code is at an address.
    pub fn module_at(&self, pc: usize) -> usize {
        let found = self.modules.iter().position(|linked| linked.module.code().contains(pc));
        found.expect("a store runs only its own modules")
    }

    /// Room for a value that is in no context.
    pub fn new_field<T: Copy>(&mut self) -> Field<T> {
        const { assert!(size_of::<T>() <= size_of::<u128>()) };
        let room = Pinned::new(Cell::new(0));
        // SAFETY: it is large enough, and the store keeps it for as long as it keeps the field's holder.
        let field = unsafe { Field::at(room.address()) };
        self.fields.push(room);
        field
    }

    /// Sees that the shared memories among an instance's imports count against the store's limit.
    pub fn charge_imports(&mut self, imports: &[Import<'_>]) -> Result<(), Error> {
        imports.iter().try_for_each(|import| match import {
            Import::Extern(Extern::SharedMemory(id)) => self.memories.charge(*id),
            _ => Ok(()),
        })
    }

    pub fn extern_type(&self, heap: &Heap, item: Extern) -> ExternType {
        match item {
            Extern::Func(id) => ExternType::Func((*self.funcs[id].ty).clone()),
            Extern::Table(id) => ExternType::Table(self.tables[id].ty()),
            Extern::Memory(id) | Extern::SharedMemory(id) => ExternType::Memory(self.memories[id].ty()),
            Extern::Global(id) => ExternType::Global(self.globals[id].ty),
            Extern::Tag(id) => ExternType::Tag((*heap.ty(self.tags[id].type_id).signature).clone()),
        }
    }

    /// One of an instance's functions, tables, memories, globals or tags.
    pub fn entity(&mut self, heap: &Heap, id: InstanceId, entity: Entity) -> Extern {
        let instance = &self.instances[id];
        assert!(instance.progress != Progress::Allocated, "the instance was never made");
        match entity {
            Entity::Func(index) => Extern::Func(self.funcs.id(heap, instance.func_ref(index))),
            Entity::Table(index) => Extern::Table(instance.tables[index as usize]),
            Entity::Memory(index) => match instance.memories[index as usize] {
                id if self.memories[id].shared().is_some() => Extern::SharedMemory(id),
                id => Extern::Memory(id),
            },
            Entity::Global(index) => Extern::Global(instance.globals[index as usize]),
            Entity::Tag(index) => Extern::Tag(instance.tags[index as usize]),
        }
    }

    /// Whether a word is the address of one of this store's function references.
    pub fn is_func_ref(&self, word: usize) -> bool {
        self.instances.iter().any(|instance| instance.has_func_ref(word)) || self.funcs.is_binding(word)
    }

    /// Shows a collection the references in tables, globals and element segments.
    pub fn visit_roots(&mut self, roots: &mut Roots<'_>) {
        roots.searched(self.tables.len() + self.globals.len() + self.instances.len());
        // SAFETY: each of these gives only the addresses of references.
        let mut visit = |slot| unsafe { roots.visit(slot) };
        self.tables.traced_slots().for_each(&mut visit);
        self.globals.iter().filter(|global| global.ty.content.is_traced()).for_each(|global| visit(global.address()));
        self.instances.iter_mut().flat_map(Instance::traced_slots).for_each(visit);
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        self.memories = Memories::default();
        // SAFETY: no code runs in a store that is being dropped, and dropping the rest of it reads no context.
        self.instances.drain(..).for_each(|instance| unsafe { instance.leave_reservation() });
    }
}
