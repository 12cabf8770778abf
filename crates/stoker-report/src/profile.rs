//! A whole profile: which modules ran, what their functions did, and how the run went.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stoker_module::{Module, Opcode};

use crate::{FunctionId, FunctionProfile, Stacks, total};

/// What a program executed. It holds no times, so runs that do the same give equal profiles.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    /// How the run went.
    pub run: Run,
    /// The main module and those that were preloaded.
    pub modules: Vec<ModuleInfo>,
    /// The functions that ran, in order of id.
    pub functions: Vec<FunctionProfile>,
    /// The calling-context tree, if one was recorded.
    pub stacks: Option<Stacks>,
    /// For each cast or test that ran, by its function and offset: how often it was given each type, by name.
    pub casts: BTreeMap<(FunctionId, u32), BTreeMap<String, u64>>,
    /// The opcodes that ran, by the numbers that the functions give them.
    pub(crate) mnemonics: Vec<String>,
    /// The names of functions that were called but have no counts, such as imports.
    pub(crate) callee_names: BTreeMap<FunctionId, String>,
}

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
pub struct ModuleInfo {
    /// The BLAKE3 hash of its binary encoding.
    pub hash: [u8; 32],
    /// Where it was.
    #[serde(with = "crate::wire::path_bytes")]
    pub path: PathBuf,
    /// The name that it was preloaded under, or `None` for the main module.
    pub preload: Option<String>,
    /// How many functions it imports.
    pub imported_functions: u32,
    /// How many it defines, whether or not they ran.
    pub defined_functions: u32,
}

/// Facts about a run that bear on how to read its counts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// How many runs were summed: 1, unless profiles were merged.
    pub count: u64,
    /// How it ended.
    pub ending: Ending,
    /// Whether its clock, random numbers and NaNs were made repeatable.
    pub deterministic: bool,
    /// Whether it read a real clock.
    pub read_clock: bool,
    /// Whether it read real random numbers.
    pub read_random: bool,
    /// Whether the guest read a directory's order, or a file's timestamps or inode number.
    pub read_metadata: bool,
    /// If only one pass in so many was counted. The counts are then estimates, already scaled to the whole run.
    pub sample_period: Option<u32>,
}

impl Run {
    /// One run, counted exactly, that was not made deterministic and read nothing that varies.
    pub fn new(ending: Ending) -> Self {
        Self {
            count: 1,
            ending,
            deterministic: false,
            read_clock: false,
            read_random: false,
            read_metadata: false,
            sample_period: None,
        }
    }
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// The function that was invoked returned.
    Returned,
    /// The program exited with this status.
    Exited(u32),
    /// It trapped, with this message.
    Trapped(String),
    /// It used up its fuel.
    OutOfFuel,
    /// It used up its time.
    TimedOut,
    /// It was stopped from outside, as by Ctrl-C.
    Interrupted,
    /// Something else stopped it, such as an error in the host or an uncaught exception.
    Failed(String),
    /// Nobody saw how it ended, or the runs that were summed ended in different ways.
    Unknown,
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Returned => f.write_str("returned"),
            Self::Exited(status) => write!(f, "exited with status {status}"),
            Self::Trapped(message) => write!(f, "trapped: {message}"),
            Self::OutOfFuel => f.write_str("ran out of fuel"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Interrupted => f.write_str("was interrupted"),
            Self::Failed(message) => write!(f, "failed: {message}"),
            Self::Unknown => f.write_str("ended in an unknown way"),
        }
    }
}

