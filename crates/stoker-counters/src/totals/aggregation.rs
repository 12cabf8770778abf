//! What one slot means: the counters it feeds, and by how much.

use std::sync::Arc;

use crate::sites::site::Step;
use crate::totals::histogram::Bucket;
use crate::totals::registry::{CounterId, Registry};

/// One counter that a hit feeds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Term {
    pub counter: CounterId,
    pub weight: i64,
    pub bucketed: bool,
}

impl Term {
    /// Adds `hits` hits, each with a delta of `value` times the weight.
    pub fn add(self, registry: &mut Registry, value: i64, hits: u64, granularity: u32) {
        let Some(counter) = registry.get_mut(self.counter) else { return };
        let delta = i128::from(value) * i128::from(self.weight);
        counter.own = counter.own.saturating_add(delta.saturating_mul(hits.into()));
        if self.bucketed && hits > 0 {
            let bucket = Bucket::of(value.saturating_mul(self.weight), granularity);
            let count = counter.buckets.entry(bucket).or_default();
            *count = count.saturating_add(hits.into());
        }
    }
}

/// What generated code must do each time it passes a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Add 1 to a slot.
    AddOne,
    /// Add the run-time value to a slot, wrapping at 64 bits.
    AddValue,
    /// Pass the run-time value to [`Counters::record`](crate::Counters::record), *instead* of adding it to a slot. A
    /// histogram needs each value, where a slot keeps only their sum.
    Record,
}

/// The meaning of one inserted site: every counter that it feeds, each with a weight.
///
/// Emit its [`action`](Self::action), and [`bind`](crate::SlotMap::bind) it to the slot that the code adds to. It has
/// meaning only to the [`Counters`](crate::Counters) that made it. Clones are cheap.
#[derive(Clone, Debug)]
#[must_use = "a site counts nothing until its aggregation is bound to a slot"]
pub struct Aggregation {
    terms: Arc<[Term]>,
    action: Action,
    ordinal: Option<u64>,
}

impl Aggregation {
    /// `None` if the terms add nothing, so that the site needs no code.
    pub(crate) fn new(mut terms: Vec<Term>, step: Step, ordinal: Option<u64>) -> Option<Self> {
        // Siblings share their ancestors' breakdowns, and a block may name an opcode many times. Bucketed terms stay
        // apart, since each is a hit of its own.
        terms.sort_unstable_by_key(|term| (term.counter, term.bucketed));
        terms.dedup_by(|term, kept| {
            if term.counter != kept.counter || term.bucketed {
                return false;
            }
            let Some(sum) = kept.weight.checked_add(term.weight) else { return false };
            kept.weight = sum;
            true
        });
        terms.retain(|term| term.weight != 0 || term.bucketed);
        let action = match step {
            Step::Constant => Action::AddOne,
            Step::RunTime if terms.iter().any(|term| term.bucketed) => Action::Record,
            Step::RunTime => Action::AddValue,
        };
        (!terms.is_empty()).then(|| Self { terms: terms.into(), action, ordinal })
    }

    /// What the generated code must do.
    pub fn action(&self) -> Action {
        self.action
    }

    /// Which insertion this was, from 1: the least site limit that lets it in. Log it with the [`Site`](crate::Site) to
    /// support bisection. `None` if it was loaded from a relocation, which inserts nothing.
    pub fn ordinal(&self) -> Option<u64> {
        self.ordinal
    }

    pub(crate) fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// Distributes the amount by which a slot has grown, modulo 2^64.
    pub(crate) fn harvest(&self, registry: &mut Registry, growth: u64, granularity: u32) {
        for &term in self.terms() {
            match self.action {
                Action::AddOne => term.add(registry, 1, growth, granularity),
                // A sum of values may be negative, and says nothing about their buckets.
                Action::AddValue | Action::Record => {
                    Term { bucketed: false, ..term }.add(registry, growth.cast_signed(), 1, granularity);
                }
            }
        }
    }
}
