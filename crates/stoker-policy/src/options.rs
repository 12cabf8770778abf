//! The policy's thresholds, and the reasons for them.

use stoker_profile::{Countdown, Countdowns};

/// How eagerly to optimise.
///
/// The time that a method takes to compile grows with its size, so both countdowns do too. One expiry then means much
/// the same for every method: it has run for long enough that optimising it would about have paid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// The entry countdown, for each byte of a method.
    pub entries_per_byte: u32,
    /// The loop countdown, for each byte.
    pub loop_work_per_byte: u32,
    /// The fixed cost of a compilation, as a number of bytes.
    pub overhead_bytes: u32,
    /// Whether to transfer a loop at its first expiry, without waiting to see that the same frame is still in it.
    pub eager_transfer: bool,
}

impl Options {
    /// For testing a VM: methods are optimised, and loops transferred, almost at once.
    pub const STRESS: Self =
        Self { entries_per_byte: 0, loop_work_per_byte: 0, overhead_bytes: 0, eager_transfer: true };

    /// What a countdown starts from, for a method of `size` bytes.
    pub fn budget(&self, which: Countdown, size: u32) -> u32 {
        let per_byte = match which {
            Countdown::Entries => self.entries_per_byte,
            Countdown::Loops => self.loop_work_per_byte,
        };
        per_byte.saturating_mul(size.saturating_add(self.overhead_bytes)).max(2)
    }

    /// Starts both countdowns of a method that has just been given its first code.
    pub fn wind(&self, countdowns: &Countdowns, size: u32) {
        for which in [Countdown::Entries, Countdown::Loops] {
            countdowns.wind(which, self.budget(which, size));
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self { entries_per_byte: 4, loop_work_per_byte: 60, overhead_bytes: 100, eager_transfer: false }
    }
}
