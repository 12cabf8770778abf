//! The queue of compilations, and the test that a method must pass to join it.

use std::time::Duration;

use super::Policy;
use super::osr::Loops;
use super::record::Stage;
use crate::{Event, Facts, Method, MethodId, Options, Profiler, Refusal, Request, Rule};

/// What the optimiser is taken to have done already, so that its first few results do not sway the rate.
const PRIOR_BYTES: f64 = 20_000.0;
const PRIOR_NANOS_PER_BYTE: f64 = 600.0;
/// A method whose compilation failed is tried again once it has run this many times as long.
const RETRY_FACTOR: f64 = 4.0;

#[derive(Debug, Default)]
pub(super) struct Queue {
    waiting: Vec<Request>,
    pub under_way: Vec<Request>,
    admitted: u32,
    /// What the optimiser has got through, and in how long.
    bytes: f64,
    nanos: f64,
}

impl Queue {
    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.under_way.is_empty()
    }

    fn has_request_for(&self, method: MethodId) -> bool {
        self.waiting.iter().chain(&self.under_way).any(|request| request.method == method)
    }

    fn has_room(&self, options: &Options) -> bool {
        options.limit.is_none_or(|limit| self.admitted < limit)
    }

    /// Counts one more request, unless `limit` forbids it.
    pub fn admit(&mut self, options: &Options) -> bool {
        let admitted = self.has_room(options);
        self.admitted += u32::from(admitted);
        admitted
    }

    pub fn cancel(&mut self, mut gone: impl FnMut(&Request) -> bool) {
        self.waiting.retain(|request| !gone(request));
        self.under_way.retain(|request| !gone(request));
    }

    pub fn compile_nanos(&self, options: &Options, size: u32) -> f64 {
        let rate = (self.nanos + PRIOR_BYTES * PRIOR_NANOS_PER_BYTE) / (self.bytes + PRIOR_BYTES);
        rate * (f64::from(size) + f64::from(options.overhead_size))
    }
}

impl Policy {
    /// Whether a method may be compiled now. The test is Jikes RVM's: take it that the method will run as long again as
    /// it has so far, and compile if `compile time + future / speed-up < future`.
    pub(super) fn judge(&self, id: MethodId) -> Result<(), Refusal> {
        let (options, record) = (&self.options, &self.methods[&id]);
        self.check_limits(record.size)?;
        let future = record.spent_nanos(options);
        if future < record.retry_at {
            return Err(Refusal::Retry);
        }
        let felt = if self.spare_processors > 0 { f64::from(options.spare_cost) / 100.0 } else { 1.0 };
        let cost = felt * self.queue.compile_nanos(options, record.size);
        let gain = future - future * 100.0 / f64::from(options.speed_up.max(100));
        let pays = !options.cost_benefit || record.count.rule.is_eager() || record.is_relearning || cost < gain;
        let time = |nanos: f64| Duration::from_nanos(nanos as u64);
        pays.then_some(()).ok_or(Refusal::NotWorthIt { cost: time(cost), gain: time(gain) })
    }

    /// Whether `limit` and `code-limit` allow one more compilation, of a method of some size.
    pub(super) fn check_limits(&self, size: u32) -> Result<(), Refusal> {
        self.queue.has_room(&self.options).then_some(()).ok_or(Refusal::Limit)?;
        self.has_room_for(size).then_some(()).ok_or(Refusal::NoRoom)
    }

    pub(super) fn enqueue(&mut self, request: Request) {
        if self.queue.admit(&self.options) {
            self.events.push(Event::Queued { request, waiting: self.queue.waiting.len() });
            self.queue.waiting.push(request);
        }
    }

    /// Says that what an optimised method's code assumes has kept proving wrong. It is queued again, but only the first time.
    pub fn reoptimize(&mut self, method: &impl Method) {
        let id = method.id();
        let is_allowed = self.options.recompile && self.check_limits(method.size()).is_ok();
        let Some(record) = self.methods.get_mut(&id).filter(|record| is_allowed && record.stage == Stage::Optimized)
        else {
            return;
        };
        let hot = record.hot(&self.options, method);
        if !std::mem::replace(&mut hot.was_misjudged, true) {
            let request = Request { method: id, entry: None, level: hot.options.level };
            record.stage = Stage::Requested;
            self.events.push(Event::Misjudged { method: id });
            self.enqueue(request);
        }
    }

