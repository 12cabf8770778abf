//! Measuring guests: which probes a function gets, and the counts that follow from them. The compilers only emit them.

mod activity;
mod adopted;
mod allocators;
mod goroutines;
mod links;
mod measures;
mod meter;
mod opcodes;
mod part;
mod plan;
mod profile;
mod sites;
mod slots;
mod spins;
mod totals;
mod traces;

use std::collections::hash_map::{Entry, HashMap};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock, RwLock};

use stoker_abi::Builtin;
use stoker_abi::probe::{Action, Point, Probes, When};
use stoker_cache::Key;
use stoker_counters::{Aggregation, By, SlotMap};
use stoker_module::Scratch;
use stoker_module::flow::Flow;
use stoker_policy::MethodId;
use stoker_profile::Node;
use stoker_runtime::CodeKind;

pub(crate) use self::activity::{count_activity, counts_allocations};
use self::adopted::Adoption;
use self::allocators::Allocators;
pub use self::allocators::{Allocator, BadAllocator};
use self::goroutines::Goroutines;
pub(crate) use self::measures::{Measures, Wanted};
pub(crate) use self::meter::uncharged;
pub(crate) use self::opcodes::{OpcodeCounts, counts_opcodes};
use self::part::Part;
use self::plan::Plan;
pub(crate) use self::profile::{Readings, build_profile};
pub(crate) use self::sites::Sites;
use self::slots::SlotAllocator;
pub(crate) use self::totals::{Contribution, Totals};
pub(crate) use self::traces::MachineTraces;
use crate::error::Result;
use crate::lock;
use crate::log::Log;
use crate::module::ModuleInner;
use crate::pool::Pool;

/// What one module's probes mean.
pub(crate) struct Instrumentation {
    pub module: Arc<ModuleInner>,
    measures: Arc<Measures>,
    log: Arc<dyn Log>,
    /// For each defined function that has been compiled, if the engine is counting.
    plans: Box<[OnceLock<Box<Plan>>]>,
    /// For each of those, whether it has cached code whose plan may have yet to be made.
    adoptions: Box<[Adoption]>,
    /// Whether any store's counts of it have been read.
    has_been_read: AtomicBool,
    /// Present if the engine profiles only a part of the program.
    pub part: Option<Part>,
    /// Empty unless the engine records allocations.
    pub allocators: Allocators,
    /// If it is profiled in a component: for each function that it imports, the guest's function that a call of it runs.
    pub links: OnceLock<Vec<Option<MethodId>>>,
    goroutines: Goroutines,
    slots: SlotAllocator,
    scratches: Pool<Scratch>,
    /// If there are counter sites: the probes of each function, by the body that it is in and the kind of code. Sites are
    /// offered only once, so code that is evicted and compiled again takes no more slots.
    offered: Mutex<HashMap<(u32, u32, CodeKind), Probed>>,
    /// The slot of each site that the optimiser has asked for, likewise, by a hash of its place and what it counts.
    requested: Mutex<HashMap<Key, u32>>,
    /// The slots that feed debug counters.
    pub slot_map: SlotMap,
    /// The sites that pass each value to a histogram, by id.
    observed: RwLock<Vec<Aggregation>>,
}

/// The probes of one compilation.
#[derive(Clone)]
pub(crate) struct Probed {
    probes: Option<Arc<Probes>>,
    /// Whether another run would choose the same slots, so that the code is worth caching.
    pub is_repeatable: bool,
    /// If the probes follow from the function's plan and the engine's key alone, how many slots that plan takes.
    pub plan_slots: Option<u32>,
}

impl Probed {
    pub const NONE: Self = Self { probes: None, is_repeatable: true, plan_slots: None };

    pub fn get(&self) -> &Probes {
        self.probes.as_deref().unwrap_or(Probes::NONE)
    }

    pub fn shared(self) -> Arc<Probes> {
        self.probes.unwrap_or_default()
    }
}

type List = Vec<(Point, Action)>;

