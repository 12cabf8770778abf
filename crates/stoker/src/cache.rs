//! What goes into the code cache, and under which keys.
//!
//! A shelf's key covers all that any function's code depends on: this build, the processor, the settings, and the module
//! up to its first body. A record's key covers the rest: the function's own bytes, its probes and its level. The record
//! begins with a key of the same for the functions that are inlined in it. So a warm start hashes only the functions that
//! it runs, and no file's times or size are ever trusted.
//!
//! Probes are worked out afresh on loading, which also creates their counters and replays the static ones. Code is used
//! only if it was compiled with the very same, slots included.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use stoker_abi::CompiledFunction;
use stoker_abi::probe::Probes;
use stoker_cache::{Key, Kind, Miss, Shelf};
use stoker_policy::{CacheFacts, Event, Level, Topic};
use stoker_profile::MethodProfile;
use stoker_runtime::CodeKind;

use crate::families;
use crate::module::ModuleInner;
use crate::probes::Probed;

/// Lets anything that is `Hash` into a key. That encoding may change from build to build, as the key does anyway.
#[derive(Default)]
struct KeyHasher(Vec<u8>);

impl Hasher for KeyHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("only `key` finishes it")
    }
}

pub(crate) fn key(bytes: &[u8], rest: impl Hash) -> Key {
    let mut encoded = KeyHasher::default();
    (rest, bytes.len()).hash(&mut encoded);
    blake3::Hasher::new().update(bytes).update(&encoded.0).finalize().into()
}

impl ModuleInner {
    /// Opened at the first call, so that loading a module touches no file.
    pub fn shelf(&self) -> Option<&Shelf> {
        let engine = &*self.engine.0;
        let folder = engine.cache.as_ref()?;
        Some(self.shelf.get_or_init(|| {
            let (module, config) = (self.parsed(), &engine.config);
            let ends: Vec<u32> = module.defined_functions().map(|function| module.body(function).end).collect();
            let head = module.defined_functions().next().map_or(0, |first| module.body(first).start);
            let probes = (config.profile, config.stacks, config.fuel, config.deterministic, engine.counting);
            let counters = (&config.counters.counters, &config.counters.histograms, &config.counters.uninstrumented);
            let optimizations = engine.tactics(Level::Hot);
            let settings = stoker_abi::Settings { countdowns: false, ..engine.settings };
            let machine = (env!("STOKER_BUILD"), engine.processor().features());
            Shelf::open(
                folder,
                key(&module.bytes()[..head as usize], (machine, settings, probes, counters, optimizations, ends)),
            )
        }))
    }

    pub fn level(&self, function: u32) -> Level {
        self.options(function).level()
    }

    fn source(&self, function: u32, probes: &Probes) -> Key {
        let (body, level) = (self.parsed().body(function), self.level(function));
        key(&self.parsed().bytes()[body.start as usize..body.end as usize], (body.start, probes, level == Level::Hot))
    }

    fn timed<R>(&self, query: impl FnOnce() -> R) -> R {
        let start = self.engine.0.adaptive.wants(Topic::Counts).then(Instant::now);
        let result = query();
        if let Some(start) = start {
            self.engine.0.cache_nanos.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        }
        result
    }

    pub fn cache_facts(&self, function: u32) -> Option<CacheFacts> {
        if self.engine.0.adaptive.wants(Topic::Cache) && self.shelf.get().is_none() {
            self.describe_shelf();
        }
        let (shelf, [code, profile, rejected, hot_at_startup]) = self.timed(|| {
            let shelf = self.shelf()?;
            Some((shelf, shelf.lists(function, [Kind::Code, Kind::Profile, Kind::Rejected, Kind::Hot])))
        })?;
        // The policy would keep asking for code that `load_cached` will not try.
        let code = code && !self.options(function).prints_ir();
        // A profile that came with code is judged when that is loaded, so that a warm start need not read it.
        let profile = profile && (code || self.cached_profile(function).is_some());
        Some(CacheFacts {
            warm: shelf.was_known(),
            has_room: shelf.has_room(),
            code,
            profile,
            rejected,
            hot_at_startup,
        })
    }

    fn describe_shelf(&self) {
        let Some(shelf) = self.timed(|| self.shelf()) else { return };
        self.engine.0.adaptive.note(Topic::Cache, None, || {
            let [code, profiles, hints] = [Kind::Code, Kind::Profile, Kind::Hot].map(|kind| shelf.count(kind));
            let state = if shelf.was_known() { "warm" } else { "cold" };
            format!("cache {state} module={} code={code} profiles={profiles} hints={hints}", self.id)
        });
    }

    /// A function's optimised code, if the cache has it for these probes.
    pub fn cached_code(&self, shelf: &Shelf, function: u32, probes: &Probed) -> Result<CompiledFunction, Miss> {
        let record = shelf.get(function, Kind::Code, &self.source(function, probes.get()))?;
        let (inlined, code) = record.split_first_chunk().ok_or(Miss::Damaged)?;
        let code = CompiledFunction::from_bytes(code).ok_or(Miss::Damaged)?;
        (self.inlined_sources(function, &code) == Some(*inlined)).then_some(code).ok_or(Miss::Stale)
    }

