//! On-stack replacement: finding a frame that is stuck in a loop, and steering it into the code compiled for it.

use stoker_profile::{Countdown, Countdowns};

use super::Policy;
use super::record::{Hot, Stage};
use crate::{Event, Expiry, Level, Method, Reaction, Request, Ring, Trigger};

/// For how many back edges a frame looks out for a loop that has code, before it goes back to counting.
const LOOKOUT: u32 = 200;
/// How many threads can take turns at a method's expiries, and still be seen to be stuck.
const MAX_FRAMES: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Loops {
    requested: Vec<(u32, State)>,
    /// What was left of the entry countdown at the last expiry, if that was a loop's.
    entries_at_expiry: Option<u32>,
    /// The frames that have expired since that last changed. Threads share the countdown, so each may have one here.
    frames: Vec<usize>,
    /// How many loop expiries in a row have come from those.
    streak: u32,
    /// What was left of the entry countdown at the last sample.
    entries_at_sample: Option<u32>,
    lookout: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Pending,
    Ready,
    Failed,
}

impl Loops {
    /// Deals with a loop expiry, if there is code that the frame could move to. An expiry falls on any one of a method's
    /// loops, so for a while every back edge reports, in case the next is the one with code.
    pub fn look_out(&mut self, offset: u32, countdowns: &Countdowns, budget: u32) -> Option<Reaction> {
        if self.requested.contains(&(offset, State::Ready)) {
            self.lookout = 0;
            countdowns.wind(Countdown::Loops, budget);
            return Some(Reaction::Transfer);
        }
        self.lookout = match self.lookout {
            0 if self.requested.iter().any(|known| known.1 == State::Ready) => LOOKOUT.min(budget),
            left => left.saturating_sub(1),
        };
        (self.lookout > 0).then_some(Reaction::Continue)
    }

    /// While a method is still being entered, ordinary code will serve it. Once that code is installed the entry
    /// countdown stands still, and an old frame that keeps expiring is seen to be stuck.
    pub fn observe(&mut self, expiry: Expiry, countdowns: &Countdowns) {
        let Expiry::Loop { frame, .. } = expiry else {
            (self.entries_at_expiry, self.streak) = (None, 0);
            return;
        };
        let entries = countdowns.remaining(Countdown::Entries);
        if self.entries_at_expiry.replace(entries) != Some(entries) || self.frames.len() > MAX_FRAMES {
            self.frames.clear();
        }
        if self.frames.contains(&frame) {
            self.streak = self.streak.saturating_add(1);
        } else {
            self.frames.push(frame);
            self.streak = 0;
        }
    }

    pub fn finish(&mut self, offset: u32, succeeded: bool) {
        if let Some(known) = self.requested.iter_mut().find(|known| known.0 == offset) {
            known.1 = if succeeded { State::Ready } else { State::Failed };
        }
        self.streak = 0;
    }

    pub fn any_requested(&self) -> bool {
        self.requested.iter().any(|known| known.1 != State::Failed)
    }

    /// Each loop entry compiles the method again, so each must be earned by twice as long a wait as the last.
    fn wait(&self, first: u32) -> u32 {
        first.saturating_mul(1 << self.requested.len().min(20))
    }
}

impl Hot {
    fn allows(&self, offset: u32) -> bool {
        let (options, requested) = (&self.options, &self.loops.requested);
        options.osr
            && options.osr_at.is_none_or(|only| only == offset)
            && options.no_osr_at != Some(offset)
            && (requested.is_empty() || !options.osr_once)
            && !requested.iter().any(|known| known.0 == offset || known.1 == State::Pending)
    }
}

impl Policy {
    pub(super) fn osr_by_countdown(&mut self, method: &impl Method, offset: u32) {
        if self.check_limits(method.size()).is_err() {
            return;
        }
        let record = self.methods.get_mut(&method.id()).expect("the caller has found it");
        let is_worth_it = matches!(record.stage, Stage::Requested | Stage::Optimized);
        let hot = record.hot(&self.options, method);
        let is_stuck = self.options.osr_countdown && hot.loops.streak >= hot.loops.wait(self.options.osr_patience);
        if hot.allows(offset) && (hot.options.osr_at.is_some() || is_worth_it && is_stuck) {
            self.request_osr(method, offset, Level::Hot, Trigger::Countdown);
        }
    }

    pub(super) fn osr_by_samples(&mut self, method: &impl Method, offset: u32, ring: &Ring) {
        let is_worth_it = self.judge(method.id()).is_ok();
        let record = self.methods.get_mut(&method.id()).expect("the caller has found it");
        let stage = record.stage;
        let hot = record.hot(&self.options, method);
        let entries = method.countdowns().remaining(Countdown::Entries);
        let is_being_called = hot.loops.entries_at_sample.replace(entries) != Some(entries);

        let (presence, needed) = (ring.presence(method.id()), hot.loops.wait(self.options.osr_count));
        let was_left_behind = stage == Stage::Optimized && hot.loops.requested.is_empty();
        let is_stuck = presence.in_a_row >= needed || presence.total > needed || was_left_behind;
        let is_ready = is_worth_it && stage != Stage::Profiling && (!is_being_called || presence.fills_half());
        if self.options.osr_sampling && is_stuck && is_ready && hot.allows(offset) {
            self.request_osr(method, offset, if presence.tight { Level::Hot } else { Level::Warm }, Trigger::Samples);
        }
    }

    fn request_osr(&mut self, method: &impl Method, offset: u32, level: Level, trigger: Trigger) {
        let hot = self.methods.get_mut(&method.id()).expect("the caller has found it").hot(&self.options, method);
        hot.loops.requested.push((offset, State::Pending));
        let request =
            Request { method: method.id(), entry: Some(offset), level: hot.options.osr_level.unwrap_or(level) };
        self.events.push(Event::Stuck { request, trigger });
        self.enqueue(request);
    }
}
