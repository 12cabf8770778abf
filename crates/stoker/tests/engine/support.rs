//! What most tests need: a configuration for each tier, and a module instantiated in a store of its own.

use std::collections::BTreeMap;
use std::fmt::Debug;

use stoker::counters::{Kind, Options};
use stoker::{Config, Engine, Error, Instance, Linker, Module, Profile, Result, Store, Tier, WasmList};

/// Runs a test in every tier. A failure's captured output ends with the tier that failed.
pub fn in_every_tier(mut test: impl FnMut(Tier, &mut Config)) {
    for tier in Tier::ALL {
        println!("tier {tier}");
        test(tier, Config::new().tier(tier));
    }
}

/// The same, and then for the oldest processor with each of Cranelift's two levels.
pub fn on_every_processor(mut test: impl FnMut(Tier, &mut Config)) {
    in_every_tier(&mut test);
    for tier in [Tier::Opt, Tier::Stress] {
        println!("tier {tier}, oldest processor");
        test(tier, Config::new().tier(tier).oldest_processor(true));
    }
}

/// What a test yields, which must be the same in every tier.
pub fn same_in_every_tier<R: PartialEq + Debug>(mut test: impl FnMut(&mut Config) -> R) -> R {
    let mut first = None;
    in_every_tier(|_, config| {
        let result = test(config);
        match &first {
            Some(first) => assert_eq!(&result, first),
            None => first = Some(result),
        }
    });
    first.unwrap()
}

/// Whether a tier starts a function in unoptimised code, and optimises it later.
pub fn tiers_up(tier: Tier) -> bool {
    !matches!(tier, Tier::Baseline | Tier::Opt)
}

/// Switches on the dynamic counters that match a pattern.
pub fn counting(pattern: &str) -> Options {
    Options { counters: Some(pattern.parse().unwrap()), ..Options::default() }
}

/// The counters that are not zero.
pub fn totals(engine: &Engine, kind: Kind) -> BTreeMap<String, i128> {
    let report = engine.counters().report();
    report.counts(kind).filter(|counter| counter.1 != 0).map(|(name, count)| (name.into(), count)).collect()
}

pub fn total(engine: &Engine, name: &str) -> i128 {
    engine.counters().total(Kind::Dynamic, name).unwrap_or(0)
}

pub fn json(profile: &Profile) -> String {
    let mut text = Vec::new();
    profile.write_json(&mut text).unwrap();
    String::from_utf8(text).unwrap()
}

/// The names in an error's backtrace, from the inside out.
pub fn frame_names(error: &Error) -> Vec<String> {
    error.backtrace().unwrap().frames().iter().map(|frame| frame.function_name()).collect()
}

pub struct Guest {
    pub store: Store<()>,
    pub instance: Instance,
}

impl Guest {
    pub fn new(config: &Config, source: impl AsRef<[u8]>) -> Self {
        Self::linked(config, &Linker::new(), source)
    }

    pub fn linked(config: &Config, linker: &Linker<()>, source: impl AsRef<[u8]>) -> Self {
        Self::of(&Engine::new(config), linker, source)
    }

    pub fn of(engine: &Engine, linker: &Linker<()>, source: impl AsRef<[u8]>) -> Self {
        let mut store = Store::new(engine, ());
        let instance = linker.instantiate(&mut store, &Module::new(engine, source).unwrap()).unwrap();
        Self { store, instance }
    }

    pub fn call<P: WasmList, R: WasmList>(&mut self, name: &str, params: P) -> Result<R> {
        self.instance.get_typed_func(&mut self.store, name).unwrap().call(&mut self.store, params)
    }

    /// Calls a function that has no results, and must not fail.
    #[track_caller]
    pub fn run(&mut self, name: &str, params: impl WasmList) {
        self.call(name, params).unwrap()
    }

    /// Calls a function that has no results, and must fail.
    #[track_caller]
    pub fn fail(&mut self, name: &str, params: impl WasmList) -> Error {
        self.call::<_, ()>(name, params).unwrap_err()
    }

    pub fn profile(&self) -> Profile {
        self.store.profile().unwrap()
    }

    pub fn total(&mut self, name: &str) -> i128 {
        self.store.harvest();
        total(self.store.engine(), name)
    }
}
