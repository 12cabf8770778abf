//! Tests for what the profile has seen at a `br_table` or a cast. Where one fails, the general code follows.

use stoker_module::instr::Instr;
use stoker_module::{Cast, Repr, Test, TypeTest};

use super::build::Builder;
use super::{NodeId, Op, Terminator};
use crate::Decision;

/// A jump through a table takes four times the instructions of a test, and is harder to predict. So an arm is tested
/// first if it has this percentage of what is left.
const ARM_SHARE: u64 = 60;
const MAX_ARMS: usize = 2;
/// A table with fewer arms becomes tests in any case.
const MIN_TABLE: usize = 5;
/// The share of a cast's operands that a type must have.
const TYPE_SHARE: f64 = 0.8;

/// How often a guard is expected to go each way.
#[derive(Clone, Copy)]
pub(super) struct Odds {
    pub hits: u32,
    pub misses: u32,
}

impl Builder<'_, '_> {
    /// Ends the open node with a branch on `test`, which pushes a truth value and may read the top operand.
    pub(super) fn guard(&mut self, test: Op<'static>, [pass, fail]: [NodeId; 2], odds: Odds) {
        self.operands.fetch(1);
        self.operands.replace(self.operands.height(), [Repr::I32]);
        self.emit(test);
        let node = self.close_with_test(false);
        self.graph.connect(node, Terminator::Branch, &[pass, fail]);
        self.graph.weigh(node, &[odds.hits, odds.misses]);
    }

    /// Tests for the usual arms of the `br_table` in hand. `take` must end the open node with a jump to an arm.
    pub(super) fn test_usual_arms(&mut self, counts: &[u32], mut take: impl FnMut(&mut Self, u32)) {
        if !self.tactics.hot_arms || counts.len() < MIN_TABLE {
            return;
        }
        let mut left: u64 = counts.iter().copied().map(u64::from).sum();
        // The default stands for many operands, so no one comparison finds it.
        let mut arms: Vec<(u32, u32)> = (0..).zip(counts[..counts.len() - 1].iter().copied()).collect();
        arms.sort_by_key(|arm| std::cmp::Reverse(arm.1));
        for &(arm, count) in &arms[..MAX_ARMS] {
            if count == 0 || 100 * u64::from(count) < ARM_SHARE * left {
                break;
            }
            left -= u64::from(count);
            let (hit, miss, below) = (self.node(), self.node(), self.operands.height() - 1);
            self.guard(Op::Equals(arm), [hit, miss], Odds { hits: count, misses: left.try_into().unwrap_or(u32::MAX) });
            self.operands.reset(below, &[]);
            self.begin(hit);
            self.decide(Decision::HotArm(arm));
            take(self, arm);
            self.operands.restore(below, Repr::I32);
            self.begin(miss);
        }
    }

    /// The usual type at the cast in hand, whether it passes, and how often it was and was not seen.
    ///
    /// A cast to a final type is one comparison already.
    fn usual_type(&self, cast: Cast) -> Option<(u32, bool, Odds)> {
        let module = self.job.module;
        let reads_lineage = matches!(
            cast.test(module),
            Test::Kinds { .. } | Test::Type(TypeTest { is_func: false, depth: Some(_), .. })
        );
        let profile = self.current().profile.as_ref().filter(|_| self.tactics.hot_types && reads_lineage)?;
        let seen = profile.types(self.offset)?;
        let (ty, count) = (seen.hot(1, TYPE_SHARE)?, seen.ids[0].1);
        let others = (seen.samples() - u64::from(count)).try_into().unwrap_or(u32::MAX);
        Some((ty, cast.admits(module, ty)?, Odds { hits: count, misses: others }))
    }

    /// Emits a cast of the top operand: by `emit` with the outcome for its usual type if it has one, and by `emit` with
    /// none for the rest.
    pub(super) fn cast(&mut self, cast: Cast, emit: impl Fn(&mut Self, Option<bool>)) {
        let Some((ty, passes, odds)) = self.usual_type(cast) else { return emit(self, None) };
        let [hit, miss, join] = [(); 3].map(|()| self.node());
        let below = self.operands.height() - 1;
        if cast.may_be_null || cast.may_be_i31 {
            let object = self.node();
            self.guard(Op::IsObject, [object, miss], odds);
            self.begin(object);
        }
        self.guard(Op::HasType(ty), [hit, miss], odds);
        for (side, decision, outcome) in [(hit, Decision::TypeHit(ty), Some(passes)), (miss, Decision::TypeMiss, None)]
        {
            self.operands.restore(below, Repr::Ref);
            self.begin(side);
            self.decide(decision);
            emit(self, outcome);
            self.goto(join, self.operands.height(), 0);
        }
        self.begin(join);
    }

    /// Pushes a truth value that is known.
    pub(super) fn push_outcome(&mut self, outcome: bool) {
        self.operands.replace(self.operands.height(), [Repr::I32]);
        self.emit(Op::Instr(Instr::Const(Repr::I32, outcome.into())));
    }
}
