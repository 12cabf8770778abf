//! The model of a profile, and its file: which modules ran, what their functions did, and how the run went.
//!
//! All that can be worked out from counts alone belongs here. What needs the module's code is in `report`.

mod call_tree;
mod calls;
mod counted;
mod file;
mod function;
mod goroutines;
mod merge;
mod metric;
mod modules;
mod notes;
mod run;
mod stacks;
mod traces;
mod tree;
mod wire;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use stoker_module::{Module, Opcode};

pub(crate) use self::call_tree::{CallTree, Routine};
pub(crate) use self::calls::{CallGraph, Callees};
pub use self::counted::Counted;
pub use self::file::ReadError;
pub use self::function::{Block, Branch, CallSite, FunctionId, FunctionProfile, Loop, Stop, Switch, Target};
pub use self::merge::DifferentModules;
pub(crate) use self::metric::Cost;
pub use self::metric::{Metric, NotMeasured};
pub use self::modules::{MAIN_MODULE, ModuleInfo, Source};
pub use self::run::{Ending, Run};
pub use self::stacks::{Bound, Context, Stacks};
pub use self::traces::{
    Allocated, Allocations, Amount, Clock, Frame, Measure, Sampled, Time, Trace, TraceBuilder, Traces,
};
pub(crate) use self::tree::{Tree, sum_by};
use crate::source::{TextHash, hash_sources};
use crate::{add, total};

/// What a program executed. Unless it has sampled time, runs that do the same give equal profiles.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    /// How the run went.
    pub run: Run,
    /// The main module and those that were preloaded, or the core modules of a component.
    pub modules: Vec<ModuleInfo>,
    /// Whether instructions were counted. If not, it has no functions, stacks or casts.
    pub is_counted: bool,
    /// The functions that ran, in order of id.
    pub functions: Vec<FunctionProfile>,
    /// The calling-context tree, if one was recorded.
    pub stacks: Option<Stacks>,
    /// For each cast or test that ran, by its function and offset: how often it was given each type, by name.
    pub casts: BTreeMap<(FunctionId, u32), BTreeMap<String, u64>>,
    /// Where the time went, if that was sampled.
    pub time: Option<Time>,
    /// What was allocated, if that was recorded.
    pub allocations: Option<Allocations>,
    /// The opcodes that ran, by the numbers that the functions give them.
    pub(crate) mnemonics: Vec<String>,
    /// The names of functions that were called but have no counts, such as imports.
    pub(crate) callee_names: BTreeMap<FunctionId, String>,
    /// The text that each source file had, by its path in DWARF, or `None` if the runs that were summed saw several.
    pub(crate) source_hashes: BTreeMap<String, Option<TextHash>>,
}

