//! The collector's generations: every way for an old object to come by a young one, and when each kind of collection runs.

use std::sync::Arc;

use stoker::{Config, ExternRef, Instance, Module, Tier};

use crate::support::{Guest, counting, in_every_tier, on_every_processor};

/// `churn` fills the nursery with other boxes several times. So a reference that was not updated reads the wrong number.
const BOXES: &str = r#"(type $box (struct (field i32))) (type $boxes (array (mut (ref null $box))))
    (type $bytes (array i8)) (type $holder (struct (field (mut (ref null $box)))))
    (func $young (result (ref $box)) (struct.new $box (i32.const 7)))
    (func (export "churn") (local $made i32)
        (loop (drop (struct.new $box (i32.const -1)))
            (br_if 0 (i32.ne (local.tee $made (i32.add (local.get $made) (i32.const 1))) (i32.const 150000)))))"#;

fn watching(config: &mut Config) -> &mut Config {
    config.counters(counting("gc/collection*"))
}

/// How many minor and major collections there have been.
fn collections(guest: &mut Guest) -> (i128, i128) {
    let major = guest.total("gc/collection:#major");
    (guest.total("gc/collection") - major, major)
}

fn churn(guest: &mut Guest) {
    let (minor, major) = collections(guest);
    guest.run("churn", ());
    let after = collections(guest);
    assert!(after.0 > minor && after.1 == major, "{after:?} after {minor} and {major}");
}

#[test]
fn a_young_object_survives_however_it_is_stored_in_an_old_one() {
    let (holder, wide, boxes) = ("(global.get $holder)", "(global.get $wide)", "(global.get $boxes)");
    let element = |index: u32| format!("(array.get $boxes {boxes} (i32.const {index}))");
    let ways = [
        (format!("(struct.set $holder 0 {holder} (call $young))"), format!("(struct.get $holder 0 {holder})")),
        (format!("(struct.set $wide 599 {wide} (call $young))"), format!("(struct.get $wide 599 {wide})")),
        (format!("(array.set $boxes {boxes} (i32.const 299) (call $young))"), element(299)),
        (format!("(array.fill $boxes {boxes} (i32.const 5) (call $young) (i32.const 200))"), element(5)),
        (format!("(array.fill $boxes {boxes} (i32.const 5) (call $young) (i32.const 200))"), element(204)),
        (
            format!(
                "(array.copy $boxes $boxes {boxes} (i32.const 99)
                    (array.new $boxes (call $young) (i32.const 100)) (i32.const 0) (i32.const 100))"
            ),
            element(198),
        ),
        // An array that is too large for the nursery is old from the start.
        ("(global.set $boxes (array.new $boxes (call $young) (i32.const 200000)))".into(), element(199_999)),
        (
            "(call $young) (local.set $box) (global.set $boxes (local.tee $new (array.new_default $boxes (i32.const 200000))))
            (array.set $boxes (local.get $new) (i32.const 0) (local.get $box))"
                .into(),
            element(0),
        ),
    ];
    for (store, load) in ways {
        let source = format!(
            r#"{BOXES} (type $wide (struct {}))
            (global $holder (ref $holder) (struct.new_default $holder)) (global $wide (ref $wide) (struct.new_default $wide))
            (global $boxes (mut (ref $boxes)) (array.new_default $boxes (i32.const 300)))
            (func (export "store") (local $box (ref $box)) (local $new (ref $boxes)) {store})
            (func (export "load") (result i32) (struct.get $box 0 {load}))"#,
            "(field (mut (ref null $box)))".repeat(600)
        );
        println!("{store}");
        in_every_tier(|_, config| {
            let mut guest = Guest::new(watching(config), &source);
            guest.store.collect_garbage();
            guest.run("store", ());
            churn(&mut guest);
            assert_eq!(guest.call::<_, i32>("load", ()).unwrap(), 7);
        });
    }
}