impl Instrumentation {
    pub fn new(module: &Arc<ModuleInner>, measures: &Arc<Measures>, log: Arc<dyn Log>) -> Self {
        let planned = if measures.wanted.counting() { module.parsed().defined_functions().len() } else { 0 };
        Self {
            module: module.clone(),
            measures: measures.clone(),
            log,
            plans: (0..planned).map(|_| OnceLock::new()).collect(),
            adoptions: (0..planned).map(|_| Adoption::default()).collect(),
            has_been_read: false.into(),
            part: measures.only.as_deref().map(|pattern| Part::new(module.parsed(), pattern)),
            allocators: measures
                .allocators
                .as_ref()
                .map(|chosen| Allocators::new(module.parsed(), chosen))
                .unwrap_or_default(),
            links: OnceLock::new(),
            goroutines: Goroutines::new(module.parsed(), measures),
            slots: SlotAllocator::new(&module.loaded, measures.counters.is_on()),
            scratches: Pool::default(),
            offered: Mutex::default(),
            requested: Mutex::default(),
            slot_map: SlotMap::new(),
            observed: RwLock::default(),
        }
    }

    /// Whether any counter site in the module could be selected.
    pub fn has_sites(&self) -> bool {
        self.measures.counters.is_on() && sites::any_is_wanted(&self.measures.counters, self.module.parsed())
    }

    /// Whether the module has a type of struct or array.
    pub fn has_objects(&self) -> bool {
        self.module.parsed().definitions.iter().any(|it| it.kind != stoker_module::Kind::Func)
    }

    /// Whether a frame that stands at `position` has begun the part that is counted, or begun it again.
    pub fn has_entered_part(&self, position: u32) -> bool {
        self.part.as_ref().is_some_and(|part| part.is_open_at(self.module.parsed(), position))
    }

    /// Whether no pattern or name has a say in a function's probes.
    fn has_plain_probes(&self, function: u32) -> bool {
        let Measures { only, allocators, counters, .. } = &*self.measures;
        only.is_none() && allocators.is_none() && !counters.is_on() && !self.goroutines.has(function)
    }

    /// The probes for one compilation of a function.
    pub fn probes(&self, function: u32, kind: CodeKind) -> Result<Probed> {
        self.probes_in(function, function, kind)
    }

    fn probes_in(&self, function: u32, body: u32, kind: CodeKind) -> Result<Probed> {
        if !self.has_sites() {
            return self.choose(function, body, kind, false);
        }
        Ok(match lock(&self.offered).entry((function, body, kind)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(self.choose(function, body, kind, true)?).clone(),
        })
    }

    /// The probes for a copy of `function` that is inlined in `body`. It shares the slots of the function's own optimised
    /// code, unless a breakdown must tell them apart.
    pub fn inlined_probes(&self, function: u32, body: u32, kind: CodeKind) -> Result<Probed> {
        let by_body = self.measures.options.breakdowns.iter().any(|breakdown| breakdown.by == By::Body);
        let own = match by_body {
            true => self.probes_in(function, body, kind)?,
            false => self.probes(function, CodeKind::Optimized)?,
        };
        // It has no frame, so it crosses no tiers.
        let is_needed = |action| !matches!(action, Action::Call(Builtin::CountCrossing, _));
        Ok(Probed { probes: own.probes.map(|probes| Arc::new(probes.filtered(is_needed))), ..own })
    }

