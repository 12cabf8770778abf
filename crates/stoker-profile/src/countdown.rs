//! The two numbers by which unoptimised code reports that it is hot.

use std::mem::offset_of;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// One of a method's two countdowns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Countdown {
    /// Falls by one at each entry.
    Entries,
    /// Falls at each back edge, by a weight that grows with the loop's size.
    Loops,
}

impl Countdown {
    /// Where this countdown lies within [`Countdowns`], in bytes.
    pub const fn offset(self) -> usize {
        match self {
            Self::Entries => offset_of!(Countdowns, entries),
            Self::Loops => offset_of!(Countdowns, loops),
        }
    }
}

/// A method's countdowns. Running code subtracts from them, and calls its VM when one is negative.
///
/// The subtraction is not atomic, so threads may lose a few steps. Testing the sign rather than
/// zero means that they never lose the expiry.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Countdowns {
    entries: AtomicI32,
    loops: AtomicI32,
}

impl Countdowns {
    fn word(&self, which: Countdown) -> &AtomicI32 {
        match which {
            Countdown::Entries => &self.entries,
            Countdown::Loops => &self.loops,
        }
    }

    /// Makes a countdown expire once more than `budget` has been subtracted.
    pub fn wind(&self, which: Countdown, budget: u32) {
        self.word(which).store(i32::try_from(budget).unwrap_or(i32::MAX), Relaxed);
    }

    /// What is left of a countdown's budget.
    pub fn remaining(&self, which: Countdown) -> u32 {
        self.word(which).load(Relaxed).try_into().unwrap_or(0)
    }
}
