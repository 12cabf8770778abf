//! The collector: what survives it, what does not, and what happens at its limits.

use std::sync::{Arc, mpsc};

use stoker::{
    AnyRef, Caller, Config, Engine, ErrorKind, ExternRef, FuncType, Instance, Linker, Module, RefType, Tier, Trap, Val,
    ValType,
};

use crate::support::{Guest, counting, in_every_tier, on_every_processor, same_in_every_tier};

/// References are in locals, on the operand stack, in a global, in a table and in an exception while others are made.
const TREES: &str = r#"(type $tree (struct (field (ref null $tree)) (field i8) (field (ref null $tree))))
    (type $forest (array (mut (ref null $tree))))
    (tag $t (param (ref $tree)))
    (global $first (ref $tree) (struct.new $tree (struct.new_default $tree) (i32.const 1) (ref.null $tree)))
    (table $kept 1 (ref null $tree))
    (func $grow (param $depth i32) (result (ref null $tree))
        (if (i32.eqz (local.get $depth)) (then (return (ref.null $tree))))
        (local.set $depth (i32.sub (local.get $depth) (i32.const 1)))
        (struct.new $tree (call $grow (local.get $depth)) (i32.const 1) (call $grow (local.get $depth))))
    (func $weigh (param $it (ref null $tree)) (result i32)
        (if (ref.is_null (local.get $it)) (then (return (i32.const 0))))
        (i32.add (call $weigh (struct.get $tree 0 (local.get $it))) (struct.get_u $tree 1 (local.get $it)))
        (i32.add (call $weigh (struct.get $tree 2 (local.get $it)))))
    (func $hurl (throw $t (ref.as_non_null (call $grow (i32.const 2)))))
    (func (export "f") (param $turns i32) (result i32) (local $forest (ref $forest)) (local $sum i32) (local $any anyref)
        (local.set $forest (array.new $forest (global.get $first) (i32.const 4)))
        (table.set $kept (i32.const 0) (call $grow (i32.const 3)))
        (call $grow (i32.const 4))
        (loop
            (local.set $any (select (result anyref) (call $grow (i32.const 1)) (ref.i31 (i32.const 1))
                (i32.and (local.get $turns) (i32.const 1))))
            (array.set $forest (local.get $forest) (i32.rem_u (local.get $turns) (i32.const 3))
                (block (result (ref $tree)) (try_table (catch $t 0) (call $hurl)) unreachable))
            (local.set $sum (i32.add (local.get $sum) (ref.test (ref $tree) (local.get $any))))
            (br_if 0 (local.tee $turns (i32.sub (local.get $turns) (i32.const 1)))))
        (i32.add (call $weigh) (local.get $sum))
        (i32.add (call $weigh (array.get $forest (local.get $forest) (i32.const 1))))
        (i32.add (call $weigh (array.get $forest (local.get $forest) (i32.const 3))))
        (i32.add (call $weigh (table.get $kept (i32.const 0)))))"#;

fn weight_of_trees(turns: i32) -> i32 {
    15 + turns / 2 + 3 + 1 + 7
}

#[test]
fn every_root_survives_a_collection_at_every_allocation() {
    on_every_processor(|tier, config| {
        let mut guest = Guest::new(config.gc_stress(true).counters(counting("osr/*,gc/collection")), TREES);
        assert_eq!(guest.call::<_, i32>("f", 300).unwrap(), weight_of_trees(300));
        assert_eq!(guest.total("gc/collection"), 1 + 7 + 15 + 300 * 5);
        assert!(tier != Tier::Stress || guest.total("osr/entered") > 0);
    });
}

#[test]
fn garbage_does_not_count_against_the_limit() {
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config.max_heap(4096).counters(counting("gc/collection")), TREES);
        assert_eq!(guest.call::<_, i32>("f", 40_000).unwrap(), weight_of_trees(40_000));
        assert!(guest.total("gc/collection") >= 2);
    });
}

