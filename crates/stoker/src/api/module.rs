//! A loaded module.

use std::cmp::Reverse;
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use stoker_policy::Topic;
use stoker_report::FunctionId;
use stoker_runtime::ModuleOptions;

use crate::jit::{self, Jit};
use crate::module::ModuleInner;
use crate::{Allocator, Binary, Engine, Error, ErrorKind, ExternType, Precompiled, Profile, Result, families};

/// A module, and the code that has been compiled for it so far. Clones are cheap, and any thread may use one.
#[derive(Clone)]
pub struct Module {
    pub(crate) jit: Arc<Jit>,
}

impl Module {
    /// Loads a module from its binary or text format. Nothing is compiled until it is called.
    pub fn new(engine: &Engine, bytes: impl AsRef<[u8]>) -> Result<Self> {
        Self::from_read(engine, &Binary::new(bytes.as_ref().to_vec())?)
    }

    /// Loads a module from its binary format only.
    pub fn from_binary(engine: &Engine, bytes: impl Into<Vec<u8>>) -> Result<Self> {
        Self::from_read(engine, &Binary::from_binary(bytes.into()))
    }

    /// Loads a module from a file in either format. It is read whole, so the file may then change or go. An error does not
    /// repeat the path.
    pub fn from_file(engine: &Engine, path: impl AsRef<Path>) -> Result<Self> {
        Self::from_read(engine, &Binary::read(engine, path.as_ref())?)
    }

    /// Loads a module that has been read.
    #[doc(hidden)]
    pub fn from_read(engine: &Engine, binary: &Binary) -> Result<Self> {
        Self::from_part(engine, binary, 0..binary.bytes().len())
    }

    /// The same module, from the same file, in another engine.
    pub fn for_engine(&self, engine: &Engine) -> Result<Self> {
        let module = Self::from_read(engine, &Binary::copy_of(self))?;
        if let Some(embedding) = self.parsed().embedding().cloned() {
            module.parsed().set_embedding(|| embedding);
        }
        Ok(module)
    }

    pub(super) fn from_part(engine: &Engine, binary: &Binary, range: Range<usize>) -> Result<Self> {
        let pipeline = &engine.0.pipeline;
        let policy = &pipeline.scheduler.options;
        let max_slots = pipeline.measures.max_slots(range.len());
        // Whoever asks where code is may be writing a map for `perf`.
        let is_for_perf = pipeline.log().wants(Topic::Code);
        let options = ModuleOptions { evictable: policy.code_limit().is_some(), max_slots, is_for_perf };
        let loaded = engine.0.runtime.load(binary.part(range.clone()), options)?;
        binary.describe(loaded.module(), range);
        if !engine.0.config.lazy_validation {
            loaded.module().validate_bodies()?;
        }
        for (_, name) in &loaded.module().counters {
            stoker_counters::check_name(&families::guest(name)).map_err(|error| {
                let (at, problem) = (error.offset().saturating_sub(families::GUEST.prefix().len()), error.problem());
                Error::new(ErrorKind::Module, format!("bad counter name {name:?}, at byte {at}: {problem}"))
            })?;
        }
        let path = binary.path().map(Path::to_owned);
        Ok(Self { jit: Jit::new(pipeline, ModuleInner::new(loaded, path, policy.clone())) })
    }

    pub(super) fn inner(&self) -> &ModuleInner {
        &self.jit.module
    }

    /// Gives every function its first code now, on this thread, so that no call waits for a compiler.
    pub fn compile_all(&self) -> Result<()> {
        Ok(self.parsed().defined_functions().try_for_each(|function| self.jit.compile_first(function))?)
    }

