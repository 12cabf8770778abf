//! Every lookup and every check of a type, done before the first instance.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Definition, FuncDefinition};
use crate::component::call::{Glue, trampoline};
use crate::component::names::{self, Names};
use crate::component::plan::{CoreDef, CoreInstance, FuncDef, ModuleDef, ResourceBuiltin, Trampoline};
use crate::component::state::{CoreItem, HostDestructor, Linked, LinkedStep};
use crate::component::types::{ComponentFunc, ComponentInstance, ComponentItem, Mapped, abridged};
use crate::component::{Component, ResourceType, load};
use crate::{Error, ErrorKind, FuncType, Module, Result};

/// What the host supplies, numbered as in the plan.
struct Imports<'a, T> {
    component: &'a Component,
    /// Each with its type, as the host sees it.
    funcs: Vec<(&'a FuncDefinition<T>, ComponentFunc)>,
    mapped: Mapped,
    modules: Vec<Module>,
    resources: Vec<ResourceType>,
    destructors: Vec<Option<HostDestructor>>,
    /// The names that lead to the import under way.
    path: Vec<&'a str>,
}

pub(super) fn link<T: 'static>(definitions: &Names<Definition<T>>, component: &Component) -> Result<Linked> {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);

    let plan = component.plan();
    let mut imports = Imports {
        component,
        funcs: Vec::new(),
        mapped: Mapped::new(),
        modules: Vec::new(),
        resources: (0..plan.resources.len() as u32).map(|index| ResourceType::new_abstract(plan.id, index)).collect(),
        destructors: vec![None; plan.resources.len()],
        path: Vec::new(),
    };
    imports.find_all(&plan.imports, Some(definitions))?;

    let trampolines = Vec::from_iter(plan.trampolines.iter().map(|(ty, def)| imports.trampoline(ty, def)));
    let module = |step: u32| match plan.steps[step as usize].module {
        ModuleDef::Own(index) => &component.modules()[index as usize],
        ModuleDef::Imported(index) => &imports.modules[index as usize],
    };
    let export = |step: u32, name: &str| {
        CoreItem::Export(step, module(step).jit.module.export(name).expect("the module's type has been checked"))
    };
    let core_exports = Vec::from_iter(plan.core_exports.iter().map(|(step, name)| export(*step, name)));
    let item = |def: &CoreDef| match *def {
        CoreDef::Export(index) => core_exports[index as usize].clone(),
        CoreDef::Trampoline(index) => CoreItem::Trampoline(trampolines[index as usize].clone()),
    };
    let steps = (0..).zip(&plan.steps).map(|(index, step)| {
        let import = |import: &stoker_module::Import| match &step.arguments[&*import.module] {
            CoreInstance::Instantiated(step) => export(*step, &import.name),
            CoreInstance::Bundled(exports) => item(&exports[&*import.name]),
        };
        let imports = module(index).parsed().imports.iter().map(import).collect();
        LinkedStep { instance: step.instance, module: module(index).clone(), imports }
    });
    Ok(Linked {
        id: NEXT_ID.fetch_add(1, Relaxed),
        component: component.clone(),
        steps: steps.collect(),
        funcs: plan.funcs.iter().map(item).collect(),
        memories: plan.memories.iter().map(item).collect(),
        resources: imports.resources,
        host_destructors: imports.destructors,
        imported_modules: imports.modules,
    })
}