/// The second array of each module fits only once the garbage has gone, and the first must survive that.
#[test]
fn garbage_does_not_keep_constants_from_being_made() {
    let litter = r#"(type $bytes (array i8))
        (func (export "litter") (drop (array.new_default $bytes (i32.const 1500000))))"#;
    let small = "(array.new $bytes (i32.const 7) (i32.const 1))";
    let large = "(array.new_default $bytes (i32.const 3000000))";
    for (constants, first) in [
        (format!("(global (ref $bytes) {small}) (global (ref $bytes) {large})"), "(global.get 0)"),
        (format!("(table 1 (ref $bytes) {small}) (table 1 (ref $bytes) {large})"), "(table.get 0 (i32.const 0))"),
        (format!("(table (ref null $bytes) (elem {small} {large}))"), "(table.get 0 (i32.const 0))"),
    ] {
        let mut guest = Guest::new(Config::new().max_heap(4 << 20).gc_stress(true), litter);
        guest.run("litter", ());
        let source = format!(
            r#"(type $bytes (array i8)) {constants}
            (func (export "first") (result i32) (array.get_u $bytes {first} (i32.const 0)))"#
        );
        let module = Module::new(guest.store.engine(), source).unwrap();
        guest.instance = Instance::new(&mut guest.store, &module, &[]).unwrap();
        assert_eq!(guest.call::<_, i32>("first", ()).unwrap(), 7);
        assert_eq!(Instance::new(&mut guest.store, &module, &[]).unwrap_err().trap(), Some(Trap::HeapExhausted));
    }
}

#[test]
fn a_deep_stack_makes_collections_rarer_even_if_it_holds_no_references() {
    let source = r#"(type $bytes (array i8)) (global $last (mut anyref) (ref.null any))
        (func $f (export "f") (param $depth i32) (local $made i32)
            (if (local.get $depth) (then (call $f (i32.sub (local.get $depth) (i32.const 1))) (return)))
            (loop (global.set $last (array.new_default $bytes (i32.const 1016)))
                (br_if 0 (i32.ne (local.tee $made (i32.add (local.get $made) (i32.const 1))) (i32.const 50000)))))"#;
    let [shallow, deep] = [0, 50_000].map(|depth: i32| {
        let mut guest = Guest::new(Config::new().tier(Tier::Baseline).counters(counting("gc/collection")), source);
        guest.run("f", depth);
        guest.total("gc/collection")
    });
    assert!(deep > 0 && 4 * deep < shallow, "{deep} collections against {shallow}");
}

#[test]
fn allocations_are_counted_by_type() {
    let counts = same_in_every_tier(|config| {
        let mut guest = Guest::new(config.counters(counting("gc/allocation/*")), TREES);
        guest.call::<_, i32>("f", 100).unwrap();
        ["(tree)", "(tree):#bytes", "(forest)", "(forest):#bytes"]
            .map(|name| guest.total(&format!("gc/allocation/{name}")))
    });
    assert_eq!(counts, [422, 422 * 32, 1, 40]);
}

const LIMITS: &str = r#"(type $link (struct (field (ref null $link)))) (type $vectors (array (mut v128)))
    (func (export "list") (param $n i32) (result i32) (local $head (ref null $link))
        (loop (local.set $head (struct.new $link (local.get $head)))
            (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
        (loop (local.set $n (i32.add (local.get $n) (i32.const 1)))
            (br_if 0 (i32.eqz (ref.is_null (local.tee $head (struct.get $link 0 (local.get $head)))))))
        (local.get $n))
    (func (export "array") (param i32) (result i32) (array.len (array.new_default $vectors (local.get 0))))"#;

#[test]
fn a_list_may_be_a_million_links_long_and_a_full_heap_is_a_trap() {
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config.max_heap(17 << 20), LIMITS);
        assert_eq!(guest.call::<_, i32>("list", 1_000_000).unwrap(), 1_000_000);
        for (name, size) in [("list", 2_000_000), ("array", 2_000_000), ("array", -1)] {
            assert_eq!(guest.call::<_, i32>(name, size).unwrap_err().trap(), Some(Trap::HeapExhausted));
        }
        assert_eq!(guest.call::<_, i32>("array", 1_000_000).unwrap(), 1_000_000);
    });
}

#[test]
fn a_null_traps_however_far_in_its_field_is() {
    let source = format!(
        r#"(type $wide (struct {})) (func (export "get") (drop (struct.get $wide 9999 (ref.null $wide))))
        (func (export "set") (struct.set $wide 9999 (ref.null $wide) (v128.const i64x2 0 0)))"#,
        "(field (mut v128))".repeat(10_000)
    );
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config, &source);
        assert_eq!(["get", "set"].map(|name| guest.fail(name, ()).trap()), [Some(Trap::NullStruct); 2]);
    });
}

