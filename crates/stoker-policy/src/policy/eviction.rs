//! Keeping machine code within `code-limit`.

use stoker_profile::{Countdown, Countdowns};

use super::{Policy, Stage};
use crate::{Event, MethodId};

/// How much is left after an eviction, in percent of the limit. Freeing a good deal at once keeps evictions rare.
const LOW_WATER: u64 = 60;
/// About how many bytes of machine code the optimiser makes of one byte of source.
const EXPANSION: u64 = 3;

impl Policy {
    /// The size of all the code that is installed and not evicted.
    pub fn code_bytes(&self) -> u64 {
        self.code_bytes
    }

    /// Optimised code is a luxury, so it may not be the cause of an eviction.
    pub(super) fn has_room_for(&self, size: u32) -> bool {
        self.fits(EXPANSION * u64::from(size))
    }

    /// Whether so many more bytes of code would be within the limit.
    pub fn fits(&self, needed: u64) -> bool {
        self.options.code_limit().is_none_or(|limit| self.code_bytes + needed <= limit)
    }

    /// Chooses methods whose code must go so that `needed` more bytes fit, and forgets them: each starts afresh at its
    /// next call. `countdowns` finds a method's countdowns, and gives `None` to spare it.
    ///
    /// First go those that have not run since the last eviction, then other unoptimised ones, then the optimised, the
    /// coolest first. Those that are protected or being compiled go only if nothing else will do.
    pub fn evict<'a>(&mut self, needed: u64, countdowns: impl Fn(MethodId) -> Option<&'a Countdowns>) -> Vec<MethodId> {
        let Some(limit) = self.options.code_limit().filter(|&limit| self.code_bytes + needed > limit) else {
            return Vec::new();
        };
        let mut candidates = Vec::new();
        for (&id, record) in &mut self.methods {
            let Some(countdowns) = countdowns(id).filter(|_| record.code_bytes > 0) else { continue };
            let readings = [Countdown::Entries, Countdown::Loops].map(|which| countdowns.remaining(which));
            let has_run = std::mem::replace(&mut record.last_swept, readings) != readings;
            let rank = match record.stage {
                Stage::Optimized => 2,
                Stage::Requested | Stage::Profiling => 3,
                _ if countdowns.is_protected() => 3,
                _ => u8::from(has_run),
            };
            let calls = countdowns.budget(Countdown::Entries).saturating_sub(readings[0]);
            candidates.push((rank, record.spent_nanos(&self.options) as u64, calls, id));
        }
        candidates.sort_unstable();

        let mut victims = Vec::new();
        for (rank, .., id) in candidates {
            let goal = if rank < 2 { limit / 100 * LOW_WATER } else { limit };
            if self.code_bytes + needed <= goal {
                break;
            }
            let record = self.methods.remove(&id).expect("it has just been listed");
            self.code_bytes -= record.code_bytes;
            self.monitor.profile_bytes -= record.profile_bytes;
            self.queue.cancel(|request| request.method == id);
            self.events.push(Event::Evicted { method: id, bytes: record.code_bytes });
            victims.push(id);
        }
        victims
    }
}