/// The object is new, but it has become old by the time of the store.
#[test]
fn a_store_has_its_barrier_if_a_collection_may_have_come_since_the_object_was_made() {
    for value in ["(call $young)", "(struct.new $box (i32.const 7))"] {
        let source = format!(
            r#"{BOXES} (func (export "f") (result i32) (local $new (ref $holder))
                (struct.set $holder 0 (local.tee $new (struct.new_default $holder)) {value})
                (drop (struct.new_default $box))
                (struct.get $box 0 (struct.get $holder 0 (local.get $new))))"#
        );
        on_every_processor(|_, config| {
            let mut guest = Guest::new(config.jit("no-inline").unwrap().gc_stress(true), &source);
            assert_eq!(guest.call::<_, i32>("f", ()).unwrap(), 7);
        });
    }
}

#[test]
fn a_young_object_survives_being_copied_from_a_segment_into_an_old_array() {
    let first = format!(
        r#"{BOXES} (global $boxes (export "boxes") (ref $boxes) (array.new_default $boxes (i32.const 3)))
        (func (export "load") (result i32) (struct.get $box 0 (array.get $boxes (global.get $boxes) (i32.const 2))))"#
    );
    let second = r#"(type $box (struct (field i32))) (type $boxes (array (mut (ref null $box))))
        (import "" "" (global $boxes (ref $boxes))) (elem $young (ref $box) (struct.new $box (i32.const 7)))
        (func $start (array.init_elem $boxes $young (global.get $boxes) (i32.const 2) (i32.const 0) (i32.const 1)))
        (start $start)"#;
    let mut guest = Guest::new(watching(&mut Config::new()), first);
    guest.store.collect_garbage();
    let module = Module::new(guest.store.engine(), second).unwrap();
    let boxes = guest.instance.get_global(&mut guest.store, "boxes").unwrap();
    Instance::new(&mut guest.store, &module, &[boxes.into()]).unwrap();
    churn(&mut guest);
    assert_eq!(guest.call::<_, i32>("load", ()).unwrap(), 7);
}

/// Nothing may move while a constant is made. The box and the bytes fill the nursery exactly, so the holder is made old.
#[test]
fn a_young_object_survives_in_a_constant_that_is_made_old() {
    let source = format!(
        r#"{BOXES} (global $box (ref $box) (struct.new $box (i32.const 7)))
        (global $bytes (mut (ref null $bytes)) (array.new_default $bytes (i32.const {})))
        (func $start (global.set $bytes (ref.null $bytes))) (start $start)
        (global $holder (ref $holder) (struct.new $holder (global.get $box)))
        (func (export "load") (result i32) (struct.get $box 0 (struct.get $holder 0 (global.get $holder))))"#,
        (1 << 20) - 16 - 8
    );
    let mut guest = Guest::new(watching(&mut Config::new()), source);
    churn(&mut guest);
    assert_eq!(guest.call::<_, i32>("load", ()).unwrap(), 7);
}

#[test]
fn a_value_of_the_hosts_is_dropped_by_the_first_collection_of_its_generation() {
    let mut guest = Guest::new(watching(&mut Config::new()), BOXES);
    let token = Arc::new(());
    let [old, young, kept] = [0, 1, 2].map(|number: i32| {
        let value = ExternRef::new(&mut guest.store, (number, token.clone())).unwrap();
        if number == 0 {
            guest.store.collect_garbage();
        }
        value
    });
    [old, young].into_iter().for_each(|value| value.release(&mut guest.store));
    let number = |guest: &Guest| kept.data(&guest.store).unwrap().downcast_ref::<(i32, Arc<()>)>().unwrap().0;
    churn(&mut guest);
    assert_eq!((Arc::strong_count(&token) - 1, number(&guest)), (2, 2));
    guest.store.collect_garbage();
    assert_eq!((Arc::strong_count(&token) - 1, number(&guest)), (1, 2));
    assert_eq!(guest.store.heap_size(), 64);
}

#[test]
fn minor_collections_leave_a_large_old_heap_alone() {
    let source = format!(
        r#"{BOXES} (global $boxes (ref $boxes) (array.new_default $boxes (i32.const 100000)))
        (func (export "fill") (local $i i32)
            (loop (array.set $boxes (global.get $boxes) (local.get $i) (call $young))
                (br_if 0 (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 100000)))))"#
    );
    let mut guest = Guest::new(watching(Config::new().tier(Tier::Baseline)), source);
    guest.run("fill", ());
    guest.store.collect_garbage();
    assert_eq!(guest.store.heap_size(), 8 + 100_000 * (8 + 16));
    let before = (guest.total("gc/collection:#live"), collections(&mut guest));
    (0..20).for_each(|_| guest.run("churn", ()));
    let (minor, major) = collections(&mut guest);
    assert!(minor > before.1.0 + 10 && major == before.1.1, "{minor} and {major}");
    assert_eq!(guest.total("gc/collection:#live"), before.0);
}