#[test]
fn a_cast_is_right_at_every_depth() {
    const DEPTH: usize = 12;
    let each = |item: &dyn Fn(usize) -> String| (0..DEPTH).map(item).collect::<String>();
    let source = format!(
        r#"(type (sub (struct))) {} (table $objects anyref (elem {} (ref.null any) (ref.i31 (i32.const 0))))
        (func (export "f") (param i32) (result i32) (i32.const 0) {})"#,
        each(&|depth| format!("(type (sub {depth} (struct)))")),
        each(&|depth| format!("(struct.new {depth})")),
        each(&|depth| format!("(i32.add (ref.test (ref {depth}) (table.get $objects (local.get 0))))")),
    );
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config, &source);
        let passed: Vec<i32> = (0..DEPTH as i32 + 2).map(|index| guest.call("f", index).unwrap()).collect();
        assert_eq!(passed, (1..=DEPTH as i32).chain([0, 0]).collect::<Vec<_>>());
    });
}

/// A cast leaves out the tests that its operand's type has already decided.
#[test]
fn a_cast_is_right_whatever_is_known_of_its_operand() {
    let operands = ["(ref.null none)", "(ref.i31 (i32.const 0))", "(struct.new $leaf)", "(struct.new $root)"];
    let heap_types =
        [("any", 0b1110), ("eq", 0b1110), ("i31", 0b0010), ("struct", 0b1100), ("$root", 0b1100), ("$leaf", 0b0100)];
    // Each type, with a bit for each operand that has it.
    let types = heap_types.map(|(heap, has)| [(format!("(ref {heap})"), has), (format!("(ref null {heap})"), has | 1)]);
    let types = types.as_flattened();
    let (mut source, mut cases) =
        ("(type $root (sub (struct))) (type $leaf (sub final $root (struct)))".to_owned(), vec![]);
    for (known, has) in types {
        for (wanted, passes) in types {
            let number = cases.len();
            let choices = operands.iter().enumerate().filter(|(index, _)| has >> index & 1 == 1);
            let choose: String = choices
                .map(|(index, it)| format!("(br_if 0 {it} (i32.eq (local.get 0) (i32.const {index}))) drop "))
                .collect();
            let operand = format!("(block (result {known}) {choose} unreachable)");
            source += &format!(
                r#"(func (export "{number}") (param i32) (result i32 i32) (ref.test {wanted} {operand})
                    (block (result anyref) (br_on_cast_fail 0 anyref {wanted} {operand})
                        (ref.cast {wanted} {operand}) (return (ref.test {wanted} {operand}) (i32.const 1)))
                    (drop) (i32.const 0))
                (func (export "cast {number}") (param i32) (drop (ref.cast {wanted} {operand})))"#
            );
            cases.push((has, passes));
        }
    }
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config, &source);
        for (number, &(has, passes)) in cases.iter().enumerate() {
            for index in (0..4).filter(|index| has >> index & 1 == 1) {
                let passes: i32 = passes >> index & 1;
                assert_eq!(guest.call::<i32, (i32, i32)>(&number.to_string(), index).unwrap(), (passes, passes));
                let trap = guest.call::<_, ()>(&format!("cast {number}"), index).err().and_then(|error| error.trap());
                assert_eq!(trap, (passes == 0).then_some(Trap::CastFailure), "{number}");
            }
        }
    });
}

#[test]
fn a_value_of_the_hosts_is_dropped_once_nothing_can_reach_it() {
    let source = r#"(import "host" "make" (func $make (result externref))) (global $kept (mut externref) (ref.null extern))
        (func (export "make") (global.set $kept (call $make)) (drop (call $make)))
        (func (export "take") (result externref) (global.get $kept) (global.set $kept (ref.null extern)))"#;
    in_every_tier(|_, config| {
        let token = Arc::new(());
        let (weak, ty) = (Arc::downgrade(&token), FuncType::new([], [ValType::Ref(RefType::EXTERNREF)]));
        let make = move |mut caller: Caller<'_, ()>, _: &[Val], results: &mut [Val]| {
            results[0] = Val::ExternRef(Some(ExternRef::new(&mut caller, weak.upgrade().unwrap())?));
            Ok(())
        };
        let mut guest = Guest::linked(config, Linker::new().func_new("host", "make", ty, make), source);
        let alive = |guest: &mut Guest| {
            guest.store.collect_garbage();
            Arc::strong_count(&token) - 1
        };
        (0..10).for_each(|_| guest.run("make", ()));
        assert_eq!(alive(&mut guest), 1);

        let take = guest.instance.get_func(&mut guest.store, "take").unwrap();
        let [Val::ExternRef(Some(taken))] = take.call(&mut guest.store, &[]).unwrap()[..] else { panic!() };
        assert_eq!(alive(&mut guest), 1);
        assert!(taken.data(&guest.store).unwrap().is::<Arc<()>>());
        taken.release(&mut guest.store);
        assert_eq!(alive(&mut guest), 0);
        assert!(taken.data(&guest.store).is_none());
    });
}

