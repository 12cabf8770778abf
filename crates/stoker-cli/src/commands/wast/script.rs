//! The state of one script, and what each directive does to it.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, anyhow};
use stoker::{Engine, Error, ErrorKind, Instance, Linker, Module, Store, Val};
use wast::token::Id;
use wast::{QuoteWat, WastDirective, WastExecute, WastInvoke};

use super::{spectest, values};

/// Why a directive did not pass.
pub enum Outcome {
    /// Its module needs a feature from beyond WebAssembly 3.0, such as threads, or depends on one that does.
    Skipped,
    Failed(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Outcome {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

type Result<T> = std::result::Result<T, Outcome>;

/// Things by the name that the script gave them. The latest is also under no name, and a skipped one is `None`.
struct Named<T>(HashMap<Option<String>, Option<T>>);

impl<T: Clone> Named<T> {
    fn define(&mut self, name: Option<Id<'_>>, item: Result<T>) -> Result<()> {
        for key in [None, name.map(|id| id.name().into())] {
            self.0.insert(key, item.as_ref().ok().cloned());
        }
        item.map(drop)
    }

    fn get(&self, name: Option<Id<'_>>) -> Result<T> {
        let item = self.0.get(&name.map(|id| id.name().into())).context("the script defines no such module")?;
        item.clone().ok_or(Outcome::Skipped)
    }
}

pub struct Script {
    store: Store<()>,
    linker: Linker<()>,
    modules: Named<Module>,
    instances: Named<Instance>,
    /// The names under which skipped instances were registered.
    absent: HashSet<String>,
}

pub fn is_assertion(directive: &WastDirective<'_>) -> bool {
    use WastDirective::*;
    !matches!(directive, Module(_) | ModuleDefinition(_) | ModuleInstance { .. } | Register { .. } | Invoke(_))
}

impl Script {
    pub fn new(engine: &Engine) -> stoker::Result<Self> {
        let mut store = Store::new(engine, ());
        let linker = spectest::linker(&mut store)?;
        Ok(Self {
            store,
            linker,
            modules: Named(HashMap::new()),
            instances: Named(HashMap::new()),
            absent: HashSet::new(),
        })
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
            WastDirective::Register { name, module, .. } => {
                self.absent.insert(name.into());
                self.linker.instance(&mut self.store, name, self.instances.get(module)?);
                self.absent.remove(name);
                Ok(())
            }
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

    fn instantiate_named(&mut self, module: Option<Id<'_>>) -> Result<Instance> {
        Ok(self.instantiate(&self.modules.get(module)?)??)
    }

    fn invoke(&mut self, call: WastInvoke<'_>) -> Result<stoker::Result<Vec<Val>>> {
        let func = self.instances.get(call.module)?.get_func(&mut self.store, call.name);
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
                let global = self.instances.get(module)?.get_global(&mut self.store, name);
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