/// Each link that has left the queue still refers to the next. The first is old, so the remembered set leads to them all.
#[test]
fn a_short_queue_is_not_promoted_for_the_sake_of_its_dead_links() {
    let source = r#"(type $link (struct (field $number i32) (field $next (mut (ref null $link)))))
        (func (export "f") (param $links i32) (local $head (ref null $link)) (local $tail (ref null $link)) (local $made i32)
            (local.set $head (local.tee $tail (struct.new_default $link)))
            (loop (local.set $made (i32.add (local.get $made) (i32.const 1)))
                (struct.set $link $next (local.get $tail) (local.tee $tail (struct.new $link (local.get $made) (ref.null $link))))
                (if (i32.gt_u (local.get $made) (i32.const 100)) (then
                    (struct.get $link $number (local.tee $head (struct.get $link $next (local.get $head))))
                    (if (i32.ne (i32.sub (local.get $made) (i32.const 100))) (then unreachable))))
                (br_if 0 (i32.ne (local.get $made) (local.get $links)))))"#;
    const LINKS: i32 = 3_000_000;
    in_every_tier(|_, config| {
        let mut guest = Guest::new(watching(config), source);
        let token = Arc::new(());
        let [dropped, kept] =
            [0, 1].map(|number: i32| ExternRef::new(&mut guest.store, (number, token.clone())).unwrap());
        guest.store.collect_garbage();
        dropped.release(&mut guest.store);
        guest.run("f", LINKS);
        let copied = guest.total("gc/collection:#live");
        assert!(copied < i128::from(LINKS) * 24 / 10, "{copied}");
        assert_eq!(Arc::strong_count(&token) - 1, 1);
        assert_eq!(kept.data(&guest.store).unwrap().downcast_ref::<(i32, Arc<()>)>().unwrap().0, 1);
    });
}

/// Links nodes at random. Each reference has a copy of its node's number beside it, and each step checks one.
const SHUFFLE: &str = r#"(rec (type $nodes (array (mut (ref null $node))))
        (type $node (struct (field $id i32) (field $next (mut (ref null $node))) (field $next_id (mut i32)) (field anyref))))
    (type $ids (array (mut i32))) (type $bytes (array i8))
    (global $random (mut i32) (i32.const 1))
    (func $below (param i32) (result i32)
        (global.set $random (i32.add (i32.mul (global.get $random) (i32.const 1664525)) (i32.const 1013904223)))
        (i32.rem_u (i32.shr_u (global.get $random) (i32.const 8)) (local.get 0)))
    (func $check (param $node (ref null $node)) (param $id i32) (local $steps i32)
        (loop (if (i32.eqz (local.get $id)) (then (return)))
            (if (i32.ne (struct.get $node $id (local.get $node)) (local.get $id)) (then unreachable))
            (local.set $id (struct.get $node $next_id (local.get $node)))
            (local.set $node (struct.get $node $next (local.get $node)))
            (br_if 0 (i32.ne (local.tee $steps (i32.add (local.get $steps) (i32.const 1))) (i32.const 4)))))
    (func (export "f") (param $len i32) (param $turns i32)
        (local $nodes (ref $nodes)) (local $ids (ref $ids)) (local $new (ref $node)) (local $other (ref null $node))
        (local $at i32) (local $from i32) (local $run i32)
        (local.set $nodes (array.new_default $nodes (i32.add (local.get $len) (i32.const 4))))
        (local.set $ids (array.new_default $ids (i32.add (local.get $len) (i32.const 4))))
        (loop
            (local.set $at (call $below (local.get $len)))
            (local.set $from (call $below (local.get $len)))
            (local.set $run (call $below (i32.const 5)))
            (local.set $other (array.get $nodes (local.get $nodes) (local.get $from)))
            (call $check (local.get $other) (array.get $ids (local.get $ids) (local.get $from)))
            (local.set $new (struct.new $node (local.get $turns) (ref.null $node) (i32.const 0)
                (array.new_default $bytes (call $below (i32.const 600)))))
            (block $done (block $set (block $link (block $fill (block $copy
                (br_table $copy $fill $link $link $set (call $below (i32.const 8))))
                (array.copy $nodes $nodes (local.get $nodes) (local.get $at) (local.get $nodes) (local.get $from) (local.get $run))
                (array.copy $ids $ids (local.get $ids) (local.get $at) (local.get $ids) (local.get $from) (local.get $run))
                (br $done))
                (array.fill $nodes (local.get $nodes) (local.get $at) (local.get $new) (local.get $run))
                (array.fill $ids (local.get $ids) (local.get $at) (local.get $turns) (local.get $run))
                (br $done))
                (struct.set $node $next (br_on_null $done (local.get $other)) (local.get $new))
                (struct.set $node $next_id (local.get $other) (local.get $turns))
                (br $done))
                (array.set $nodes (local.get $nodes) (local.get $at) (local.get $new))
                (array.set $ids (local.get $ids) (local.get $at) (local.get $turns)))
            (br_if 0 (local.tee $turns (i32.sub (local.get $turns) (i32.const 1))))))"#;

