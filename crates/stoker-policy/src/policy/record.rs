//! What the policy remembers of one method.

use stoker_profile::{Countdown, Countdowns};

use super::eviction::Usage;
use super::osr::Loops;
use crate::count::scale;
use crate::{Facts, FunctionOptions, InitialCount, Method, Options, Rule};

/// The time of one call in unoptimised code: this much, and a little for each byte up to [`CALL_REACH`].
const CALL_NANOS: f64 = 3.0;
const CALL_NANOS_PER_BYTE: f64 = 0.05;
/// A call of a large method runs only a part of it.
const CALL_REACH: u32 = 400;
/// The time of one unit of the back-edge countdown.
const LOOP_NANOS: f64 = 0.5;
/// A countdown is never lengthened more, so that a sample can soon cut it short.
const MAX_BACKOFF: u32 = 8;

#[derive(Debug)]
pub(super) struct Record {
    pub size: u32,
    pub facts: Facts,
    pub count: InitialCount,
    pub stage: Stage,
    /// Its time in unoptimised code in nanoseconds, as its countdowns imply, and how many samples found it there.
    counted_nanos: f64,
    pub samples: u32,
    /// What samples have cut from each countdown since it was wound, which stands for no time.
    cuts: [u32; 2],
    pub failures: u32,
    /// Whether its optimised code has already lost as much time as another compilation would take.
    pub is_relearning: bool,
    /// It is not compiled until it has run for this long.
    pub retry_at: f64,
    pub profile_bytes: u64,
    pub usage: Usage,
    /// Made at its first expiry, which few methods reach.
    pub hot: Option<Box<Hot>>,
}

#[derive(Debug)]
pub(super) struct Hot {
    pub options: FunctionOptions,
    pub loops: Loops,
    pub was_misjudged: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// It has no code, and waits to be initialised.
    Evicted,
    Counting,
    Profiling,
    Waiting,
    Requested,
    Optimized,
    Disabled,
}

impl Record {
    pub fn new(size: u32, facts: Facts, count: InitialCount) -> Self {
        Self {
            size,
            facts,
            count,
            stage: Stage::Evicted,
            counted_nanos: 0.0,
            samples: 0,
            cuts: [0; 2],
            failures: 0,
            is_relearning: false,
            retry_at: 0.0,
            profile_bytes: 0,
            usage: Usage::default(),
            hot: None,
        }
    }

    /// Whether its expiries and samples are of any use. A frame may outlive its method's eviction.
    pub fn is_adaptive(&self, countdowns: &Countdowns) -> bool {
        self.stage != Stage::Evicted && !countdowns.is_compilation_disabled()
    }

    /// A frame that has entered OSR code stops counting, so its method may never ask for ordinary code.
    pub fn is_unfinished(&self) -> bool {
        match self.stage {
            Stage::Requested => true,
            Stage::Evicted | Stage::Optimized | Stage::Disabled => false,
            _ => self.hot.as_ref().is_some_and(|hot| hot.loops.any_requested()),
        }
    }

    pub fn spent_nanos(&self, options: &Options) -> f64 {
        self.counted_nanos.max(f64::from(self.samples) * options.tick.as_nanos() as f64)
    }

    /// The time that one step of a countdown stands for.
    fn unit_nanos(&self, which: Countdown) -> f64 {
        match which {
            Countdown::Entries => CALL_NANOS + CALL_NANOS_PER_BYTE * f64::from(self.size.min(CALL_REACH)),
            Countdown::Loops => LOOP_NANOS,
        }
    }

    /// Lengthens a countdown that has just been wound, for a method that must run `shortfall` times as long as it has
    /// before it is worth compiling. Each expiry costs a microsecond or two, and a large program has thousands of such
    /// methods. It covers half of the way, since the other countdown may cover the rest.
    pub fn wait_longer(&self, options: &Options, which: Countdown, countdowns: &Countdowns, shortfall: f64) {
        let steps = (shortfall - 1.0) * self.spent_nanos(options) / self.unit_nanos(which) / 2.0;
        let budget = countdowns.budget(which);
        countdowns.wind(which, (steps as u32).clamp(budget, budget.saturating_mul(MAX_BACKOFF)));
    }

    /// Adds and returns the time that a countdown has measured, now that it has expired by going one past its budget.
    pub fn account(&mut self, which: Countdown, countdowns: &Countdowns) -> f64 {
        let unit = self.unit_nanos(which);
        let unspent = countdowns.remaining(which).saturating_add(std::mem::take(&mut self.cuts[which as usize]));
        let nanos = unit * f64::from(countdowns.budget(which).saturating_sub(unspent) + 1);
        self.counted_nanos += nanos;
        nanos
    }

    /// Halves both countdowns, or cuts one that is nearly spent to a sixteenth.
    pub fn cut(&mut self, countdowns: &Countdowns) {
        for which in [Countdown::Entries, Countdown::Loops] {
            let left = countdowns.remaining(which);
            let kept = if left < countdowns.budget(which) / 4 { left / 16 } else { left / 2 };
            countdowns.set_remaining(which, kept);
            self.cuts[which as usize] = self.cuts[which as usize].saturating_add(left - kept);
        }
    }

    /// Winds both countdowns to their initial counts.
    pub fn wind(&mut self, countdowns: &Countdowns) {
        self.wind_to(countdowns, self.count.count, self.count.loop_count);
    }

    /// Winds them for as long as a profile is to be filled. A hint shortens the wait for that, but not the profile, which
    /// would then mislead the optimiser.
    pub fn wind_for_profile(&mut self, options: &Options, countdowns: &Countdowns) {
        let (mut calls, mut loops) = (self.count.count, self.count.loop_count);
        if matches!(self.count.rule, Rule::Hinted | Rule::StartupHint) {
            calls = options.base(self.facts.loopy, self.size);
            loops = loops.max(calls.saturating_mul(options.loop_factor));
        }
        self.wind_to(countdowns, scale(calls, options.profile_share, 100), scale(loops, options.profile_share, 100));
    }

    /// The expiry itself is one of the calls.
    fn wind_to(&mut self, countdowns: &Countdowns, calls: u32, loops: u32) {
        countdowns.wind(Countdown::Entries, calls.saturating_sub(1));
        countdowns.wind(Countdown::Loops, loops);
        self.cuts = [0; 2];
    }

    pub fn hot(&mut self, options: &Options, method: &impl Method) -> &mut Hot {
        self.hot.get_or_insert_with(|| {
            Hot { options: options.for_function(|| method.name()), loops: Loops::default(), was_misjudged: false }
                .into()
        })
    }
}
