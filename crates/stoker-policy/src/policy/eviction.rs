//! Keeping machine code within `code-limit`.
//!
//! Compiling a method again costs about as much for each byte freed, whichever it is. So what should go is whatever is
//! least likely to be called soon. Each **sweep** for victims reads every method's countdowns, to learn how often it has
//! run since the last, and adds that to a **heat** that decays. Heat survives eviction, so a method that keeps coming back
//! displaces one that does not.

use stoker_profile::{Countdown, Countdowns};

use super::Policy;
use super::record::Stage;
use crate::{Event, MethodId};

/// How much is left after a sweep, in percent of the limit. Replaying esbuild's calls within a sixth of the room that it
/// needs, 95 compiles twice what perfect foresight would. 85 compiles a fifth more, and 100 sweeps six times as often.
const LOW_WATER: u64 = 95;
/// Once there has been a sweep, the share of the limit that may go to profiling and optimising. The code that it
/// supersedes takes about as much again.
const LUXURY_SHARE: u64 = 25;
/// None may until unoptimised code has run for this many nanoseconds, for each byte of the limit, with no sweep. That is
/// several times what it takes to refill the room that a sweep makes. While code is churning, room is worth more than speed.
const CALM_NANOS_PER_BYTE: f64 = 2.0;
/// A method that loses its optimised code must run for this many times its compile time before it gets more.
const EARN_BACK: f64 = 10.0;
/// About how many bytes of machine code the optimiser makes of one byte of source.
const EXPANSION: u64 = 3;
/// How much of its heat a method keeps from one sweep to the next.
const DECAY: f32 = 0.7;
/// The heat earned by so many calls that a countdown expired. Fewer earn the logarithm of their number.
const BUSY: f32 = 10.0;
/// An almost hot method is no longer protected once it has cooled to this.
const PROTECTED_HEAT: f32 = 0.5;
/// An eviction was a mistake if its method is called again within so many sweeps.
const MISTAKE_SWEEPS: u32 = 8;
/// For how many sweeps new optimised code is taken to be busy.
const OPTIMIZED_LEASE: u32 = 32;

/// What all methods occupy.
#[derive(Debug, Default)]
pub(super) struct Space {
    bytes: u64,
    luxury_bytes: u64,
    sweeps: u32,
    /// The time that countdowns have measured since the last sweep.
    pub calm_nanos: f64,
}

/// What one method occupies, and how much it is used.
#[derive(Debug, Default)]
pub(super) struct Usage {
    bytes: u64,
    /// The part of that which it could run without.
    luxury_bytes: u64,
    /// Its heat, as of a sweep.
    heat: f32,
    swept_at: u32,
    /// Its countdowns then, and whether one has expired since.
    readings: [u32; 2],
    pub is_busy: bool,
    /// Code that keeps no countdowns gives no sign of being used. It is taken to be, for a number of sweeps that doubles
    /// each time that evicting it proves a mistake.
    lease: u32,
    leased_until: u32,
}

fn read(countdowns: &Countdowns) -> [u32; 2] {
    [Countdown::Entries, Countdown::Loops].map(|which| countdowns.remaining(which))
}

impl Space {
    pub fn occupy(&mut self, usage: &mut Usage, bytes: u64, optimized: bool) {
        let luxury = if optimized || usage.bytes > 0 { bytes } else { 0 };
        (usage.bytes, usage.luxury_bytes) = (usage.bytes + bytes, usage.luxury_bytes + luxury);
        (self.bytes, self.luxury_bytes) = (self.bytes + bytes, self.luxury_bytes + luxury);
        if optimized && usage.bytes > bytes {
            usage.is_busy = true;
            usage.leased_until = self.sweeps.saturating_add(OPTIMIZED_LEASE);
        }
    }

    pub fn release(&mut self, usage: &mut Usage) -> u64 {
        self.luxury_bytes -= std::mem::take(&mut usage.luxury_bytes);
        self.bytes -= usage.bytes;
        std::mem::take(&mut usage.bytes)
    }
}

impl Usage {
    /// Notes a first call, perhaps not the method's first.
    pub fn arrive(&mut self, space: &Space, countdowns: &Countdowns) {
        let was_mistake = self.swept_at > 0 && space.sweeps - self.swept_at < MISTAKE_SWEEPS;
        self.lease = if was_mistake { self.lease.saturating_mul(2) } else { self.lease / 2 }.clamp(1, 1 << 10);
        self.leased_until = space.sweeps.saturating_add(self.lease);
        (self.readings, self.is_busy) = (read(countdowns), false);
    }

