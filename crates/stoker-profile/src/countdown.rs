//! The two numbers by which unoptimised code reports that it is hot.

use std::mem::offset_of;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::Relaxed};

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
/// zero means that they never lose the expiry. Zeroed memory is a valid value.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Countdowns {
    entries: AtomicI32,
    loops: AtomicI32,
    /// What each was last wound to.
    budgets: [AtomicU32; 2],
    disabled: AtomicBool,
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
        self.budgets[which as usize].store(budget.min(i32::MAX as u32), Relaxed);
        self.set_remaining(which, budget);
    }

    /// Moves a countdown's expiry, and keeps the budget that it was wound with.
    pub fn set_remaining(&self, which: Countdown, remaining: u32) {
        self.word(which).store(i32::try_from(remaining).unwrap_or(i32::MAX), Relaxed);
    }

    /// What a countdown was last wound with.
    pub fn budget(&self, which: Countdown) -> u32 {
        self.budgets[which as usize].load(Relaxed)
    }

    /// Whether 90% of either countdown is spent. Such a method is almost hot, and should be saved from eviction.
    pub fn is_protected(&self) -> bool {
        let nearly_spent = |which| self.budget(which) > 0 && self.remaining(which) <= self.budget(which) / 10;
        nearly_spent(Countdown::Entries) || nearly_spent(Countdown::Loops)
    }

    /// Pins the method to its present tier.
    pub fn disable_compilation(&self) {
        self.disabled.store(true, Relaxed);
        self.wind(Countdown::Entries, u32::MAX);
        self.wind(Countdown::Loops, u32::MAX);
    }

    /// Whether the method is pinned to its present tier.
    pub fn is_compilation_disabled(&self) -> bool {
        self.disabled.load(Relaxed)
    }

    /// What is left of a countdown's budget.
    pub fn remaining(&self, which: Countdown) -> u32 {
        self.word(which).load(Relaxed).try_into().unwrap_or(0)
    }
}
