//! A toy VM with one module and one instance, whose "generated code" is a method.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use stoker_counters::{
    Action, Aggregation, Counters, Fidelity, Harvester, Kind, Location, Options, Pattern, Request, Site, SlotMap, Step,
};

pub const HERE: Location<'static> = Location { function: "f", offset: 12, body: "main", tier: "opt" };

pub fn pattern(text: &str) -> Option<Pattern> {
    Some(text.parse().unwrap())
}

/// Options that turn on every dynamic counter.
pub fn all() -> Options {
    Options { counters: pattern("*"), ..Options::default() }
}

pub fn request(name: &str, delta: i64) -> Request<'_> {
    Request { delta, ..Request::new(name, Fidelity::default()) }
}

pub fn site<'a>(requests: &'a [Request<'a>]) -> Site<'a> {
    Site { location: HERE, step: Step::Constant, requests }
}

pub fn new_slots() -> Arc<[AtomicU64]> {
    (0..256).map(|_| AtomicU64::new(0)).collect()
}

pub struct Code {
    pub slot: usize,
    pub aggregation: Aggregation,
}

pub struct Vm {
    pub counters: Counters,
    pub map: SlotMap,
    slots: Arc<[AtomicU64]>,
    next_slot: usize,
    _harvester: Harvester,
}

impl Vm {
    pub fn new(options: Options) -> Self {
        let (counters, map, slots) = (Counters::new(options), SlotMap::new(), new_slots());
        Self { _harvester: counters.attach(&map, slots.clone()), counters, map, slots, next_slot: 0 }
    }

    pub fn compile(&mut self, site: &Site<'_>) -> Option<Code> {
        self.counters.site(site).unwrap().map(|aggregation| self.install(aggregation))
    }

    /// Uses every other slot, and fills those between with something that is not a count.
    pub fn install(&mut self, aggregation: Aggregation) -> Code {
        let slot = self.next_slot;
        self.next_slot += 2;
        self.slots[slot + 1].store(0xdead, Relaxed);
        self.map.bind(slot as u32, aggregation.clone());
        Code { slot, aggregation }
    }

    pub fn run(&self, code: &Code, times: u64) {
        assert_eq!(code.aggregation.action(), Action::AddOne);
        self.slots[code.slot].fetch_add(times, Relaxed);
    }

    pub fn run_with(&self, code: &Code, value: i64) {
        match code.aggregation.action() {
            Action::AddValue => _ = self.slots[code.slot].fetch_add(value.cast_unsigned(), Relaxed),
            Action::Record => self.counters.record(&code.aggregation, value),
            Action::AddOne => panic!("this site takes no value"),
        }
    }

    /// Compiles a site for one counter, and passes it so many times.
    pub fn count(&mut self, name: &str, times: u64) {
        let code = self.compile(&site(&[request(name, 1)])).unwrap();
        self.run(&code, times);
    }

    pub fn total(&self, name: &str) -> Option<i128> {
        self.counters.total(Kind::Dynamic, name)
    }

    #[track_caller]
    pub fn assert_counts(&self, kind: Kind, expected: &[(&str, i128)]) {
        assert_eq!(self.counters.report().counts(kind).collect::<Vec<_>>(), expected);
    }
}
