//! One function's instructions, with the count and the location in the source of each.

use std::cell::RefCell;

use foldhash::HashMap;
use stoker_module::flow::Flow;
use stoker_module::go::GoJumps;
use stoker_module::probe::{Point, When};
use stoker_module::{Module, Scratch};
use stoker_profile::{Edge, Node};

use crate::FunctionProfile;
use crate::profile::Callees;
use crate::source::SourceLocations;

pub(crate) struct Code<'a> {
    pub module: &'a Module,
    pub function: u32,
    /// `None` if it never ran.
    pub profile: Option<&'a FunctionProfile>,
    pub flow: Flow,
    pub(super) jumps: GoJumps,
    /// How often each of the flow's instructions began.
    pub counts: Vec<u64>,
    pub locations: SourceLocations,
    /// The columns of the instructions at which a way of a branch may stay on its line.
    pub(super) columns: HashMap<usize, u32>,
    /// What its calls cost, if there are stacks.
    pub(super) callees: Callees,
    /// What all its calls cost. With its own instructions, that is all that ran while it was on the stack.
    pub called: u64,
    /// The location of each loop that has been asked about, by its header.
    pub(super) loop_locations: RefCell<HashMap<Node, Option<usize>>>,
}

impl<'a> Code<'a> {
    /// `None` if the function has no valid body. The locations and the costs of calls are left empty.
    pub fn new(module: &'a Module, function: u32, profile: Option<&'a FunctionProfile>) -> Option<Self> {
        let is_defined = module.defined_functions().contains(&function);
        let flow = is_defined.then(|| Flow::new(module, function, &mut Scratch::default()))?.ok()?;
        let mut counts = vec![0; flow.instrs.len()];
        if let Some(profile) = profile {
            let mut stops = profile.stops.iter().peekable();
            for (node, block) in flow.nodes().zip(&profile.blocks) {
                let mut count = block.count;
                for instr in flow.span(node) {
                    while let Some(stop) = stops.next_if(|stop| stop.offset < flow.instrs[instr].0) {
                        count = count.saturating_sub(if stop.offset >= block.offset { stop.frames } else { 0 });
                    }
                    counts[instr] = count;
                }
            }
        }
        Some(Self {
            module,
            function,
            profile,
            jumps: module.go_jumps(&flow),
            flow,
            counts,
            locations: SourceLocations::default(),
            columns: HashMap::default(),
            callees: Callees::new(),
            called: 0,
            loop_locations: RefCell::default(),
        })
    }

    /// How often a block was entered.
    pub fn entries(&self, node: Node) -> u64 {
        self.profile.and_then(|profile| profile.blocks.get(node.index() - 1)).map_or(0, |block| block.count)
    }

    /// How often an edge between two blocks, or into the function, was taken. A profile does not say that of a clause.
    pub fn edge(&self, edge: Edge) -> u64 {
        let (from, Point { offset, when }) = (self.flow.graph.ends(edge).0, self.flow.points[edge.index()]);
        let Some(profile) = self.profile else { return 0 };
        match when {
            When::Caught(_) => 0,
            _ if from == Node::OUTSIDE => profile.calls,
            When::Taken => profile.branch(offset).map_or(0, |branch| branch.taken),
            When::NotTaken => profile.branch(offset).map_or(0, |branch| branch.not_taken),
            When::Arm(arm) => profile.switch(offset).and_then(|it| it.arms.get(arm as usize).copied()).unwrap_or(0),
            // It is the only way out, so all that entered the block took it, unless they stopped there.
            _ => {
                let first = profile.stops.partition_point(|stop| stop.offset < self.flow.offset(from));
                let stops = profile.stops[first..].iter();
                let here = stops.take_while(|stop| self.flow.locate(stop.offset).is_some_and(|it| it.0 == from));
                here.fold(self.entries(from), |left, stop| left.saturating_sub(stop.frames))
            }
        }
    }

    /// The index among the flow's instructions of the one at an offset.
    pub fn instr_at(&self, offset: u32) -> Option<usize> {
        self.flow.instrs.binary_search_by_key(&offset, |instr| instr.0).ok()
    }
}
