//! The reader's side: moving hits from slots into totals, and what can be done with the totals.

use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use super::{Counters, State};
use crate::report::{Report, Reportable, Tree};
use crate::sites::fidelity::Fidelity;
use crate::syntax::error::{Error, Fault};
use crate::syntax::name;
use crate::syntax::pattern::Pattern;
use crate::totals::registry::{Kind, Registry};
use crate::totals::slots::{Feed, SlotMap, Slots};

/// Keeps one instance's slots attached to the totals.
///
/// Dropping it harvests them a last time. After that they are never read again, and the VM may free them.
#[derive(Debug)]
#[must_use = "dropping a harvester detaches its slots"]
pub struct Harvester {
    counters: Counters,
    feed: u64,
}

impl Drop for Harvester {
    fn drop(&mut self) {
        let mut state = self.counters.lock();
        let Some(mut feed) = state.feeds.remove(&self.feed) else { return };
        self.counters.drain(&mut feed, state.registry(Kind::Dynamic));
        // Dropping the feed drops the VM's reader, which may run any code.
        drop(state);
    }
}

impl Counters {
    /// Attaches one instance's slots, whose meanings are in `map`. Until the result is dropped, every harvest and reset
    /// reads them, from whichever thread it is called on.
    pub fn attach(&self, map: &SlotMap, slots: impl Slots) -> Harvester {
        let mut state = self.lock();
        let feed = state.next_feed;
        state.next_feed += 1;
        state.feeds.insert(feed, Feed::new(map, slots));
        Harvester { counters: self.clone(), feed }
    }

    /// Adds what every attached slot has gained to the totals, in time linear in the number of slots and their
    /// counters.
    ///
    /// Whatever reads or changes totals harvests first. Call this besides only if the values added to one slot could
    /// sum past an `i64` in the meantime.
    pub fn harvest(&self) {
        drop(self.harvested());
    }

    /// The count of one counter, with all that rolls up into it. `None` if there is no counter of exactly this name.
    pub fn total(&self, kind: Kind, name: &str) -> Option<i128> {
        let name = name::accept(name).ok()?;
        self.harvested().registry(kind).total(&name)
    }

    /// The lowest fidelity that a counter was asked for with. `None` if no request has matched under exactly this name.
    pub fn fidelity(&self, kind: Kind, name: &str) -> Option<Fidelity> {
        let name = name::accept(name).ok()?;
        self.lock().registry(kind).find(&name)?.fidelity
    }

    /// Zeroes the totals of both registries, discards the hits that wait in slots, and resets every table. Names stay.
    pub fn reset(&self) {
        let mut state = self.lock();
        state.feeds.values_mut().for_each(|feed| feed.advance(|_, _| {}));
        state.registries.iter_mut().for_each(Registry::reset);
        state.resets += 1;
        release_for_tables(state).iter().for_each(|table| table.reset());
    }

    /// How many resets there have been. See [`add_derived`](Self::add_derived).
    pub fn resets(&self) -> u64 {
        self.lock().resets
    }

    /// Resets, once, when `elapsed` has reached the warm-up time. Until then, returns how long is left.
    ///
    /// The crate has no clock or thread. Call this from the VM's timer, with the time since the run began.
    pub fn poll_warmup(&self, elapsed: Duration) -> Option<Duration> {
        let mut state = self.lock();
        let left = state.warmup?.saturating_sub(elapsed);
        if !left.is_zero() {
            return Some(left);
        }
        state.warmup = None;
        drop(state);
        self.reset();
        None
    }

    /// Divides the dynamic counters that match, and everything below them, by `rate`, rounding towards zero. Done at
    /// intervals, this makes recent behaviour outweigh old in counters that feed decisions.
    ///
    /// # Errors
    ///
    /// The rate is below 1, or not a number.
    pub fn decay(&self, pattern: &Pattern, rate: f64) -> Result<(), Error> {
        if rate.is_nan() || rate < 1.0 {
            return Err(Fault::new(0, "expected a number of at least 1").within("decay rate", &rate.to_string()));
        }
        self.harvested().registry(Kind::Dynamic).decay(pattern, rate);
        Ok(())
    }

    /// Adds a table to every later report, whatever the patterns select.
    pub fn register(&self, table: Arc<dyn Reportable>) {
        self.lock().tables.push(table);
    }

    /// Harvests, and copies out every counter and table. The program may go on running while the copy is printed.
    pub fn report(&self) -> Report {
        let state = self.harvested();
        let trees = state.registries.each_ref().map(Tree::of);
        Report::new(trees, &release_for_tables(state))
    }

    fn harvested(&self) -> MutexGuard<'_, State> {
        let mut state = self.lock();
        let State { feeds, registries, .. } = &mut *state;
        feeds.values_mut().for_each(|feed| self.drain(feed, &mut registries[Kind::Dynamic as usize]));
        state
    }

    fn drain(&self, feed: &mut Feed, dynamic: &mut Registry) {
        feed.advance(|aggregation, growth| aggregation.harvest(dynamic, growth, self.0.granularity));
    }
}

/// Tables are called with the lock released, so that they may read counters themselves.
fn release_for_tables(state: MutexGuard<'_, State>) -> Vec<Arc<dyn Reportable>> {
    state.tables.clone()
}
