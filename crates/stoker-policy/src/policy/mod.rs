//! The policy: the life of each method, from its first call to its optimised code.
//!
//! ```text
//!  counting ──▶ profiling ──▶ waiting ──▶ requested ──▶ optimised
//!      └────────────┴────────────▲─────── failed once ◀──┘ failed again: disabled
//! ```
//!
//! Eviction takes a method from any stage back to the start, but its history is kept.

mod eviction;
mod osr;
mod queue;
mod record;

use std::time::Duration;

use foldhash::HashMap;
use stoker_profile::Countdown;

use self::eviction::Space;
use self::queue::Queue;
use self::record::{Record, Stage};
use crate::count::{self, Circumstances};
use crate::phase::Monitor;
use crate::{
    Event, Expiry, Facts, InitialCount, Method, MethodId, Options, Phase, Profiler, Reaction, Refusal, Request, Ring,
    Rule, Sample, Subscriber,
};

/// A method that has to wait reports at most once in so many calls, however small its count.
const MIN_WAIT: u32 = 100;

/// Decides what to optimise. It is given the time, as a duration since any fixed start, and reads no clock.
#[derive(Debug)]
pub struct Policy {
    options: Options,
    spare_processors: u32,
    methods: HashMap<MethodId, Record>,
    queue: Queue,
    monitor: Monitor,
    space: Space,
    events: Vec<Event>,
}

impl Policy {
    /// A policy that has seen nothing yet, and takes it that no processor is spare.
    pub fn new(options: Options) -> Self {
        let (monitor, queue) = (Monitor::new(&options), Queue::default());
        Self {
            options,
            spare_processors: 0,
            methods: HashMap::default(),
            queue,
            monitor,
            space: Space::default(),
            events: Vec::new(),
        }
    }

    /// Says how many processors are left for compiling while a guest runs.
    pub fn set_spare_processors(&mut self, spare: u32) {
        self.spare_processors = spare;
    }

    /// The phase of the run.
    pub fn phase(&self) -> Phase {
        self.monitor.phase
    }

    /// Takes what the policy has decided since this was last called, for the VM to publish.
    pub fn take_events(&mut self) -> impl Iterator<Item = Event> {
        self.events.drain(..)
    }

    /// The count that a method would get now.
    pub fn initial_count(&self, method: &impl Method, facts: Facts, now: Duration) -> InitialCount {
        let limit =
            self.options.code_limit().map(|limit| (limit / 100).saturating_mul(self.options.high_occupancy.into()));
        let run = Circumstances {
            deferred: now < self.options.delay,
            starting_up: self.monitor.phase == Phase::Startup,
            occupied: limit.is_some_and(|high| self.code_bytes() >= high),
            idle_processor: self.spare_processors > 0 && self.queue.is_idle(),
        };
        count::choose(&self.options, &self.options.for_function(|| method.name()), method, facts, run)
    }

    /// Whether a method will be optimised, or loaded from the cache, before its first call, whether or not it has a loop.
    pub fn skips_unoptimized(&self, method: &impl Method, facts: Facts, now: Duration) -> bool {
        [false, true].into_iter().all(|loopy| {
            let count = self.initial_count(method, Facts { loopy, ..facts }, now);
            count.count <= u32::from(count.rule == Rule::Cached)
        })
    }

    /// Whether a method has been initialised, and not evicted since.
    pub fn knows(&self, method: MethodId) -> bool {
        self.methods.get(&method).is_some_and(|record| record.stage != Stage::Evicted)
    }

