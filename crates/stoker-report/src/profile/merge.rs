//! Summing the profiles of several runs of one program.

use std::collections::{BTreeSet, HashMap};

use super::tree::{Fit, Grafted, Tree};
use crate::{
    CallSite, Context, Ending, FunctionProfile, Measure, ModuleInfo, Profile, Run, Stacks, Stop, Trace, Traces, add,
    summed,
};

/// A sum of traces grows to this many nodes.
const MAX_TRACES: usize = 1 << 21;

/// The error for profiles that cannot be summed: they are of different modules or different parts of one, or they
/// measure different things.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DifferentModules(String);

impl Profile {
    /// Adds another profile's counts, time and allocations to these, in time and memory that do not depend on how many went before.
    ///
    /// The stacks are kept only if both have them. A summed peak is the sum of each run's own.
    /// After an error nothing has changed.
    pub fn merge(&mut self, mut other: Self) -> Result<(), DifferentModules> {
        let identity = |module: &ModuleInfo| (module.hash, module.name().map(str::to_owned));
        let is_alike = |theirs: &FunctionProfile| self.function(theirs.id).is_none_or(|ours| ours.has_shape_of(theirs));
        if !self.modules.iter().map(identity).eq(other.modules.iter().map(identity))
            || !other.functions.iter().all(is_alike)
        {
            return Err(DifferentModules(
                "it is the profile of a different module; `stoker diff` compares those".into(),
            ));
        }
        if self.run.only != other.run.only {
            return Err(DifferentModules(format!(
                "it counts {}, and the other {}",
                other.run.scope(),
                self.run.scope()
            )));
        }

        if self.measures() != other.measures() {
            return Err(DifferentModules(format!(
                "it has {}, while the other has {}",
                other.measures(),
                self.measures()
            )));
        }
        if let (Some(ours), Some(theirs)) = (&self.allocations, &other.allocations) {
            let [ours, theirs] = [ours, theirs].map(|it| BTreeSet::from_iter(&it.allocators));
            if let Some(name) = ours.symmetric_difference(&theirs).next() {
                return Err(DifferentModules(format!("only one of them watched the allocator `{name}`")));
            }
        }

        (self.run.idle, other.run.idle) = (self.idle_runs(), other.idle_runs());
        self.adopt_mnemonics(&mut other);
        let mut new = Vec::new();
        for theirs in other.functions {
            match self.functions.binary_search_by_key(&theirs.id, |function| function.id) {
                Ok(ours) => self.functions[ours].merge(theirs),
                Err(_) => new.push(theirs),
            }
        }
        self.functions.append(&mut new);
        self.functions.sort_by_key(|function| function.id);
        self.callee_names.append(&mut other.callee_names);
        self.callee_names.retain(|id, _| self.functions.binary_search_by_key(id, |function| function.id).is_err());
        for (site, theirs) in other.casts {
            let ours = self.casts.entry(site).or_default();
            theirs.into_iter().for_each(|(name, count)| add(ours.entry(name).or_default(), count));
        }
        for (path, theirs) in other.source_hashes {
            let ours = self.source_hashes.entry(path).or_insert(theirs);
            ours.take_if(|ours| Some(*ours) != theirs);
        }
        self.run.merge(other.run);
        self.stacks = self.stacks.take().zip(other.stacks).map(|(ours, theirs)| ours.merged(&theirs));
        if let (Some(ours), Some(theirs)) = (&mut self.time, other.time) {
            ours.period = ours.period.max(theirs.period);
            ours.traces.merge(theirs.traces);
        }
        if let (Some(ours), Some(theirs)) = (&mut self.allocations, other.allocations) {
            ours.has_objects |= theirs.has_objects;
            ours.has_unfollowed |= theirs.has_unfollowed;
            ours.traces.merge(theirs.traces);
        }
        Ok(())
    }

    /// All that it measures, for a sentence.
    pub(crate) fn measures(&self) -> String {
        let counts = self.is_counted.then_some("instruction counts");
        let time = self.time.as_ref().map(|time| time.clock.describe());
        let all: Vec<_> =
            [counts, time, self.allocations.as_ref().map(|_| "allocations")].into_iter().flatten().collect();
        if all.is_empty() { "no measurements".into() } else { all.join(" and ") }
    }

    /// Renumbers the other's opcodes by this profile's table, which gains those that it lacks.
    fn adopt_mnemonics(&mut self, other: &mut Self) {
        let mut indices: HashMap<String, usize> = self.mnemonics.iter().cloned().zip(0..).collect();
        let index = |mnemonic| {
            *indices.entry(mnemonic).or_insert_with_key(|mnemonic: &String| {
                self.mnemonics.push(mnemonic.clone());
                self.mnemonics.len() - 1
            })
        };
        let indices: Vec<usize> = other.mnemonics.drain(..).map(index).collect();
        for (opcode, _) in other.functions.iter_mut().flat_map(|function| &mut function.opcodes) {
            *opcode = indices[usize::from(*opcode)] as u16;
        }
    }
}

