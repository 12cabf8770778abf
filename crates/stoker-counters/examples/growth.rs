//! Measures harvest and report at 10,000 and 100,000 counters. The larger should take at most 12 times as long.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use stoker_counters::{Counters, Fidelity, Format, Harvester, Location, Options, Request, Site, SlotMap, Step};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SMALL: u32 = 10_000;
const LARGE: u32 = 100_000;
const ROUNDS: usize = 9;

struct Program {
    counters: Counters,
    slots: Arc<[AtomicU64]>,
    _harvester: Harvester,
}

impl Program {
    /// One site for each counter. They are created in a scrambled order, as a lazy compiler would meet them.
    fn with_counters(count: u32) -> Result<Self> {
        let counters = Counters::new(Options { counters: Some("*".parse()?), ..Options::default() });
        let map = SlotMap::new();
        for slot in 0..count {
            let function = &format!("module::function_{:08x}", slot.wrapping_mul(0x9e37_79b9));
            let name = format!("yieldpoint/{}/({function})", ["entry", "exit", "backedge"][slot as usize % 3]);
            let location = Location { function, offset: 0, body: function, tier: "baseline" };
            let site = Site { location, step: Step::Constant, requests: &[Request::new(&name, Fidelity::CHEAP)] };
            map.bind(slot, counters.site(&site)?.ok_or("`*` selects every site")?);
        }
        let slots: Arc<[AtomicU64]> = (0..count).map(|_| AtomicU64::new(0)).collect();
        Ok(Self { _harvester: counters.attach(&map, slots.clone()), counters, slots })
    }

    /// Moves every slot, so that the harvest can skip none, and times what follows.
    fn harvest_and_report(&self, format: Format) -> Result<Duration> {
        for (hits, slot) in (1..1000).cycle().zip(self.slots.iter()) {
            slot.fetch_add(hits, Relaxed);
        }
        let mut out = BufWriter::new(io::sink());
        let start = Instant::now();
        write!(out, "{}", self.counters.report().display(format))?;
        Ok(start.elapsed())
    }
}

fn main() -> Result<()> {
    let programs = [Program::with_counters(SMALL)?, Program::with_counters(LARGE)?];
    println!("{:12} {SMALL:>10} {LARGE:>10}  ratio", "counters");
    for format in [Format::Text, Format::Json, Format::OpenMetrics] {
        // Taking turns exposes both sizes to the same noise, and starts each with the other's data in the caches.
        let mut best = [Duration::MAX; 2];
        for _ in 0..ROUNDS {
            for (best, program) in best.iter_mut().zip(&programs) {
                *best = program.harvest_and_report(format)?.min(*best);
            }
        }
        let [small, large] = best;
        println!("{:12} {small:>10.2?} {large:>10.2?}  {:5.1}", format!("{format:?}"), large.div_duration_f64(small));
    }
    Ok(())
}