    /// Winds a method's countdowns, before its first call. If its count is 0, returns what to compile before that call.
    pub fn initialize(&mut self, method: &impl Method, facts: Facts, count: InitialCount) -> Option<Request> {
        let record = self.methods.entry(method.id()).or_insert_with(|| {
            self.monitor.first_calls += 1;
            Record::new(method.size(), facts, count)
        });
        // Two threads may make a method's first call at once. Or the VM tried to skip its unoptimised code, could not,
        // and only now knows whether it has a loop.
        if record.stage != Stage::Evicted {
            record.facts.loopy |= facts.loopy;
            return None;
        }
        (record.facts, record.count, record.stage) = (facts, count, Stage::Counting);
        self.monitor.has_news = true;
        self.events.push(Event::Initialized { method: method.id(), count, facts });
        if count.rule == Rule::Excluded || method.countdowns().is_compilation_disabled() {
            record.stage = Stage::Disabled;
            method.countdowns().disable_compilation();
        } else {
            record.wind(method.countdowns());
        }
        record.usage.arrive(&self.space, method.countdowns());
        let wanted = record.stage == Stage::Counting && count.count == 0 && count.rule != Rule::Cached;
        let level = wanted.then(|| record.hot(&self.options, method).options.level)?;
        let request = self.queue.admit(&self.options).then_some(Request { method: method.id(), entry: None, level })?;
        record.stage = Stage::Requested;
        self.queue.under_way.push(request);
        Some(request)
    }

    /// Handles an expiry, and rewinds the countdown.
    pub fn expired(&mut self, method: &impl Method, expiry: Expiry, now: Duration) -> Reaction {
        let (id, countdowns) = (method.id(), method.countdowns());
        let which = if expiry == Expiry::Entry { Countdown::Entries } else { Countdown::Loops };
        self.monitor.has_news = true;
        let Some(record) = self.methods.get_mut(&id).filter(|record| record.is_adaptive(countdowns)) else {
            countdowns.wind(which, u32::MAX);
            return Reaction::Continue;
        };
        if record.stage == Stage::Disabled {
            countdowns.disable_compilation();
            return Reaction::Continue;
        }
        let loop_count = record.count.loop_count;
        if let Expiry::Loop { offset, .. } = expiry
            && let Some(reaction) = record.hot(&self.options, method).loops.look_out(offset, countdowns, loop_count)
        {
            return reaction;
        }

        self.space.calm_nanos += record.account(which, countdowns);
        record.usage.is_busy = true;
        countdowns.wind(which, if expiry == Expiry::Entry { record.count.count.saturating_sub(1) } else { loop_count });
        let spent = Duration::from_nanos(record.spent_nanos(&self.options) as u64);
        self.events.push(Event::CountExpired { method: id, countdown: which, spent });
        let was_missed = record.count.rule == Rule::Cached && record.facts.cache.is_some_and(|cache| !cache.code);
        if record.count.rule == Rule::Deferred || was_missed {
            self.resume(method, now);
            return Reaction::Continue;
        }
        record.hot(&self.options, method).loops.observe(expiry, countdowns);

        let verdict = self.judge(id);
        if let Err(Refusal::NotWorthIt { cost, gain }) = verdict {
            self.methods[&id].wait_longer(&self.options, which, countdowns, cost.div_duration_f64(gain));
        }
        let reaction = self.advance(method, verdict);
        match expiry {
            Expiry::Loop { offset, .. } => self.osr_by_countdown(method, offset),
            Expiry::Entry if matches!(reaction, Reaction::StartProfile | Reaction::Load) => {}
            Expiry::Entry => countdowns.wind(which, countdowns.budget(which).max(MIN_WAIT - 1)),
        }
        reaction
    }

    /// Chooses a method's count again, since the delay may be over, or its cached code was of no use.
    fn resume(&mut self, method: &impl Method, now: Duration) {
        let count = self.initial_count(method, self.methods[&method.id()].facts, now);
        let record = self.methods.get_mut(&method.id()).expect("the caller has found it");
        if count.rule == Rule::Deferred {
            self.events.push(Event::Declined { method: method.id(), why: Refusal::Deferred });
        } else {
            record.count = count;
            record.wind(method.countdowns());
            self.events.push(Event::Initialized { method: method.id(), count, facts: record.facts });
        }
    }