#[test]
fn a_reference_from_the_host_is_checked_against_its_type() {
    let source = r#"(type $pair (struct (field i16) (field f32))) (type $other (struct))
        (func (export "pair") (result anyref) (struct.new $pair (i32.const -1) (f32.const 2)))
        (func (export "other") (result anyref) (struct.new $other))
        (func (export "same") (param (ref $pair)) (result anyref) (local.get 0))"#;
    let mut guest = Guest::new(Config::new().gc_stress(true), source);
    let mut call = |name, arguments: &[Val]| {
        let results = guest.instance.get_func(&mut guest.store, name).unwrap().call(&mut guest.store, arguments);
        results.map(|results| results[0]).map_err(|error| error.kind())
    };
    let (pair, other) = (call("pair", &[]).unwrap(), call("other", &[]).unwrap());
    assert_eq!(call("same", &[pair]), Ok(pair));

    let Val::AnyRef(Some(handle)) = pair else { panic!() };
    assert_eq!(handle.values(&mut guest.store).unwrap(), [Val::I32(0xffff), Val::from(2f32)]);
    handle.release(&mut guest.store);
    let (i31, same) = (AnyRef::from_i31(&guest.store, -5), guest.instance.get_func(&mut guest.store, "same").unwrap());
    assert_eq!(i31.as_i31(&guest.store), Some(-5));
    for wrong in [other, pair, Val::AnyRef(None), Val::AnyRef(Some(i31)), Val::ExternRef(None)] {
        assert_eq!(same.call(&mut guest.store, &[wrong]).unwrap_err().kind(), ErrorKind::Usage);
    }
}

#[test]
fn the_map_check_runs_at_a_yieldpoint_and_can_force_a_collection() {
    let source = r#"(import "host" "ask" (func $ask)) (type $box (struct (field i32)))
        (func $inner (call $ask) (loop (br_if 0 (i32.eqz (global.get $turned)) (global.set $turned (i32.const 1)))))
        (global $turned (mut i32) (i32.const 0))
        (func (export "f") (result i32) (struct.new $box (i32.const 7)) (call $inner) (drop (struct.new_default $box))
            (struct.get $box 0))"#;
    in_every_tier(|_, config| {
        let engine =
            Engine::new(config.jit("no-inline").unwrap().interruptible(true).counters(counting("gc/collection")));
        let ((handles, handle), (checks, check)) = (mpsc::channel(), mpsc::channel());
        let handle = std::sync::Mutex::new(handle);
        let ask = move || {
            let (handle, checks): (stoker::InterruptHandle, _) =
                (handle.lock().unwrap().recv().unwrap(), checks.clone());
            handle.check_maps(true, move |found| checks.send(found).unwrap());
        };
        let mut guest = Guest::of(&engine, Linker::new().func_wrap("host", "ask", ask), source);
        handles.send(guest.store.interrupt_handle().unwrap()).unwrap();
        assert_eq!(guest.call::<_, i32>("f", ()).unwrap(), 7);
        let found = check.try_recv().unwrap();
        assert!(found.slots > 0 && found.broken.is_empty() && found.collected, "{found}");
        assert_eq!(guest.total("gc/collection"), 1);
    });
}

/// So many locals are live through so many blocks that the optimiser keeps its variables in memory.
#[test]
fn references_survive_in_a_function_that_is_too_tangled_to_optimise() {
    const LOCALS: usize = 700;
    let each = |item: &dyn Fn(usize) -> String| (1..=LOCALS).map(item).collect::<String>();
    let source = format!(
        r#"(type $box (struct (field i32))) (tag $t (param (ref $box)))
        (func $relay (param i32) (throw $t (struct.new $box (local.get 0))))
        (func (export "f") (param i32) (result i32) (local {}) {} (loop {}) (i32.const 0) {})"#,
        "(ref null $box) ".repeat(LOCALS),
        each(&|it| format!("(local.set {it} (struct.new_default $box))")),
        each(&|it| format!(
            "(br_if 0 (local.get 0)) (local.set {it} (block (result (ref $box))
                (try_table (catch $t 0) (call $relay (i32.const {it}))) unreachable))"
        )),
        each(&|it| format!("(i32.add (struct.get $box 0 (local.get {it})))")),
    );
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config.gc_stress(true), &source);
        assert_eq!(guest.call::<_, u32>("f", 0).unwrap() as usize, LOCALS * (LOCALS + 1) / 2);
    });
}

