//! The stores that the sampler visits.
//!
//! A service may hold thousands, of which a few are running. A call into one says nothing to the sampler, so that it stays
//! cheap. Instead each tick visits those that were running at the last, and a share of the others in turn.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use stoker_runtime::Interrupts;

/// A tick visits this many resting stores, or enough to go round in this many ticks.
const SHARE: usize = 64;

#[derive(Default)]
pub(super) struct SampledStores {
    running: Vec<Weak<Interrupts>>,
    resting: VecDeque<Weak<Interrupts>>,
}

impl SampledStores {
    pub fn add(&mut self, store: &Arc<Interrupts>) {
        // The sampler may never start, so it cannot be left to forget the dead.
        if self.resting.len() == self.resting.capacity() {
            self.resting.retain(|store| store.strong_count() > 0);
            self.resting.reserve(self.resting.len());
        }
        // A new store is likely to run soon.
        self.resting.push_front(Arc::downgrade(store));
    }

    /// Visits this tick's stores, or all of them. `visit` says whether a store is running; the result is how many are.
    pub fn visit(&mut self, all: bool, mut visit: impl FnMut(&Interrupts) -> bool) -> usize {
        let resting = self.resting.len();
        let share = if all { resting } else { resting.div_ceil(SHARE).max(SHARE).min(resting) };
        self.running.extend(self.resting.drain(..share));
        self.running.retain(|weak| {
            let Some(store) = weak.upgrade() else { return false };
            let is_running = visit(&store);
            if !is_running {
                self.resting.push_back(weak.clone());
            }
            is_running
        });
        self.running.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tick_visits_few_of_many_stores_and_keeps_to_one_that_runs() {
        let (mut sampled, stores) = (SampledStores::default(), Vec::from_iter((0..10_000).map(|_| Arc::default())));
        stores.iter().for_each(|store| sampled.add(store));
        let mut tick = |all| {
            let mut visits = 0;
            let running = sampled.visit(all, |store| {
                visits += 1;
                std::ptr::eq(store, &*stores[0])
            });
            (visits, running)
        };

        let ticks: Vec<_> = (0..2 * SHARE).map(|_| tick(false)).collect();
        assert!(ticks.iter().all(|&(visits, _)| visits < 160), "{ticks:?}");
        assert_eq!(ticks[0].1, 0);
        assert!(ticks[SHARE..].iter().all(|&(_, running)| running == 1), "{ticks:?}");
        assert_eq!(tick(true), (10_000, 1));

        drop(stores);
        assert_eq!(sampled.visit(true, |_| unreachable!()), 0);
        assert!(sampled.resting.is_empty());
    }
}
