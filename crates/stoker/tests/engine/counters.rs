//! The built-in families of debug counters, and the guest's own.

use std::collections::BTreeMap;

use stoker::counters::{Fidelity, Kind, Options};
use stoker::{Config, Engine, ErrorKind, Linker, Module, Tier};

use crate::support::{Guest, counting, in_every_tier, same_in_every_tier, total, totals};

/// `main` makes ten passes, with `$n` from 10 down to 1.
const PROGRAM: &str = r#"
    (import "host" "tick" (func $tick))
    (import "stoker:counter" "cache/hit" (func $hit (param i64)))
    (import "stoker:counter" "cache/miss" (func $miss (param i64)))
    (memory 1) (table funcref (elem $leaf $miss))
    (func $leaf (call $hit (i64.const 2)))
    (func $hop (return_call $leaf))
    (func $main (export "main") (local $n i32)
        (local.set $n (i32.const 10))
        (loop
            (call $hop) (call $tick) (call_indirect (i32.const 0))
            (call $hit (i64.extend_i32_u (local.get $n)))
            (memory.copy (i32.const 0) (i32.const 64) (local.get $n))
            (memory.fill (i32.const 0) (i32.const 0) (i32.const 16))
            (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
        (call_indirect (param i64) (i64.const -4) (i32.const 1))
        (drop (memory.grow (i32.const 3))))"#;

fn run(config: &Config) -> Guest {
    let mut guest = Guest::linked(config, Linker::new().func_wrap("host", "tick", || {}), PROGRAM);
    guest.run("main", ());
    guest.store.harvest();
    guest
}

fn dynamic_counts(options: &Options) -> BTreeMap<String, i128> {
    same_in_every_tier(|config| totals(run(config.counters(options.clone())).store.engine(), Kind::Dynamic))
}

#[track_caller]
fn assert_counts(options: Options, expected: &[(&str, i128)]) {
    assert_eq!(dynamic_counts(&options), expected.iter().map(|&(name, count)| (name.into(), count)).collect());
}

#[test]
fn entries() {
    assert_counts(
        counting("entry/*"),
        &[("entry", 31), ("entry/(hop)", 10), ("entry/(leaf)", 20), ("entry/(main)", 1)],
    );
}

#[test]
fn yieldpoints() {
    let counts = dynamic_counts(&counting("yieldpoint/*"));
    let count = |name: &str| counts.get(&format!("yieldpoint/{name}")).copied();
    assert_eq!(["entry", "exit/(leaf)", "exit/(main)", "backedge/(main)"].map(count), [31, 20, 1, 9].map(Some));
    assert_eq!(count("exit/(hop)"), None, "a tail call is not a return");
}

#[test]
fn calls() {
    assert_counts(
        counting("call/direct,call/indirect,call/host/*"),
        &[("call", 41), ("call/direct", 20), ("call/host", 10), ("call/host/(tick)", 10), ("call/indirect", 11)],
    );
}

#[test]
fn calls_between_tiers() {
    let source = r#"(func $hot (export "hot")) (func (export "cold") (call $hot) (call $hot))"#;
    in_every_tier(|tier, config| {
        let mut guest = Guest::new(config.counters(counting("call/cross-tier")), source);
        (0..5).for_each(|_| guest.run("hot", ()));
        guest.run("cold", ());
        assert_eq!(guest.total("call/cross-tier"), if tier == Tier::Stress { 2 } else { 0 });
    });
}

#[test]
fn sizes_of_memory_operations() {
    let counts = dynamic_counts(&counting("memory/*"));
    let count = |name: &str| counts[&format!("memory/{name}")];
    assert_eq!(
        ["copy", "copy:#bytes", "fill", "fill:#bytes", "grow", "grow:#pages"].map(count),
        [10, 55, 10, 160, 1, 3]
    );
}

#[test]
fn a_histogram_has_a_bucket_for_each_run_time_value() {
    assert_counts(
        Options { histograms: "*".parse().ok(), buckets: 1, ..counting("memory/copy:*") },
        &[
            ("memory/copy:#bytes", 55),
            ("memory/copy:#bytes=1", 1),
            ("memory/copy:#bytes=2..3", 2),
            ("memory/copy:#bytes=4..7", 4),
            ("memory/copy:#bytes=8..15", 3),
        ],
    );
}

#[test]
fn a_guest_counts_by_calling_an_import_directly_or_through_a_table() {
    assert_counts(
        counting("guest/*"),
        &[("guest", 91), ("guest/cache", 91), ("guest/cache/hit", 95), ("guest/cache/miss", -4)],
    );
    assert_counts(counting("GUEST/*/miss"), &[("guest", -4), ("guest/cache", -4), ("guest/cache/miss", -4)]);
}

#[test]
fn a_guests_counter_needs_a_sound_name_and_type() {
    for import in [r#""a//b" (func (param i64))"#, r#""(a" (func (param i64))"#, r#""a" (func)"#, r#""a" (memory 1)"#] {
        let error = Module::new(&Engine::default(), format!(r#"(import "stoker:counter" {import})"#)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Module, "{import}");
    }
}

#[test]
fn opcodes_are_those_of_the_profile() {
    let counts = dynamic_counts(&counting("opcode/*"));
    let profile = run(Config::new().profile(true)).profile();
    let opcodes = profile.opcodes().into_iter().map(|(name, count)| (format!("opcode/{name}"), count.into()));
    assert_eq!(counts, opcodes.chain([("opcode".into(), profile.instructions().into())]).collect());
}

#[test]
fn static_counters_count_what_was_compiled() {
    in_every_tier(|_, config| {
        config.jit("no-inline").unwrap();
        config.counters(Options { static_counters: "opcode/*,call/*,compile/*".parse().ok(), ..Options::default() });
        let mut guest =
            Guest::new(config, r#"(func (export "f") (if (i32.const 0) (then (call 1) nop nop))) (func nop)"#);
        guest.run("f", ());
        let counts = totals(guest.store.engine(), Kind::Static);
        assert_eq!(["opcode", "opcode/nop", "call/direct", "compile"].map(|name| counts[name]), [5, 2, 1, 1]);
        assert_eq!(totals(guest.store.engine(), Kind::Dynamic), BTreeMap::new());
    });
}

#[test]
fn breakdowns_split_a_counter_by_function_and_by_offset() {
    let by = |by: &str| {
        dynamic_counts(&Options { breakdowns: vec![by.parse().unwrap()], ..counting("guest/cache/hit,opcode/call") })
    };
    let counts = by("function=*");
    assert_eq!(["leaf", "main"].map(|name| counts[&format!("guest/cache/hit:byFunction.({name})")]), [40, 55]);
    assert_eq!(["leaf", "main"].map(|name| counts[&format!("opcode/call:byFunction.({name})")]), [20, 30]);

    let wasm = wat::parse_str(PROGRAM).unwrap();
    let counts = by("offset=guest/*");
    let sites = counts.iter().filter(|(name, _)| name.starts_with("guest/cache/hit:byOffset."));
    let opcode_at = |name: &str| wasm[name.rsplit_once('=').unwrap().1.parse::<usize>().unwrap()];
    assert!(sites.map(|(name, &count)| (opcode_at(name), count)).eq([(0x10, 40), (0x10, 55)]));
}

#[test]
fn a_breakdown_by_body_tells_the_tiers_apart() {
    in_every_tier(|tier, config| {
        let options = Options { breakdowns: vec!["body=*".parse().unwrap()], ..counting("entry/(leaf)") };
        let counts = totals(run(config.jit("no-inline").unwrap().counters(options)).store.engine(), Kind::Dynamic);
        let bodies: Vec<_> =
            counts.iter().filter(|(name, _)| name.starts_with("entry/(leaf):byBody.(leaf).")).collect();
        assert_eq!(bodies.iter().map(|body| body.1).sum::<i128>(), 20);
        assert_eq!(bodies.len(), if tier == Tier::Stress { 3 } else { 1 }, "{bodies:?}");
        assert_eq!(counts.contains_key("entry:byBody.(leaf).opt"), matches!(tier, Tier::Opt | Tier::Stress));
    });
}

#[test]
fn an_uninstrumented_function_gets_no_counters() {
    let options = Options { uninstrumented: "ma*,LEAF".parse().ok(), ..counting("entry/*,guest/*hit,opcode/*") };
    let counts = dynamic_counts(&options);
    assert_eq!(["entry", "guest/cache/hit", "opcode"].map(|name| counts[name]), [30, 40, 50]);
}

#[test]
fn a_counter_below_the_least_fidelity_stays_off() {
    let counts = dynamic_counts(&Options { min_fidelity: Some(Fidelity::CHEAP), ..counting("entry*,opcode*,call/*") });
    assert!(counts.keys().eq(["call", "call/host", "call/host/(tick)"]));
}

#[test]
fn the_site_limit_and_the_gate_keep_counters_out_of_new_code() {
    let source = r#"(func $a (export "a")) (func $b (export "b"))"#;
    for site_limit in [Some(1), None] {
        in_every_tier(|_, config| {
            let mut guest = Guest::new(config.counters(Options { site_limit, ..counting("entry/*") }), source);
            guest.run("a", ());
            guest.store.engine().counters().set_gate_open(site_limit.is_some());
            guest.run("a", ());
            guest.run("b", ());
            assert_eq!((guest.total("entry/(a)"), guest.total("entry/(b)")), (2, 0));
        });
    }
}

#[test]
fn a_reset_between_calls_discards_all_that_came_before() {
    in_every_tier(|_, config| {
        let mut guest = run(config.counters(counting("opcode/*,entry/*,guest/*")));
        let once = totals(guest.store.engine(), Kind::Dynamic);
        guest.run("main", ());
        guest.store.engine().counters().reset();
        guest.run("main", ());
        let engine = guest.store.engine().clone();
        drop(guest);
        assert_eq!(totals(&engine, Kind::Dynamic), once);
    });
}

#[test]
fn a_reset_from_a_host_function_keeps_all_that_comes_after() {
    let source = r#"(import "host" "reset" (func $reset)) (func $leaf nop)
        (func (export "main") nop (call $leaf) (call $reset) nop nop (call $leaf))"#;
    in_every_tier(|_, config| {
        let engine = Engine::new(config.counters(counting("opcode/*,entry/*")));
        let counters = engine.counters().clone();
        Guest::of(&engine, Linker::new().func_wrap("host", "reset", move || counters.reset()), source).run("main", ());
        assert_eq!(["entry", "opcode/nop", "opcode/call"].map(|name| total(&engine, name)), [1, 3, 1]);
    });
}

#[test]
fn a_functions_name_is_only_data() {
    let source = r#"(func (@name "a/b:(c\1b") (export "f"))"#;
    let counts = same_in_every_tier(|config| {
        let mut guest = Guest::new(config.counters(counting("entry/*")), source);
        guest.run("f", ());
        totals(guest.store.engine(), Kind::Dynamic)
    });
    assert_eq!(counts.len(), 2);
    assert!(counts.keys().all(|name| !name.contains('\x1b')));
}
