//! A loaded module.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use stoker_module::Bytes;
use stoker_policy::Topic;
use stoker_report::SourceFiles;
use stoker_runtime::ModuleOptions;

use super::text;
use crate::jit::{self, Jit};
use crate::module::ModuleInner;
use crate::{Allocator, Engine, Error, ErrorKind, ExternType, Precompiled, Profile, Result, families};

/// A module, and the code that has been compiled for it so far. Clones are cheap, and any thread may use one.
#[derive(Clone)]
pub struct Module {
    pub(crate) jit: Arc<Jit>,
}

/// The binary encoding of the module in a file of either format, and the parts of it that were left as zeros.
fn read_binary(path: &Path, needs_dwarf: bool) -> Result<(Bytes, Vec<Range<usize>>)> {
    let mut unread = Vec::new();
    let find_unwanted = |file: &File| {
        if !needs_dwarf {
            unread = stoker_module::dwarf_sections(|buffer, offset| file.read_exact_at(buffer, offset as u64).is_ok());
        }
        unread.clone()
    };
    let bytes = stoker_runtime::read_file(path, find_unwanted).map_err(|error| match error.kind() {
        io::ErrorKind::OutOfMemory => Error::new(ErrorKind::Resource, error),
        _ => Error::new(ErrorKind::Module, error),
    })?;
    Ok((text::to_binary(bytes)?, unread))
}

/// Reads a module to be looked at and never run, for the reports and rewriters that come with Stoker.
#[doc(hidden)]
pub fn read_module(path: &Path) -> Result<stoker_module::Module> {
    let module = stoker_module::Module::parse(read_binary(path, true)?.0)?;
    SourceFiles::set_module_path(&module, path);
    Ok(module)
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

    /// Loads a module from a file in either format. It is read whole, so the file may then change or go. An error does not
    /// repeat the path.
    pub fn from_file(engine: &Engine, path: impl AsRef<Path>) -> Result<Self> {
        let (bytes, unread) = read_binary(path.as_ref(), !engine.0.config.skips_dwarf)?;
        let module = Self::load(engine, bytes, Some(path.as_ref().into()))?;
        module.parsed().set_unread(unread);
        Ok(module)
    }

    /// The same module, from the same file, in another engine.
    pub fn for_engine(&self, engine: &Engine) -> Result<Self> {
        let module = Self::load(engine, Box::new(self.parsed().bytes().to_vec()), self.inner().path.clone())?;
        module.parsed().set_unread(self.parsed().unread().to_vec());
        Ok(module)
    }

    fn load(engine: &Engine, bytes: Bytes, path: Option<PathBuf>) -> Result<Self> {
        let pipeline = &engine.0.pipeline;
        let policy = &pipeline.scheduler.options;
        let max_slots = pipeline.measures.max_slots(bytes.len());
        // Whoever asks where code is may be writing a map for `perf`.
        let is_for_perf = pipeline.log().wants(Topic::Code);
        let options = ModuleOptions { evictable: policy.code_limit().is_some(), max_slots, is_for_perf };
        let loaded = engine.0.runtime.load(bytes, options)?;
        path.iter().for_each(|path| SourceFiles::set_module_path(loaded.module(), path));
        if !engine.0.config.lazy_validation {
            loaded.module().validate_bodies()?;
        }
        for (_, name) in &loaded.module().counters {
            stoker_counters::check_name(&families::guest(name)).map_err(|error| {
                let (at, problem) = (error.offset().saturating_sub(families::GUEST.prefix().len()), error.problem());
                Error::new(ErrorKind::Module, format!("bad counter name {name:?}, at byte {at}: {problem}"))
            })?;
        }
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
            let number = profile.modules.iter().position(|known| known.hash == module.hash());
            let number = number.ok_or_else(|| Error::usage("the profile is of a different module"))? as u32;
            let own = profile.functions.iter().filter(|function| function.id.module == number);
            ran = Some(own.filter(|function| module.defined_functions().contains(&function.id.index)).collect());
        }
        Ok(jit::precompile(&self.jit, cache, ran, progress)?)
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

    /// The file that it was loaded from.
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
