//! The state of one script, and what each directive does to it.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, anyhow};
use stoker::{Engine, Error, ErrorKind, Instance, Linker, Module, SharedMemory, Store, Val};
use wast::token::Id;
use wast::{QuoteWat, WastDirective, WastExecute, WastInvoke};

use super::{spectest, values};

/// Why a directive did not pass.
pub enum Outcome {
    /// Its module needs a feature that Stoker refuses, or depends on one that does.
    Skipped,
    Failed(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Outcome {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

type Result<T> = std::result::Result<T, Outcome>;

/// What became of a directive that defines something.
#[derive(Clone)]
enum Defined<T> {
    As(T),
    Skipped,
    Failed,
}

/// Things by the name that the script gave them. The latest is also under no name.
struct Named<T>(HashMap<Option<String>, Defined<T>>);

impl<T: Clone> Named<T> {
    fn define(&mut self, name: Option<Id<'_>>, item: Result<T>) -> Result<()> {
        let defined = match &item {
            Ok(item) => Defined::As(item.clone()),
            Err(Outcome::Skipped) => Defined::Skipped,
            Err(Outcome::Failed(_)) => Defined::Failed,
        };
        for key in [None, name.map(|id| id.name().into())] {
            self.0.insert(key, defined.clone());
        }
        item.map(drop)
    }

    fn get(&self, name: Option<Id<'_>>) -> Result<T> {
        match self.0.get(&name.map(|id| id.name().into())).context("the script defines no such module")? {
            Defined::As(item) => Ok(item.clone()),
            Defined::Skipped => Err(Outcome::Skipped),
            Defined::Failed => Err(anyhow!("its module could not be loaded or instantiated").into()),
        }
    }
}

/// An instance, as one thread of a script has it.
#[derive(Clone)]
enum Exports {
    Own(Instance),
    /// Of another thread's, it has the shared memories.
    Shared(Vec<(String, SharedMemory)>),
}

pub struct Script {
    store: Store<()>,
    linker: Linker<()>,
    modules: Named<Module>,
    instances: Named<Exports>,
    spectest_memory: SharedMemory,
    /// The names under which skipped instances were registered.
    absent: HashSet<String>,
}

pub fn is_assertion(directive: &WastDirective<'_>) -> bool {
    use WastDirective::*;
    let defines = matches!(directive, Module(_) | ModuleDefinition(_) | ModuleInstance { .. } | Register { .. });
    !defines && !matches!(directive, Invoke(_) | Thread(_) | Wait { .. })
}

impl Script {
    pub fn new(engine: &Engine) -> stoker::Result<Self> {
        Self::with_spectest_memory(engine, spectest::shared_memory(engine)?)
    }

    fn with_spectest_memory(engine: &Engine, spectest_memory: SharedMemory) -> stoker::Result<Self> {
        let mut store = Store::new(engine, ());
        let linker = spectest::linker(&mut store, &spectest_memory)?;
        Ok(Self {
            store,
            linker,
            modules: Named(HashMap::new()),
            instances: Named(HashMap::new()),
            spectest_memory,
            absent: HashSet::new(),
        })
    }

    /// The state in which a `thread` begins: nothing is defined or registered but the instance that it shares.
    pub fn for_thread(&mut self, shared: Option<Id<'_>>) -> Result<Self> {
        let mut script = Self::with_spectest_memory(self.store.engine(), self.spectest_memory.clone())?;
        if shared.is_some() {
            let memories = self.shared_memories(shared).map(Exports::Shared);
            // Without them the thread still runs, so that each of its assertions is counted.
            let _ = script.instances.define(shared, memories);
        }
        Ok(script)
    }

    fn shared_memories(&mut self, name: Option<Id<'_>>) -> Result<Vec<(String, SharedMemory)>> {
        let exports = match self.instances.get(name)? {
            Exports::Own(instance) => instance.exports(&mut self.store)?,
            Exports::Shared(memories) => return Ok(memories),
        };
        Ok(exports.into_iter().filter_map(|(name, item)| Some((name, item.into_shared_memory(&self.store)?))).collect())
    }

    fn own_instance(&self, name: Option<Id<'_>>) -> Result<Instance> {
        match self.instances.get(name)? {
            Exports::Own(instance) => Ok(instance),
            Exports::Shared(_) => {
                Err(anyhow!("a thread can use only the shared memories of another's instance").into())
            }
        }
    }

    fn register(&mut self, as_name: &str, name: Option<Id<'_>>) -> Result<()> {
        let exports = self.instances.get(name);
        if matches!(exports, Err(Outcome::Skipped)) {
            self.absent.insert(as_name.into());
        } else {
            self.absent.remove(as_name);
        }
        match exports? {
            Exports::Own(instance) => _ = self.linker.instance(&mut self.store, as_name, instance),
            Exports::Shared(memories) => {
                memories.into_iter().for_each(|(name, memory)| _ = self.linker.define(as_name, &name, memory));
            }
        }
        Ok(())
    }

    pub fn store(&self) -> &Store<()> {
        &self.store
    }

    pub fn run(&mut self, directive: WastDirective<'_>) -> Result<()> {
        match directive {
            WastDirective::Module(source) => {
                let name = source.name();
                let defined = self.load(source).and_then(|loaded| Ok(loaded?));
                let instance = self.modules.define(name, defined).and_then(|()| self.instantiate_named(name));
                self.instances.define(name, instance)
            }
            WastDirective::ModuleDefinition(source) => {
                let name = source.name();
                let defined = self.load(source).and_then(|loaded| Ok(loaded?));
                self.modules.define(name, defined)
            }
            WastDirective::ModuleInstance { instance: name, module, .. } => {
                let instance = self.instantiate_named(module);
                self.instances.define(name, instance)
            }
            WastDirective::Register { name, module, .. } => self.register(name, module),
            WastDirective::Invoke(call) => Ok(self.invoke(call)?.map(drop)?),
            WastDirective::AssertReturn { exec, results, .. } => {
                let found = self.execute(exec)??;
                Ok(values::compare(&self.store, &found, &results)?)
            }
            WastDirective::AssertTrap { exec, message, .. } => expect_trap(self.execute(exec)?, message),
            WastDirective::AssertExhaustion { call, message, .. } => expect_trap(self.invoke(call)?, message),
            WastDirective::AssertMalformed { module, message, .. }
            | WastDirective::AssertInvalid { module, message, .. } => {
                expect_error(self.parse(module), message, |error| error.kind() != ErrorKind::Resource)
            }
            WastDirective::AssertUnlinkable { module, message, .. } => {
                let module = self.load(QuoteWat::Wat(module))??;
                expect_error(self.instantiate(&module)?, message, |error| error.kind() == ErrorKind::Link)
            }
            WastDirective::AssertException { exec, .. } => {
                expect_error(self.execute(exec)?, "an exception", |error| error.exception().is_some())
            }
            _ => Err(anyhow!("this directive is not supported").into()),
        }
    }

    fn parse(&self, mut source: QuoteWat<'_>) -> stoker::Result<Module> {
        Module::from_binary(self.store.engine(), source.encode().map_err(|error| Error::host(error.message()))?)
    }

    // Each of these has two results. The inner is the engine's, which an assertion may expect to be an error.

    fn load(&self, source: QuoteWat<'_>) -> Result<stoker::Result<Module>> {
        match self.parse(source) {
            Err(error) if error.unsupported_feature().is_some() => Err(Outcome::Skipped),
            loaded => Ok(loaded),
        }
    }

    fn instantiate(&mut self, module: &Module) -> Result<stoker::Result<Instance>> {
        if module.imports().any(|(from, ..)| self.absent.contains(from)) {
            return Err(Outcome::Skipped);
        }
        // Compiling every function tests the compiler on those that the script never calls, too.
        module.compile_all()?;
        Ok(self.linker.instantiate(&mut self.store, module))
    }

    fn instantiate_named(&mut self, module: Option<Id<'_>>) -> Result<Exports> {
        Ok(Exports::Own(self.instantiate(&self.modules.get(module)?)??))
    }

    fn invoke(&mut self, call: WastInvoke<'_>) -> Result<stoker::Result<Vec<Val>>> {
        let func = self.own_instance(call.module)?.get_func(&mut self.store, call.name);
        let func = func.with_context(|| format!("no function is exported as {:?}", call.name))?;
        let arguments = call.args.iter().map(|arg| values::argument(&mut self.store, arg));
        let arguments = arguments.collect::<anyhow::Result<Vec<Val>>>()?;
        Ok(func.call(&mut self.store, &arguments))
    }

    fn execute(&mut self, action: WastExecute<'_>) -> Result<stoker::Result<Vec<Val>>> {
        match action {
            WastExecute::Invoke(call) => self.invoke(call),
            WastExecute::Wat(source) => {
                let module = self.load(QuoteWat::Wat(source))??;
                Ok(self.instantiate(&module)?.map(|_| Vec::new()))
            }
            WastExecute::Get { module, global: name, .. } => {
                let global = self.own_instance(module)?.get_global(&mut self.store, name);
                Ok(Ok(vec![global.with_context(|| format!("no global is exported as {name:?}"))?.get(&mut self.store)]))
            }
        }
    }
}

/// A script's message may be shorter than ours, or go on to name an index.
fn expect_trap(result: stoker::Result<Vec<Val>>, message: &str) -> Result<()> {
    let matches = |ours: String| ours.contains(message) || message.starts_with(&ours);
    expect_error(result, message, |error| error.trap().is_some_and(|trap| matches(trap.to_string())))
}

fn expect_error<T>(result: stoker::Result<T>, expected: &str, is_right: impl FnOnce(&Error) -> bool) -> Result<()> {
    match result {
        Err(error) if is_right(&error) => Ok(()),
        Err(error) => Err(anyhow!("expected {expected:?}, but failed with: {error}").into()),
        Ok(_) => Err(anyhow!("expected {expected:?}, but succeeded").into()),
    }
}
