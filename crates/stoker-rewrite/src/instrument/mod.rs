//! A module that counts by itself.
//!
//! The counts are in *slots* of 64 bits, which the program cannot see, so it runs exactly as it did:
//!
//! | Slots | Hold |
//! |---|---|
//! | 0 | How many indirect calls found no room for their target |
//! | From 1 | Each function's probes, by its [`Plan`](plan::Plan) |
//! | The rest | A hash table of pairs: an indirect call and its target, then their count |
//!
//! A [runtime] that is linked into the module writes the slots out through WASI, or exports them to a script. Reading them
//! back takes the original module, from which the same plans are made again.

mod body;
mod counts;
mod host;
mod indices;
mod link;
mod plan;
mod runtime;
mod sections;
mod survey;

use std::path::{Component, Path};

use stoker_module::{ConstExpr, ConstOp, DataPlace, Entity, Module, PAGE_SIZE};

pub use self::counts::Counts;
pub use self::host::Host;
use self::plan::Plans;
use self::runtime::Runtime;
use self::survey::Survey;
use crate::Error;

const WASI: &str = "wasi_snapshot_preview1";
/// The versions that a module may call.
const ANY_WASI: [&str; 2] = [WASI, "wasi_unstable"];
const THREAD_SPAWN: (&str, &str) = ("wasi", "thread-spawn");
/// The exports by which a host asks for the counts. A module has the first for WASI, and the rest for JavaScript.
const HOST_EXPORTS: [&str; 4] = ["stoker_save", "stoker_ending", "stoker_slot", "stoker_next_slot"];

/// Each global costs the module about 25 bytes, and a look-up at run time that a memory does not need.
const FEW_SLOTS: u32 = 1 << 15;
/// The JavaScript API allows a million globals, the program's own included.
const MAX_GLOBALS: usize = 950_000;

/// Where an instrumented module keeps its counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Storage {
    /// In globals, which every engine has.
    Globals,
    /// In a memory of their own, which is faster and smaller, but needs an engine with multiple memories.
    Memory,
}

/// How to instrument a module.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Options<'a> {
    /// Where a report should look for the original module.
    pub path: &'a Path,
    /// The file for the counts, within the first folder that the module is given, or else Node's current one.
    pub profile: &'a str,
    /// `None` chooses globals for a small module or for JavaScript, and otherwise a memory.
    pub storage: Option<Storage>,
    /// `None` chooses the one that the module was made for.
    pub host: Option<Host>,
}

impl<'a> Options<'a> {
    /// Options with this [`path`](Self::path) and [`profile`](Self::profile), which leave the rest to be chosen.
    pub fn new(path: &'a Path, profile: &'a str) -> Self {
        Self { path, profile, storage: None, host: None }
    }
}

/// A module that counts by itself.
#[non_exhaustive]
pub struct Instrumented {
    /// Its binary encoding.
    pub bytes: Vec<u8>,
    /// Where it keeps its counts.
    pub storage: Storage,
    /// What it must run on.
    pub host: Host,
    /// For JavaScript, the script that saves its counts.
    pub script: Option<String>,
}

/// Makes a module that does what `module` does, and counts.
pub fn instrument(module: &Module, options: Options<'_>) -> Result<Instrumented, Error> {
    if module.exports.iter().any(|export| HOST_EXPORTS.contains(&&*export.name)) {
        return Err(Error::Unsuitable("it has been instrumented already"));
    }
    if options.profile.is_empty() || options.profile.len() > runtime::MAX_NAME {
        return Err(Error::Unsuitable("the profile's name must have from 1 to 1,024 bytes"));
    }
    if Path::new(options.profile).components().any(|part| matches!(part, Component::RootDir | Component::ParentDir)) {
        return Err(Error::Unsuitable(
            "the profile is saved within the folder that the run is given, so its name cannot be absolute or have `..`",
        ));
    }
    if module.imports.iter().any(|import| (&*import.module, &*import.name) == THREAD_SPAWN) {
        return Err(Error::Unsuitable(
            "it can start threads, and each would count in an instance that nothing saves; use `stoker profile`",
        ));
    }
    let host = options.host.unwrap_or_else(|| Host::of(module));
    if host == Host::Wasi && options.profile.ends_with('/') {
        return Err(Error::Unsuitable("through WASI it writes one file, so the profile's name cannot be a folder's"));
    }
    let wasi_memory = (host == Host::Wasi).then(|| wasi_memory(module)).transpose()?;
    if overflows_when_instantiated(module) {
        return Err(Error::Unsuitable("one of its segments is out of bounds, so it would trap before it could count"));
    }

    let survey = Survey::new(module)?;
    let mut probes = Vec::new();
    let plans = Plans::visit(module, &survey, |_, plan| probes.push(plan.probes()))?;
    let fits_in_globals = module.globals.len() + plans.slots as usize <= MAX_GLOBALS;
    // Not every JavaScript engine in use has multiple memories, and a page cannot choose its own.
    let prefers_globals = plans.slots <= FEW_SLOTS || host == Host::JavaScript && fits_in_globals;
    let storage = options.storage.unwrap_or(if prefers_globals { Storage::Globals } else { Storage::Memory });
    if storage == Storage::Globals && !fits_in_globals {
        return Err(Error::Unsuitable("it needs more globals than engines allow; keep its counts in a memory"));
    }

    let header = counts::header(module, options.path, plans.fingerprint);
    let runtime = Runtime::new(host, storage, plans.slots, survey.possible_targets, &header, options.profile);
    let bytes = link::link(module, &survey, &probes, &runtime, wasi_memory).expect("both modules are valid");
    let script = (host == Host::JavaScript).then(|| runtime::script(module.hash().as_ref(), options.profile));
    Ok(Instrumented { bytes, storage, host, script })
}

/// The memory that WASI will see. A module that has none is given one.
fn wasi_memory(module: &Module) -> Result<u32, Error> {
    let memory = match module.exports.iter().find(|export| export.name == "memory").map(|export| export.entity) {
        Some(Entity::Memory(memory)) => memory,
        Some(_) => return Err(Error::Unsuitable("it exports something else as `memory`, which WASI needs")),
        None => 0,
    };
    if module.memories.get(memory as usize).is_some_and(|memory| memory.is_64 || memory.max == Some(0)) {
        return Err(Error::Unsuitable("WASI cannot use its memory, which is 64-bit or can hold nothing"));
    }
    Ok(memory)
}

/// Whether an active segment is sure not to fit. None of the module's code would run, not even what removes earlier counts.
fn overflows_when_instantiated(module: &Module) -> bool {
    let overflows = |start: &ConstExpr, len: usize, size: u64| match *start {
        ConstExpr::One(ConstOp::Scalar(start)) => start.saturating_add(len as u64) > size,
        _ => false,
    };
    let in_data = module.data.iter().any(|segment| {
        let (memory, start) = match segment.place {
            DataPlace::Passive => return false,
            DataPlace::Fixed(start) => &(0, ConstExpr::One(ConstOp::Scalar(start.into()))),
            DataPlace::Computed(place) => &module.data_places[place as usize],
        };
        let size = module.memories[*memory as usize].min.saturating_mul(PAGE_SIZE);
        *memory >= module.imported.memories && overflows(start, segment.bytes.len(), size)
    });
    let in_elements = module.elements.iter().any(|segment| {
        let Some((table, start)) = &segment.active else { return false };
        *table >= module.imported.tables
            && overflows(start, segment.items.len(), module.tables[*table as usize].limits.min)
    });
    in_data || in_elements
}
