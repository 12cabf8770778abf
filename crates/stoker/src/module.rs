//! A loaded module.

use std::any::Any;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use stoker_cache::Shelf;
use stoker_module::{Bytes, Entity};
use stoker_runtime::{Driver, LoadedModule};

use crate::ahead::Ahead;
use crate::method_profile::MethodProfiles;
use crate::misses::MissedGuards;
use crate::probes::Instrumentation;
use crate::{Engine, Error, ErrorKind, ExternType, Result, families, text};

/// A module, and the code that has been compiled for it so far. Clones are cheap, and any thread may use one.
#[derive(Clone)]
pub struct Module(pub(crate) Arc<ModuleInner>);

pub(crate) struct ModuleInner {
    pub id: u64,
    pub engine: Engine,
    pub code: Arc<LoadedModule>,
    /// `None` if the engine measures nothing.
    pub instrumentation: Option<Instrumentation>,
    pub method_profiles: MethodProfiles,
    pub missed_guards: MissedGuards,
    pub shelf: OnceLock<Shelf>,
    pub ahead: Ahead,
    path: Option<PathBuf>,
    /// The indices of the exports, in order of name.
    exports_by_name: Vec<usize>,
}

impl Module {
    /// Loads a module from its binary or text format. Nothing is compiled until it is called.
    pub fn new(engine: &Engine, bytes: impl AsRef<[u8]>) -> Result<Self> {
        Self::load(engine, text::to_binary(Box::new(bytes.as_ref().to_vec()))?, None)
    }

    /// Loads a module from its binary format only.
    pub fn from_binary(engine: &Engine, bytes: impl Into<Vec<u8>>) -> Result<Self> {
        Self::load(engine, Box::new(bytes.into()), None)
    }

    /// Loads a module from a file in either format. An error does not repeat the path.
    pub fn from_file(engine: &Engine, path: impl AsRef<Path>) -> Result<Self> {
        let bytes = stoker_runtime::read_file(path.as_ref(), !engine.0.config.lazy_validation)
            .map_err(|error| Error::new(ErrorKind::Module, error))?;
        Self::load(engine, text::to_binary(bytes)?, Some(path.as_ref().into()))
    }

    fn load(engine: &Engine, bytes: Bytes, path: Option<PathBuf>) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);

        let parsed = stoker_module::Module::parse(bytes)?;
        if !engine.0.config.lazy_validation {
            parsed.validate_bodies()?;
        }
        for (_, name) in &parsed.counters {
            stoker_counters::check_name(&families::guest(name)).map_err(|error| {
                let (at, problem) = (error.offset().saturating_sub(families::GUEST.prefix().len()), error.problem());
                Error::new(ErrorKind::Module, format!("bad counter name {name:?}, at byte {at}: {problem}"))
            })?;
        }
        let mut exports_by_name: Vec<usize> = (0..parsed.exports.len()).collect();
        exports_by_name.sort_unstable_by_key(|&index| &parsed.exports[index].name);
        let instrumentation = Instrumentation::new(&engine.0, &parsed);
        let evictable = engine.0.adaptive.options.code_limit().is_some();
        let module = Self(Arc::new(ModuleInner {
            id: NEXT_ID.fetch_add(1, Relaxed),
            engine: engine.clone(),
            code: Arc::new(LoadedModule::new(parsed, &engine.0.types, evictable)?),
            instrumentation,
            method_profiles: MethodProfiles::default(),
            missed_guards: MissedGuards::default(),
            shelf: OnceLock::new(),
            ahead: Ahead::default(),
            path,
            exports_by_name,
        }));
        engine.0.adaptive.add_module(&module);
        Ok(module)
    }

    pub(crate) fn from_driver(driver: &Arc<dyn Driver>) -> Self {
        let driver: Arc<dyn Any + Send + Sync> = driver.clone();
        Self(driver.downcast().expect("every driver is a module"))
    }

    /// Gives every function its first code now, on this thread, so that no call waits for a compiler.
    pub fn compile_all(&self) -> Result<()> {
        self.0.parsed().defined_functions().try_for_each(|function| self.0.compile_first(function))
    }

    /// The file that it was loaded from.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// Its sections and bodies, for the reports and rewriters that come with Stoker.
    #[doc(hidden)]
    pub fn parsed(&self) -> &stoker_module::Module {
        self.0.parsed()
    }

    /// Each import's module, name and type, in order.
    pub fn imports(&self) -> impl ExactSizeIterator<Item = (&str, &str, ExternType)> {
        let imports = self.0.parsed().imports.iter();
        imports.map(|import| (&*import.module, &*import.name, self.0.code.entity_type(import.entity)))
    }

    /// Each export's name and type, in order.
    pub fn exports(&self) -> impl ExactSizeIterator<Item = (&str, ExternType)> {
        self.0.parsed().exports.iter().map(|export| (&*export.name, self.0.code.entity_type(export.entity)))
    }
}

impl ModuleInner {
    pub fn of(driver: &dyn Driver) -> &Self {
        (driver as &dyn Any).downcast_ref().expect("every driver is a module")
    }

    pub fn parsed(&self) -> &stoker_module::Module {
        self.code.module()
    }

    pub fn export(&self, name: &str) -> Option<Entity> {
        let exports = &self.parsed().exports;
        let found = self.exports_by_name.binary_search_by_key(&name, |&index| &exports[index].name).ok()?;
        Some(exports[self.exports_by_name[found]].entity)
    }
}

impl Drop for ModuleInner {
    fn drop(&mut self) {
        self.save_hints();
        self.engine.0.adaptive.remove_module(self.id);
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("path", &self.0.path).finish_non_exhaustive()
    }
}
