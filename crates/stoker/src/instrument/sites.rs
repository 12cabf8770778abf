//! Offering a function's sites to the debug counters.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use stoker_abi::Builtin;
use stoker_abi::probe::{Action, Point, When};
use stoker_counters::{Aggregation, Counters, Family, Kind, Location, Request, Site, Step};
use stoker_module::flow::Flow;
use stoker_module::instr::Callee;
use stoker_module::{Entity, Module, Opcode};
use stoker_policy::Topic;
use stoker_runtime::CodeKind;

use super::{Instrumentation, List, back_edges, exits};
use crate::error::{CompileError, Result};
use crate::families::{self, *};
use crate::key::key;
use crate::lock;
use crate::log::tier_name;

/// The instructions whose top operand is a size, each with the counters of its executions and of that size.
const SIZED: [(Opcode, Family, Family); 3] = [
    (Opcode::MemoryCopy, MEMORY_COPY, MEMORY_COPY_BYTES),
    (Opcode::MemoryFill, MEMORY_FILL, MEMORY_FILL_BYTES),
    (Opcode::MemoryGrow, MEMORY_GROW, MEMORY_GROW_PAGES),
];

/// Whether any site in a module could be selected.
pub(super) fn any_is_wanted(counters: &Counters, module: &Module) -> bool {
    let always =
        [ENTRY, YIELD_ENTRY, YIELD_EXIT, YIELD_BACK_EDGE, CALL_DIRECT, CALL_INDIRECT, CALL_HOST, CALL_CROSS_TIER];
    let sized = SIZED.iter().flat_map(|(_, executions, size)| [executions, size]);
    let guest = (!module.counters.is_empty()).then_some(&GUEST);
    always.iter().chain(sized).chain(guest).any(|family| counters.wants(family)) || wants_static_opcodes(counters)
}

fn wants_static_opcodes(counters: &Counters) -> bool {
    counters.may_select(Kind::Static, OPCODE.prefix(), OPCODE.fidelity())
}

fn count_compiled_opcodes(counters: &Counters, flow: &Flow) {
    let mut totals = BTreeMap::new();
    flow.instrs.iter().for_each(|instr| *totals.entry(instr.1).or_insert(0) += 1);
    for (opcode, total) in totals {
        let name = OPCODE.name(&[&opcode.mnemonic()]);
        counters.add(Kind::Static, name, OPCODE.fidelity(), total).expect("a family's name is well formed");
    }
}

/// Turns the sites of one function, in one compilation, into probes.
pub(crate) struct Sites<'a> {
    instrumentation: &'a Instrumentation,
    counters: &'a Counters,
    name: String,
    /// That name as a breakdown gives it, which may be with its module's.
    function: String,
    /// The function that it is inlined in, or else itself.
    body: String,
    kind: CodeKind,
    /// What is left of the slots that are reserved for the sites that are offered.
    reservation: Range<u32>,
    is_repeatable: bool,
    list: List,
}

impl<'a> Sites<'a> {
    /// `None` if the function is to get no counters.
    pub fn new(instrumentation: &'a Instrumentation, function: u32, body: u32, kind: CodeKind) -> Option<Self> {
        let (counters, parsed) = (&instrumentation.measures.counters, instrumentation.module.parsed());
        let is_own = kind == CodeKind::Optimized && function == body;
        let sites = Self {
            instrumentation,
            counters,
            name: parsed.function_name(function),
            function: instrumentation.module.label(function),
            body: instrumentation.module.label(body),
            kind,
            reservation: if is_own { instrumentation.slots.for_counters(function) } else { 0..0 },
            is_repeatable: true,
            list: List::new(),
        };
        (!counters.excludes(&sites.name)).then_some(sites)
    }

