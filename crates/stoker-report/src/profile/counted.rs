//! From the counts of a flow graph to a function's profile.

use std::ops::Range;

use smallvec::SmallVec;
use stoker_module::flow::Flow;
use stoker_module::instr::Callee;
use stoker_module::probe::{Point, When};
use stoker_module::{Module, Opcode};
use stoker_profile::{FlowCounts, Node};

use crate::{Block, Branch, CallSite, FunctionId, FunctionProfile, Loop, Stop, Switch, Target, add, summed, total};

/// What the engine counted in one function.
#[derive(Clone, Copy)]
pub struct Counted<'a> {
    /// The function's control flow.
    pub flow: &'a Flow,
    /// The count of each of its blocks and edges.
    pub counts: &'a FlowCounts,
    /// Each position at which frames stopped, and how many did, in any order and with repeats.
    ///
    /// The instruction there has begun. A frame that is still in its prologue has not entered the function,
    /// and is ignored.
    pub stops: &'a [(u32, u64)],
    /// Likewise for frames that were under way when counting began, and have gone on since. Each has executed the rest
    /// of its block without entering it.
    pub resumed: &'a [(u32, u64)],
    /// The offset of an indirect call and a function that it called, in any order and with repeats.
    pub targets: &'a [(u32, Target)],
}

