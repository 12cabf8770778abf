//! The profile that guides a compiler: one dense block of integers for each method.
//!
//! Running code updates the block without synchronisation, and its counts stop at the top of their range. So they are
//! close, not exact, and a reader must not expect two sums to agree.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use crate::{Layout, RANKED_IDS, SiteKind};

/// A [faded](MethodProfile::fade_into) profile is this many times fainter, and has at most so many events.
const FADE: u32 = 4;
const MAX_FADED_EVENTS: u64 = 25_000;

/// Adds one to a slot, as generated code should.
#[inline]
pub fn bump(slot: &AtomicU32) {
    slot.store(slot.load(Relaxed).saturating_add(1), Relaxed);
}

/// Counts an id at the [`Targets`](SiteKind::Targets) or [`Types`](SiteKind::Types) site that `slots` begins with.
/// `None` stands for something that has no id, and is counted with the overflow.
#[inline]
pub fn record_id(slots: &[AtomicU32], id: Option<u32>) {
    let (pairs, rest) = slots.split_at(2 * RANKED_IDS);
    // A pair is free while its count is zero, so every id is a valid one.
    let fits = |pair: &&[AtomicU32]| pair[1].load(Relaxed) == 0 || Some(pair[0].load(Relaxed)) == id;
    match id.zip(pairs.chunks(2).find(fits)) {
        Some((id, pair)) => {
            pair[0].store(id, Relaxed);
            bump(&pair[1]);
        }
        None => bump(&rest[0]),
    }
}

/// Counts a null at the [`Types`](SiteKind::Types) site that `slots` begins with.
#[inline]
pub fn record_null(slots: &[AtomicU32]) {
    bump(&slots[2 * RANKED_IDS + 1]);
}

/// A method's counts at one moment. A query gives `None` if there is no such site, which is not the same as zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MethodProfile {
    layout: Layout,
    counts: Vec<u32>,
}

/// How often a branch went each way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct BranchCounts {
    pub taken: u32,
    pub not_taken: u32,
}

/// The targets or the types that one site saw.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IdProfile {
    /// Those that it told apart, each with its count, the most frequent first.
    pub ids: Vec<(u32, u32)>,
    /// How often it saw any other.
    pub others: u32,
    /// How often it saw null.
    pub nulls: u32,
}

impl MethodProfile {
    /// Copies the slots that running code is updating. Any that are missing count as zero.
    pub fn snapshot(layout: &Layout, slots: &[AtomicU32]) -> Self {
        Self::from_counts(layout.clone(), slots.iter().map(|slot| slot.load(Relaxed)))
    }

    /// A profile from the value of each slot in turn. Any that are missing count as zero.
    pub fn from_counts(layout: Layout, counts: impl IntoIterator<Item = u32>) -> Self {
        Self { counts: counts.into_iter().chain(std::iter::repeat(0)).take(layout.slots() as usize).collect(), layout }
    }

    /// Begins a new profile with a faint copy of this one, so that what the method did before is not forgotten at once, and
    /// what it does now soon outweighs that. Slots with another layout are left as they are.
    pub fn fade_into(&self, layout: &Layout, slots: &[AtomicU32]) {
        if self.layout != *layout {
            return;
        }
        let divisor = u32::try_from(self.events() / MAX_FADED_EVENTS).unwrap_or(u32::MAX).max(FADE);
        slots.iter().zip(&self.counts).for_each(|(slot, count)| slot.store(count / divisor, Relaxed));
        for (_, site) in layout.sites().filter(|site| matches!(site.0, SiteKind::Targets | SiteKind::Types)) {
            let ids = slots.iter().zip(&self.counts).skip(site.start).step_by(2).take(RANKED_IDS);
            ids.for_each(|(slot, &id)| slot.store(id, Relaxed));
        }
    }

    fn site(&self, offset: u32, wanted: fn(SiteKind) -> bool) -> Option<&[u32]> {
        self.counts.get(self.layout.find(offset, wanted)?)
    }

    /// How often the method was entered.
    pub fn entries(&self) -> u32 {
        self.counts.get(Layout::ENTRY_SLOT as usize).copied().unwrap_or(0)
    }

    /// How often the method was entered or passed any of its sites: a measure of the work that the profile covers.
    pub fn events(&self) -> u64 {
        let passes = |(kind, slots)| match (kind, self.counts.get(slots)) {
            (SiteKind::Targets | SiteKind::Types, Some(counts)) => IdProfile::new(counts).samples(),
            (_, counts) => counts.into_iter().flatten().copied().map(u64::from).sum(),
        };
        u64::from(self.entries()) + self.layout.sites().map(passes).sum::<u64>()
    }

    /// How often a location was executed.
    pub fn location(&self, offset: u32) -> Option<u32> {
        Some(self.site(offset, |kind| kind == SiteKind::Location)?[0])
    }

    /// The counts of a branch or a jump.
    pub fn branch(&self, offset: u32) -> Option<BranchCounts> {
        let counts = self.site(offset, |kind| matches!(kind, SiteKind::Branch | SiteKind::Jump))?;
        Some(BranchCounts { taken: counts[0], not_taken: counts.get(1).copied().unwrap_or(0) })
    }

    /// The share of its executions in which a branch was taken, if it had any.
    pub fn probability(&self, offset: u32) -> Option<f64> {
        let BranchCounts { taken, not_taken } = self.branch(offset)?;
        (taken | not_taken != 0).then(|| f64::from(taken) / (f64::from(taken) + f64::from(not_taken)))
    }

    /// The count of each arm of a switch.
    pub fn switch(&self, offset: u32) -> Option<&[u32]> {
        self.site(offset, |kind| matches!(kind, SiteKind::Switch(_)))
    }

    /// What a call site called.
    pub fn targets(&self, offset: u32) -> Option<IdProfile> {
        self.site(offset, |kind| kind == SiteKind::Targets).map(IdProfile::new)
    }

    /// What a cast or a type test saw.
    pub fn types(&self, offset: u32) -> Option<IdProfile> {
        self.site(offset, |kind| kind == SiteKind::Types).map(IdProfile::new)
    }

    /// A call site's usual target: one with at least `min_share` of at least `min_samples` calls.
    pub fn hot_target(&self, offset: u32, min_samples: u64, min_share: f64) -> Option<u32> {
        self.targets(offset)?.hot(min_samples, min_share)
    }
}

impl IdProfile {
    fn new(slots: &[u32]) -> Self {
        let (pairs, rest) = slots.split_at(2 * RANKED_IDS);
        let mut ids: Vec<_> = pairs.chunks(2).map(|pair| (pair[0], pair[1])).filter(|pair| pair.1 != 0).collect();
        ids.sort_by_key(|pair| std::cmp::Reverse(pair.1));
        Self { ids, others: rest[0], nulls: rest.get(1).copied().unwrap_or(0) }
    }

    /// How often the site ran.
    pub fn samples(&self) -> u64 {
        self.ids.iter().map(|pair| pair.1).chain([self.others, self.nulls]).map(u64::from).sum()
    }

    /// The most frequent id, if it has at least `min_share` of at least `min_samples`.
    pub fn hot(&self, min_samples: u64, min_share: f64) -> Option<u32> {
        let (&(id, count), samples) = (self.ids.first()?, self.samples());
        (samples >= min_samples && f64::from(count) >= min_share * samples as f64).then_some(id)
    }
}