    /// Takes a method whose countdown has expired to its next stage, if it is ready.
    fn advance(&mut self, method: &impl Method, verdict: Result<(), Refusal>) -> Reaction {
        let id = method.id();
        let record = self.methods.get_mut(&id).expect("the caller has found it");
        let stage = record.stage;
        if stage == Stage::Counting && record.count.rule == Rule::Cached && record.facts.cache.is_some_and(|it| it.code)
        {
            return Reaction::Load;
        }
        if !matches!(stage, Stage::Counting | Stage::Profiling | Stage::Waiting) {
            return Reaction::Continue;
        }
        let has_profile = stage != Stage::Counting
            || record.profile_bytes > 0
            || record.facts.cache.is_some_and(|cache| cache.profile);
        // The user's count is exact, which leaves no time to profile.
        let profiles = self.monitor.profiler != Profiler::Off && !has_profile && record.count.rule != Rule::User;
        match verdict {
            Err(why) => {
                self.events.push(Event::Declined { method: id, why });
                record.stage = if stage == Stage::Counting { stage } else { Stage::Waiting };
            }
            Ok(()) if profiles => {
                record.stage = Stage::Profiling;
                record.wind_for_profile(&self.options, method.countdowns());
                return Reaction::StartProfile;
            }
            Ok(()) => {
                record.stage = Stage::Requested;
                let level = record.hot(&self.options, method).options.level;
                self.enqueue(Request { method: id, entry: None, level });
            }
        }
        if stage == Stage::Profiling { Reaction::StopProfile } else { Reaction::Continue }
    }

    /// Takes a sample that found a thread in `method`'s unoptimised code, perhaps on the back edge of a loop.
    pub fn sample(&mut self, ring: &mut Ring, method: &impl Method, at_loop: Option<u32>) {
        let (id, countdowns) = (method.id(), method.countdowns());
        self.monitor.unoptimized_samples += 1;
        self.monitor.has_news = true;
        let Some(record) = self.methods.get_mut(&id).filter(|record| record.is_adaptive(countdowns)) else {
            return ring.push(None);
        };
        record.samples = record.samples.saturating_add(1);
        let cut = self.options.sample_cut && record.stage == Stage::Counting && record.count.rule != Rule::User;
        if cut {
            record.cut(countdowns);
        }
        self.events.push(Event::Sampled { method: id, cut });
        ring.push(record.facts.loopy.then_some(Sample { method: id, at_loop }));
        if let Some(offset) = at_loop.filter(|_| record.count.rule != Rule::Deferred) {
            self.osr_by_samples(method, offset, ring);
        }
    }

    /// Takes a tick of the sampler, at which it asked `running` threads for a sample. Returns the time until the next,
    /// or `None` if the sampler should sleep until a guest runs.
    pub fn tick(&mut self, now: Duration, running: u32) -> Option<Duration> {
        self.monitor.tick(&self.options, now, running, &mut self.events)
    }

    /// Says that a guest has been called while the sampler was slow or asleep, so that it ticks quickly again.
    pub fn wake(&mut self) {
        self.monitor.has_news = true;
    }
}

impl Subscriber for Policy {
    fn notify(&mut self, _: Duration, event: &Event) {
        match *event {
            Event::ModuleUnloaded { module } => {
                self.queue.cancel(|request| request.method.module == module);
                for (_, mut record) in self.methods.extract_if(|id, _| id.module == module) {
                    self.space.release(&mut record.usage);
                    self.monitor.profile_bytes -= record.profile_bytes;
                }
            }
            Event::Compiled { request, busy, .. } => self.finish(request, Some(busy)),
            Event::Failed { request, .. } => self.finish(request, None),
            _ => {}
        }
        let record = event.method().and_then(|id| self.methods.get_mut(&id));
        let Some(record) = record.filter(|record| record.stage != Stage::Evicted) else { return };
        match *event {
            Event::Installed { ref code, optimized, .. } => {
                self.space.occupy(&mut record.usage, code.len() as u64, optimized);
            }
            Event::Profiling { bytes, .. } => {
                record.profile_bytes += u64::from(bytes);
                self.monitor.profile_bytes += u64::from(bytes);
                if self.monitor.profile_bytes >= self.options.profile_limit.0 {
                    self.monitor.switch(Profiler::Off, &mut self.events);
                }
            }
            Event::CacheLoaded { .. } => record.stage = Stage::Optimized,
            // Whatever has made its code useless may have done the same to its profile.
            Event::CacheMissed { .. } if record.count.rule == Rule::Cached => {
                record.facts.cache.iter_mut().for_each(|cache| (cache.code, cache.profile) = (false, false));
            }
            _ => {}
        }
    }
}
