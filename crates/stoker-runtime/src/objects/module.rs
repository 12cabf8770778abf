//! A module that is ready to have instances.

use std::sync::Arc;

use stoker_abi::layout::{ContextLayout, FuncRef};
use stoker_module::{Bytes, Entity, ExternType, Limits, Module};

use super::slots::SlotSpace;
use super::template::LazyTemplate;
use crate::Error;
use crate::code::CodeSpace;
use crate::types::{TypeIds, TypeRegistry};

/// What the runtime must know of the code that a module will get.
#[derive(Clone, Copy, Debug, Default)]
pub struct ModuleOptions {
    /// Whether the code may be [evicted](CodeSpace::evict).
    pub evictable: bool,
    /// The most counter slots that it may use. They are address space until they are [committed](LoadedModule::commit_slots).
    pub max_slots: u32,
    /// Whether the code should be in anonymous pages. `perf` looks for the names of no others in a process's map.
    pub is_for_perf: bool,
}

/// A module, with room for its machine code. Any number of stores and threads may share it.
pub struct LoadedModule {
    module: Module,
    layout: ContextLayout,
    code: CodeSpace,
    pub(crate) registry: Arc<TypeRegistry>,
    pub(crate) type_ids: TypeIds,
    pub(super) template: LazyTemplate,
    pub(super) slots: Arc<SlotSpace>,
}

impl LoadedModule {
    /// It parses the module itself, since instantiation trusts what the validator has accepted, and a [`Module`]'s owner could
    /// change that.
    pub(crate) fn new(
        bytes: Bytes,
        registry: &Arc<TypeRegistry>,
        routines: &[usize],
        options: ModuleOptions,
    ) -> Result<Self, Error> {
        let module = Module::parse(bytes)?;
        Ok(Self {
            layout: ContextLayout::new(&module),
            code: CodeSpace::new(module.defined_functions(), routines, options.evictable, options.is_for_perf)?,
            registry: registry.clone(),
            type_ids: registry.intern_module(&module),
            template: LazyTemplate::default(),
            slots: Arc::new(SlotSpace::new(options.max_slots.min(ContextLayout::MAX_SLOTS))),
            module,
        })
    }

    /// The module.
    #[inline]
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// Where its instances keep their state.
    #[inline]
    pub fn layout(&self) -> &ContextLayout {
        &self.layout
    }

    /// Its machine code.
    #[inline]
    pub fn code(&self) -> &CodeSpace {
        &self.code
    }

    /// The type of an import or export, with references numbered as in the engine's registry.
    pub fn entity_type(&self, entity: Entity) -> ExternType {
        self.type_ids.entity(self.module.entity_type(entity))
    }

    /// Gives every instance, present and future, at least so many counter slots.
    pub fn commit_slots(&self, count: u32) -> Result<(), Error> {
        self.slots.commit(count)
    }

    /// The memory that begins at an instance's context, if the module has one.
    pub(crate) fn memory_at_context(&self) -> Option<Limits> {
        self.module.memories.first().copied().filter(|_| self.layout.is_at_context(0))
    }

    pub(crate) fn function_type_id(&self, function: u32) -> u32 {
        self.type_ids.id(self.module.functions[function as usize])
    }

    /// The reference to a defined function in one context.
    pub(super) fn func_ref(&self, index: u32, context: usize) -> FuncRef {
        FuncRef { cell: self.code.cell(index), context, type_id: self.function_type_id(index), index }
    }
}