impl Profile {
    /// Gathers what [`FunctionProfile::new`] made, in any order. Functions that never ran are left out.
    /// It reads and hashes the source files that the modules' DWARF names.
    ///
    /// Each [`FunctionId::module`] is an index of `sources`.
    #[doc(hidden)]
    pub fn new(run: Run, sources: &[Source<'_>], mut functions: Vec<FunctionProfile>, stacks: Option<Stacks>) -> Self {
        functions.retain(|function| function.calls != 0 || function.instructions != 0);
        functions.sort_by_key(|function| function.id);
        for of_module in functions.chunk_by_mut(|a, b| a.id.module == b.id.module) {
            let module = sources[of_module[0].id.module as usize].module;
            if module.has_goroutines() {
                goroutines::discount_resumptions(module, of_module);
            }
        }
        let mnemonics = renumber_opcodes(&mut functions);
        let modules = sources.iter().map(ModuleInfo::new).collect();
        let hashes = sources.iter().flat_map(|source| hash_sources(source.module));
        let source_hashes = hashes.map(|(path, hash)| (path, Some(hash))).collect();
        let mut profile = Self {
            run,
            modules,
            is_counted: true,
            functions,
            stacks,
            casts: BTreeMap::new(),
            time: None,
            allocations: None,
            mnemonics,
            callee_names: BTreeMap::new(),
            source_hashes,
        };
        profile.callee_names = profile.name_callees(sources);
        profile
    }

    /// Adds stack traces, whose functions are of the same `sources`.
    #[doc(hidden)]
    pub fn set_traces(&mut self, sources: &[Source<'_>], time: Option<Time>, allocations: Option<Allocations>) {
        (self.time, self.allocations) = (time, allocations);
        self.callee_names = self.name_callees(sources);
    }

    /// For counts that are taken long before they become a profile: a few bytes for each of a module's source files, as it is now.
    #[doc(hidden)]
    pub fn mark_sources(module: &Module) -> Vec<u8> {
        hash_sources(module).iter().flat_map(|(path, hash)| [short(path_hash(path)), short(*hash)]).flatten().collect()
    }

    /// Keeps the counts from the files that have changed since those [marks](Self::mark_sources) were made.
    #[doc(hidden)]
    pub fn check_sources(&mut self, marks: &[u8]) {
        let marks: BTreeMap<_, _> =
            marks.as_chunks::<4>().0.as_chunks().0.iter().map(|&[path, text]| (path, text)).collect();
        for (path, hash) in &mut self.source_hashes {
            if marks.get(&short(path_hash(path))).is_some_and(|&marked| Some(marked) != hash.map(short)) {
                // The earlier text's hash is not known, and no text has this one.
                *hash = Some(TextHash::default());
            }
        }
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
                add(sum, count);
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

    /// The source files whose text it has taken note of, as DWARF names them.
    pub fn source_paths(&self) -> impl Iterator<Item = &Path> {
        self.source_hashes.keys().map(Path::new)
    }

    /// How many of its runs did no work.
    pub(crate) fn idle_runs(&self) -> u64 {
        if self.is_counted && self.instructions() == 0 { self.run.count } else { self.run.idle }
    }

    fn name_callees(&self, sources: &[Source<'_>]) -> BTreeMap<FunctionId, String> {
        let mut is_seen: Vec<_> = sources.iter().map(|source| vec![false; source.module.functions.len()]).collect();
        let mut names = BTreeMap::new();
        for id in self.callees() {
            let module = id.module as usize;
            let Some(is_seen) = is_seen.get_mut(module).and_then(|it| it.get_mut(id.index as usize)) else { continue };
            if !*is_seen && self.function(id).is_none() {
                names.insert(id, sources[module].module.function_name(id.index));
            }
            *is_seen = true;
        }
        names.extend(self.name_relayed_imports(sources));
        names
    }

    /// A shim calls the host by way of another module's imports, which are only numbered.
    fn name_relayed_imports(&self, sources: &[Source<'_>]) -> Vec<(FunctionId, String)> {
        let is_import = |id: &FunctionId| id.index < sources[id.module as usize].module.imported.functions;
        let mut names = Vec::new();
        for (module, source) in (0..).zip(sources).filter(|(_, source)| source.module.is_in_component()) {
            for (index, relay) in source.module.relays() {
                let sites = self.function(FunctionId { module, index }).into_iter().flat_map(|shim| &shim.call_sites);
                let targets = sites.filter(|site| site.indirect).flat_map(|site| &site.targets);
                names.extend(targets.map(|target| target.function).filter(is_import).map(|id| (id, relay.to_string())));
            }
        }
        names
    }

    /// The functions that call sites, contexts and traces refer to, with repeats.
    pub(crate) fn callees(&self) -> impl Iterator<Item = FunctionId> {
        let sites = self.functions.iter().flat_map(|function| &function.call_sites);
        let contexts = self.stacks.iter().flat_map(|stacks| &stacks.contexts);
        let targets = sites.flat_map(|site| &site.targets).map(|target| target.function);
        let sampled = self.time.iter().flat_map(|time| time.traces.functions());
        let allocating = self.allocations.iter().flat_map(|allocations| allocations.traces.functions());
        targets.chain(contexts.map(|it| it.function)).chain(sampled).chain(allocating)
    }
}

/// Replaces this release's opcode numbers by indices of a table of mnemonics, and returns the table.
fn renumber_opcodes(functions: &mut [FunctionProfile]) -> Vec<String> {
    let mut mnemonics = Vec::new();
    let mut indices = [None; Opcode::ALL.len()];
    for (opcode, _) in functions.iter_mut().flat_map(|function| &mut function.opcodes) {
        let number = usize::from(*opcode);
        *opcode = *indices[number].get_or_insert_with(|| {
            mnemonics.push(Opcode::ALL[number].mnemonic());
            mnemonics.len() as u16 - 1
        });
    }
    mnemonics
}

fn path_hash(path: &str) -> TextHash {
    blake3::hash(path.as_bytes()).into()
}

fn short([a, b, c, d, ..]: TextHash) -> [u8; 4] {
    [a, b, c, d]
}
