//! A program of core modules, and how their imports are met, in each of its threads.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use stoker::{Engine, ExternType, Instance, Linker, Module, SharedMemory, Store};
use stoker_wasi::Threads;

use super::wasi::Host;
use super::{Args, UnknownImports};
use crate::files::module::{self, Wasm};
use crate::flags::values::Preload;
use crate::flags::wasmtime::Settings;

/// The export by which a library, in WASI's convention, is made ready.
pub const INITIALIZE: &str = "_initialize";

#[derive(Clone)]
pub struct Plan {
    preloads: Vec<(Preload, Module)>,
    pub main: Module,
    path: PathBuf,
    has_wasi: bool,
    /// How many may run at once, besides the main one.
    max_threads: usize,
    /// With both, a function traps and anything else is zero.
    traps_unknown_imports: bool,
    defaults_unknown_imports: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Thread {
    Main,
    Other,
}

impl Plan {
    pub fn load(args: &Args, wasmtime: &Settings, engine: &Engine, main: Module) -> anyhow::Result<Self> {
        let load = |path: &Path| {
            let Wasm::Module(module) = module::load(engine, path)? else {
                bail!("{}: it is a component, and --preload takes only core modules", module::name(path));
            };
            wasmtime.admit(&module).with_context(|| module::name(path))?;
            anyhow::Ok(module)
        };
        let preloads = args.preload.iter().map(|preload| Ok((preload.clone(), load(&preload.path)?)));
        let preloads: Vec<_> = preloads.collect::<anyhow::Result<_>>()?;
        let modules: Vec<_> = preloads.iter().map(|(_, module)| module).chain([&main]).collect();
        let copies = wasmtime.copies_allowed(&modules).with_context(|| module::name(args.module()))?;
        Ok(Self {
            preloads,
            main,
            path: args.module().into(),
            has_wasi: !wasmtime.no_wasi,
            max_threads: args.limits.max_threads.min(copies - 1),
            traps_unknown_imports: args.unknown_imports == Some(UnknownImports::Trap) || wasmtime.traps_unknown_imports,
            defaults_unknown_imports: args.unknown_imports == Some(UnknownImports::Default)
                || wasmtime.defaults_unknown_imports,
        })
    }

    /// The modules, in the order in which they are instantiated.
    pub fn modules(&self) -> impl DoubleEndedIterator<Item = &Module> {
        self.preloads.iter().map(|(_, module)| module).chain([&self.main])
    }

    /// Whether a thread could be left running in a preloaded module, unless the engine is made interruptible.
    pub fn needs_yieldpoints(&self) -> bool {
        Threads::are_used_by(&self.main) && !self.modules().all(Module::is_interruptible)
    }

    pub fn move_to(&mut self, engine: &Engine) -> stoker::Result<()> {
        for module in self.preloads.iter_mut().map(|(_, module)| module).chain([&mut self.main]) {
            *module = module.for_engine(engine)?;
        }
        Ok(())
    }

    /// Instantiates the modules, and calls `enter` with the main one. When this returns, every thread has ended.
    pub fn run<R>(
        &self,
        store: &mut Store<Host>,
        enter: impl FnOnce(&mut Store<Host>, Instance) -> stoker::Result<R>,
    ) -> anyhow::Result<R> {
        let mut at_fault = &*self.path;
        let run = || {
            let mut linker = Linker::new();
            if self.has_wasi {
                stoker_wasi::add_to_linker(&mut linker, Host::wasi);
            }
            self.add_shared_memories(&mut linker, store)?;
            let mut threads = Threads::new(&mut linker, store, &self.main, Host::wasi, Host::for_thread)?;
            let plan = self.clone();
            threads
                .limit(self.max_threads)
                .instantiate_with(move |linker, store| plan.instantiate_for_thread(linker, store));

            threads.run(store, |store| {
                for (preload, module) in &self.preloads {
                    at_fault = &preload.path;
                    let instance = self.instantiate(&linker, store, module, Thread::Main)?;
                    linker.instance(store, &preload.name, instance);
                }
                at_fault = &self.path;
                let instance = self.instantiate(&linker, store, &self.main, Thread::Main)?;
                enter(store, instance)
            })
        };
        let result = run();
        result.with_context(|| module::name(at_fault))
    }

    /// Makes each shared memory that a module imports. If several do, the last of them gives its size.
    fn add_shared_memories(&self, linker: &mut Linker<Host>, store: &mut Store<Host>) -> stoker::Result<()> {
        let sharing = self.modules().rev().filter(|module| module.parsed().has_shared_memory());
        for (from, name, ty) in sharing.flat_map(Module::imports) {
            if let ExternType::Memory(limits) = ty
                && limits.is_shared
                && linker.get(store, from, name).is_none()
            {
                linker.define(from, name, SharedMemory::new(store.engine(), limits)?);
            }
        }
        Ok(())
    }

    /// An instance belongs to one thread, so each has its own of the preloaded modules too.
    fn instantiate_for_thread(&self, linker: &Linker<Host>, store: &mut Store<Host>) -> stoker::Result<Instance> {
        let mut linker = Cow::Borrowed(linker);
        for (preload, module) in &self.preloads {
            let parsed = module.parsed();
            if parsed.memories[parsed.imported.memories as usize..].iter().any(|limits| limits.is_shared) {
                let name = module::name(&preload.path);
                let reason =
                    format!("{name} defines a shared memory, so each thread would get a new one; have it import that");
                return Err(stoker::Error::host(format!("thread-spawn: {reason}")));
            }
            let instance = self.instantiate(&linker, store, module, Thread::Other)?;
            linker.to_mut().instance(store, &preload.name, instance);
        }
        self.instantiate(&linker, store, &self.main, Thread::Other)
    }

    fn instantiate(
        &self,
        linker: &Linker<Host>,
        store: &mut Store<Host>,
        module: &Module,
        thread: Thread,
    ) -> stoker::Result<Instance> {
        let mut linker = Cow::Borrowed(linker);
        if self.traps_unknown_imports {
            linker.to_mut().define_unknown_imports_as_traps(module);
        }
        if self.defaults_unknown_imports {
            linker.to_mut().define_unknown_imports_as_default_values(store, module)?;
        }
        let instance = linker.instantiate(store, module)?;
        // What is in a shared memory has been made ready by the main thread.
        let is_ready = thread == Thread::Other && module.parsed().has_shared_memory();
        if !is_ready && let Some(initialize) = instance.get_func(store, INITIALIZE) {
            initialize.call(store, &[])?;
        }
        Ok(instance)
    }
}
