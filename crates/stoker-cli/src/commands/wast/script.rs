//! The state of one script, and what each directive does to it.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, anyhow};
use stoker::component::{self, AbiTrap, Component};
use stoker::{Engine, Error, ErrorKind, Instance, Linker, Module, SharedMemory, Store, Val};
use wast::token::Id;
use wast::{QuoteWat, WastDirective, WastExecute, WastInvoke, Wat};

use super::{components, spectest, values};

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

#[derive(Clone)]
enum Loaded {
    Module(Module),
    Component(Component),
}

/// What an action has given.
enum Results {
    Core(Vec<Val>),
    Component(Option<component::Val>),
}

/// An instance, as one thread of a script has it.
#[derive(Clone)]
enum Exports {
    Own(Instance),
    Component(component::Instance),
    /// Of another thread's, it has the shared memories.
    Shared(Vec<(String, SharedMemory)>),
}

pub struct Script {
    store: Store<()>,
    linker: Linker<()>,
    modules: Named<Loaded>,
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
            Exports::Component(_) => Vec::new(),
        };
        Ok(exports.into_iter().filter_map(|(name, item)| Some((name, item.into_shared_memory(&self.store)?))).collect())
    }

    fn own_instance(&self, name: Option<Id<'_>>) -> Result<Instance> {
        match self.instances.get(name)? {
            Exports::Own(instance) => Ok(instance),
            Exports::Component(_) => Err(anyhow!("a component has no globals").into()),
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
            Exports::Component(_) => return Err(anyhow!("a component cannot be registered").into()),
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
            WastDirective::AssertReturn { exec, results, .. } => match self.execute(exec)?? {
                Results::Core(found) => Ok(values::compare(&self.store, &found, &results)?),
                Results::Component(found) => Ok(components::compare(found.as_ref(), &results)?),
            },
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

    fn parse(&self, mut source: QuoteWat<'_>) -> stoker::Result<Loaded> {
        let (engine, bytes) = (self.store.engine(), source.encode().map_err(|error| Error::host(error.message()))?);
        match source {
            QuoteWat::Wat(Wat::Component(_)) | QuoteWat::QuoteComponent(..) => {
                Component::from_binary(engine, bytes).map(Loaded::Component)
            }
            _ => Module::from_binary(engine, bytes).map(Loaded::Module),
        }
    }

    // Each of these has two results. The inner is the engine's, which an assertion may expect to be an error.

    fn load(&self, source: QuoteWat<'_>) -> Result<stoker::Result<Loaded>> {
        match self.parse(source) {
            Err(error) if error.unsupported_feature().is_some() => Err(Outcome::Skipped),
            loaded => Ok(loaded),
        }
    }

    fn instantiate(&mut self, loaded: &Loaded) -> Result<stoker::Result<Exports>> {
        // Compiling every function tests the compiler on those that the script never calls, too.
        match loaded {
            Loaded::Module(module) if module.imports().any(|(from, ..)| self.absent.contains(from)) => {
                Err(Outcome::Skipped)
            }
            Loaded::Module(module) => {
                module.compile_all()?;
                Ok(self.linker.instantiate(&mut self.store, module).map(Exports::Own))
            }
            Loaded::Component(component) => {
                component.modules().iter().try_for_each(Module::compile_all)?;
                Ok(component::Linker::new().instantiate(&mut self.store, component).map(Exports::Component))
            }
        }
    }

    fn instantiate_named(&mut self, module: Option<Id<'_>>) -> Result<Exports> {
        Ok(self.instantiate(&self.modules.get(module)?)??)
    }

    fn invoke(&mut self, call: WastInvoke<'_>) -> Result<stoker::Result<Results>> {
        let missing = || format!("no function is exported as {:?}", call.name);
        if let Exports::Component(instance) = self.instances.get(call.module)? {
            let func = instance.get_func(&self.store, call.name).with_context(missing)?;
            let arguments = call.args.iter().map(components::argument).collect::<anyhow::Result<Vec<_>>>()?;
            return Ok(func.call(&mut self.store, &arguments).map(Results::Component));
        }
        let func = self.own_instance(call.module)?.get_func(&mut self.store, call.name).with_context(missing)?;
        let arguments = call.args.iter().map(|arg| values::argument(&mut self.store, arg));
        let arguments = arguments.collect::<anyhow::Result<Vec<Val>>>()?;
        Ok(func.call(&mut self.store, &arguments).map(Results::Core))
    }

    fn execute(&mut self, action: WastExecute<'_>) -> Result<stoker::Result<Results>> {
        match action {
            WastExecute::Invoke(call) => self.invoke(call),
            WastExecute::Wat(source) => {
                let module = self.load(QuoteWat::Wat(source))??;
                Ok(self.instantiate(&module)?.map(|_| Results::Core(Vec::new())))
            }
            WastExecute::Get { module, global: name, .. } => {
                let global = self.own_instance(module)?.get_global(&mut self.store, name);
                let global = global.with_context(|| format!("no global is exported as {name:?}"))?;
                Ok(Ok(Results::Core(vec![global.get(&mut self.store)])))
            }
        }
    }
}

/// A script's message may be shorter than ours, or go on to name an index.
fn expect_trap(result: stoker::Result<Results>, message: &str) -> Result<()> {
    let expected = message.trim_start_matches("wasm trap: ");
    let matches = |ours: String| ours.contains(expected) || expected.starts_with(&ours);
    expect_error(result, message, |error| match error.downcast_ref::<AbiTrap>() {
        Some(&trap) => matches(trap.to_string()) || components::phrases(trap).iter().any(|it| expected.contains(it)),
        None => error.trap().is_some_and(|trap| matches(trap.to_string())),
    })
}

fn expect_error<T>(result: stoker::Result<T>, expected: &str, is_right: impl FnOnce(&Error) -> bool) -> Result<()> {
    match result {
        Err(error) if is_right(&error) => Ok(()),
        Err(error) => Err(anyhow!("expected {expected:?}, but failed with: {error}").into()),
        Ok(_) => Err(anyhow!("expected {expected:?}, but succeeded").into()),
    }
}
