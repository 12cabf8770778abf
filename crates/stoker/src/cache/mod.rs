//! What goes into the code cache, and under which keys.
//!
//! A module's key covers all that any function's code depends on: this build, the processor, the settings, and the module
//! up to its first body. A record's key covers the rest: the function's own bytes, its probes and its level. The record
//! begins with a key of the same for the functions that are inlined in it. So a warm start hashes only the functions that
//! it runs, and no file's times or size are ever trusted.
//!
//! Probes are worked out afresh on loading, which also creates their counters and replays the static ones. Code is used
//! only if it was compiled with the very same, slots included.

mod batch;

use std::collections::BTreeSet;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use stoker_abi::CompiledFunction;
use stoker_abi::probe::Probes;
use stoker_cache::{Folder, Key, Kind, Miss, ModuleCache};
use stoker_policy::{CacheFacts, Level, Topic};
use stoker_profile::MethodProfile;
use stoker_runtime::CodeKind;

pub(crate) use self::batch::{Batch, Member};
use crate::instrument::{Instrumentation, Probed};
use crate::key::key;
use crate::log::Log;
use crate::module::ModuleInner;

/// One engine's use of a cache's folder.
pub(crate) struct Cache {
    folder: Arc<Folder>,
    /// This build, the processor and the settings.
    engine: Key,
    log: Arc<dyn Log>,
    /// The time that queries have taken, if any hook wants to know.
    nanos: AtomicU64,
}

impl Cache {
    pub fn new(folder: Folder, engine: Key, log: Arc<dyn Log>) -> Self {
        Self { folder: Arc::new(folder), engine, log, nanos: AtomicU64::new(0) }
    }

    pub fn query_time(&self) -> Duration {
        Duration::from_nanos(self.nanos.load(Relaxed))
    }

    fn timed<R>(&self, query: impl FnOnce() -> R) -> R {
        let start = self.log.wants(Topic::Counts).then(Instant::now);
        let result = query();
        if let Some(start) = start {
            self.nanos.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        }
        result
    }
}

/// What the cache has for one module. A cache that cannot be read or written costs only time.
pub(crate) struct Records {
    cache: Arc<Cache>,
    module: Arc<ModuleInner>,
    instrumentation: Arc<Instrumentation>,
    files: OnceLock<ModuleCache>,
}

impl Records {
    pub fn new(cache: &Arc<Cache>, instrumentation: &Arc<Instrumentation>) -> Self {
        let module = instrumentation.module.clone();
        Self { cache: cache.clone(), module, instrumentation: instrumentation.clone(), files: OnceLock::new() }
    }

    /// Opened when it is first needed, so that loading a module touches no file.
    pub fn files(&self) -> &ModuleCache {
        let mut is_new = false;
        let files = self.files.get_or_init(|| {
            is_new = true;
            let module = self.module.parsed();
            let ends: Vec<u32> = module.defined_functions().map(|function| module.body(function).end).collect();
            let head = module.defined_functions().next().map_or(0, |first| module.body(first).start);
            ModuleCache::open(&self.cache.folder, key(&module.bytes()[..head as usize], (self.cache.engine, ends)))
        });
        if is_new {
            self.cache.log.note(Topic::Cache, None, || {
                let [code, profiles, hints, baseline] =
                    [Kind::Code, Kind::Profile, Kind::Hot, Kind::Baseline].map(|kind| files.count(kind));
                let state = if files.was_known() { "warm" } else { "cold" };
                format!(
                    "cache {state} module={} code={code} profiles={profiles} hints={hints} baseline={baseline}",
                    self.module.id
                )
            });
        }
        files
    }

    pub fn is_open(&self) -> bool {
        self.files.get().is_some()
    }

    pub fn lists(&self, function: u32, kind: Kind) -> bool {
        self.files().lists(function, [kind]) == [true]
    }

    /// The key of what a function's record is made from.
    fn source(&self, function: u32, probes: &Probes) -> Key {
        let (parsed, level) = (self.module.parsed(), self.module.options(function).level());
        key(parsed.body_bytes(function), (parsed.body(function).start, probes, level == Level::Hot))
    }

    /// A key for the functions that are inlined in some code, and their probes, if another run would give them the same.
    fn inlined_sources(&self, function: u32, code: &CompiledFunction) -> Option<Key> {
        let source = |body| {
            let callee = self.module.parsed().function_at(body);
            if self.module.options(callee).is_excluded() {
                return None;
            }
            let probes = self.instrumentation.inlined_probes(callee, function, CodeKind::Optimized).ok()?;
            probes.is_repeatable.then(|| self.source(callee, probes.get()))
        };
        let bodies: BTreeSet<u32> = code.inlined.iter().map(|copy| copy.body).collect();
        Some(key(&[], bodies.into_iter().map(source).collect::<Option<Vec<Key>>>()?))
    }

