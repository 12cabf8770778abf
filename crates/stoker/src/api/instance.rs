//! An instance of a module.

use stoker_module::Entity;
use stoker_runtime::{Import, InstanceId};

use super::context::Parts;
use super::store::Stored;
use crate::{
    AsContext, Error, Extern, Func, Global, Memory, Module, Result, SharedMemory, Table, Tag, TypedFunc, WasmList,
};

/// A module that has been given its imports, and has state of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instance(pub(crate) Stored<InstanceId>);

impl Instance {
    /// Instantiates a module with its imports in order, and runs its start function. A [`Linker`](crate::Linker) finds
    /// the imports by name.
    pub fn new(store: &mut impl AsContext, module: &Module, imports: &[Extern]) -> Result<Self> {
        let id = store.parts().1.common.id;
        let imports: Vec<_> = imports.iter().map(|import| Import::Extern(import.to_runtime(id))).collect();
        Self::with_imports(store, module, &imports)
    }

    pub(crate) fn with_imports(store: &mut impl AsContext, module: &Module, imports: &[Import<'_>]) -> Result<Self> {
        module.jit.expect_calls();
        let (core, state) = store.parts_mut();
        // The store numbers a module that is new to it, even if it then fails or a value of the host's panics.
        state.common.modules.truncate(core.module_count());
        state.common.modules.push(module.clone());
        let id = core.instantiate(state, &module.inner().loaded, imports);
        state.common.modules.truncate(core.module_count());

        let (id, common) = (id?, &mut state.common);
        common.meet(module);
        let counters = common.engine.counters();
        if counters.is_on() {
            let slots = core.slots(id);
            common.harvesters.push(counters.attach(&module.jit.instrumentation.slot_map, move |it| slots.read(it)));
        }
        core.apply_segments(id)?;

        let instance = Self(common.id.tag(id));
        if let Some(start) = module.parsed().start {
            let start = Extern::from_runtime(common.id, core.entity(id, Entity::Func(start)));
            start.into_func().expect("a function was asked for").call(store, &[])?;
        }
        Ok(instance)
    }

    /// Its module.
    pub fn module(self, store: &impl AsContext) -> Module {
        let (core, state) = store.parts();
        state.common.modules[core.module_number(self.0.of(state.common.id))].clone()
    }

    /// Each export and its name, in the module's order.
    pub fn exports(self, store: &mut impl AsContext) -> Result<Vec<(String, Extern)>> {
        let module = self.module(store);
        let (core, state) = store.parts_mut();
        let (store, id) = (state.common.id, self.0.of(state.common.id));
        let exports = module.parsed().exports.iter();
        Ok(exports.map(|it| (it.name.clone(), Extern::from_runtime(store, core.entity(id, it.entity)))).collect())
    }

    /// An export.
    pub fn get_export(self, store: &mut impl AsContext, name: &str) -> Option<Extern> {
        let (core, state) = store.parts_mut();
        let id = self.0.of(state.common.id);
        let entity = state.common.modules[core.module_number(id)].inner().export(name)?;
        Some(Extern::from_runtime(state.common.id, core.entity(id, entity)))
    }

    /// An exported function.
    pub fn get_func(self, store: &mut impl AsContext, name: &str) -> Option<Func> {
        self.get_export(store, name)?.into_func()
    }

    /// An exported function of a type that is known to Rust.
    pub fn get_typed_func<Params: WasmList, Results: WasmList>(
        self,
        store: &mut impl AsContext,
        name: &str,
    ) -> Result<TypedFunc<Params, Results>> {
        let missing = || Error::usage(format!("the module exports no function named {name:?}"));
        self.get_func(store, name).ok_or_else(missing)?.typed(store)
    }

    /// An exported memory, unless it is shared.
    pub fn get_memory(self, store: &mut impl AsContext, name: &str) -> Option<Memory> {
        self.get_export(store, name)?.into_memory()
    }

    /// An exported memory that is shared.
    pub fn get_shared_memory(self, store: &mut impl AsContext, name: &str) -> Option<SharedMemory> {
        self.get_export(store, name)?.into_shared_memory(store)
    }

    /// An exported table.
    pub fn get_table(self, store: &mut impl AsContext, name: &str) -> Option<Table> {
        self.get_export(store, name)?.into_table()
    }

    /// An exported global.
    pub fn get_global(self, store: &mut impl AsContext, name: &str) -> Option<Global> {
        self.get_export(store, name)?.into_global()
    }

    /// An exported tag.
    pub fn get_tag(self, store: &mut impl AsContext, name: &str) -> Option<Tag> {
        self.get_export(store, name)?.into_tag()
    }
}