    fn sweep(&mut self, now: u32, countdowns: &Countdowns, is_optimized: bool) {
        let before = std::mem::replace(&mut self.readings, read(countdowns));
        let counts = !is_optimized && (self.is_busy || before != self.readings);
        if counts {
            self.leased_until = 0;
        }
        let is_leased = now <= self.leased_until;
        let earned = match std::mem::take(&mut self.is_busy) {
            true => {
                // Optimised code that was seen to be busy is taken to stay so.
                self.is_busy = is_optimized && is_leased;
                BUSY
            }
            false if counts => 1.0 + (before[0].abs_diff(self.readings[0]).max(1) as f32).log2().min(BUSY - 1.0),
            false if is_leased => 1.0 + (self.lease as f32).log2(),
            false => 0.0,
        };
        self.heat = self.heat * DECAY.powi((now - self.swept_at).min(100) as i32) + earned;
        self.swept_at = now;
    }
}

impl Policy {
    /// The size of all the code that is installed and not evicted.
    pub fn code_bytes(&self) -> u64 {
        self.space.bytes
    }

    /// Whether a method of some size may be optimised. That must not crowd out the code that every call needs.
    pub(super) fn has_room_for(&self, size: u32) -> bool {
        let needed = EXPANSION * u64::from(size);
        let Some(limit) = self.options.code_limit() else { return true };
        if self.space.sweeps == 0 && self.fits(needed) {
            return true;
        }
        self.space.luxury_bytes + needed <= limit / 100 * LUXURY_SHARE
            && self.space.calm_nanos >= CALM_NANOS_PER_BYTE * limit as f64
    }

    /// Whether so many more bytes of code would be within the limit.
    pub fn fits(&self, needed: u64) -> bool {
        self.options.code_limit().is_none_or(|limit| self.space.bytes + needed <= limit)
    }

    /// Chooses methods whose code must go so that `needed` more bytes fit. Each must be initialised again at its next call.
    /// `countdowns` finds a method's countdowns, and gives `None` to spare it.
    ///
    /// The coolest go first. Those that are protected or being compiled go only if nothing else will do.
    pub fn evict<'a>(&mut self, needed: u64, countdowns: impl Fn(MethodId) -> Option<&'a Countdowns>) -> Vec<MethodId> {
        let Some(limit) = self.options.code_limit().filter(|_| !self.fits(needed)) else { return Vec::new() };
        (self.space.sweeps, self.space.calm_nanos) = (self.space.sweeps.saturating_add(1), 0.0);
        let mut candidates = Vec::new();
        for (&id, record) in self.methods.iter_mut().filter(|method| method.1.usage.bytes > 0) {
            let Some(countdowns) = countdowns(id) else { continue };
            record.usage.sweep(self.space.sweeps, countdowns, record.stage == Stage::Optimized);
            let is_protected = match record.stage {
                Stage::Requested => true,
                Stage::Profiling => record.usage.heat > PROTECTED_HEAT,
                Stage::Counting | Stage::Waiting => record.usage.heat > PROTECTED_HEAT && countdowns.is_protected(),
                _ => false,
            };
            candidates.push((is_protected, record.usage.heat, id));
        }
        candidates.sort_unstable_by(|a, b| a.partial_cmp(b).expect("heat is a number"));

        let mut victims = Vec::new();
        for (is_protected, _, id) in candidates {
            if self.space.bytes + needed <= if is_protected { limit } else { limit / 100 * LOW_WATER } {
                break;
            }
            let record = self.methods.get_mut(&id).expect("it has just been listed");
            if record.stage == Stage::Optimized {
                let cost = self.queue.compile_nanos(&self.options, record.size);
                record.retry_at = record.spent_nanos(&self.options) + EARN_BACK * cost;
            }
            (record.stage, record.hot) = (Stage::Evicted, None);
            self.queue.cancel(|request| request.method == id);
            self.events.push(Event::Evicted { method: id, bytes: self.space.release(&mut record.usage) });
            victims.push(id);
        }
        victims
    }
}
