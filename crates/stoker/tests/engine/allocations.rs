//! Recorded allocations, which are exact and the same in every tier.

use std::collections::BTreeMap;
use std::thread;

use stoker::report::{Allocated, Amount};
use stoker::{Allocator, Config, Engine, Limits, Module, Profile, ProfileGroup, SharedMemory, Store, Tier};

use crate::support::{Guest, counting, in_every_tier, same_in_every_tier};
use crate::time::by_names;

/// For each stack, the bytes and blocks that were allocated, live at the peak and live at the end.
type Tallies = BTreeMap<String, [(u64, u64); 3]>;

fn tallies(profile: &Profile) -> Tallies {
    let stacks = by_names(profile, &profile.allocations.as_ref().unwrap().traces, |it| *it == Allocated::default());
    let numbers = |it: Allocated| [it.total, it.at_peak, it.live].map(|Amount { bytes, blocks }| (bytes, blocks));
    stacks.into_iter().map(|(stack, allocated)| (stack, numbers(allocated))).collect()
}

fn expected<const N: usize>(rows: [(&str, [(u64, u64); 3]); N]) -> Tallies {
    rows.into_iter().map(|(stack, numbers)| (stack.into(), numbers)).collect()
}

/// It never gives an address twice, and fails for over a million bytes.
const HEAP: &str = r#"
    (memory 1)
    (global $next (mut i32) (i32.const 16))
    (func $dlmalloc (param $size i32) (result i32)
        (drop (br_if 0 (i32.const 0) (i32.gt_u (local.get $size) (i32.const 1000000))))
        (global.set $next (i32.add (global.get $next) (i32.const 16)))
        (local.set $size (i32.const 0))
        (global.get $next))
    (func $dlfree (param i32))
    (func $malloc (param i32) (result i32) (call $dlmalloc (local.get 0)))
    (func $free (param i32) (return_call $dlfree (local.get 0)))
    (func $calloc (param i32 i32) (result i32) (call $malloc (i32.mul (local.get 0) (local.get 1))))
    (func $dlrealloc (param i32 i32) (result i32) (local $new i32)
        (if (local.tee $new (call $malloc (local.get 1))) (then (call $free (local.get 0))))
        (local.get $new))
    (func $realloc (param i32 i32) (result i32) (return_call $dlrealloc (local.get 0) (local.get 1)))
    (func $posix_memalign (param i32 i32 i32) (result i32) (local $new i32)
        (if (i32.eqz (local.tee $new (call $malloc (local.get 2)))) (then (return (i32.const 12))))
        (i32.store (local.get 0) (local.get $new))
        (i32.const 0))"#;

fn run(config: &mut Config, source: &str) -> Tallies {
    let mut guest = Guest::new(config.profile_allocations(true), format!("{HEAP} {source}"));
    guest.run("main", ());
    tallies(&guest.profile())
}

#[test]
fn each_kind_of_call_counts_once_for_its_caller() {
    let source = r#"
        (func $leak (drop (call $malloc (i32.const 100))))
        (func $zeroed (call $free (call $calloc (i32.const 30) (i32.const 100))))
        (func $aligned (drop (call $posix_memalign (i32.const 8) (i32.const 64) (i32.const 7))))
        (func $small (result i32) (call $malloc (i32.const 10)))
        (func $grow (param i32) (result i32) (call $realloc (local.get 0) (i32.const 50)))
        (func $fail (param i32)
            (drop (call $malloc (i32.const 2000000)))
            (drop (call $posix_memalign (i32.const 0) (i32.const 64) (i32.const 2000000)))
            (drop (call $realloc (local.get 0) (i32.const 2000000))))
        (func $main (export "main") (local $kept i32)
            (call $leak)
            (call $aligned)
            (local.set $kept (call $small))
            (call $zeroed)
            (call $leak)
            (call $fail (local.tee $kept (call $grow (local.get $kept))))
            (call $free (i32.const 0))
            (call $free (i32.load (i32.const 8))))"#;
    let rows = [
        ("main;leak", [(200, 2), (100, 1), (200, 2)]),
        ("main;aligned", [(7, 1), (7, 1), (0, 0)]),
        ("main;small", [(10, 1), (10, 1), (0, 0)]),
        ("main;zeroed", [(3000, 1), (3000, 1), (0, 0)]),
        ("main;grow", [(50, 1), (0, 0), (50, 1)]),
    ];
    assert_eq!(same_in_every_tier(|config| run(config, source)), expected(rows));
}

