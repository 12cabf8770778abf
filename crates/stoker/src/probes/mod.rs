//! Deciding which probes a function gets. The compilers only emit them.

mod meter;
mod sites;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{OnceLock, RwLock};

use stoker_counters::{Aggregation, Counters, SlotMap};
use stoker_module::flow::Flow;
use stoker_module::instr::Callee;
use stoker_module::layout::ContextLayout;
use stoker_module::probe::{Action, Point, Probes, When};
use stoker_module::{Builtin, Module, Scratch};
use stoker_profile::{Node, ProbePlan};

pub(crate) use self::meter::uncharged;
use crate::engine::{Compiler, EngineInner};
use crate::module::ModuleInner;
use crate::{Error, ErrorKind, Result};

/// What one module's probes mean.
pub(crate) struct Instrumentation {
    /// For each defined function that has been compiled, if the engine is counting.
    plans: Box<[OnceLock<Box<Plan>>]>,
    /// How many slots each instance has. They are address space until they are used.
    pub capacity: u32,
    next_slot: AtomicU32,
    /// The slots that feed debug counters.
    pub slot_map: SlotMap,
    /// The sites that pass each value to a histogram, by id.
    observed: RwLock<Vec<Aggregation>>,
}

/// How a function is counted. Its code in every tier adds to the same slots, so a frame can change tier at any time.
pub(crate) struct Plan {
    pub flow: Flow,
    pub edges: ProbePlan,
    /// The slot of the first probed edge. The rest follow.
    pub first_slot: u32,
}

type List = Vec<(Point, Action)>;

impl Instrumentation {
    pub fn new(engine: &EngineInner, module: &Module) -> Option<Self> {
        let needed =
            engine.counting || engine.settings.metered || engine.config.deterministic || engine.counters.is_on();
        let planned = if engine.counting { module.defined_functions().len() } else { 0 };
        needed.then(|| Self {
            plans: (0..planned).map(|_| OnceLock::new()).collect(),
            // A plan needs less than a slot for each byte. Counters need more at each compilation.
            capacity: (64 * module.bytes().len()).min(ContextLayout::MAX_SLOTS as usize) as u32,
            next_slot: AtomicU32::new(0),
            slot_map: SlotMap::new(),
            observed: RwLock::default(),
        })
    }

    /// The functions that have been compiled with a plan.
    pub fn plans(&self, module: &Module) -> impl Iterator<Item = (u32, &Plan)> {
        module.defined_functions().zip(&self.plans).filter_map(|(function, plan)| Some((function, &**plan.get()?)))
    }

    /// The probes for one compilation of a function.
    pub fn probes(&self, module: &ModuleInner, function: u32, compiler: Compiler) -> Result<Cow<'_, Probes>> {
        let (engine, parsed) = (&*module.engine.0, module.parsed());
        let config = &engine.config;
        let plan = engine.counting.then(|| self.plan(parsed, function)).transpose()?;
        let has_sites = sites::wanted(&engine.counters, parsed);
        let own_flow;
        let flow = match plan {
            Some(plan) => &plan.flow,
            None if engine.settings.metered || config.deterministic || has_sites => {
                own_flow = Flow::new(parsed, function, &mut Scratch::default())?;
                &own_flow
            }
            None => return Ok(Cow::Borrowed(Probes::NONE)),
        };

        // Whatever can stop a frame on entry comes first, so that such a frame is in no count.
        let mut list = List::new();
        let entry = flow.points[0];
        if config.deterministic {
            list.push((entry, Action::Hook(Builtin::EnterDepth, 0)));
            list.extend(exits(flow).map(|exit| (exit, Action::Hook(Builtin::LeaveDepth, 0))));
        }
        if config.fuel {
            list.extend([entry].into_iter().chain(back_edges(flow)).map(|point| (point, Action::CheckFuel)));
        }
        if engine.settings.metered {
            meter::charge(flow, &mut list);
        }
        if config.stacks {
            list.push((entry, Action::Hook(Builtin::EnterContext, function)));
            list.extend(exits(flow).map(|exit| (exit, Action::Hook(Builtin::LeaveContext, 0))));
        }
        if let Some(plan) = plan {
            let slots = plan.edges.probed().iter().zip(plan.first_slot..);
            list.extend(slots.map(|(edge, slot)| (flow.points[edge.index()], Action::Count(slot))));
        }
        if config.profile {
            let indirect = flow.calls.iter().filter(|call| !matches!(call.1, Callee::Direct(_)));
            list.extend(indirect.map(|&(offset, _)| (Point { offset, when: When::Calling }, Action::CountTarget)));
        }
        if has_sites {
            sites::offer(self, module, function, compiler, flow, &mut list)?;
        }
        Ok(Cow::Owned(Probes::new(list)))
    }

    fn plan(&self, module: &Module, function: u32) -> Result<&Plan> {
        let home = &self.plans[(function - module.imported.functions) as usize];
        if let Some(plan) = home.get() {
            return Ok(plan);
        }
        let flow = Flow::new(module, function, &mut Scratch::default())?;
        let edges = ProbePlan::new(&flow.graph);
        let first_slot = self.allocate(edges.probed().len() as u32)?;
        Ok(home.get_or_init(|| Box::new(Plan { flow, edges, first_slot })))
    }

    fn allocate(&self, slots: u32) -> Result<u32> {
        let fits = |next: u32| next.checked_add(slots).filter(|&end| end <= self.capacity);
        let full =
            |_| Error::new(ErrorKind::Resource, format!("the module needs over {} counter slots", self.capacity));
        self.next_slot.fetch_update(Relaxed, Relaxed, fits).map_err(full)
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
