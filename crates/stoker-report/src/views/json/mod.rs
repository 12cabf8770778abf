//! A profile as JSON. The keys are a stable interface: more may be added, and none may change.

mod layout;
mod traces;

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

use self::layout::Layout;
use crate::{Block, Bound, Branch, Ending, FunctionId, FunctionProfile, Loop, ModuleInfo, Profile, Stop, Switch};

impl Profile {
    /// Writes all that was measured as one JSON object and a newline.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let document = Document {
            instructions: self.is_counted.then(|| self.instructions()),
            run: Run::new(&self.run),
            modules: self.modules.iter().map(Module::new).collect(),
            opcodes: self.is_counted.then(|| self.opcodes()),
            functions: self.is_counted.then(|| Streamed(self.functions.iter().map(|it| function_json(self, it)))),
            stacks: self.stacks.as_ref().map(|stacks| stacks_json(self, stacks)),
            time: self.time.as_ref().map(|time| traces::time_json(self, time)),
            allocations: self.allocations.as_ref().map(|allocations| traces::allocations_json(self, allocations)),
        };
        write_document(out, &document)
    }
}

/// Writes one value and a newline.
pub(super) fn write_document(out: &mut dyn Write, document: &impl Serialize) -> io::Result<()> {
    write_formatted(out, document, Layout::default())
}

/// The same in any layout.
pub(super) fn write_formatted(
    out: &mut dyn Write,
    document: &impl Serialize,
    layout: impl Formatter,
) -> io::Result<()> {
    // Most writes are of a few bytes, for which a dynamic call is too dear.
    let mut out = BufWriter::with_capacity(1 << 16, out);
    document.serialize(&mut serde_json::Serializer::with_formatter(&mut out, layout))?;
    writeln!(out)?;
    out.flush()
}

/// An array that is made as it is written. A large program has millions of objects.
struct Streamed<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.0.clone())
    }
}

#[derive(Serialize)]
struct Document<'a, Functions, Stacks, Time, Allocations> {
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<u64>,
    run: Run,
    modules: Vec<Module<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    opcodes: Option<BTreeMap<&'a str, u64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    functions: Option<Functions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stacks: Option<Stacks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    allocations: Option<Allocations>,
}

#[derive(Serialize)]
struct Run {
    count: u64,
    #[serde(flatten)]
    ending: Ended,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    endings: Vec<Ended>,
    #[serde(skip_serializing_if = "Option::is_none")]
    idle: Option<u64>,
    deterministic: bool,
    read_clock: bool,
    read_random: bool,
    read_metadata: bool,
    estimated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    sample_period: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    only: Option<String>,
}

impl Run {
    fn new(run: &crate::Run) -> Self {
        let mixed = run.endings().into_iter().filter(|_| run.count > 1 && run.ending == Ending::Unknown);
        Self {
            count: run.count,
            ending: Ended::new(run.ending.clone(), None),
            endings: mixed.map(|(ending, runs)| Ended::new(ending, Some(runs))).collect(),
            idle: (run.idle != 0).then_some(run.idle),
            deterministic: run.deterministic,
            read_clock: run.read_clock,
            read_random: run.read_random,
            read_metadata: run.read_metadata,
            estimated: run.sample_period.is_some(),
            sample_period: run.sample_period,
            only: run.only.clone(),
        }
    }
}

#[derive(Serialize)]
struct Ended {
    #[serde(skip_serializing_if = "Option::is_none")]
    runs: Option<u64>,
    ending: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

impl Ended {
    fn new(ending: Ending, runs: Option<u64>) -> Self {
        let (ending, status, message) = match ending {
            Ending::Returned => ("returned", None, None),
            Ending::Exited(status) => ("exited", Some(status), None),
            Ending::Trapped(message) => ("trapped", None, Some(message)),
            Ending::OutOfFuel => ("out_of_fuel", None, None),
            Ending::TimedOut => ("timed_out", None, None),
            Ending::Interrupted => ("interrupted", None, None),
            Ending::Failed(message) => ("failed", None, Some(message)),
            Ending::Unknown => ("unknown", None, None),
        };
        Self { runs, ending, status, message }
    }
}

/// The path is left out, because it differs between two checkouts that ran the same thing.
#[derive(Serialize)]
struct Module<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    module: Option<&'a str>,
    blake3: String,
    imported_functions: u32,
    defined_functions: u32,
}

