//! The modules of a profile: how it knows them again, and what it calls them.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stoker_module::Module;

use super::{FunctionId, Metric, Profile, sum_by};
use crate::costliest;

/// The name of the core module that a component was made from, as opposed to those that a tool has added.
#[doc(hidden)]
pub const MAIN_MODULE: &str = "main";

/// A module that took part in a run.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// The module.
    pub module: &'a Module,
    /// Where a later report should look for it.
    pub path: &'a Path,
    /// The name that it was preloaded under, or `None` for the main module.
    pub preload: Option<&'a str>,
}

/// How a profile names a module.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModuleInfo {
    /// The BLAKE3 hash of its binary encoding.
    pub hash: [u8; 32],
    /// Where it was: its own file, or its component's.
    #[serde(with = "crate::profile::wire::path_bytes")]
    pub path: PathBuf,
    /// The name that it was preloaded under, or `None` for the main module.
    pub preload: Option<String>,
    /// How many functions it imports.
    pub imported_functions: u32,
    /// How many it defines, whether or not they ran.
    pub defined_functions: u32,
    /// Its name among the core modules of a component, if it is one of those.
    #[serde(skip)]
    pub name_in_component: Option<String>,
}

impl ModuleInfo {
    /// Whether this is the module that was profiled.
    pub fn describes(&self, module: &Module) -> bool {
        module.hash() == self.hash
    }

    /// The name that it was preloaded under, or that it has in a component. The main module of a core program has none.
    pub fn name(&self) -> Option<&str> {
        self.preload.as_deref().or(self.name_in_component.as_deref())
    }

    /// Whether it is the program itself, or the module that a component was made from.
    pub(crate) fn is_main(&self) -> bool {
        self.preload.is_none() && self.name_in_component.as_ref().is_none_or(|name| name == MAIN_MODULE)
    }

    pub(super) fn new(&Source { module, path, preload }: &Source<'_>) -> Self {
        Self {
            hash: module.hash(),
            path: path.into(),
            preload: preload.map(str::to_owned),
            imported_functions: module.imported.functions,
            defined_functions: module.defined_functions().len() as u32,
            name_in_component: module.name_in_component().map(str::to_owned),
        }
    }
}

impl Profile {
    /// The [name](ModuleInfo::name) of a function's module.
    pub(crate) fn module_name(&self, id: FunctionId) -> Option<&str> {
        self.modules.get(id.module as usize)?.name()
    }

    /// The same, unless that is the main module. So a program's functions are alike whether or not it is built as a component.
    pub(crate) fn qualifier(&self, id: FunctionId) -> Option<&str> {
        self.modules.get(id.module as usize).filter(|module| !module.is_main())?.name()
    }

    /// A function's name, followed by its module's unless that is the main one.
    pub(crate) fn label(&self, id: FunctionId) -> Cow<'_, str> {
        match self.qualifier(id) {
            Some(module) => format!("{} [{module}]", self.name(id)).into(),
            None => self.name(id),
        }
    }

    /// What to call the program: the name of the main module's file, or of the component's.
    pub(crate) fn title(&self) -> Cow<'_, str> {
        let main = self.modules.iter().find(|module| module.preload.is_none());
        main.and_then(|module| module.path.file_name()).map_or("The program".into(), |name| name.to_string_lossy())
    }

    /// The core modules of a component that cost anything by themselves, the costliest first. Other programs have none.
    pub(crate) fn core_module_costs(&self, metric: Metric) -> Vec<(&str, u64)> {
        if self.modules.iter().all(|module| module.name_in_component.is_none()) {
            return Vec::new();
        }
        let costs = match metric {
            // Stacks that have reached a bound charge some instructions to another function.
            Metric::Instructions => self.functions.iter().map(|it| (it.id.module as usize, it.instructions)).collect(),
            _ => {
                let tree = self.call_tree(metric);
                let own = tree.routines.iter().zip(tree.own(&self.amounts(metric)));
                own.filter_map(|(routine, cost)| Some((routine.id()?.module as usize, cost))).collect::<Vec<_>>()
            }
        };
        let names = self.modules.iter().map(|module| module.name().unwrap_or(MAIN_MODULE));
        costliest(names.zip(sum_by(self.modules.len(), costs)), usize::MAX)
    }
}