    fn choose(&self, function: u32, body: u32, kind: CodeKind, has_sites: bool) -> Result<Probed> {
        let wanted = self.measures.wanted;
        let plan = wanted.counting().then(|| self.plan(function)).transpose()?;
        let spins = spins::find(self.module.parsed(), function)?;
        let is_watched = self.allocators.has(function) || self.goroutines.has(function);
        let own_flow;
        let flow = match plan {
            Some(plan) => &plan.flow,
            None if wanted.needs_flow() || has_sites || !spins.is_empty() || is_watched => {
                own_flow = self.flow(function)?;
                &own_flow
            }
            None => return Ok(Probed::NONE),
        };

        // Whatever can stop a frame on entry comes first, so that such a frame is in no count.
        let mut list = List::new();
        let entry = flow.points[0];
        if wanted.deterministic {
            list.push((entry, Action::Call(Builtin::EnterDepth, 0)));
            list.extend(exits(flow).map(|exit| (exit, Action::Call(Builtin::LeaveDepth, 0))));
        }
        if wanted.fuel {
            list.extend([entry].into_iter().chain(back_edges(flow)).map(|point| (point, Action::CheckFuel)));
        }
        if wanted.metered() {
            meter::charge(flow, &mut list);
        }
        let is_root = self.part.as_ref().is_some_and(|part| part.has_root(function));
        // A root is always within the part, and any other function has to ask.
        let is_gated = self.part.is_some() && !is_root;
        if wanted.stacks {
            // A root takes its context before it opens the part, since that can fail.
            let (enter, leave) = match is_gated {
                true => (Builtin::EnterContextInPart, Builtin::LeaveContextInPart),
                false => (Builtin::EnterContext, Builtin::LeaveContext),
            };
            list.push((entry, Action::Call(enter, function)));
            list.extend(exits(flow).map(|exit| (exit, Action::Call(leave, 0))));
        }
        if is_root {
            list.push((entry, Action::Call(Builtin::EnterPart, 0)));
        }
        if let Some(plan) = plan {
            match is_gated {
                true => plan.add_probes(&mut list, |slot| part::count(&self.module.loaded, slot)),
                false => plan.add_probes(&mut list, Action::Count),
            }
        }
        if is_root {
            list.extend(exits(flow).map(|exit| (exit, Action::Call(Builtin::LeavePart, 0))));
        }
        if let Some(plan) = plan.filter(|_| wanted.profile) {
            // Code that counts a target by itself would not ask whether it is within the part.
            let count = |(offset, slot)| {
                (Point { offset, when: When::Calling }, Action::CountTarget((!is_gated).then_some(slot)))
            };
            list.extend(plan.targets().map(count));
            list.extend(flow.casts.iter().map(|&offset| (Point { offset, when: When::Before }, Action::CountType)));
        }
        self.allocators.add_probes(function, flow, &mut list);
        list.extend(spins.into_iter().map(|point| (point, Action::Call(Builtin::Spin, 0))));
        let mut is_repeatable = plan.is_none_or(|plan| plan.is_repeatable);
        if has_sites && let Some(sites) = Sites::new(self, function, body, kind) {
            is_repeatable &= sites.offer(flow, &mut list)?;
        }
        self.goroutines.add_probes(function, entry, &mut list);
        let plan_slots =
            plan.filter(|_| self.has_plain_probes(function)).map(|plan| plan.slots() + plan.target_slots());
        Ok(Probed { probes: Some(Arc::new(Probes::new(list))), is_repeatable, plan_slots })
    }

    /// Reads a function's control flow.
    pub fn flow(&self, function: u32) -> Result<Flow> {
        Ok(self.scratches.with(Scratch::default, |scratch| Flow::new(self.module.parsed(), function, scratch))?)
    }

    fn plan(&self, function: u32) -> Result<&Plan> {
        let parsed = self.module.parsed();
        let known = &self.plans[(function - parsed.imported.functions) as usize];
        if let Some(plan) = known.get() {
            return Ok(plan);
        }
        let mut plan = Box::new(Plan::new(self.flow(function)?));
        let slots = self.slots.take(&mut self.slots.for_plan(function), plan.slots() + plan.target_slots())?;
        (plan.first_slot, plan.is_repeatable) = (slots.first, slots.is_repeatable);
        Ok(known.get_or_init(|| plan))
    }

    /// The counter slot for the usual target of the indirect call at an offset, in a function that has been compiled.
    pub fn target_slot(&self, offset: u32) -> Option<u32> {
        let plan = self.plan(self.module.parsed().function_at(offset)).ok()?;
        plan.targets().find_map(|(call, slot)| (call == offset).then_some(slot))
    }

    /// Takes a value from the probe with an id.
    pub fn observe(&self, id: u32, value: u64) {
        self.measures.counters.record(&self.observed.read().expect("no writer panics")[id as usize], value as i64);
    }
}

/// Where frames leave a function.
fn exits(flow: &Flow) -> impl Iterator<Item = Point> {
    flow.graph.edges().filter(|&edge| flow.graph.ends(edge).1 == Node::OUTSIDE).map(|edge| flow.points[edge.index()])
}

/// Where frames come back to the top of a loop.
fn back_edges(flow: &Flow) -> impl Iterator<Item = Point> {
    flow.loops.iter().map(|&header| Point { offset: flow.offset(header), when: When::BackEdge })
}