    /// Adds the probes of the sites that are on, and says whether another run would give them the same slots.
    pub(super) fn offer(mut self, flow: &Flow, list: &mut List) -> Result<bool> {
        let (parsed, name) = (self.instrumentation.module.parsed(), &self.name.clone());
        let before = |offset| Point { offset, when: When::Before };

        let entry = flow.points[0];
        self.count(entry, &[ENTRY, YIELD_ENTRY], name)?;
        if self.instrumentation.measures.tiers_up {
            self.crossing(entry)?;
        }
        let is_tail_call = |exit: &Point| flow.calls.binary_search_by_key(&exit.offset, |call| call.0).is_ok();
        exits(flow).filter(|exit| !is_tail_call(exit)).try_for_each(|exit| self.count(exit, &[YIELD_EXIT], name))?;
        back_edges(flow).try_for_each(|point| self.count(point, &[YIELD_BACK_EDGE], name))?;

        for &(offset, callee) in &flow.calls {
            match callee {
                Callee::Direct(callee) if let Some(counter) = parsed.counter(callee) => {
                    self.add_operand(before(offset), &GUEST, &families::guest(counter))?;
                }
                Callee::Direct(callee) if callee < parsed.imported.functions => {
                    let import = parsed.imports.iter().find(|import| import.entity == Entity::Func(callee));
                    self.count(before(offset), &[CALL_HOST], &import.expect("the function is imported").name)?;
                }
                Callee::Direct(_) => self.count(before(offset), &[CALL_DIRECT], "")?,
                _ => self.count(Point { offset, when: When::Calling }, &[CALL_INDIRECT], "")?,
            }
        }
        for &(offset, opcode) in &flow.instrs {
            if let Some((_, executions, size)) = SIZED.iter().find(|sized| sized.0 == opcode) {
                self.count(before(offset), &[*executions], "")?;
                self.add_operand(before(offset), size, size.template())?;
            }
        }
        if wants_static_opcodes(self.counters) {
            count_compiled_opcodes(self.counters, flow);
        }
        list.append(&mut self.list);
        Ok(self.is_repeatable)
    }

    /// The probe for one more site, if any of its counters is on. Sites that are alike share a slot.
    pub fn request(&self, offset: u32, requests: &[Request<'_>]) -> Result<Option<Action>> {
        let Some(aggregation) = self.aggregation(offset, Step::Constant, requests)? else { return Ok(None) };
        let deltas: Vec<_> = requests.iter().map(|request| (request.name, request.delta)).collect();
        let site = key(&[], (offset, &self.body, tier_name(self.kind), deltas));
        let slot = match lock(&self.instrumentation.requested).entry(site) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let slot = self.instrumentation.slots.take(&mut (0..0), 1)?.first;
                self.instrumentation.slot_map.bind(slot, aggregation);
                *new.insert(slot)
            }
        };
        Ok(Some(Action::Count(slot)))
    }

    /// Counts the passes of a point in one member of each of some families.
    fn count(&mut self, point: Point, families: &[Family], member: &str) -> Result<()> {
        let wanted = families.iter().filter(|family| self.counters.wants(family));
        let names: Vec<_> = wanted.map(|family| (family.name(&[member]), family.fidelity())).collect();
        let requests: Vec<_> = names.iter().map(|(name, fidelity)| Request::new(name, *fidelity)).collect();
        self.insert(point, Step::Constant, &requests, Action::Count)
    }

    fn crossing(&mut self, point: Point) -> Result<()> {
        let request =
            Request { static_delta: 0, ..Request::new(CALL_CROSS_TIER.template(), CALL_CROSS_TIER.fidelity()) };
        self.insert(point, Step::Constant, &[request], |slot| Action::Call(Builtin::CountCrossing, slot))
    }

    fn add_operand(&mut self, point: Point, family: &Family, name: &str) -> Result<()> {
        self.insert(point, Step::RunTime, &[Request::new(name, family.fidelity())], Action::AddOperand)
    }

    /// Offers a site to the counters. `None` if it needs no probe.
    fn aggregation(&self, offset: u32, step: Step, requests: &[Request<'_>]) -> Result<Option<Aggregation>> {
        let location = Location { function: &self.function, offset, body: &self.body, tier: tier_name(self.kind) };
        let site = &Site { location, step, requests };
        let offered = self.counters.site(site).map_err(|error| CompileError::Invalid(error.into()))?;
        Ok(offered.inspect(|aggregation| {
            let ordinal = aggregation.ordinal().unwrap_or_default();
            self.instrumentation.log.note(Topic::Counters, None, || format!("counter site {ordinal}: {site}"));
        }))
    }

    fn insert(&mut self, point: Point, step: Step, requests: &[Request<'_>], add: fn(u32) -> Action) -> Result<()> {
        let Some(aggregation) = self.aggregation(point.offset, step, requests)? else { return Ok(()) };
        let action = if aggregation.action() == stoker_counters::Action::Record {
            let mut observed = self.instrumentation.observed.write().expect("no writer panics");
            observed.push(aggregation);
            self.is_repeatable = false;
            Action::PassOperand(Builtin::Observe, observed.len() as u32 - 1)
        } else {
            let slot = self.instrumentation.slots.take(&mut self.reservation, 1)?;
            self.is_repeatable &= slot.is_repeatable;
            self.instrumentation.slot_map.bind(slot.first, aggregation);
            add(slot.first)
        };
        self.list.push((point, action));
        Ok(())
    }
}