    /// What the policy wants to know at a function's first call.
    pub fn facts(&self, function: u32) -> CacheFacts {
        let kinds = [Kind::Code, Kind::Profile, Kind::Rejected, Kind::Hot, Kind::Misjudged];
        let [code, profile, rejected, hot_at_startup, misjudged] =
            self.cache.timed(|| self.files().lists(function, kinds));
        let files = self.files();
        // The policy would keep asking for code that is never loaded.
        let code = code && !misjudged && !self.module.options(function).prints_ir();
        // A profile that came with code is judged when that is loaded, so that a warm start need not read it.
        let profile = profile && !misjudged && (code || self.profile(function).is_some());
        CacheFacts { warm: files.was_known(), has_room: files.has_room(), code, profile, rejected, hot_at_startup }
    }

    /// A function's optimised code, if the cache has it for these probes.
    pub fn code(&self, function: u32, probes: &Probed) -> Result<CompiledFunction, Miss> {
        let record = self.files().get(function, Kind::Code, &self.source(function, probes.get()))?;
        let (inlined, code) = record.split_first_chunk().ok_or(Miss::Damaged)?;
        let code = CompiledFunction::from_bytes(code).ok_or(Miss::Damaged)?;
        (self.inlined_sources(function, &code) == Some(*inlined)).then_some(code).ok_or(Miss::Stale)
    }

    /// The same for a function that is about to run. It looks at what other processes have stored since, and marks damage.
    pub fn find_code(&self, function: u32) -> Result<CompiledFunction, Miss> {
        let found = self.cache.timed(|| {
            if !self.lists(function, Kind::Code) || self.lists(function, Kind::Rejected) {
                self.files().refresh();
            }
            match self.files().lists(function, [Kind::Code, Kind::Misjudged]) {
                [false, _] => return Err(Miss::Absent),
                [_, true] => return Err(Miss::Stale),
                _ => {}
            }
            self.code(function, &self.instrumentation.probes(function, CodeKind::Optimized).or(Err(Miss::Absent))?)
        });
        if matches!(found, Err(Miss::Damaged)) {
            self.write(function, "mark", |files| files.mark([function], Kind::Rejected));
        }
        found
    }

    /// Stores code, and says whether another run could use it.
    pub fn save_code(&self, function: u32, probes: &Probed, code: &CompiledFunction) -> bool {
        let Some(inlined) = probes.is_repeatable.then(|| self.inlined_sources(function, code)).flatten() else {
            return false;
        };
        self.write(function, "code", |files| {
            let mut record = inlined.to_vec();
            code.write_to(&mut record);
            files.put(function, Kind::Code, &self.source(function, probes.get()), record)
        });
        true
    }

    pub fn profile(&self, function: u32) -> Option<MethodProfile> {
        if !self.lists(function, Kind::Profile) {
            return None;
        }
        let record =
            self.cache.timed(|| self.files().get(function, Kind::Profile, &self.source(function, Probes::NONE)));
        postcard::from_bytes(&record.ok()?).ok()
    }

    pub fn save_profile(&self, function: u32, profile: &MethodProfile) {
        let bytes = postcard::to_allocvec(profile).expect("a profile is plain data");
        let source = self.source(function, Probes::NONE);
        self.write(function, "profile", |files| files.put(function, Kind::Profile, &source, bytes));
    }

    /// Keeps later runs from loading a function's code, or trusting its profile, until there is new code.
    pub fn mark_misjudged(&self, function: u32) {
        if self.lists(function, Kind::Code) {
            self.write(function, "mark", |files| files.mark([function], Kind::Misjudged));
        }
    }

    pub fn mark_hot(&self, functions: &[u32]) {
        let Some(&first) = functions.first() else { return };
        self.write(first, "hints", |files| files.mark(functions.iter().copied(), Kind::Hot));
    }

    fn write(&self, function: u32, what: &str, write: impl FnOnce(&ModuleCache) -> io::Result<()>) {
        if !self.files().has_room() {
            return;
        }
        let result = write(self.files());
        self.cache.log.note(Topic::Cache, Some(self.module.method_id(function)), || match result {
            Ok(()) => format!("cache stored {what}"),
            Err(error) => format!("cache cannot store {what}, and will not try again: {error}"),
        });
    }
}
