//! What the samples say of the run as a whole: its phase, and whether profiling still pays.

use std::time::Duration;

use crate::{Event, Options};

/// How many ticks are judged together.
const WINDOW: u32 = 25;
/// A program is starting up while it first calls more methods than this in a second.
const STARTUP_RATE: f64 = 200.0;
/// It is ramping up while more than this share of samples is in unoptimised code.
const RAMP_UP_SHARE: f64 = 0.2;
/// Profiling goes off below the first share, and comes on again above the second.
const PROFILER_SHARES: (f64, f64) = (0.02, 0.1);
/// How many slow ticks the sampler makes before it sleeps.
const SLOW_TICKS: u32 = 5;

/// Where a run is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Many methods are being called for the first time.
    Startup,
    /// Few are, but much time still goes to unoptimised code.
    RampUp,
    /// Nearly all goes to optimised code.
    Steady,
    /// Nothing is running.
    Idle,
}

/// Whether methods are profiled before they are optimised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profiler {
    /// They are.
    On,
    /// They are, but one more quiet window will stop that.
    GoingOff,
    /// They are not.
    Off,
}

#[derive(Debug)]
pub(crate) struct Monitor {
    pub phase: Phase,
    pub profiler: Profiler,
    pub profile_bytes: u64,
    pub first_calls: u32,
    pub unoptimized_samples: u32,
    /// How many samples were asked for, and over how many ticks, since when.
    requests: u32,
    ticks: u32,
    window_start: Duration,
    last_running: Duration,
    /// Whether, and when last, anything happened that samples could help with.
    pub has_news: bool,
    last_news: Duration,
}

impl Monitor {
    pub fn new(options: &Options) -> Self {
        Self {
            phase: Phase::Startup,
            profiler: if options.profiler { Profiler::On } else { Profiler::Off },
            profile_bytes: 0,
            first_calls: 0,
            unoptimized_samples: 0,
            requests: 0,
            ticks: 0,
            window_start: Duration::ZERO,
            last_running: Duration::ZERO,
            has_news: true,
            last_news: Duration::ZERO,
        }
    }

    pub fn tick(
        &mut self,
        options: &Options,
        now: Duration,
        running: u32,
        events: &mut Vec<Event>,
    ) -> Option<Duration> {
        self.requests += running;
        self.ticks += 1;
        if running > 0 {
            self.last_running = now;
        }
        if std::mem::take(&mut self.has_news) {
            self.last_news = now;
        }
        if self.ticks == WINDOW {
            self.close_window(options, now, events);
        }
        let slow_since = self.last_news.saturating_add(options.idle_after);
        if now < slow_since {
            return Some(options.tick);
        }
        // A guest that is running is in optimised code, or waits for the host. Either may go on for days.
        if running == 0 {
            self.enter(Phase::Idle, events);
        }
        let asleep_at = slow_since.max(self.last_running).saturating_add(options.idle_tick.saturating_mul(SLOW_TICKS));
        (running > 0 || now < asleep_at).then_some(options.idle_tick)
    }

    fn close_window(&mut self, options: &Options, now: Duration, events: &mut Vec<Event>) {
        let share = f64::from(self.unoptimized_samples) / f64::from(self.requests.max(1));
        let is_starting =
            f64::from(self.first_calls) > STARTUP_RATE * now.saturating_sub(self.window_start).as_secs_f64();
        let phase = match self.requests {
            0 => Phase::Idle,
            _ if is_starting => Phase::Startup,
            _ if share > RAMP_UP_SHARE => Phase::RampUp,
            _ => Phase::Steady,
        };
        self.enter(phase, events);

        if options.profiler && phase != Phase::Idle {
            let is_quiet = options.profiler_switch && share < PROFILER_SHARES.0;
            let has_room = self.profile_bytes < options.profile_limit.0;
            let is_wanted = share > PROFILER_SHARES.1 || !options.profiler_switch;
            let next = match self.profiler {
                Profiler::On if is_quiet => Profiler::GoingOff,
                Profiler::GoingOff if is_quiet => Profiler::Off,
                Profiler::Off if !(has_room && is_wanted) => Profiler::Off,
                _ => Profiler::On,
            };
            self.switch(next, events);
        }
        (self.first_calls, self.unoptimized_samples, self.requests, self.ticks, self.window_start) = (0, 0, 0, 0, now);
    }

    fn enter(&mut self, phase: Phase, events: &mut Vec<Event>) {
        if std::mem::replace(&mut self.phase, phase) != phase {
            events.push(Event::Phase(phase));
        }
    }

    pub fn switch(&mut self, state: Profiler, events: &mut Vec<Event>) {
        if std::mem::replace(&mut self.profiler, state) != state {
            events.push(Event::Profiler(state));
        }
    }
}