impl Profile {
    /// Gathers what [`FunctionProfile::new`] made, in any order. Functions that never ran are left out.
    ///
    /// Each [`FunctionId::module`] is a place in `sources`.
    pub fn new(run: Run, sources: &[Source<'_>], mut functions: Vec<FunctionProfile>, stacks: Option<Stacks>) -> Self {
        functions.retain(|function| function.calls != 0 || function.instructions != 0);
        functions.sort_by_key(|function| function.id);
        let mnemonics = renumber_opcodes(&mut functions);
        let modules = sources.iter().map(ModuleInfo::new).collect();
        let mut profile =
            Self { run, modules, functions, stacks, casts: BTreeMap::new(), mnemonics, callee_names: BTreeMap::new() };
        profile.callee_names = profile.name_callees(sources);
        profile
    }

    /// How many instructions were executed in all.
    pub fn instructions(&self) -> u64 {
        total(self.functions.iter().map(|function| function.instructions))
    }

    /// How often each opcode was executed, by mnemonic. Those that never ran are left out.
    pub fn opcodes(&self) -> BTreeMap<&str, u64> {
        let mut counts = vec![0u64; self.mnemonics.len()];
        for &(opcode, count) in self.functions.iter().flat_map(|function| &function.opcodes) {
            if let Some(sum) = counts.get_mut(usize::from(opcode)) {
                *sum = sum.saturating_add(count);
            }
        }
        self.mnemonics.iter().map(String::as_str).zip(counts).filter(|opcode| opcode.1 != 0).collect()
    }

    /// The same for one of this profile's functions.
    pub fn opcodes_of(&self, function: &FunctionProfile) -> BTreeMap<&str, u64> {
        let named = |&(opcode, count): &(u16, u64)| Some((self.mnemonics.get(usize::from(opcode))?.as_str(), count));
        function.opcodes.iter().filter_map(named).collect()
    }

    /// A function's counts, if it ran.
    pub fn function(&self, id: FunctionId) -> Option<&FunctionProfile> {
        let found = self.functions.binary_search_by_key(&id, |function| function.id).ok()?;
        Some(&self.functions[found])
    }

    /// The name of a function that ran or was called. It may hold any character.
    pub fn name(&self, id: FunctionId) -> Cow<'_, str> {
        let name = self.function(id).map(|function| &function.name).or_else(|| self.callee_names.get(&id));
        name.map_or_else(|| format!("func[{}]", id.index).into(), Cow::from)
    }

    /// The name that a function's module was preloaded under, or `None` for the main module.
    pub(crate) fn preload(&self, id: FunctionId) -> Option<&str> {
        self.modules.get(id.module as usize)?.preload.as_deref()
    }

    /// A function's name, followed by its module's if that was preloaded.
    pub(crate) fn label(&self, id: FunctionId) -> Cow<'_, str> {
        match self.preload(id) {
            Some(module) => format!("{} [{module}]", self.name(id)).into(),
            None => self.name(id),
        }
    }

    /// What to call the program: the name of the main module's file.
    pub(crate) fn title(&self) -> Cow<'_, str> {
        let main = self.modules.iter().find(|module| module.preload.is_none());
        main.and_then(|module| module.path.file_name()).map_or("The program".into(), |name| name.to_string_lossy())
    }

    fn name_callees(&self, sources: &[Source<'_>]) -> BTreeMap<FunctionId, String> {
        let mut seen: Vec<_> = sources.iter().map(|source| vec![false; source.module.functions.len()]).collect();
        let mut names = BTreeMap::new();
        for id in self.callees() {
            let seen = seen.get_mut(id.module as usize).and_then(|module| module.get_mut(id.index as usize));
            if seen.is_some_and(|seen| !std::mem::replace(seen, true)) && self.function(id).is_none() {
                names.insert(id, sources[id.module as usize].module.function_name(id.index));
            }
        }
        names
    }

    /// The functions that call sites and contexts refer to, with repeats.
    pub(crate) fn callees(&self) -> impl Iterator<Item = FunctionId> {
        let sites = self.functions.iter().flat_map(|function| &function.call_sites);
        let contexts = self.stacks.iter().flat_map(|stacks| &stacks.contexts);
        sites.flat_map(|site| &site.targets).map(|target| target.function).chain(contexts.map(|it| it.function))
    }
}

impl ModuleInfo {
    /// Whether this is the module that was profiled.
    pub fn describes(&self, module: &Module) -> bool {
        module.hash() == self.hash
    }

    fn new(&Source { module, path, preload }: &Source<'_>) -> Self {
        Self {
            hash: module.hash(),
            path: path.into(),
            preload: preload.map(str::to_owned),
            imported_functions: module.imported.functions,
            defined_functions: module.defined_functions().len() as u32,
        }
    }
}

/// Replaces this release's opcode numbers by places in a table of mnemonics, and returns the table.
fn renumber_opcodes(functions: &mut [FunctionProfile]) -> Vec<String> {
    let mut mnemonics = Vec::new();
    let mut places = [None; Opcode::ALL.len()];
    for (opcode, _) in functions.iter_mut().flat_map(|function| &mut function.opcodes) {
        let number = usize::from(*opcode);
        *opcode = *places[number].get_or_insert_with(|| {
            mnemonics.push(Opcode::ALL[number].mnemonic());
            mnemonics.len() as u16 - 1
        });
    }
    mnemonics
}