impl Counted<'_> {
    /// How often each opcode was executed, for those that were. Each is [canonical](Opcode::canonical).
    pub fn opcodes(&self) -> Vec<(Opcode, u64)> {
        self.sum_opcodes(&self.sorted_stops(), |opcode| opcode)
    }

    fn sorted_stops(&self) -> Vec<Stop> {
        let inside = self.stops.iter().filter(|&&(offset, frames)| frames != 0 && self.flow.locate(offset).is_some());
        summed(inside.copied()).into_iter().map(|(offset, frames)| Stop { offset, frames }).collect()
    }

    /// Calls `visit` with each stretch of instructions that all ran equally often, unless they never ran.
    ///
    /// A stretch is a block, or the part of one between positions where frames stopped or resumed. They come in order.
    fn for_each_stretch(&self, stops: &[Stop], mut visit: impl FnMut(Node, Range<usize>, u64)) {
        #[derive(PartialEq, Eq, PartialOrd, Ord)]
        struct Change {
            offset: u32,
            stopped: u64,
            resumed: u64,
        }
        let stopped = stops.iter().map(|stop| Change { offset: stop.offset, stopped: stop.frames, resumed: 0 });
        let resumed = self.resumed.iter().map(|&(offset, resumed)| Change { offset, stopped: 0, resumed });
        let mut changes: Vec<_> = stopped.chain(resumed).collect();
        changes.sort_unstable();
        let mut changes = changes.iter().filter_map(|it| Some((self.flow.locate(it.offset)?, it))).peekable();
        for node in self.flow.nodes() {
            let (mut rest, mut count) = (self.flow.span(node), self.counts.node(node));
            while let Some(((_, not_begun), change)) = changes.next_if(|((block, _), _)| *block == node) {
                if count != 0 {
                    visit(node, rest.start..not_begun.start, count);
                }
                rest = not_begun;
                count = count.saturating_add(change.resumed).saturating_sub(change.stopped);
            }
            if count != 0 {
                visit(node, rest, count);
            }
        }
    }

    fn sum_opcodes<K>(&self, stops: &[Stop], key: impl Fn(Opcode) -> K) -> Vec<(K, u64)> {
        // A function has few of the hundreds that there are.
        let (mut counts, mut seen) = ([0u64; Opcode::ALL.len()], SmallVec::<[Opcode; 64]>::new());
        self.for_each_stretch(stops, |_, stretch, count| {
            for &(_, opcode) in &self.flow.instrs[stretch] {
                let sum = &mut counts[opcode.canonical() as usize];
                if *sum == 0 {
                    seen.push(opcode.canonical());
                }
                add(sum, count);
            }
        });
        seen.sort_unstable_by_key(|&opcode| opcode as usize);
        seen.into_iter().map(|opcode| (key(opcode), counts[opcode as usize])).collect()
    }

    fn blocks(&self) -> Vec<Block> {
        let Self { flow, counts, .. } = self;
        let block =
            |node| Block { offset: flow.offset(node), length: flow.span(node).len() as u32, count: counts.node(node) };
        flow.nodes().map(block).collect()
    }

    /// An edge is numbered when its target is reached, so one instruction's edges may be far apart.
    fn branches_and_switches(&self) -> (Vec<Branch>, Vec<Switch>) {
        // A block ends in at most one branch.
        let mut taken_from = vec![0; self.flow.graph.node_count()];
        let (mut not_taken, mut arms) = (Vec::new(), Vec::new());
        for (edge, &Point { offset, when }) in self.flow.graph.edges().zip(&self.flow.points) {
            let (from, count) = (self.flow.graph.ends(edge).0.index(), self.counts.edge(edge));
            match when {
                When::Taken => taken_from[from] = count,
                When::NotTaken => not_taken.push((offset, from, count)),
                When::Arm(arm) => arms.push((offset, arm, count)),
                _ => {}
            }
        }
        not_taken.sort_unstable();
        arms.sort_unstable();
        let branch =
            |(offset, from, not_taken): (u32, usize, u64)| Branch { offset, taken: taken_from[from], not_taken };
        let switches = arms.chunk_by(|a, b| a.0 == b.0).map(|arms| {
            let (offset, ..) = arms[0];
            Switch { offset, arms: arms.iter().map(|&(.., count)| count).collect() }
        });
        (not_taken.into_iter().map(branch).collect(), switches.collect())
    }

    fn loops(&self, stops: &[Stop]) -> Vec<Loop> {
        let Self { flow, counts, .. } = self;
        if flow.loops.is_empty() {
            return Vec::new();
        }
        let mut executed = vec![0u64; flow.graph.node_count()];
        self.for_each_stretch(stops, |node, stretch, count| {
            add(&mut executed[node.index()], count.saturating_mul(stretch.len() as u64));
        });

        let new_loop = |&header| {
            let iterations = counts.node(header);
            Loop { offset: flow.offset(header), depth: 0, entries: 0, iterations, instructions: 0 }
        };
        let mut loops: Vec<Loop> = flow.loops.iter().map(new_loop).collect();
        let mut last_blocks = flow.loops.clone();
        for edge in flow.graph.edges() {
            let (from, to) = flow.graph.ends(edge);
            match flow.loops.binary_search(&to) {
                Ok(index) if flow.is_back_edge(edge) => last_blocks[index] = last_blocks[index].max(from),
                Ok(index) => add(&mut loops[index].entries, counts.edge(edge)),
                Err(_) => {}
            }
        }

        // An outer loop stays open as long as an inner one does: through that one's header, the
        // blocks after the outer loop's last back edge can still lead to it.
        let mut open: Vec<usize> = Vec::new();
        let mut headers = flow.loops.iter().enumerate().peekable();
        for node in flow.nodes() {
            while open.pop_if(|&mut innermost| last_blocks[innermost] < node).is_some() {}
            if let Some((index, _)) = headers.next_if(|&(_, &header)| header == node) {
                loops[index].depth = open.len() as u32;
                open.push(index);
            }
            if let Some(&innermost) = open.last() {
                add(&mut loops[innermost].instructions, executed[node.index()]);
            }
        }
        loops
    }

    fn call_sites(&self, module: u32, stops: &[Stop]) -> Vec<CallSite> {
        let calls = &self.flow.calls;
        let new_site = |&(offset, callee)| CallSite {
            offset,
            indirect: !matches!(callee, Callee::Direct(_)),
            targets: SmallVec::new(),
        };
        let mut sites: Vec<CallSite> = calls.iter().map(new_site).collect();

        // A direct call needs no probe: it ran as often as the instructions around it.
        let mut pending = calls.iter().zip(&mut sites).peekable();
        self.for_each_stretch(stops, |_, stretch, count| {
            let stretch = &self.flow.instrs[stretch];
            let (Some(&(first, _)), Some(&(last, _))) = (stretch.first(), stretch.last()) else { return };
            while let Some((&(offset, callee), site)) = pending.next_if(|(call, _)| call.0 <= last) {
                if let Callee::Direct(index) = callee
                    && offset >= first
                {
                    site.targets.push(Target { function: FunctionId { module, index }, count });
                }
            }
        });

        let counted = self.targets.iter().filter(|(_, target)| target.count != 0);
        for ((offset, function), count) in summed(counted.map(|&(offset, it)| ((offset, it.function), it.count))) {
            if let Ok(site) = sites.binary_search_by_key(&offset, |site| site.offset) {
                sites[site].targets.push(Target { function, count });
            }
        }
        sites
    }
}

impl FunctionProfile {
    /// The profile of the function `id`, which `module` defines.
    ///
    /// # Panics
    /// If the counts are not those of the flow's graph.
    #[doc(hidden)]
    pub fn new(module: &Module, id: FunctionId, counted: Counted<'_>) -> Self {
        let stops = counted.sorted_stops();
        let opcodes = counted.sum_opcodes(&stops, |opcode| opcode as u16);
        let (branches, switches) = counted.branches_and_switches();
        Self {
            id,
            name: module.function_name(id.index),
            calls: counted.flow.graph.edges().next().map_or(0, |entry| counted.counts.edge(entry)),
            instructions: total(opcodes.iter().map(|opcode| opcode.1)),
            opcodes,
            blocks: counted.blocks(),
            branches,
            switches,
            loops: counted.loops(&stops),
            call_sites: counted.call_sites(id.module, &stops),
            stops,
        }
    }
}