const BUSY: &str = r#"
    (func $make (param i32) (result i32) (call $malloc (local.get 0)))
    (func $main (export "main") (local $n i32)
        (loop $again
            (call $free (call $make (i32.and (local.get $n) (i32.const 7))))
            (br_if $again (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 80000)))))"#;

#[test]
fn an_allocator_that_is_inlined_in_a_moved_loop_still_counts() {
    let mut config = Config::new();
    config.jit("threads=0").unwrap().counters(counting("inline/accepted,osr/*")).profile_allocations(true);
    let mut guest = Guest::new(&config, format!("{HEAP} {BUSY}"));
    guest.run("main", ());
    assert!(guest.total("inline/accepted") > 0 && guest.total("osr/entered") > 0);
    let rows = expected([("main;make", [(280_000, 80_000), (7, 1), (0, 0)])]);
    assert_eq!(tallies(&guest.profile()), rows);
    assert_eq!(same_in_every_tier(|config| run(config, BUSY)), rows);
}

#[test]
fn an_exception_or_a_trap_out_of_an_allocator_leaves_it_watched() {
    let source = r#"
        (tag $bad_alloc)
        (func $_Znwm (param i32) (result i32) (local $new i32)
            (if (i32.eq (local.get 0) (i32.const 13)) (then unreachable))
            (if (i32.eqz (local.tee $new (call $malloc (local.get 0)))) (then (throw $bad_alloc)))
            (local.get $new))
        (func $_ZnwmRKSt9nothrow_t (param i32 i32) (result i32)
            (block $failed (try_table (catch_all $failed) (return (call $_Znwm (local.get 0)))))
            (call $malloc (i32.const 1)))
        (func $_ZnwmPv (param i32 i32) (result i32) (local.get 1))
        (func $crash (export "crash") (drop (call $_Znwm (i32.const 13))))
        (func $main (export "main")
            (block $failed (try_table (catch_all $failed) (drop (call $_Znwm (i32.const 2000000)))))
            (drop (call $_ZnwmRKSt9nothrow_t (i32.const 3000000) (i32.const 0)))
            (drop (call $_ZnwmPv (i32.const 9) (i32.const 8)))
            (drop (call $_Znwm (i32.const 5))))"#;
    let tallies = same_in_every_tier(|config| {
        let mut guest = Guest::new(config.profile_allocations(true), format!("{HEAP} {source}"));
        guest.fail("crash", ());
        guest.run("main", ());
        tallies(&guest.profile())
    });
    assert_eq!(tallies, expected([("main", [(3_000_005, 2); 3])]));
}

#[test]
fn a_named_allocator_is_watched_in_place_of_what_it_calls() {
    let source = r#"
        (func $pool_get (param f32 i64 i32) (result i32) (call $malloc (i32.const 4096)))
        (func $pool_put (param i32 i32))
        (func $main (export "main")
            (call $pool_put (i32.const 0) (call $pool_get (f32.const 0) (i64.const 3) (i32.const 8)))
            (drop (call $pool_get (f32.const 0) (i64.const 1) (i32.const 5))))"#;
    let [get, put, unfit]: [Allocator; 3] =
        ["pool_g*(_, count, size)", "pool_put(_,free)", "pool_get"].map(|text| text.parse().unwrap());
    let tallies = same_in_every_tier(|config| run(config.allocator(get.clone()).allocator(put.clone()), source));
    assert_eq!(tallies, expected([("main", [(29, 2), (24, 1), (5, 1)])]));

    let engine = Engine::new(Config::new().profile_allocations(true).allocator(get.clone()).allocator(unfit.clone()));
    let module = Module::new(&engine, format!("{HEAP} {source}")).unwrap();
    assert!(module.has_allocations() && module.has_allocator(&get) && !module.has_allocator(&unfit));
    assert!(!Module::new(&engine, "(func $free (param i32)) (func $malloc (param i32))").unwrap().has_allocations());
    for bad in ["", "(size)", "f()", "f(bytes)", "f(size, size)", "f(count)", "f(_)", "f(free, out)"] {
        assert!(bad.parse::<Allocator>().is_err(), "{bad}");
    }
}