impl<'a> Module<'a> {
    fn new(module: &'a ModuleInfo) -> Self {
        Self {
            module: module.name(),
            blake3: blake3::Hash::from(module.hash).to_string(),
            imported_functions: module.imported_functions,
            defined_functions: module.defined_functions,
        }
    }
}

/// An object about a function: which it is, and then the members of `facts`.
#[derive(Serialize)]
struct About<'a, T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<u32>,
    index: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    module: Option<&'a str>,
    #[serde(flatten)]
    facts: T,
}

fn about<T>(profile: &Profile, id: FunctionId, facts: T) -> About<'_, T> {
    About { parent: None, index: id.index, module: profile.module_name(id), facts }
}

fn function_json<'a>(profile: &'a Profile, function: &'a FunctionProfile) -> impl Serialize {
    #[derive(Serialize)]
    struct Function<'a, CallSites> {
        name: &'a str,
        calls: u64,
        instructions: u64,
        opcodes: BTreeMap<&'a str, u64>,
        blocks: &'a [Block],
        stops: &'a [Stop],
        branches: &'a [Branch],
        switches: &'a [Switch],
        loops: &'a [Loop],
        call_sites: CallSites,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        casts: Vec<Cast<'a>>,
    }
    #[derive(Serialize)]
    struct CallSite<Targets> {
        offset: u32,
        indirect: bool,
        targets: Targets,
    }
    #[derive(Serialize)]
    struct Target {
        count: u64,
    }
    #[derive(Serialize)]
    struct Cast<'a> {
        offset: u32,
        types: &'a BTreeMap<String, u64>,
    }

    let FunctionProfile { id, ref name, calls, instructions, .. } = *function;
    let FunctionProfile { blocks, stops, branches, switches, loops, .. } = function;
    let call_sites = Streamed(function.call_sites.iter().map(move |site| {
        let targets = site.targets.iter().map(move |it| about(profile, it.function, Target { count: it.count }));
        CallSite { offset: site.offset, indirect: site.indirect, targets: Streamed(targets) }
    }));
    let casts = profile.casts.range((id, 0)..=(id, u32::MAX));
    let casts = casts.map(|(&(_, offset), types)| Cast { offset, types }).collect();
    let opcodes = profile.opcodes_of(function);
    let facts =
        Function { name, calls, instructions, opcodes, blocks, stops, branches, switches, loops, call_sites, casts };
    about(profile, id, facts)
}

fn stacks_json<'a>(profile: &'a Profile, stacks: &'a crate::Stacks) -> impl Serialize {
    #[derive(Serialize)]
    struct Stacks<'a, Contexts> {
        depth_bound: Bound,
        size_bound: Bound,
        inclusive: Vec<About<'a, Cost>>,
        contexts: Contexts,
    }
    #[derive(Serialize)]
    struct Cost {
        #[serde(skip_serializing_if = "Option::is_none")]
        calls: Option<u64>,
        instructions: u64,
    }

    let inclusive = stacks.inclusive().into_iter();
    let inclusive =
        inclusive.map(|(id, instructions)| about(profile, id, Cost { calls: None, instructions })).collect();
    let contexts = Streamed(stacks.contexts.iter().map(move |context| {
        let cost = Cost { calls: Some(context.calls), instructions: context.instructions };
        About { parent: context.parent, ..about(profile, context.function, cost) }
    }));
    Stacks { depth_bound: stacks.depth_bound, size_bound: stacks.size_bound, inclusive, contexts }
}
