//! The policy: the life of each method, from its first call to its optimised code.
//!
//! ```text
//!  counting ──▶ profiling ──▶ waiting ──▶ requested ──▶ optimised
//!      └────────────┴────────────▲─────── failed once ◀──┘ failed again: disabled
//! ```

mod eviction;
mod queue;
mod transfer;

use std::collections::HashMap;
use std::time::Duration;

use stoker_profile::{Countdown, Countdowns};

use self::queue::Queue;
use self::transfer::Loops;
use crate::count::{self, Circumstances, scale};
use crate::phase::Monitor;
use crate::{
    Event, Expiry, Facts, FunctionOptions, InitialCount, Method, MethodId, Options, Phase, Profiler, Reaction, Refusal,
    Request, Ring, Rule, Sample, Subscriber,
};

/// The time of one call in unoptimised code: this much, and a little for each byte up to [`CALL_REACH`].
const CALL_NANOS: f64 = 3.0;
const CALL_NANOS_PER_BYTE: f64 = 0.05;
/// A call of a large method runs only a part of it.
const CALL_REACH: u32 = 400;
/// The time of one unit of the back-edge countdown.
const LOOP_NANOS: f64 = 0.5;

/// Decides what to optimise. It is given the time, as a duration since any fixed start, and reads no clock.
#[derive(Debug)]
pub struct Policy {
    options: Options,
    spare_processors: u32,
    methods: HashMap<MethodId, Record>,
    queue: Queue,
    monitor: Monitor,
    code_bytes: u64,
    events: Vec<Event>,
}

#[derive(Debug)]
struct Record {
    size: u32,
    facts: Facts,
    count: InitialCount,
    stage: Stage,
    /// Its time in unoptimised code in nanoseconds, as its countdowns imply, and how many samples found it there.
    counted_nanos: f64,
    samples: u32,
    failures: u32,
    /// It is not compiled until it has run for this long.
    retry_at: f64,
    code_bytes: u64,
    profile_bytes: u64,
    /// Its countdowns when eviction last looked.
    last_swept: [u32; 2],
    /// Made at its first expiry, which few methods reach.
    hot: Option<Box<Hot>>,
}

#[derive(Debug)]
struct Hot {
    options: FunctionOptions,
    loops: Loops,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Counting,
    Profiling,
    Waiting,
    Requested,
    Optimized,
    Disabled,
}

impl Record {
    fn spent_nanos(&self, options: &Options) -> f64 {
        self.counted_nanos.max(f64::from(self.samples) * options.tick.as_nanos() as f64)
    }

    /// Adds the time that a countdown has measured since it was wound.
    fn account(&mut self, which: Countdown, countdowns: &Countdowns) {
        let unit = match which {
            Countdown::Entries => CALL_NANOS + CALL_NANOS_PER_BYTE * f64::from(self.size.min(CALL_REACH)),
            Countdown::Loops => LOOP_NANOS,
        };
        self.counted_nanos += unit * f64::from(countdowns.budget(which).saturating_sub(countdowns.remaining(which)));
    }

    /// Winds both countdowns to a percentage of their initial counts. The expiry itself is one of the calls.
    fn wind(&self, countdowns: &Countdowns, percent: u32) {
        countdowns.wind(Countdown::Entries, scale(self.count.count, percent, 100).saturating_sub(1));
        countdowns.wind(Countdown::Loops, scale(self.count.loop_count, percent, 100));
    }

    fn hot(&mut self, options: &Options, method: &impl Method) -> &mut Hot {
        self.hot.get_or_insert_with(|| {
            Hot { options: options.for_function(|| method.name()), loops: Loops::default() }.into()
        })
    }
}