#[test]
fn an_arena_is_live_beside_the_block_at_its_start() {
    let source = r#"
        (func $arena_alloc (param i32 i32) (result i32) (local.get 0))
        (func $new_arena (result i32) (call $malloc (i32.const 1000)))
        (func $main (export "main") (local $arena i32)
            (drop (call $arena_alloc (local.tee $arena (call $new_arena)) (i32.const 16)))
            (drop (call $arena_alloc (local.get $arena) (i32.const 8))))"#;
    let tallies = run(Config::new().allocator("arena_alloc(_, size)".parse().unwrap()), source);
    assert_eq!(tallies, expected([("main", [(24, 2), (16, 1), (8, 1)]), ("main;new_arena", [(1000, 1); 3])]));
}

#[test]
fn a_resize_that_is_abandoned_leaves_its_block_live() {
    let source = r#"
        (tag $failed)
        (func $reallocarray (param i32 i32 i32) (result i32) (if (local.get 1) (then unreachable)) (throw $failed))
        (func $crash (export "crash") (drop (call $reallocarray (call $malloc (i32.const 100)) (i32.const 1) (i32.const 1))))
        (func $main (export "main")
            (drop (call $malloc (i32.const 1)))
            (block $caught
                (try_table (catch_all $caught) (drop (call $reallocarray (call $malloc (i32.const 20)) (i32.const 0) (i32.const 1)))))
            (drop (call $malloc (i32.const 2))))"#;
    let tallies = same_in_every_tier(|config| {
        let mut guest = Guest::new(config.profile_allocations(true), format!("{HEAP} {source}"));
        guest.fail("crash", ());
        guest.run("main", ());
        tallies(&guest.profile())
    });
    assert_eq!(tallies, expected([("crash", [(100, 1); 3]), ("main", [(23, 3); 3])]));
}

#[test]
fn a_constants_object_counts_and_ends_with_its_store() {
    let source = "(type $bytes (array i8)) (global (ref $bytes) (array.new_default $bytes (i32.const 1000)))";
    let engine = Engine::new(Config::new().profile_allocations(true));
    let mut main = Store::new(&engine, ());
    let mut other = main.thread_group().new_store(()).unwrap();
    stoker::Instance::new(&mut other, &Module::new(&engine, source).unwrap(), &[]).unwrap();
    other.collect_garbage();
    assert_eq!(tallies(&main.profile().unwrap()), expected([("(runtime)", [(1008, 1); 3])]));
    drop(other);
    let profile = main.profile().unwrap();
    assert_eq!(tallies(&profile), expected([("(runtime)", [(1008, 1), (1008, 1), (0, 0)])]));
    assert!(profile.allocations.unwrap().has_objects);
}

#[test]
fn a_reset_keeps_what_is_live() {
    let source = r#"
        (global $kept (mut i32) (i32.const 0))
        (func $early (export "early") (call $free (call $malloc (i32.const 900))) (global.set $kept (call $malloc (i32.const 40))))
        (func $late (export "late") (drop (call $malloc (i32.const 2))) (call $free (global.get $kept)))"#;
    let mut guest = Guest::new(Config::new().profile_allocations(true), format!("{HEAP} {source}"));
    guest.run("early", ());
    guest.store.reset_profile().unwrap();
    guest.run("late", ());
    assert_eq!(tallies(&guest.profile()), expected([("early", [(0, 0), (40, 1), (0, 0)]), ("late", [(2, 1); 3])]));
}

#[test]
fn structs_and_arrays_are_live_until_they_are_collected() {
    let source = r#"
        (type $link (struct (field (ref null $link)) (field i64)))
        (type $bytes (array (mut i8)))
        (tag $thrown)
        (data $text "sixteen  letters")
        (global $list (mut (ref null $link)) (ref.null $link))
        (global $text (mut (ref null $bytes)) (ref.null $bytes))
        (func $keep (global.set $list (struct.new $link (global.get $list) (i64.const 0))))
        (func $litter (drop (array.new_default $bytes (i32.const 1000))))
        (func $main (export "main") (param $n i32)
            (global.set $text (array.new_data $bytes $text (i32.const 0) (i32.const 16)))
            (block $caught (try_table (catch_all $caught) (throw $thrown)))
            (loop $again (call $keep) (call $litter) (br_if $again (local.tee $n (i32.sub (local.get $n) (i32.const 1))))))
        (func (export "forget") (global.set $list (ref.null $link)))"#;
    in_every_tier(|tier, config| {
        let turns = if tier == Tier::Stress { 100 } else { 20_000 };
        let mut guest = Guest::new(config.profile_allocations(true).gc_stress(tier == Tier::Stress), source);
        guest.run("main", turns as i32);
        guest.store.collect_garbage();
        let (links, text) = ((24 * turns, turns), [(24, 1); 3]);
        let litter = ("main;litter", [(1008 * turns, turns), (0, 0), (0, 0)]);
        assert_eq!(tallies(&guest.profile()), expected([("main", text), ("main;keep", [links; 3]), litter]));
        assert_eq!(guest.store.heap_size() as u64, links.0 + 24);
        guest.run("forget", ());
        guest.store.collect_garbage();
        assert_eq!(tallies(&guest.profile())["main;keep"], [links, links, (0, 0)]);
    });
}

