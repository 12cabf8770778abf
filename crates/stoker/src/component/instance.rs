//! An instance of a component, and how one is made.

use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use stoker_module::Entity;
use stoker_runtime::Import;

use super::plan::{Export, ModuleDef};
use super::state::{CoreItem, Linked, Tree, trap_if_thrown};
use super::types::ComponentItem;
use super::{
    Component, ComponentExportIndex, ComponentNamedList, ExportLookup, Func, Lift, Lower, ResourceType, TypedExport,
    TypedFunc,
};
use crate::{AsContext, Module, Parts, Result, Stored};

/// A component that has been given its imports, and has state of its own.
///
/// Once a call of it has failed, by a trap or by a host function's error or panic, every later call fails too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instance(pub(super) Stored<usize>);

impl Instance {
    #[track_caller]
    pub(super) fn linked(self, store: &impl AsContext) -> &Arc<Linked> {
        let common = &store.parts().1.common;
        &common.components.trees[self.0.of(common.id)].linked
    }

    /// What one of its component's resource types is in this instance.
    pub(super) fn resource_type(self, store: &impl AsContext, ty: ResourceType) -> ResourceType {
        let id = store.parts().1.common.id;
        self.linked(store).resources[ty.index() as usize].instantiated(id, self.0.of(id))
    }

    /// Its component.
    pub fn component(self, store: &impl AsContext) -> Component {
        self.linked(store).component.clone()
    }

    /// As [`Component::get_export_index`].
    pub fn get_export_index(
        self,
        store: &impl AsContext,
        instance: Option<&ComponentExportIndex>,
        name: &str,
    ) -> Option<ComponentExportIndex> {
        self.linked(store).component.get_export_index(instance, name)
    }

    /// An exported function.
    pub fn get_func(self, store: &impl AsContext, name: impl ExportLookup) -> Option<Func> {
        let component = &self.linked(store).component;
        let export = name.lookup(component)?;
        matches!(component.export(export)?.1, Export::Func(_)).then_some(Func { instance: self, export })
    }

    /// An exported function of a type that is known to Rust.
    pub fn get_typed_func<Params: ComponentNamedList + Lower, Results: ComponentNamedList + Lift>(
        self,
        store: &impl AsContext,
        name: impl ExportLookup,
    ) -> Result<TypedFunc<Params, Results>> {
        Ok(TypedExport::new(self.linked(store), name)?.of(store, self))
    }

    /// An exported resource type.
    pub fn get_resource(self, store: &impl AsContext, name: impl ExportLookup) -> Option<ResourceType> {
        let ComponentItem::Resource(ty) = self.linked(store).component.export(name)?.0 else { return None };
        Some(self.resource_type(store, ty))
    }

    /// An exported core module.
    pub fn get_module(self, store: &impl AsContext, name: impl ExportLookup) -> Option<Module> {
        let linked = self.linked(store);
        match linked.component.export(name)?.1 {
            Export::Module(ModuleDef::Own(index)) => Some(linked.component.modules()[index as usize].clone()),
            Export::Module(ModuleDef::Imported(index)) => Some(linked.imported_modules[index as usize].clone()),
            _ => None,
        }
    }
}

/// A component and the definitions of its imports, from [`Linker::instantiate_pre`](super::Linker::instantiate_pre). Clones
/// are cheap, and any thread may use one.
pub struct InstancePre<T> {
    linked: Arc<Linked>,
    data: PhantomData<fn(T)>,
}

impl<T: 'static> InstancePre<T> {
    pub(super) fn new(linked: Linked) -> Self {
        Self { linked: Arc::new(linked), data: PhantomData }
    }

    /// The component.
    pub fn component(&self) -> &Component {
        &self.linked.component
    }

    /// Finds an exported function and checks its type, once for all the instances that this makes.
    pub fn typed_export<Params: ComponentNamedList + Lower, Results: ComponentNamedList + Lift>(
        &self,
        name: impl ExportLookup,
    ) -> Result<TypedExport<Params, Results>> {
        TypedExport::new(&self.linked, name)
    }

    /// Instantiates the component, and runs the start functions of its modules.
    pub fn instantiate(&self, store: &mut impl AsContext<Data = T>) -> Result<Instance> {
        let common = &mut store.parts_mut().1.common;
        let (id, tree) = (common.id, common.components.trees.len());
        common.components.trees.push(Tree::new(self.linked.clone()));
        let loans = common.components.host_handles.loan_count();
        let outcome = catch_unwind(AssertUnwindSafe(|| self.run_steps(store, tree)));
        store.parts_mut().1.common.components.end_call(tree, loans, outcome).map_err(trap_if_thrown)?;
        Ok(Instance(id.tag(tree)))
    }

    fn run_steps(&self, store: &mut impl AsContext, tree: usize) -> Result<()> {
        let mut imports = Vec::new();
        for step in &self.linked.steps {
            let (core, state) = store.parts_mut();
            state.common.components.running = tree;
            let (id, before) = (state.common.id, &mut state.common.components.trees[tree]);
            imports.clear();
            imports.extend(step.imports.iter().map(|item| match item {
                CoreItem::Export(step, Entity::Func(index)) => {
                    Import::FuncOf(before.core_instances[*step as usize], *index)
                }
                CoreItem::Export(step, entity) => {
                    Import::Extern(core.entity(before.core_instances[*step as usize], *entity))
                }
                CoreItem::Trampoline(func) => Import::Host(func),
            }));

            before.set_entered(step.instance, None, true)?;
            let made = crate::Instance::with_imports(store, &step.module, &imports)?;
            let after = &mut store.parts_mut().1.common.components.trees[tree];
            after.set_entered(step.instance, None, false)?;
            after.core_instances.push(made.0.of(id));
        }
        Ok(())
    }
}

impl<T> Clone for InstancePre<T> {
    fn clone(&self) -> Self {
        Self { linked: self.linked.clone(), data: PhantomData }
    }
}

impl<T> fmt::Debug for InstancePre<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InstancePre").field("component", &self.linked.component).finish_non_exhaustive()
    }
}
