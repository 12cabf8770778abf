//! Answers the optimiser's questions, and counts and logs its decisions.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use stoker_abi::probe::{Action, Probes};
use stoker_counters::Request as Counter;
use stoker_optimizer::{Advisor, Decision, Misses, Reason, Tactics};
use stoker_policy::{Level, Request, Topic};
use stoker_profile::MethodProfile;
use stoker_runtime::CodeKind;

use crate::engine::EngineInner;
use crate::families::{
    GUARD_ARM, GUARD_HIT, GUARD_MISS, GUARD_TYPE_HIT, GUARD_TYPE_MISS, INLINE_ACCEPTED, INLINE_REFUSED, IR,
};
use crate::module::ModuleInner;
use crate::probes::{Probed, Sites};

/// At the warm level, a callee may have only this fraction of the usual size.
const WARM_DIVISOR: u32 = 8;

impl EngineInner {
    /// What the optimiser is to try.
    pub fn tactics(&self, level: Level) -> Tactics {
        let wanted = self.adaptive.options.optimizations();
        Tactics {
            layout: wanted.layout,
            guards: wanted.guards,
            count_misses: wanted.recompile,
            hot_types: wanted.hot_types,
            hot_arms: wanted.hot_arms,
            relax_branches: wanted.tighten,
            thread_jumps: wanted.thread_jumps,
            inline_size: if level == Level::Warm { wanted.inline_size / WARM_DIVISOR } else { wanted.inline_size },
            inline_share: wanted.inline_share,
            count_ir: self.counters.wants(&IR),
        }
    }
}

/// The engine's side of one compilation.
pub(crate) struct Consultation<'a> {
    module: &'a ModuleInner,
    request: Request,
    kind: CodeKind,
    profiles: HashMap<u32, Option<Arc<MethodProfile>>>,
    probes: HashMap<u32, Result<Arc<Probes>, Reason>>,
}

impl<'a> Consultation<'a> {
    pub fn new(module: &'a ModuleInner, request: Request, kind: CodeKind) -> Self {
        Self { module, request, kind, profiles: HashMap::new(), probes: HashMap::new() }
    }

    /// The probe for some counters at an offset, if any of them is on. Running out of slots costs only the count.
    fn count(&self, offset: u32, counters: &[Counter<'_>]) -> Option<Action> {
        let function = self.module.parsed().function_at(offset);
        let mut sites = Sites::new(self.module, function, self.request.method.index, self.kind)?;
        sites.request(offset, counters).ok()?
    }
}

impl Advisor for Consultation<'_> {
    fn tactics(&self) -> Tactics {
        let tactics = self.module.engine.0.tactics(self.request.level);
        Tactics { count_misses: tactics.count_misses && !self.module.has_missed(self.request.method.index), ..tactics }
    }

    fn misses(&self, offset: u32) -> Option<Misses> {
        self.module.misses_at(self.request.method.index, offset)
    }

    fn optimized(&mut self, ir: &dyn Display) {
        let function = self.request.method.index;
        if self.module.options(function).prints_ir() {
            self.module.print(function, "IR", self.kind, &ir.to_string());
        }
    }

    fn profile(&mut self, function: u32) -> Option<Arc<MethodProfile>> {
        self.profiles.entry(function).or_insert_with(|| self.module.method_profile(function).map(Arc::new)).clone()
    }

    fn probes(&mut self, callee: u32) -> Result<Arc<Probes>, Reason> {
        let choose = || match self.module.is_excluded(callee) {
            true => Err(Reason::Excluded),
            false => self
                .module
                .inlined_probes(callee, self.request.method.index, self.kind)
                .map(Probed::shared)
                .or(Err(Reason::Invalid)),
        };
        self.probes.entry(callee).or_insert_with(choose).clone()
    }

    fn decided(&mut self, offset: u32, decision: Decision) -> Option<Action> {
        let (engine, name) = (&self.module.engine.0, |function| self.module.parsed().function_name(function));
        engine.adaptive.note(Topic::Inline, Some(self.request.method), || match decision {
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
        let name = engine.counters.wants(&family).then(|| family.name(&[part]))?;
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