#[test]
fn a_stores_blocks_go_with_it_in_a_group() {
    let engine = Engine::new(Config::new().profile_allocations(true));
    let source = format!(r#"{HEAP} (func $leak (drop (call $malloc (i32.const 100)))) (start $leak)"#);
    let (module, group) = (Module::new(&engine, source).unwrap(), ProfileGroup::new(&engine).unwrap());
    for _ in 0..5 {
        stoker::Instance::new(&mut group.new_store(()), &module, &[]).unwrap();
    }
    assert_eq!(tallies(&group.profile()), expected([("leak", [(500, 5), (100, 1), (0, 0)])]));
}

#[test]
fn one_thread_can_free_what_another_has_allocated() {
    let source = r#"
        (import "env" "memory" (memory 1 1 shared))
        (func $malloc (param i32) (result i32) (i32.add (i32.atomic.rmw.add (i32.const 0) (i32.const 8)) (i32.const 8)))
        (func $free (param i32))
        (func $produce (export "produce") (local $n i32)
            (loop $again
                (drop (call $malloc (i32.const 3)))
                (br_if $again (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 5000)))))
        (func $consume (export "consume") (local $at i32)
            (loop $again
                (call $free (local.tee $at (i32.add (local.get $at) (i32.const 8))))
                (br_if $again (i32.lt_u (local.get $at) (i32.const 72000)))))"#;
    in_every_tier(|_, config| {
        let engine = Engine::new(config.profile_allocations(true));
        let (module, mut main) = (Module::new(&engine, source).unwrap(), Store::new(&engine, ()));
        let (group, memory) =
            (main.thread_group(), SharedMemory::new(&engine, Limits::new(1, Some(1)).shared()).unwrap());
        let call = |mut store: Store<()>, name| {
            let memory = memory.to_extern(&mut store);
            let instance = stoker::Instance::new(&mut store, &module, &[memory]).unwrap();
            Guest { store, instance }.run(name, ());
        };
        thread::scope(|scope| {
            for store in [(); 2].map(|()| group.new_store(()).unwrap()) {
                scope.spawn(|| call(store, "produce"));
            }
        });
        call(group.new_store(()).unwrap(), "consume");
        let rows = [("produce", [(30_000, 10_000), (30_000, 10_000), (3000, 1000)])];
        assert_eq!(tallies(&main.profile().unwrap()), expected(rows));
    });
}

/// Go passes arguments on a stack in its memory, and resumes a function by calling it through the table.
#[test]
fn a_call_of_gos_allocator_counts_once_however_often_it_is_resumed() {
    let source = r#"
        (type $go (func (param i32) (result i32)))
        (memory 1)
        (global $sp (mut i32) (i32.const 1000))
        (table funcref (elem $runtime.mallocgc))
        (func $runtime.mallocgc (type $go) (i32.const 0))
        (func $runtime.newobject
            (i64.store offset=8 (global.get $sp) (i64.const 48))
            (drop (call $runtime.mallocgc (i32.const 0))))
        (func $main (export "main")
            (call $runtime.newobject)
            (drop (call_indirect (type $go) (i32.const 0) (i32.const 0)))
            (drop (call $runtime.mallocgc (i32.const 7))))"#;
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config.profile_allocations(true), source);
        guest.run("main", ());
        assert_eq!(tallies(&guest.profile()), expected([("main;runtime.newobject", [(48, 1), (0, 0), (0, 0)])]));
        assert!(guest.profile().allocations.unwrap().has_unfollowed);
    });
}