#[test]
fn references_that_are_never_live_at_once_share_a_slot() {
    let source = format!(
        r#"(type $box (struct (field (ref null $box))))
        (func $f (export "f") (param i32) {}
            (if (local.get 0) (then (call $f (i32.sub (local.get 0) (i32.const 1))))))"#,
        "(drop (struct.new $box (struct.new_default $box)))".repeat(50)
    );
    // A slot for each would take 12 MB.
    in_every_tier(|_, config| Guest::new(config, &source).run("f", 30_000));
}

#[test]
fn relaxed_operators_agree_in_every_tier_where_they_need_not() {
    let operators = ["f32x4.relaxed_min", "f32x4.relaxed_max", "f64x2.relaxed_min", "i8x16.relaxed_swizzle"];
    let awkward = [0, 0x8000_0000 << 32 | 0x7fc0_0001, u128::MAX, u128::from_le_bytes([0x80; 16]), u128::MAX / 3];
    for operator in operators.into_iter().chain(["i16x8.relaxed_dot_i8x16_i7x16_s", "i16x8.relaxed_q15mulr_s"]) {
        let source =
            format!(r#"(func (export "f") (param v128 v128) (result v128) ({operator} (local.get 0) (local.get 1)))"#);
        let mut first = None;
        on_every_processor(|_, config| {
            let mut guest = Guest::new(config, &source);
            let results = awkward.map(|a| awkward.map(|b| guest.call::<_, u128>("f", (a, b)).unwrap()));
            assert_eq!(&results, first.get_or_insert(results), "{operator}");
        });
    }
}

fn has_fused_multiply_add() -> bool {
    #[cfg(target_arch = "aarch64")]
    return true;
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("fma");
}

#[test]
fn a_relaxed_multiply_add_is_fused_in_every_tier_unless_it_must_be_deterministic() {
    // The square of 1 + e is 1 + 2e + e², and only a fused operation keeps the last part.
    for (shape, lane, e) in [("f32x4", "f32", 2_f64.powi(-13)), ("f64x2", "f64", 2_f64.powi(-30))] {
        for (operator, sign) in [("madd", 1.0), ("nmadd", -1.0)] {
            let (factor, addend) = (format!("({shape}.splat ({lane}.const {}))", 1.0 + e), -sign * (1.0 + 2.0 * e));
            let source = format!(
                r#"(func (export "f") (result i32) ({lane}.eq ({lane}.const {}) ({shape}.extract_lane 1
                    ({shape}.relaxed_{operator} {factor} {factor} ({shape}.splat ({lane}.const {addend}))))))"#,
                sign * e * e
            );
            let is_fused = |config: &Config| Guest::new(config, &source).call::<_, i32>("f", ()).unwrap() == 1;
            in_every_tier(|tier, config| {
                assert_eq!(is_fused(config), has_fused_multiply_add(), "{shape} {operator} {tier}");
                assert!(
                    !is_fused(config.clone().deterministic(true)) && !is_fused(config.clone().oldest_processor(true))
                );
                assert!(!is_fused(config.relaxed_simd_deterministic(true)));
            });
        }
    }
}

#[test]
fn the_map_check_covers_the_baseline_frame_that_is_at_the_yieldpoint() {
    let source = r#"(import "host" "ask" (func $ask)) (type $box (struct))
        (func $callee (param anyref anyref))
        (func (export "entry") (struct.new $box) (struct.new $box) (call $ask) (call $callee))
        (func (export "loop") (local $box anyref) (local $turned i32)
            (local.set $box (struct.new $box)) (struct.new $box) (call $ask)
            (loop (br_if 0 (i32.eqz (local.get $turned)) (local.set $turned (i32.const 1)))) (drop))"#;
    for name in ["entry", "loop"] {
        let engine = Engine::new(Config::new().tier(Tier::Baseline).interruptible(true));
        let (handle, (checks, check)) =
            (Arc::new(std::sync::OnceLock::<stoker::InterruptHandle>::new()), mpsc::channel());
        let asked = handle.clone();
        let ask = move || {
            let checks = checks.clone();
            asked.get().unwrap().check_maps(false, move |found| checks.send(found).unwrap());
        };
        let mut guest = Guest::of(&engine, Linker::new().func_wrap("host", "ask", ask), source);
        handle.get_or_init(|| guest.store.interrupt_handle().unwrap());
        guest.run(name, ());
        let found = check.try_recv().unwrap();
        assert!(found.references == 2 && found.broken.is_empty(), "{name}: {found}");
    }
}
