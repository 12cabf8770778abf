//! A thread's recent samples, which show a frame that is stuck in a loop.

use crate::MethodId;

const LEN: usize = 16;

/// Where a thread was found, in unoptimised code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// The method.
    pub method: MethodId,
    /// The loop whose back edge it was taking, if it was on one.
    pub at_loop: Option<u32>,
}

/// One thread's last 16 samples. Those in optimised, loopless or pinned code are blank.
#[derive(Clone, Debug, Default)]
pub struct Ring {
    /// The newest first.
    samples: [Option<Sample>; LEN],
}

/// How much of a ring one method fills.
pub(crate) struct Presence {
    pub in_a_row: u32,
    pub total: u32,
    /// Whether the newest sample's loop has been seen before.
    pub tight: bool,
}

impl Presence {
    pub fn fills_half(&self) -> bool {
        self.total as usize >= LEN / 2
    }
}

impl Ring {
    /// Notes ticks that the thread did not answer, being in optimised or host code.
    pub fn miss(&mut self, ticks: u32) {
        (0..ticks.min(LEN as u32)).for_each(|_| self.push(None));
    }

    pub(crate) fn push(&mut self, sample: Option<Sample>) {
        self.samples.rotate_right(1);
        self.samples[0] = sample;
    }

    pub(crate) fn presence(&self, method: MethodId) -> Presence {
        let is_own = |sample: &&Option<Sample>| sample.is_some_and(|sample| sample.method == method);
        Presence {
            in_a_row: self.samples.iter().take_while(is_own).count() as u32,
            total: self.samples.iter().filter(is_own).count() as u32,
            tight: self.samples[1..].contains(&self.samples[0]),
        }
    }
}