impl<'a, T: 'static> Imports<'a, T> {
    /// An instance that needs no definitions, since it has only types, need not be defined.
    fn find_all(&mut self, ty: &'a ComponentInstance, definitions: Option<&'a Names<Definition<T>>>) -> Result<()> {
        for (name, item) in ty.exports() {
            self.path.push(name);
            self.find(item, definitions.and_then(|definitions| Some(names::find(definitions, name)?.1)))?;
            self.path.pop();
        }
        Ok(())
    }

    fn find(&mut self, item: &'a ComponentItem, definition: Option<&'a Definition<T>>) -> Result<()> {
        match (item, definition) {
            (ComponentItem::Type(_) | ComponentItem::Other, _) => {}
            (ComponentItem::ComponentInstance(ty), None) => self.find_all(ty, None)?,
            (ComponentItem::ComponentInstance(ty), Some(Definition::Instance(inner))) => {
                self.find_all(ty, Some(inner))?
            }
            (ComponentItem::ComponentFunc(ty), Some(Definition::Func(func))) => {
                let checked = func.check.map_or(Ok(()), |check| check(ty, &self.resources));
                checked.map_err(|mismatch| self.wrong(&format!("is a {}, and {mismatch}", abridged(ty))))?;
                let ty = ty.map_resources(|ty| self.resources[ty.index() as usize], &mut self.mapped);
                self.funcs.push((func, ty));
            }
            // One that has been imported already is only being given another name.
            (ComponentItem::Resource(ty), None) if self.destructors[ty.index() as usize].is_some() => {}
            (ComponentItem::Resource(ty), Some(Definition::Resource(given, destructor))) => {
                let index = ty.index() as usize;
                if given.is_abstract() {
                    return Err(self.wrong("is defined with a type that belongs to no instance"));
                } else if self.destructors[index].is_none() {
                    (self.resources[index], self.destructors[index]) = (*given, Some(destructor.clone()));
                } else if self.resources[index] != *given {
                    return Err(
                        self.wrong("is another name for an earlier resource, but is defined as a different type")
                    );
                }
            }
            (ComponentItem::Module, Some(Definition::Module(module))) => {
                if let Some(mismatch) =
                    load::module_mismatch(self.component.bytes(), &self.path, module.parsed().bytes())?
                {
                    return Err(self.wrong(&format!("is defined as a module of another type: {mismatch}")));
                }
                self.modules.push(module.clone());
            }
            (ComponentItem::Component, _) => return Err(self.wrong("is a component, which a host cannot supply")),
            (_, Some(_)) => return Err(self.wrong(&format!("is {}, but is defined as something else", describe(item)))),
            (_, None) => {
                let message = format!("unknown import {}, which is {}", self.quoted_path(), describe(item));
                return Err(Error::new(ErrorKind::Link, message));
            }
        }
        Ok(())
    }

    fn quoted_path(&self) -> String {
        Vec::from_iter(self.path.iter().map(|name| format!("{name:?}"))).join(" ")
    }

    fn wrong(&self, how: &str) -> Error {
        Error::new(ErrorKind::Link, format!("the import {} {how}", self.quoted_path()))
    }

    /// Glue makes no system call, so only the host's own code may need to be kept from signals.
    fn trampoline(&self, ty: &FuncType, def: &Trampoline) -> Arc<stoker_runtime::HostFunc> {
        let (glue, takes_signals) = match def {
            Trampoline::Lower(caller, FuncDef::Imported(index)) => {
                let (func, ty) = &self.funcs[*index as usize];
                (Glue::Host { caller: caller.clone(), func: func.run.clone(), ty: ty.clone() }, func.takes_signals)
            }
            Trampoline::Lower(caller, FuncDef::Lifted(callee)) => {
                (Glue::Adapter { caller: caller.clone(), callee: callee.clone() }, true)
            }
            &Trampoline::Resource { builtin, instance, resource } => {
                let destructor =
                    self.destructors[resource as usize].as_ref().filter(|_| builtin == ResourceBuiltin::Drop);
                (Glue::Resource { builtin, instance, resource }, destructor.is_none_or(|it| it.takes_signals))
            }
        };
        let mut func = trampoline(ty.clone(), glue);
        func.takes_signals = takes_signals;
        Arc::new(func)
    }
}

fn describe(item: &ComponentItem) -> String {
    match item {
        ComponentItem::ComponentFunc(ty) => format!("a {}", abridged(ty)),
        ComponentItem::ComponentInstance(_) => "an instance".into(),
        ComponentItem::Resource(_) => "a resource".into(),
        ComponentItem::Module => "a core module".into(),
        ComponentItem::Component => "a component".into(),
        ComponentItem::Type(_) | ComponentItem::Other => "a type".into(),
    }
}