    /// A key for the functions that are inlined in some code, and their probes, if another run would give them the same.
    fn inlined_sources(&self, function: u32, code: &CompiledFunction) -> Option<Key> {
        let source = |body| {
            let callee = Some(self.parsed().function_at(body)).filter(|&callee| !self.is_excluded(callee))?;
            let probes =
                self.inlined_probes(callee, function, CodeKind::Optimized).ok().filter(|it| it.is_repeatable)?;
            Some(self.source(callee, probes.get()))
        };
        let bodies: BTreeSet<u32> = code.inlined.iter().map(|copy| copy.body).collect();
        Some(key(&[], bodies.into_iter().map(source).collect::<Option<Vec<Key>>>()?))
    }

    /// Installs a function's optimised code from the cache, and says whether it could.
    pub fn load_cached(&self, function: u32) -> bool {
        let (adaptive, method) = (&self.engine.0.adaptive, self.method_id(function));
        let is_wanted = |_: &_| adaptive.options.loads_cached() && !self.options(function).prints_ir();
        let Some(shelf) = self.shelf().filter(is_wanted) else { return false };
        let found = self.timed(|| {
            if matches!(shelf.lists(function, [Kind::Code, Kind::Rejected]), [false, _] | [_, true]) {
                shelf.refresh();
            }
            let is_listed = shelf.lists(function, [Kind::Code]) == [true];
            let probes = is_listed.then(|| self.probes(function, CodeKind::Optimized).ok()).flatten();
            self.cached_code(shelf, function, &probes.ok_or(Miss::Absent)?)
        });
        let reason = match found {
            Ok(code) if self.install(function, &code, CodeKind::Optimized).is_ok() => {
                self.count_event(&families::CACHE_HIT, "");
                adaptive.emit(Event::CacheLoaded { method });
                return true;
            }
            Ok(_) => "resources",
            Err(Miss::Absent) => "absent",
            Err(Miss::Stale) => "stale",
            Err(Miss::Damaged) => {
                self.write(function, "mark", |shelf| shelf.mark([function], Kind::Rejected));
                "damaged"
            }
        };
        self.count_event(&families::CACHE_MISS, reason);
        adaptive.emit(Event::CacheMissed { method, reason });
        false
    }

    pub fn cached_profile(&self, function: u32) -> Option<MethodProfile> {
        let shelf = self.shelf().filter(|shelf| shelf.lists(function, [Kind::Profile]) == [true])?;
        postcard::from_bytes(
            &self.timed(|| shelf.get(function, Kind::Profile, &self.source(function, Probes::NONE))).ok()?,
        )
        .ok()
    }

    /// Stores code as soon as it is made, on the thread that made it, so that nothing is left to do at exit.
    pub fn save_code(&self, function: u32, probes: &Probed, code: &CompiledFunction) {
        if let Some(inlined) =
            self.shelf().filter(|_| probes.is_repeatable).and_then(|_| self.inlined_sources(function, code))
        {
            self.write(function, "code", |shelf| {
                shelf.put(
                    function,
                    Kind::Code,
                    &self.source(function, probes.get()),
                    [&inlined[..], &code.to_bytes()].concat(),
                )
            });
            if let Some(profile) = self.shelf().and_then(|_| self.live_profile(function)) {
                self.save_profile(function, &profile);
            }
        }
    }

    pub fn save_profile(&self, function: u32, profile: &MethodProfile) {
        let bytes = postcard::to_allocvec(profile).expect("a profile is plain data");
        self.write(function, "profile", |shelf| {
            shelf.put(function, Kind::Profile, &self.source(function, Probes::NONE), bytes)
        });
    }

    /// The order in which an earlier run first called the functions that it had no optimised code for.
    pub fn cached_order(&self) -> Vec<u32> {
        let record = self.shelf().and_then(|shelf| shelf.get(0, Kind::Order, &Key::default()).ok());
        let mut order: Vec<u32> = record.and_then(|record| postcard::from_bytes(&record).ok()).unwrap_or_default();
        order.retain(|function| self.parsed().defined_functions().contains(function));
        order
    }

    /// Leaves the next run the order of first calls, and what this one had no time to compile.
    pub fn save_hints(&self) {
        let Some(shelf) = self.shelf.get() else { return };
        if let Some(order) = self.order_to_remember() {
            let bytes = postcard::to_allocvec(&order).expect("a list is plain data");
            self.write(order[0], "the order of first calls", |shelf| shelf.put(0, Kind::Order, &Key::default(), bytes));
        }
        let unfinished = self.engine.0.adaptive.consult(|policy, _| policy.unfinished(self.id));
        let Some(&first) = unfinished.first() else { return };
        self.write(first, "hints", |shelf| shelf.mark(unfinished.iter().copied(), Kind::Hot));
        for &function in
            unfinished.iter().take(MAX_PROFILES_AT_EXIT).filter(|&&it| shelf.lists(it, [Kind::Profile]) == [false])
        {
            self.live_profile(function).inspect(|profile| self.save_profile(function, profile));
        }
    }

    /// A cache that cannot be written costs only time.
    fn write(&self, function: u32, what: &str, write: impl FnOnce(&Shelf) -> std::io::Result<()>) {
        let Some(result) = self.shelf().filter(|shelf| shelf.has_room()).map(write) else { return };
        self.engine.0.adaptive.note(Topic::Cache, Some(self.method_id(function)), || match result {
            Ok(()) => format!("cache stored {what}"),
            Err(error) => format!("cache cannot store {what}, and will not try again: {error}"),
        });
    }
}

/// Each takes some tens of microseconds, and the program's user is waiting.
const MAX_PROFILES_AT_EXIT: usize = 32;
