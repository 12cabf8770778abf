//! Deciding which probes a function gets. The compilers only emit them.

mod meter;
mod plan;
mod sites;
mod slots;
#[cfg(test)]
mod tests;

use std::collections::hash_map::{Entry, HashMap};
use std::sync::{Arc, Mutex, OnceLock, RwLock};

use stoker_abi::Builtin;
use stoker_abi::probe::{Action, Point, Probes, When};
use stoker_cache::Key;
use stoker_counters::{Aggregation, By, Counters, SlotMap};
use stoker_module::flow::Flow;
use stoker_module::instr::Callee;
use stoker_module::{Module, Scratch};
use stoker_profile::Node;
use stoker_runtime::CodeKind;

pub(crate) use self::meter::uncharged;
pub(crate) use self::plan::Plan;
pub(crate) use self::sites::{Sites, has_sites};
use self::slots::Slots;
use crate::engine::EngineInner;
use crate::module::ModuleInner;
use crate::{Result, lock};

/// What one module's probes mean.
pub(crate) struct Instrumentation {
    /// For each defined function that has been compiled, if the engine is counting.
    plans: Box<[OnceLock<Box<Plan>>]>,
    pub slots: Slots,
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
}

impl Probed {
    pub const NONE: Self = Self { probes: None, is_repeatable: true };

    pub fn get(&self) -> &Probes {
        self.probes.as_deref().unwrap_or(Probes::NONE)
    }

    pub fn shared(self) -> Arc<Probes> {
        self.probes.unwrap_or_default()
    }
}

type List = Vec<(Point, Action)>;

impl Instrumentation {
    pub fn new(engine: &EngineInner, module: &Module) -> Option<Self> {
        let needed =
            engine.counting || engine.settings.metered || engine.config.deterministic || engine.counters.is_on();
        let planned = if engine.counting { module.defined_functions().len() } else { 0 };
        needed.then(|| Self {
            plans: (0..planned).map(|_| OnceLock::new()).collect(),
            slots: Slots::new(module),
            offered: Mutex::default(),
            requested: Mutex::default(),
            slot_map: SlotMap::new(),
            observed: RwLock::default(),
        })
    }

    /// The functions that have been compiled with a plan.
    pub fn plans(&self, module: &Module) -> impl Iterator<Item = (u32, &Plan)> {
        module.defined_functions().zip(&self.plans).filter_map(|(function, plan)| Some((function, &**plan.get()?)))
    }

    /// The probes for one compilation of a function.
    pub fn probes(&self, module: &ModuleInner, function: u32, kind: CodeKind) -> Result<Probed> {
        self.probes_in(module, function, function, kind)
    }

    fn probes_in(&self, module: &ModuleInner, function: u32, body: u32, kind: CodeKind) -> Result<Probed> {
        if !has_sites(&module.engine.0.counters, module.parsed()) {
            return self.choose(module, function, body, kind, false);
        }
        Ok(match lock(&self.offered).entry((function, body, kind)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(home) => home.insert(self.choose(module, function, body, kind, true)?).clone(),
        })
    }

    /// An inlined copy shares the slots of the function's own optimised code, unless a breakdown must tell them apart.
    pub fn inlined_probes(&self, module: &ModuleInner, function: u32, body: u32, kind: CodeKind) -> Result<Probed> {
        let by_body = module.engine.0.config.counters.breakdowns.iter().any(|breakdown| breakdown.by == By::Body);
        let own = match by_body {
            true => self.probes_in(module, function, body, kind)?,
            false => self.probes(module, function, CodeKind::Optimized)?,
        };
        // It has no frame, so it crosses no tiers.
        let is_needed = |action| !matches!(action, Action::Call(Builtin::CountCrossing, _));
        Ok(Probed { probes: Some(Arc::new(own.get().filtered(is_needed))), ..own })
    }

    fn choose(
        &self,
        module: &ModuleInner,
        function: u32,
        body: u32,
        kind: CodeKind,
        has_sites: bool,
    ) -> Result<Probed> {
        let (engine, parsed) = (&*module.engine.0, module.parsed());
        let config = &engine.config;
        let plan = engine.counting.then(|| self.plan(parsed, function)).transpose()?;
        let own_flow;
        let flow = match plan {
            Some(plan) => &plan.flow,
            None if engine.settings.metered || config.deterministic || has_sites => {
                own_flow = Flow::new(parsed, function, &mut Scratch::default())?;
                &own_flow
            }
            None => return Ok(Probed::NONE),
        };

        // Whatever can stop a frame on entry comes first, so that such a frame is in no count.
        let mut list = List::new();
        let entry = flow.points[0];
        if config.deterministic {
            list.push((entry, Action::Call(Builtin::EnterDepth, 0)));
            list.extend(exits(flow).map(|exit| (exit, Action::Call(Builtin::LeaveDepth, 0))));
        }
        if config.fuel {
            list.extend([entry].into_iter().chain(back_edges(flow)).map(|point| (point, Action::CheckFuel)));
        }
        if config.fuel || config.stacks {
            meter::charge(flow, &mut list);
        }
        if config.stacks {
            list.push((entry, Action::Call(Builtin::EnterContext, function)));
            list.extend(exits(flow).map(|exit| (exit, Action::Call(Builtin::LeaveContext, 0))));
        }
        if let Some(plan) = plan {
            plan.add_probes(&mut list);
        }
        if config.profile {
            let indirect = flow.calls.iter().filter(|call| !matches!(call.1, Callee::Direct(_)));
            list.extend(indirect.map(|&(offset, _)| (Point { offset, when: When::Calling }, Action::CountTarget)));
            list.extend(flow.casts.iter().map(|&offset| (Point { offset, when: When::Before }, Action::CountType)));
        }
        let sites = has_sites.then(|| Sites::new(module, function, body, kind)).flatten();
        let sites_are_at_home = sites.map_or(Ok(true), |sites| sites.offer(flow, &mut list))?;
        let is_repeatable = sites_are_at_home && plan.is_none_or(|plan| plan.is_at_home);
        Ok(Probed { probes: Some(Arc::new(Probes::new(list))), is_repeatable })
    }

    fn plan(&self, module: &Module, function: u32) -> Result<&Plan> {
        let home = &self.plans[(function - module.imported.functions) as usize];
        if let Some(plan) = home.get() {
            return Ok(plan);
        }
        let mut plan = Box::new(Plan::new(Flow::new(module, function, &mut Scratch::default())?));
        (plan.first_slot, plan.is_at_home) =
            self.slots.take(&mut self.slots.plan_home(module, function), plan.slots())?;
        Ok(home.get_or_init(|| plan))
    }

    pub fn observe(&self, counters: &Counters, id: u32, value: u64) {
        counters.record(&self.observed.read().expect("no writer panics")[id as usize], value as i64);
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
