//! Calls, and guards on the targets of indirect ones.
//!
//! ```text
//!  find ─▶ is it f? ─no─▶ is it g? ─no─▶ check, call through the reference ─┐
//!             └─▶ f's body   └─▶ call g ────────────────────────────────────┴─▶ results
//! ```
//!
//! A guard compares the reference with the address of this instance's own for the function. So it stays right whatever
//! happens to the table, and the same function of another instance is a miss.
//!
//! If the module's segments put each target at one place in the table, a guard tests for that index, and then that the
//! element there is still the function. A hit then needs no check of bounds, and no load that waits for the index.

use smallvec::SmallVec;
use stoker_abi::probe::When;
use stoker_module::instr::{BlockType, Callee, Instr};
use stoker_module::{Repr, ValType};

use super::build::Builder;
use super::guards::Odds;
use super::{Op, Terminator};
use crate::Decision;

/// A call gets one guard if that covers this percentage of its executions, and more if together they cover the second.
const COVERAGE: (u64, u64) = (70, 90);
/// Each target after the first must have this percentage to itself.
const LATER_SHARE: u64 = 5;
const MAX_GUARDS: usize = 3;
/// A guard takes as long to compile as a callee of about this many bytes.
const GUARD_SIZE: u32 = 20;

impl Builder<'_, '_> {
    pub(super) fn call(&mut self, callee: Callee) {
        let (module, ty) = (self.job.module, callee.type_index(self.job.module));
        match callee {
            Callee::Direct(function) if module.counter(function).is_some() => self.discard(),
            Callee::Direct(function) => {
                let count = self.current().profile.as_ref().and_then(|profile| profile.location(self.offset));
                self.call_directly(function, count);
            }
            _ => {
                let guesses = self.guess(ty);
                if guesses.is_empty() {
                    if self.tactics.guards && self.seen_targets() == 0 {
                        self.count_cold_call();
                    }
                    self.find(callee);
                    self.call_through(callee);
                } else {
                    self.call_guarded(callee, &guesses);
                }
            }
        }
    }

    pub(super) fn tail_call(&mut self, callee: Callee) {
        let is_direct = matches!(callee, Callee::Direct(_));
        if !is_direct {
            self.find(callee);
            self.check(callee);
        }
        self.probes(self.offset, When::Leaving);
        self.emit(Op::TailCall(callee));
        self.stop(Terminator::TailCall, self.signature(callee).0.len() + usize::from(!is_direct));
    }

    fn signature(&self, callee: Callee) -> (&[ValType], &[ValType]) {
        let ty = &self.job.module.types[callee.type_index(self.job.module) as usize];
        (ty.params(), ty.results())
    }

    fn call_directly(&mut self, function: u32, count: Option<u32>) {
        if !self.inline(function, count) {
            self.emit_call(Callee::Direct(function), 0);
        }
    }

    /// How many calls the profile has seen at the indirect one in hand.
    fn seen_targets(&self) -> u64 {
        self.current()
            .profile
            .as_ref()
            .and_then(|profile| profile.targets(self.offset))
            .map_or(0, |seen| seen.samples())
    }

    /// Counts the call in hand, unless one in the same node is counted already.
    pub(super) fn count_cold_call(&mut self) {
        if self.tactics.count_cold_calls && self.counted_node != self.open {
            self.counted_node = self.open;
            self.emit(Op::ColdCall);
        }
    }

    /// `extra` is how many operands lie above the arguments.
    fn emit_call(&mut self, callee: Callee, extra: usize) {
        let ty = &self.job.module.types[callee.type_index(self.job.module) as usize];
        let base = self.operands.height() - ty.params().len() - extra;
        self.operands.replace(base, ty.results().iter().map(|result| result.repr()));
        self.emit_throwing(Op::Call(callee));
    }

    pub(super) fn discard(&mut self) {
        self.operands.replace(self.operands.height() - 1, []);
        self.emit(Op::Instr(Instr::Drop));
    }

    /// Leaves the reference to be called on top of the arguments.
    fn find(&mut self, callee: Callee) {
        if let Callee::Indirect { table, .. } = callee {
            self.operands.replace(self.operands.height() - 1, [Repr::Ref]);
            self.emit(Op::Element(table));
        }
    }

    fn check(&mut self, callee: Callee) {
        self.operands.fetch(1);
        self.emit(Op::CheckCallee(callee));
        self.probes(self.offset, When::Calling);
    }

    fn call_through(&mut self, callee: Callee) {
        self.check(callee);
        self.emit_call(callee, 1);
    }