    /// Optimises functions into the engine's cache, on every processor, for engines that are configured alike.
    ///
    /// With a `profile` of this module, those are the functions that ran, and their counts guide the optimiser. Without,
    /// they are all. `progress` is told how many bytes of them are done, and how many there are.
    pub fn precompile(&self, profile: Option<&Profile>, progress: impl Fn(u64, u64) + Sync) -> Result<Precompiled> {
        let unusable = || Error::usage("the engine has no cache that it can use; the baseline tier never has one");
        let (cache, module) = (self.jit.cache.as_ref().ok_or_else(unusable)?, self.parsed());
        let mut ran = None;
        if let Some(profile) = profile {
            if !profile.modules.iter().any(|known| known.describes(module)) {
                return Err(Error::usage("the profile is of a different module"));
            }
            let is_own = |id: FunctionId| {
                let known = profile.modules.get(id.module as usize);
                known.is_some_and(|known| known.describes(module)) && module.defined_functions().contains(&id.index)
            };
            // A program may have several copies of a module, which share their place in the cache. The busiest is the guide.
            let mut own: Vec<_> = profile.functions.iter().filter(|function| is_own(function.id)).collect();
            own.sort_by_key(|function| (function.id.index, Reverse(function.instructions)));
            own.dedup_by_key(|function| function.id.index);
            ran = Some(own);
        }
        Ok(jit::precompile(&self.jit, cache, ran, progress).map_err(|error| error.in_module(module))?)
    }

    /// Whether another thread can stop its code. That is so if the engine is [interruptible](crate::Config::interruptible), or if
    /// the module has a shared memory or no code.
    pub fn is_interruptible(&self) -> bool {
        self.jit.has_yieldpoints() || self.parsed().defined_functions().is_empty()
    }

    /// Whether calls of any of its functions are profiled, whoever makes them. That is so if the engine profiles, unless
    /// [`Config::profile_only`](crate::Config::profile_only) picks none of them.
    pub fn is_profiled(&self) -> bool {
        self.jit.pipeline.measures.wanted.profile
            && self.jit.instrumentation.part.as_ref().is_none_or(|it| !it.is_empty())
    }

    /// Whether the engine [records allocations](crate::Config::profile_allocations), and it has a struct, an array or a function
    /// that is known to allocate.
    pub fn has_allocations(&self) -> bool {
        let has_objects = self.jit.instrumentation.has_objects();
        self.jit.pipeline.measures.allocators.is_some()
            && (has_objects || self.jit.instrumentation.allocators.allocates())
    }

    /// Whether an allocator that was given to [`Config::allocator`](crate::Config::allocator) has picked any of its functions.
    /// It picks none whose type does not fit.
    pub fn has_allocator(&self, allocator: &Allocator) -> bool {
        self.jit.instrumentation.allocators.includes(allocator)
    }

    /// If it is one of a component's core modules, its name among those. That may hold any character.
    pub fn name_in_component(&self) -> Option<&str> {
        self.parsed().name_in_component()
    }

    /// The file that it, or its component, was loaded from.
    pub fn path(&self) -> Option<&Path> {
        self.inner().path.as_deref()
    }

    /// Its sections and bodies, for the reports and rewriters that come with Stoker.
    #[doc(hidden)]
    pub fn parsed(&self) -> &stoker_module::Module {
        self.inner().parsed()
    }

    /// Each import's module, name and type, in order.
    pub fn imports(&self) -> impl ExactSizeIterator<Item = (&str, &str, ExternType)> {
        let imports = self.parsed().imports.iter();
        imports.map(|import| (&*import.module, &*import.name, self.inner().loaded.entity_type(import.entity)))
    }

    /// Each export's name and type, in order.
    pub fn exports(&self) -> impl ExactSizeIterator<Item = (&str, ExternType)> {
        self.parsed().exports.iter().map(|export| (&*export.name, self.inner().loaded.entity_type(export.entity)))
    }
}

/// For [`Report::add_module`](crate::report::Report::add_module).
impl AsRef<stoker_module::Module> for Module {
    fn as_ref(&self) -> &stoker_module::Module {
        self.parsed()
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("path", &self.inner().path).finish_non_exhaustive()
    }
}