#[test]
fn a_graph_that_changes_at_random_stays_whole() {
    on_every_processor(|_, config| {
        let mut guest = Guest::new(watching(config).max_heap(4 << 20), SHUFFLE);
        guest.run("f", (5_000, 100_000));
        let (minor, major) = collections(&mut guest);
        assert!(minor > major && major > 2, "{minor} and {major}");

        Guest::new(config.gc_stress(true), SHUFFLE).run("f", (40, 1_000));
    });
}

/// Each array is made between two others, over memory that has held something else.
#[test]
fn a_new_array_has_its_value_in_every_element_and_spoils_no_neighbour() {
    for (element, get, value, differs) in [
        ("i8", "get_u", "(i32.const 0x1ab)", "(i32.ne (i32.const 0xab))"),
        ("i16", "get_u", "(i32.const 0x1abcd)", "(i32.ne (i32.const 0xabcd))"),
        ("i32", "get", "(i32.const -2)", "(i32.ne (i32.const -2))"),
        ("i64", "get", "(i64.const -2)", "(i64.ne (i64.const -2))"),
        ("f32", "get", "(f32.const -nan:0x1)", "(i32.ne (i32.reinterpret_f32) (i32.const 0xff800001))"),
        ("f64", "get", "(f64.const 0.1)", "(f64.ne (f64.const 0.1))"),
        ("v128", "get", "(v128.const i64x2 1 2)", "(v128.any_true (v128.xor (v128.const i64x2 1 2)))"),
        ("eqref", "get", "(local.get $before)", "(i32.eqz (ref.eq (local.get $before)))"),
    ] {
        let source = format!(
            r#"(type $it (array {element})) (type $bytes (array i8))
            (func (export "f") (param $len i32) (result i32) (local $before (ref $bytes)) (local $it (ref $it))
                (local $after (ref $bytes)) (local $wrong i32)
                (local.set $before (array.new_default $bytes (local.get $len)))
                (local.set $it (array.new $it {value} (local.get $len)))
                (local.set $after (array.new_default $bytes (local.get $len)))
                (local.set $wrong (i32.ne (array.len (local.get $it)) (local.get $len)))
                (loop (if (local.get $len) (then
                    (local.set $len (i32.sub (local.get $len) (i32.const 1)))
                    (array.{get} $it (local.get $it) (local.get $len)) {differs}
                    (i32.or (array.get_u $bytes (local.get $before) (local.get $len)))
                    (i32.or (array.get_u $bytes (local.get $after) (local.get $len)))
                    (local.set $wrong (i32.or (local.get $wrong)))
                    (br 1))))
                (local.get $wrong))"#
        );
        on_every_processor(|_, config| {
            let mut guest = Guest::new(config, &source);
            for len in (0..70).rev() {
                assert_eq!(guest.call::<_, i32>("f", len).unwrap(), 0, "{len} of {element}");
                guest.store.collect_garbage();
            }
        });
    }
}
