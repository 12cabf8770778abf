//! Answers the optimiser's questions, and counts and logs its decisions.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use stoker_abi::probe::{Action, Probes};
use stoker_counters::Request as Counter;
use stoker_optimizer::{Advisor, Decision, Misses, Reason, Tactics};
use stoker_policy::{Request, Topic};
use stoker_profile::MethodProfile;

use super::compile::kind_of;
use super::{Jit, listing};
use crate::families::{
    GUARD_ARM, GUARD_HIT, GUARD_MISS, GUARD_TYPE_HIT, GUARD_TYPE_MISS, INLINE_ACCEPTED, INLINE_REFUSED, IR,
};
use crate::instrument::{Probed, Sites};

/// The engine's side of one compilation.
pub(super) struct Consultation<'a> {
    jit: &'a Jit,
    request: Request,
    profiles: HashMap<u32, Option<Arc<MethodProfile>>>,
    probes: HashMap<u32, Result<Arc<Probes>, Reason>>,
}

impl<'a> Consultation<'a> {
    pub fn new(jit: &'a Jit, request: Request) -> Self {
        Self { jit, request, profiles: HashMap::new(), probes: HashMap::new() }
    }

    /// The probe for some counters at an offset, if any of them is on. Running out of slots costs only the count.
    fn count(&self, offset: u32, counters: &[Counter<'_>]) -> Option<Action> {
        let function = self.jit.module.parsed().function_at(offset);
        let sites = Sites::new(&self.jit.instrumentation, function, self.request.method.index, kind_of(self.request))?;
        sites.request(offset, counters).ok()?
    }
}

impl Advisor for Consultation<'_> {
    fn tactics(&self) -> Tactics {
        let mut tactics = self.jit.pipeline.tactics(self.request.level);
        tactics.count_misses &= !self.jit.missed_guards.keep_missing(self.request.method.index);
        tactics
    }

    fn misses(&self, offset: u32) -> Option<Misses> {
        self.jit.missed_guards.at(self.request.method.index, offset)
    }

    fn optimized(&mut self, ir: &dyn Display) {
        if self.jit.module.options(self.request.method.index).prints_ir() {
            listing::print(self.jit.pipeline.log(), self.request.method, "IR", kind_of(self.request), &ir.to_string());
        }
    }

    /// What this run, or failing that an earlier one, has seen of a function.
    fn profile(&mut self, function: u32) -> Option<Arc<MethodProfile>> {
        let find = || {
            let live = self.jit.method_profiles.snapshot(self.jit.module.code(), function);
            live.or_else(|| self.jit.cache.as_ref()?.profile(function)).map(Arc::new)
        };
        self.profiles.entry(function).or_insert_with(find).clone()
    }

    fn probes(&mut self, callee: u32) -> Result<Arc<Probes>, Reason> {
        let choose = || {
            if self.jit.module.options(callee).is_excluded() {
                return Err(Reason::Excluded);
            }
            let probes =
                self.jit.instrumentation.inlined_probes(callee, self.request.method.index, kind_of(self.request));
            probes.map(Probed::shared).or(Err(Reason::Invalid))
        };
        self.probes.entry(callee).or_insert_with(choose).clone()
    }

    fn decided(&mut self, offset: u32, decision: Decision) -> Option<Action> {
        let (pipeline, name) = (&self.jit.pipeline, |function| self.jit.module.parsed().function_name(function));
        pipeline.log().note(Topic::Inline, Some(self.request.method), || match decision {
            Decision::Inlined(callee) => format!("inlined {} at {offset}", name(callee)),
            Decision::NotInlined(callee, why) => format!("not inlined {} at {offset}: {}", name(callee), why.name()),
            Decision::GuardHit(callee) => format!("guard for {} at {offset}", name(callee)),
            Decision::GuardMiss => format!("general call after the guards at {offset}"),
            Decision::TypeHit(ty) => format!("guard for type {ty} at {offset}"),
            Decision::TypeMiss => format!("general cast after the guard at {offset}"),
            Decision::HotArm(arm) => format!("test for arm {arm} at {offset}"),
        });
        let (family, part) = match decision {
            Decision::Inlined(_) => (INLINE_ACCEPTED, ""),
            Decision::NotInlined(_, why) => (INLINE_REFUSED, why.name()),
            Decision::GuardHit(_) => (GUARD_HIT, ""),
            Decision::GuardMiss => (GUARD_MISS, ""),
            Decision::TypeHit(_) => (GUARD_TYPE_HIT, ""),
            Decision::TypeMiss => (GUARD_TYPE_MISS, ""),
            Decision::HotArm(_) => (GUARD_ARM, ""),
        };
        let name = pipeline.measures.counters.wants(&family).then(|| family.name(&[part]))?;
        self.count(offset, &[Counter::new(&name, family.fidelity())])
    }

    fn count_ir(&mut self, offset: u32, opcodes: &[(String, u32)]) -> Option<u32> {
        let named: Vec<_> = opcodes.iter().map(|(opcode, count)| (IR.name(&[opcode]), i64::from(*count))).collect();
        let counters: Vec<_> = named
            .iter()
            .map(|&(ref name, delta)| Counter { name, fidelity: IR.fidelity(), delta, static_delta: delta })
            .collect();
        match self.count(offset, &counters)? {
            Action::Count(slot) => Some(slot),
            _ => None,
        }
    }
}