impl Policy {
    /// A policy that has seen nothing yet, and takes it that no processor is spare.
    pub fn new(options: Options) -> Self {
        let (monitor, queue) = (Monitor::new(&options), Queue::default());
        Self {
            options,
            spare_processors: 0,
            methods: HashMap::new(),
            queue,
            monitor,
            code_bytes: 0,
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
        let limit = self.options.code_limit().map(|limit| limit / 100 * u64::from(self.options.high_occupancy));
        let run = Circumstances {
            deferred: now < self.options.delay,
            starting_up: self.monitor.phase == Phase::Startup,
            occupied: limit.is_some_and(|high| self.code_bytes >= high),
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
        self.methods.contains_key(&method)
    }

    /// Winds a method's countdowns, before its first call. If its count is 0, returns what to compile before that call.
    pub fn initialize(&mut self, method: &impl Method, facts: Facts, count: InitialCount) -> Option<Request> {
        let record = Record {
            size: method.size(),
            facts,
            count,
            stage: if method.countdowns().is_compilation_disabled() { Stage::Disabled } else { Stage::Counting },
            counted_nanos: 0.0,
            samples: 0,
            failures: 0,
            retry_at: 0.0,
            code_bytes: 0,
            profile_bytes: 0,
            last_swept: [u32::MAX; 2],
            hot: None,
        };
        // Two threads may make a method's first call at once.
        let std::collections::hash_map::Entry::Vacant(home) = self.methods.entry(method.id()) else { return None };
        let record = home.insert(record);
        self.monitor.first_calls += 1;
        self.events.push(Event::Initialized { method: method.id(), count, facts });
        if count.rule == Rule::Excluded || record.stage == Stage::Disabled {
            record.stage = Stage::Disabled;
            method.countdowns().disable_compilation();
            return None;
        }
        record.wind(method.countdowns(), 100);
        let wanted = count.count == 0 && count.rule != Rule::Cached;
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
        // A frame may outlive the record of a method that was evicted.
        let Some(record) = self.methods.get_mut(&id).filter(|_| !countdowns.is_compilation_disabled()) else {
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

        record.account(which, countdowns);
        countdowns.wind(which, if expiry == Expiry::Entry { record.count.count.saturating_sub(1) } else { loop_count });
        let spent = Duration::from_nanos(record.spent_nanos(&self.options) as u64);
        self.events.push(Event::CountExpired { method: id, countdown: which, spent });
        let was_missed = record.count.rule == Rule::Cached && record.facts.cache.is_some_and(|cache| !cache.code);
        if record.count.rule == Rule::Deferred || was_missed {
            self.resume(method, now);
            return Reaction::Continue;
        }
        record.hot(&self.options, method).loops.observe(expiry, countdowns);

        let reaction = self.advance(method);
        if let Expiry::Loop { offset, .. } = expiry {
            self.transfer_by_countdown(method, offset);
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
            record.wind(method.countdowns(), 100);
            self.events.push(Event::Initialized { method: method.id(), count, facts: record.facts });
        }
    }

    /// Takes a method whose countdown has expired to its next stage, if it is ready.
    fn advance(&mut self, method: &impl Method) -> Reaction {
        let id = method.id();
        let verdict = self.judge(id);
        let record = self.methods.get_mut(&id).expect("the caller has found it");
        let stage = record.stage;
        if stage == Stage::Counting && record.count.rule == Rule::Cached && record.facts.cache.is_some_and(|it| it.code)
        {
            return Reaction::Load;
        }
        if !matches!(stage, Stage::Counting | Stage::Profiling | Stage::Waiting) {
            return Reaction::Continue;
        }
        let has_profile = stage != Stage::Counting || record.facts.cache.is_some_and(|cache| cache.profile);
        // The user's count is exact, which leaves no time to profile.
        let profiles = self.monitor.profiler != Profiler::Off && !has_profile && record.count.rule != Rule::User;
        match verdict {
            Err(why) => {
                self.events.push(Event::Declined { method: id, why });
                record.stage = if stage == Stage::Counting { stage } else { Stage::Waiting };
            }
            Ok(()) if profiles => {
                record.stage = Stage::Profiling;
                record.wind(method.countdowns(), self.options.profile_share);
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
        let Some(record) = self.methods.get_mut(&id).filter(|_| !countdowns.is_compilation_disabled()) else {
            return ring.push(None);
        };
        record.samples += 1;
        let cut = self.options.sample_cut && record.stage == Stage::Counting && record.count.rule != Rule::User;
        for which in [Countdown::Entries, Countdown::Loops].into_iter().filter(|_| cut) {
            let left = countdowns.remaining(which);
            countdowns.set_remaining(which, if left < countdowns.budget(which) / 4 { left / 16 } else { left / 2 });
        }
        self.events.push(Event::Sampled { method: id, cut });
        ring.push(record.facts.loopy.then_some(Sample { method: id, at_loop }));
        if let Some(offset) = at_loop.filter(|_| record.count.rule != Rule::Deferred) {
            self.transfer_by_samples(method, offset, ring);
        }
    }

    /// Takes a tick of the sampler, at which it asked `running` threads for a sample. Returns the time until the next,
    /// or `None` if the sampler should sleep until a guest runs.
    pub fn tick(&mut self, now: Duration, running: u32) -> Option<Duration> {
        self.monitor.tick(&self.options, now, running, &mut self.events)
    }
}

impl Subscriber for Policy {
    fn notify(&mut self, _: Duration, event: &Event) {
        match *event {
            Event::ModuleUnloaded { module } => {
                self.queue.cancel(|request| request.method.module == module);
                for (_, record) in self.methods.extract_if(|id, _| id.module == module) {
                    self.code_bytes -= record.code_bytes;
                    self.monitor.profile_bytes -= record.profile_bytes;
                }
            }
            Event::Compiled { request, took, .. } => self.finish(request, took, true),
            Event::Failed { request, took, .. } => self.finish(request, took, false),
            _ => {}
        }
        let Some(record) = event.method().and_then(|id| self.methods.get_mut(&id)) else { return };
        match *event {
            Event::Installed { ref code, .. } => {
                record.code_bytes += code.len() as u64;
                self.code_bytes += code.len() as u64;
            }
            Event::Profiling { bytes, .. } => {
                record.profile_bytes += u64::from(bytes);
                self.monitor.profile_bytes += u64::from(bytes);
                if self.monitor.profile_bytes >= self.options.profile_limit.0 {
                    self.monitor.switch(Profiler::Off, &mut self.events);
                }
            }
            Event::CacheLoaded { .. } => record.stage = Stage::Optimized,
            Event::CacheMissed { .. } if record.count.rule == Rule::Cached => {
                record.facts.cache.iter_mut().for_each(|cache| cache.code = false);
            }
            _ => {}
        }
    }
}
