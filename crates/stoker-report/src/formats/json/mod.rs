//! A profile as JSON. The keys are a stable interface: more may be added, and none may change.

mod writer;

use std::io::{self, Write};

use self::writer::Json;
use crate::{Bound, CallSite, Ending, FunctionId, FunctionProfile, ModuleInfo, Profile, Run, Stacks};

impl Profile {
    /// Writes every count as one JSON object and a newline. The writer should be buffered.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        Json::new(out).object(|json| {
            json.number("instructions", self.instructions())?;
            write_run(json.key("run")?, &self.run)?;
            json.key("modules")?.objects(&self.modules, write_module)?;
            json.key("opcodes")?.counts(self.opcodes())?;
            json.key("functions")?.objects(&self.functions, |json, function| write_function(json, self, function))?;
            self.stacks.iter().try_for_each(|stacks| write_stacks(json.key("stacks")?, self, stacks))
        })?;
        writeln!(out)
    }
}

fn write_run(json: &mut Json<'_>, run: &Run) -> io::Result<()> {
    let (ending, message) = match &run.ending {
        Ending::Returned => ("returned", None),
        Ending::Exited(_) => ("exited", None),
        Ending::Trapped(message) => ("trapped", Some(message)),
        Ending::OutOfFuel => ("out_of_fuel", None),
        Ending::TimedOut => ("timed_out", None),
        Ending::Interrupted => ("interrupted", None),
        Ending::Failed(message) => ("failed", Some(message)),
        Ending::Unknown => ("unknown", None),
    };
    json.object(|json| {
        json.number("count", run.count)?;
        json.key("ending")?.string(ending)?;
        if let Ending::Exited(status) = run.ending {
            json.number("status", status)?;
        }
        json.optional_string("message", message.map(String::as_str))?;
        json.flag("deterministic", run.deterministic)?;
        json.flag("read_clock", run.read_clock)?;
        json.flag("read_random", run.read_random)?;
        json.flag("read_metadata", run.read_metadata)?;
        json.flag("estimated", run.sample_period.is_some())?;
        run.sample_period.map_or(Ok(()), |period| json.number("sample_period", period))
    })
}

/// The path is left out, because it differs between two checkouts that ran the same thing.
fn write_module(json: &mut Json<'_>, module: &ModuleInfo) -> io::Result<()> {
    json.optional_string("module", module.preload.as_deref())?;
    json.key("blake3")?.string(&blake3::Hash::from(module.hash).to_hex())?;
    json.number("imported_functions", module.imported_functions)?;
    json.number("defined_functions", module.defined_functions)
}

fn write_function(json: &mut Json<'_>, profile: &Profile, function: &FunctionProfile) -> io::Result<()> {
    write_id(json, profile, function.id)?;
    json.key("name")?.string(&function.name)?;
    json.number("calls", function.calls)?;
    json.number("instructions", function.instructions)?;
    let opcodes = profile.opcodes_of(function);
    json.key("opcodes")?.counts(opcodes)?;
    json.key("blocks")?.objects(&function.blocks, |json, block| {
        json.number("offset", block.offset)?;
        json.number("length", block.length)?;
        json.number("count", block.count)
    })?;
    json.key("stops")?.objects(&function.stops, |json, stop| {
        json.number("offset", stop.offset)?;
        json.number("frames", stop.frames)
    })?;
    json.key("branches")?.objects(&function.branches, |json, branch| {
        json.number("offset", branch.offset)?;
        json.number("taken", branch.taken)?;
        json.number("not_taken", branch.not_taken)
    })?;
    json.key("switches")?.objects(&function.switches, |json, switch| {
        json.number("offset", switch.offset)?;
        json.key("arms")?.array(&switch.arms, |json, count| json.value(count))
    })?;
    json.key("loops")?.objects(&function.loops, |json, it| {
        json.number("offset", it.offset)?;
        json.number("depth", it.depth)?;
        json.number("entries", it.entries)?;
        json.number("iterations", it.iterations)?;
        json.number("instructions", it.instructions)
    })?;
    json.key("call_sites")?.objects(&function.call_sites, |json, site| write_call_site(json, profile, site))?;
    let casts = profile.casts.range((function.id, 0)..=(function.id, u32::MAX));
    if casts.clone().next().is_none() {
        return Ok(());
    }
    json.key("casts")?.objects(casts, |json, (&(_, offset), types)| {
        json.number("offset", offset)?;
        json.key("types")?.counts(types.iter().map(|(name, &count)| (name.as_str(), count)))
    })
}

fn write_call_site(json: &mut Json<'_>, profile: &Profile, site: &CallSite) -> io::Result<()> {
    json.number("offset", site.offset)?;
    json.flag("indirect", site.indirect)?;
    json.key("targets")?.objects(&site.targets, |json, target| {
        write_id(json, profile, target.function)?;
        json.number("count", target.count)
    })
}

fn write_stacks(json: &mut Json<'_>, profile: &Profile, stacks: &Stacks) -> io::Result<()> {
    json.object(|json| {
        write_bound(json.key("depth_bound")?, stacks.depth_bound)?;
        write_bound(json.key("size_bound")?, stacks.size_bound)?;
        json.key("inclusive")?.objects(stacks.inclusive(), |json, (function, instructions)| {
            write_id(json, profile, function)?;
            json.number("instructions", instructions)
        })?;
        json.key("contexts")?.objects(&stacks.contexts, |json, context| {
            context.parent.map_or(Ok(()), |parent| json.number("parent", parent))?;
            write_id(json, profile, context.function)?;
            json.number("calls", context.calls)?;
            json.number("instructions", context.instructions)
        })
    })
}

fn write_bound(json: &mut Json<'_>, bound: Bound) -> io::Result<()> {
    json.object(|json| {
        json.number("limit", bound.limit)?;
        json.flag("reached", bound.reached)
    })
}

fn write_id(json: &mut Json<'_>, profile: &Profile, id: FunctionId) -> io::Result<()> {
    json.number("index", id.index)?;
    json.optional_string("module", profile.preload(id))
}
