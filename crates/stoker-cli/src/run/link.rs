//! A program's modules, and how their imports are met.

use std::path::Path;

use anyhow::Context;
use stoker::{Engine, Instance, Linker, Module, Store};
use stoker_wasi::WasiCtx;

use super::{Args, UnknownImports};
use crate::files::module;
use crate::flags::values::Preload;
use crate::flags::wasmtime::Settings;

/// The export by which a library, in WASI's convention, is made ready.
pub const INITIALIZE: &str = "_initialize";

#[derive(Clone)]
pub struct Plan {
    preloads: Vec<(Preload, Module)>,
    pub main: Module,
    /// With both, a function traps and anything else is zero.
    traps_unknown_imports: bool,
    defaults_unknown_imports: bool,
}

impl Plan {
    pub fn load(args: &Args, wasmtime: &Settings, engine: &Engine) -> anyhow::Result<Self> {
        let load = |path: &Path| {
            let module = module::load(engine, path)?;
            wasmtime.admit(&module).with_context(|| module::name(path))?;
            anyhow::Ok(module)
        };
        let main = load(args.module())?;
        let preloads = args.preload.iter().map(|preload| Ok((preload.clone(), load(&preload.path)?)));
        let plan = Self {
            preloads: preloads.collect::<anyhow::Result<_>>()?,
            main,
            traps_unknown_imports: args.unknown_imports == Some(UnknownImports::Trap) || wasmtime.traps_unknown_imports,
            defaults_unknown_imports: args.unknown_imports == Some(UnknownImports::Default)
                || wasmtime.defaults_unknown_imports,
        };
        wasmtime.admit_together(plan.modules()).with_context(|| module::name(args.module()))?;
        Ok(plan)
    }

    /// The modules, in the order in which they are instantiated.
    pub fn modules(&self) -> impl Iterator<Item = &Module> + Clone {
        self.preloads.iter().map(|(_, module)| module).chain([&self.main])
    }

    /// Instantiates each preloaded module, and offers its exports to those after it.
    pub fn add_preloads(&self, linker: &mut Linker<WasiCtx>, store: &mut Store<WasiCtx>) -> anyhow::Result<()> {
        for (preload, module) in &self.preloads {
            let instance = self.instantiate(linker, store, module).with_context(|| module::name(&preload.path))?;
            linker.instance(store, &preload.name, instance);
        }
        Ok(())
    }

    pub fn instantiate(
        &self,
        linker: &Linker<WasiCtx>,
        store: &mut Store<WasiCtx>,
        module: &Module,
    ) -> stoker::Result<Instance> {
        let instance = if self.traps_unknown_imports || self.defaults_unknown_imports {
            let mut linker = linker.clone();
            if self.traps_unknown_imports {
                linker.define_unknown_imports_as_traps(module);
            }
            if self.defaults_unknown_imports {
                linker.define_unknown_imports_as_default_values(store, module)?;
            }
            linker.instantiate(store, module)?
        } else {
            linker.instantiate(store, module)?
        };
        if let Some(initialize) = instance.get_func(store, INITIALIZE) {
            initialize.call(store, &[])?;
        }
        Ok(instance)
    }
}