    /// The table of a call, and where each of its guesses is to be found there, if all have one place.
    fn places(&self, callee: Callee, guesses: &[Guess]) -> Option<(u32, SmallVec<[u32; 2]>)> {
        let (module, Callee::Indirect { table, .. }) = (self.job.module, callee) else { return None };
        Some((table, guesses.iter().map(|guess| module.place_in_table(table, guess.function)).collect::<Option<_>>()?))
    }

    fn call_guarded(&mut self, callee: Callee, guesses: &[Guess]) {
        let (module, ty) = (self.job.module, callee.type_index(self.job.module));
        let params = module.types[ty as usize].params();
        let (base, places) = (self.operands.height() - 1 - params.len(), self.places(callee, guesses));
        if places.is_none() {
            self.find(callee);
        }
        self.begin_block_above(base, BlockType::Func(ty));
        for (rank, &Guess { function, count, odds }) in guesses.iter().enumerate() {
            let (hit, miss) = (self.node(), self.node());
            if let Some((table, ref indices)) = places {
                let (index, selected) = (indices[rank], self.node());
                self.guard(Op::Equals(index), [selected, miss], odds);
                self.begin(selected);
                self.guard(Op::Holds { table, index, function }, [hit, miss], Odds { hits: 1, misses: 0 });
                self.begin(hit);
                self.discard();
                self.operands.replace(self.operands.height(), [Repr::Ref]);
                self.emit(Op::Reference(function));
            } else {
                self.guard(Op::Refers(function), [hit, miss], odds);
                self.begin(hit);
            }
            self.probes(self.offset, When::Calling);
            self.decide(Decision::GuardHit(function));
            self.discard();
            self.call_directly(function, count);
            if self.is_reachable() {
                self.jump(0);
            }

            self.operands.reset(base, params);
            self.operands.restore(base + params.len(), if places.is_some() { Repr::I32 } else { Repr::Ref });
            self.begin(miss);
        }
        if places.is_some() {
            self.find(callee);
        }
        self.decide(Decision::GuardMiss);
        if self.tactics.count_misses {
            self.operands.fetch(1);
            self.emit(Op::Missed(self.offset));
        } else if self.seen_targets() <= guesses.iter().filter_map(|guess| guess.count).map(u64::from).sum() {
            self.count_cold_call();
        }
        self.call_through(callee);
        self.end();
    }

    /// The targets to test for at the call in hand, by the profile or else by the module's hints.
    fn guess(&self, ty: u32) -> SmallVec<[Guess; 2]> {
        let (module, here) = (self.job.module, self.current());
        let seen = here.profile.as_ref().and_then(|profile| profile.targets(self.offset));
        let (mut targets, total) = match &seen {
            _ if !self.tactics.guards => return SmallVec::new(),
            Some(seen) => (seen.ids.clone(), seen.samples()),
            None => {
                let hints = module.target_hints(here.function).iter().filter(|hint| hint.offset == self.offset);
                (hints.map(|hint| (hint.function, hint.percent.into())).collect(), 100)
            }
        };
        let fits =
            |function| module.defined_functions().contains(&function) && module.functions[function as usize] == ty;
        targets.retain(|&(function, count)| fits(function) && (seen.is_none() || self.pays(count, GUARD_SIZE)));
        targets.sort_by_key(|target| std::cmp::Reverse(target.1));

        let share = |rank: usize| targets.get(rank).map_or(0, |target| 100 * u64::from(target.1) / total.max(1));
        let covers =
            |&guards: &usize| (0..guards).map(share).sum::<u64>() >= COVERAGE.1 && share(guards - 1) >= LATER_SHARE;
        let guards = (2..=MAX_GUARDS).find(covers).unwrap_or(usize::from(share(0) >= COVERAGE.0));
        let mut rest = u32::try_from(total).unwrap_or(u32::MAX);
        let guess = |&(function, count): &(u32, u32)| {
            rest = rest.saturating_sub(count);
            Guess { function, count: seen.is_some().then_some(count), odds: Odds { hits: count, misses: rest } }
        };
        let mut guesses: SmallVec<[Guess; 2]> = targets[..guards].iter().map(guess).collect();

        // The misses say what else is called, but not how often beside the hits. So no way is taken to be rare.
        if let Some(misses) = self.advisor.misses(self.offset).filter(|_| guards > 0) {
            let is_new = |&function: &u32| fits(function) && guesses.iter().all(|guess| guess.function != function);
            if let Some(function) = misses.usual_target.filter(is_new) {
                guesses.insert(0, Guess { function, ..guesses[0] });
            }
            guesses.iter_mut().for_each(|guess| guess.odds = Odds { hits: 1, misses: 1 });
        }
        guesses
    }
}

#[derive(Clone, Copy)]
struct Guess {
    function: u32,
    /// How often the profile saw it called.
    count: Option<u32>,
    odds: Odds,
}
