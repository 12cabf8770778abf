//! A warm start: loading the baseline code that earlier runs used, and saving what this one adds.
//!
//! A spare core loads the batches in the order of their first calls, and a guest that gets ahead of it loads the one that it
//! needs. Each function in a batch is then given its best cached code, so its first call goes straight there. But counters, and
//! the hooks that follow functions, must hear only of what is called. So while any is watching, the code waits here until then.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, Once, OnceLock};

use foldhash::HashMap;
use stoker_abi::CompiledFunction;
use stoker_cache::{Kind, ModuleCache};
use stoker_policy::Topic;
use stoker_runtime::CodeKind;

use super::Jit;
use super::scheduler::Chore;
use crate::cache::{Batch, Member, Records};
use crate::instrument::Probed;
use crate::{families, lock};

/// Less than this much is quicker to compile again than to find in the cache.
const MIN_SAVED_SIZE: usize = 16 << 10;
/// A module with less code than this is loaded before a thread could start.
const MIN_SIZE_FOR_THREAD: u32 = 128 << 10;
/// The topics that tell of first calls. Where code is, as `perf` is told, is true whether or not it is called.
const WATCHED: [Topic; 6] =
    [Topic::Hooks, Topic::HookDetails, Topic::Counts, Topic::Compile, Topic::Cache, Topic::Counters];

thread_local! {
/// Whether this thread is loading a batch. A hook that it runs meanwhile may call any function, and must not wait for one.
static IS_LOADING: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
pub(super) struct WarmStart {
    has_begun: AtomicBool,
    stored: OnceLock<Stored>,
    /// Each with whether the spare core loaded it.
    waiting: Mutex<HashMap<u32, (Member, bool)>>,
    /// What this run has compiled and not yet saved. All but the last are full.
    unsaved: Mutex<Vec<Batch>>,
    /// Held while one is saved, so that the process does not end meanwhile.
    saving: Mutex<()>,
}

/// The batches that the cache had when this run began.
#[derive(Default)]
struct Stored {
    batches: Vec<(stoker_cache::Batch, Once)>,
    batch_of: HashMap<u32, usize>,
    /// The next for a spare core.
    next: AtomicUsize,
}

impl Stored {
    fn new(files: &ModuleCache) -> Self {
        let (members, mut stored) = (files.batches(), Self::default());
        stored.batch_of.reserve(members.len());
        for batch in members.chunk_by(|a, b| a.1 == b.1) {
            stored.batch_of.extend(batch.iter().map(|member| (member.0, stored.batches.len())));
            stored.batches.push((batch[0].1, Once::new()));
        }
        stored
    }
}

impl Jit {
    /// The cache, if it is used for baseline code. Under a limit on code, a function may be compiled any number of times.
    fn baseline_cache(&self) -> Option<&Records> {
        let (pipeline, options) = (&self.pipeline, &self.pipeline.scheduler.options);
        let is_used =
            pipeline.first_code == CodeKind::Baseline && options.loads_cached() && options.code_limit().is_none();
        self.cache.as_ref().filter(|_| is_used)
    }

    fn stored(&self, cache: &Records) -> &Stored {
        let files = cache.files();
        self.warm.stored.get_or_init(|| Stored::new(files))
    }

    /// Says that an instance is being made, so that there will soon be calls.
    #[inline]
    pub fn expect_calls(&self) {
        if self.cache.is_some() && !self.warm.has_begun.load(Relaxed) {
            self.warm.has_begun.store(true, Relaxed);
            if self.baseline_cache().is_some() && self.module.parsed().code_size() >= MIN_SIZE_FOR_THREAD {
                self.pipeline.scheduler.delegate(self.module.id, Chore::Cache);
            }
        }
    }

    /// A spare core's work: it loads the batches that nobody has yet, saves those that are full, and makes their plans.
    pub(super) fn serve_cache(&self) {
        let Some(cache) = self.baseline_cache() else { return };
        let stored = self.stored(cache);
        while !self.instrumentation.has_been_read()
            && let Some((batch, once)) = stored.batches.get(stored.next.fetch_add(1, Relaxed))
        {
            once.call_once_force(|_| self.load_batch(cache, *batch, true));
        }
        self.save_batches(Batch::is_full);
        self.instrumentation.make_adopted_plans();
    }

    /// Sees that the batch which a function is in has been loaded. Its code is then installed, or waiting.
    pub(super) fn await_batch(&self, function: u32) {
        let Some(cache) = self.baseline_cache().filter(|_| !IS_LOADING.get()) else { return };
        let stored = self.stored(cache);
        if let Some((batch, once)) = stored.batch_of.get(&function).map(|&index| &stored.batches[index]) {
            once.call_once_force(|_| self.load_batch(cache, *batch, false));
        }
    }

    fn load_batch(&self, cache: &Records, place: stoker_cache::Batch, is_ahead: bool) {
        let Ok(batch) = cache.batch(place, self.baseline_settings()) else { return };
        let log = self.pipeline.log();
        if self.pipeline.measures.counters.is_on() || WATCHED.into_iter().any(|topic| log.wants(topic)) {
            lock(&self.warm.waiting).extend(batch.members().map(|member| (member.function, (member, is_ahead))));
        } else {
            IS_LOADING.set(true);
            let install = || batch.members().for_each(|member| self.install_early(member));
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| self.module.code().install_together(install)));
            IS_LOADING.set(false);
            outcome.unwrap_or_else(|payload| panic::resume_unwind(payload));
        }
    }

    /// A function's baseline code, if that is waiting.
    pub(super) fn take_waiting(&self, function: u32, probes: &Probed) -> Option<CompiledFunction> {
        self.baseline_cache()?;
        let (member, is_ahead) = lock(&self.warm.waiting).remove(&function)?;
        let code = member.code_for(probes.get())?;
        self.pipeline.count_event(&families::CACHE_BASELINE, "");
        if is_ahead {
            self.pipeline.count_event(&families::CACHE_AHEAD, "");
        }
        Some(code)
    }

    /// Keeps a function's new baseline code for later runs.
    pub(super) fn keep_baseline(&self, function: u32, probes: &Probed, code: &CompiledFunction) {
        if !probes.is_repeatable || !self.baseline_cache().is_some_and(|cache| cache.files().has_room()) {
            return;
        }
        let mut unsaved = lock(&self.warm.unsaved);
        let batch = match unsaved.last_mut().filter(|last| !last.is_full()) {
            Some(last) => last,
            None => unsaved.push_mut(Batch::default()),
        };
        batch.add(function, probes, code);
        if batch.is_full() {
            drop(unsaved);
            if !self.pipeline.scheduler.delegate(self.module.id, Chore::Cache) {
                self.save_batches(Batch::is_full);
            }
        }
    }

    /// Saves what is left, as the run ends.
    pub(super) fn save_baseline(&self, cache: &Records) {
        self.save_batches(|batch| batch.size() >= MIN_SAVED_SIZE || cache.files().count(Kind::Baseline) > 0);
    }

    /// Saves batches from the first, for as long as they are ready.
    fn save_batches(&self, is_ready: impl Fn(&Batch) -> bool) {
        let (Some(cache), _saving) = (&self.cache, lock(&self.warm.saving)) else { return };
        let next = || lock(&self.warm.unsaved).extract_if(.., |batch| is_ready(batch)).next();
        while let Some(batch) = next() {
            cache.save_batch(batch, self.baseline_settings());
        }
    }
}
