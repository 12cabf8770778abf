//! Which core modules a component instantiates, and where their imports lead.

use std::collections::HashMap;

use stoker_module::{Entity, Import};
use stoker_policy::MethodId;

use super::Component;
use super::plan::{CoreDef, CoreInstance, FuncDef, ModuleDef, Step, Trampoline};
use crate::Module;

/// For each function that a core instance imports, the one that a call of it runs, unless that is the host's.
type Targets = Vec<Option<MethodId>>;

impl Component {
    /// The module of each core instance that an instance of it has, so a module may come any number of times. Those that
    /// it imports are left out.
    #[doc(hidden)]
    pub fn instantiated_modules(&self) -> impl Iterator<Item = &Module> {
        self.plan().steps.iter().filter_map(|step| self.module_of(step))
    }

    /// If the engine profiles, tells each module where its imports lead. One that differs by instance leads nowhere.
    pub(super) fn note_links(&self) {
        if !self.modules().first().is_some_and(|module| module.jit.pipeline.measures.wanted.profile) {
            return;
        }
        let mut of_modules: HashMap<u32, Targets> = HashMap::new();
        for (step, targets) in self.plan().steps.iter().zip(self.targets_of_steps()) {
            let ModuleDef::Own(module) = step.module else { continue };
            let agreed = of_modules.entry(module).or_insert_with(|| targets.clone());
            for (agreed, target) in agreed.iter_mut().zip(targets) {
                agreed.take_if(|agreed| Some(*agreed) != target);
            }
        }
        for (module, targets) in of_modules {
            self.modules()[module as usize].jit.instrumentation.links.get_or_init(|| targets);
        }
    }

    fn module_of(&self, step: &Step) -> Option<&Module> {
        let ModuleDef::Own(index) = step.module else { return None };
        Some(&self.modules()[index as usize])
    }

    /// A step imports only from earlier ones, so one pass follows a function that is exported again any number of times.
    fn targets_of_steps(&self) -> Vec<Targets> {
        let mut of_steps: Vec<Targets> = Vec::new();
        for step in &self.plan().steps {
            let imports = self.module_of(step).into_iter().flat_map(|module| &module.parsed().imports);
            let functions = imports.filter(|import| matches!(import.entity, Entity::Func(_)));
            let targets = functions.map(|import| self.target(step, import, &of_steps)).collect();
            of_steps.push(targets);
        }
        of_steps
    }

    fn target(&self, step: &Step, import: &Import, earlier: &[Targets]) -> Option<MethodId> {
        let (exporter, name) = match &step.arguments[&*import.module] {
            CoreInstance::Instantiated(exporter) => (*exporter, &*import.name),
            CoreInstance::Bundled(exports) => self.export_behind(exports[&*import.name])?,
        };
        let module = &self.module_of(&self.plan().steps[exporter as usize])?.jit.module;
        let Entity::Func(function) = module.export(name)? else { return None };
        match earlier.get(exporter as usize)?.get(function as usize) {
            Some(&imported) => imported,
            None => Some(module.method_id(function)),
        }
    }

    /// The step and the export that a core function is, or that it calls if it is an adapter between components.
    fn export_behind(&self, mut func: CoreDef) -> Option<(u32, &str)> {
        let plan = self.plan();
        if let CoreDef::Trampoline(index) = func
            && let Trampoline::Lower(_, FuncDef::Lifted(callee)) = &plan.trampolines[index as usize].1
        {
            func = plan.funcs[callee.func as usize];
        }
        let CoreDef::Export(index) = func else { return None };
        let (step, name) = &plan.core_exports[index as usize];
        Some((*step, name))
    }
}