impl Run {
    fn merge(&mut self, other: Self) {
        let mut endings = self.endings();
        other.endings().into_iter().for_each(|(ending, runs)| add(endings.entry(ending).or_default(), runs));
        if self.ending != other.ending || self.ending == Ending::Unknown {
            (self.ending, self.merged_endings) = (Ending::Unknown, endings);
        }
        add(&mut self.count, other.count);
        add(&mut self.idle, other.idle);
        self.deterministic &= other.deterministic;
        self.read_clock |= other.read_clock;
        self.read_random |= other.read_random;
        self.read_metadata |= other.read_metadata;
        self.sample_period = self.sample_period.max(other.sample_period);
    }
}

impl FunctionProfile {
    /// Whether the records pair off one to one, as those of one function do.
    fn has_shape_of(&self, other: &Self) -> bool {
        let shape =
            |it: &Self| [it.blocks.len(), it.branches.len(), it.switches.len(), it.loops.len(), it.call_sites.len()];
        shape(self) == shape(other)
    }

    fn merge(&mut self, other: Self) {
        add(&mut self.calls, other.calls);
        add(&mut self.instructions, other.instructions);
        self.opcodes = summed(self.opcodes.drain(..).chain(other.opcodes));
        let stops = self.stops.drain(..).chain(other.stops).map(|stop| (stop.offset, stop.frames));
        self.stops = summed(stops).into_iter().map(|(offset, frames)| Stop { offset, frames }).collect();
        for (ours, theirs) in self.blocks.iter_mut().zip(other.blocks) {
            add(&mut ours.count, theirs.count);
        }
        for (ours, theirs) in self.branches.iter_mut().zip(other.branches) {
            add(&mut ours.taken, theirs.taken);
            add(&mut ours.not_taken, theirs.not_taken);
        }
        for (ours, theirs) in self.switches.iter_mut().zip(other.switches) {
            ours.arms.iter_mut().zip(theirs.arms).for_each(|(ours, theirs)| add(ours, theirs));
        }
        for (ours, theirs) in self.loops.iter_mut().zip(other.loops) {
            add(&mut ours.entries, theirs.entries);
            add(&mut ours.iterations, theirs.iterations);
            add(&mut ours.instructions, theirs.instructions);
        }
        self.call_sites.iter_mut().zip(other.call_sites).for_each(|(ours, theirs)| ours.merge(theirs));
    }
}

impl CallSite {
    fn merge(&mut self, other: Self) {
        for theirs in other.targets {
            match self.targets.binary_search_by_key(&theirs.function, |target| target.function) {
                Ok(ours) => add(&mut self.targets[ours].count, theirs.count),
                Err(gap) => self.targets.insert(gap, theirs),
            }
        }
    }
}

impl<V: Measure> Traces<V> {
    fn merge(&mut self, other: Self) {
        let grafted = self.graft(|it| &self.nodes[it].frame, &other, |it| &other.nodes[it].frame, MAX_TRACES);
        self.is_cut |= other.is_cut;
        for (Trace { frame, value, .. }, Grafted { node, fit }) in other.nodes.into_iter().zip(grafted) {
            if let Fit::New { parent } = fit {
                self.nodes.push(Trace { parent, frame, value: V::default() });
            }
            self.is_cut |= fit == Fit::Cut;
            self.nodes[node as usize].value.add(value);
        }
    }
}

impl Stacks {
    /// The tree keeps to its bound on size, so a context that finds no room is charged to its caller, as in a run.
    fn merged(mut self, other: &Self) -> Self {
        for (ours, theirs) in [(&mut self.depth_bound, other.depth_bound), (&mut self.size_bound, other.size_bound)] {
            ours.limit = ours.limit.max(theirs.limit);
            ours.reached |= theirs.reached;
        }
        let limit = self.size_bound.limit as usize;
        let grafted = self.graft(|it| self.contexts[it].function, other, |it| other.contexts[it].function, limit);
        for (theirs, Grafted { node, fit }) in other.contexts.iter().zip(grafted) {
            match fit {
                Fit::New { parent } => self.contexts.push(Context { parent, instructions: 0, ..*theirs }),
                Fit::Known => add(&mut self.contexts[node as usize].calls, theirs.calls),
                Fit::Cut => self.size_bound.reached = true,
            }
            add(&mut self.contexts[node as usize].instructions, theirs.instructions);
        }
        self
    }
}