    /// Says that an optimised method now does what its profile never saw. If the answer is true, the VM should do as for
    /// [`Reaction::StartProfile`](crate::Reaction::StartProfile), and the method will then be optimised again.
    pub fn relearn(&mut self, method: &impl Method, now: Duration) -> bool {
        let id = method.id();
        let Some(record) = self.methods.get(&id).filter(|record| record.stage == Stage::Optimized) else {
            return false;
        };
        let facts = Facts { hinted_hot: false, cache: None, ..record.facts };
        let count = self.initial_count(method, facts, now);
        let is_allowed = self.options.recompile && self.monitor.profiler != Profiler::Off && count.rule != Rule::User;
        if !is_allowed || self.check_limits(method.size()).is_err() || self.queue.has_request_for(id) {
            return false;
        }
        let record = self.methods.get_mut(&id).expect("it has just been found");
        (record.facts, record.count, record.stage, record.is_relearning) = (facts, count, Stage::Profiling, true);
        record.hot(&self.options, method).loops = Loops::default();
        record.wind_for_profile(&self.options, method.countdowns());
        self.monitor.has_news = true;
        self.events.push(Event::Misjudged { method: id });
        true
    }

    /// The requests that are waiting.
    pub fn waiting(&self) -> &[Request] {
        &self.queue.waiting
    }

    /// Takes the request that gains most for its cost. Methods go on running while they wait, so the order is found
    /// afresh. Report how it ends with [`Event::Compiled`] or [`Event::Failed`].
    pub fn next_request(&mut self) -> Option<Request> {
        let benefit = |request: &Request| {
            let record = &self.methods[&request.method];
            let ratio = record.spent_nanos(&self.options) / self.queue.compile_nanos(&self.options, record.size);
            // Ordinary code does nothing for a frame that is stuck, so a method's loop entry goes first.
            if request.entry.is_some() { 2.0 * ratio } else { ratio }
        };
        let candidates = self.queue.waiting.iter().take(if self.options.by_benefit { usize::MAX } else { 1 });
        let (best, _) = candidates.map(benefit).enumerate().min_by(|a, b| b.1.total_cmp(&a.1))?;
        let request = self.queue.waiting.remove(best);
        self.queue.under_way.push(request);
        self.events.push(Event::Started { request, overtook: best });
        Some(request)
    }

    /// Takes back a request that turned out to need no compiling.
    pub fn withdraw(&mut self, request: Request) {
        self.queue.under_way.retain(|other| *other != request);
    }

    /// Cancels the waiting requests of a module that is about to be unloaded. They remain [unfinished](Self::unfinished).
    pub fn abandon(&mut self, module: u64) {
        self.queue.waiting.retain(|request| request.method.module != module);
    }

    /// The methods of a module that were found hot and have no ordinary optimised code, the hottest first, for hints to a
    /// later run.
    pub fn unfinished(&self, module: u64) -> Vec<u32> {
        let hot = self.methods.iter().filter(|(id, record)| id.module == module && record.is_unfinished());
        let mut hot: Vec<_> = hot.map(|(id, record)| (record.spent_nanos(&self.options), id.index)).collect();
        hot.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        hot.into_iter().map(|method| method.1).collect()
    }

    /// `busy` is the processor time of a compilation that succeeded. By the clock, one that was under way while the process
    /// was suspended would make every later one seem too dear.
    pub(super) fn finish(&mut self, request: Request, busy: Option<Duration>) {
        let succeeded = busy.is_some();
        // It was cancelled, since its method was evicted or unloaded.
        if !self.queue.under_way.contains(&request) {
            return;
        }
        self.withdraw(request);
        let Some(record) = self.methods.get_mut(&request.method) else { return };
        if let Some(busy) = busy {
            self.queue.bytes += f64::from(record.size) + f64::from(self.options.overhead_size);
            self.queue.nanos += busy.as_nanos() as f64;
        }
        match (request.entry, &mut record.hot) {
            (Some(offset), Some(hot)) => hot.loops.finish(offset, succeeded),
            (Some(_), None) => {}
            (None, _) if succeeded => record.stage = Stage::Optimized,
            (None, _) if self.options.retry && record.failures == 0 => {
                record.failures += 1;
                record.retry_at = RETRY_FACTOR * record.spent_nanos(&self.options);
                record.stage = Stage::Waiting;
            }
            (None, _) => {
                record.stage = Stage::Disabled;
                self.events.push(Event::Disabled { method: request.method });
            }
        }
    }
}
