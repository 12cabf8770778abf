//! `try`, `catch`, `delegate` and `rethrow`. The generated programs mix them with `try_table`.

use stoker::{Engine, Module, Tier};
use stoker_module::MAX_CAUGHT;

use crate::support::{Guest, counting, json, on_every_processor, same_in_every_tier};

#[test]
fn a_caught_exception_survives_collections_and_osr_until_it_is_rethrown() {
    let source = r#"(type $box (struct (field i32))) (tag $t (param (ref $box))) (tag $other)
        (func (export "f") (result i32) (local $i i32)
            (i32.const 7)
            try (result i32)
                try (throw $t (struct.new $box (i32.const 35)))
                catch $t drop
                    try (throw $other)
                    catch_all
                        (loop (drop (struct.new $box (local.get $i)))
                            (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 300))))
                        rethrow 1
                    end
                end unreachable
            catch $t (struct.get $box 0)
            end
            i32.add)"#;
    on_every_processor(|tier, config| {
        let mut guest = Guest::new(config.gc_stress(true).counters(counting("osr/*,gc/*")), source);
        assert_eq!(guest.call::<_, i32>("f", ()).unwrap(), 42);
        assert!(guest.total("gc/collection") >= 2);
        assert!(tier != Tier::Stress || guest.total("osr/entered") == 1);
    });
}

/// It throws again just before its label's `end`.
#[test]
fn a_delegate_passes_over_only_the_handlers_inside_its_label() {
    for (depth, catcher) in [(0, 1), (1, 1), (2, 2), (3, 3), (4, 3)] {
        let source = format!(
            r#"(tag $t) (func (export "f") (result i32)
            try (block (try_table (catch $t 0)
                try (block try (throw $t) delegate {depth}) catch $t (return (i32.const 1)) end))
                (return (i32.const 2))
            catch $t end (i32.const 3))"#
        );
        on_every_processor(|_, config| {
            assert_eq!(Guest::new(config, &source).call::<_, i32>("f", ()).unwrap(), catcher)
        });
    }
}

#[test]
fn only_rethrow_counts() {
    let source = r#"(tag $t) (func (export "f")
        try try try try (throw $t) nop delegate 1 catch_all unreachable end catch $t nop rethrow 0 end catch_all end)"#;
    same_in_every_tier(|config| {
        let mut guest = Guest::new(config.profile(true).stacks(true).consume_fuel(true), source);
        guest.store.set_fuel(10).unwrap();
        guest.run("f", ());
        let profile = guest.profile();
        assert_eq!((profile.instructions(), guest.store.fuel().unwrap()), (3, 7));
        json(&profile)
    });
}

#[test]
fn deep_nesting_of_bodies_and_of_arms() {
    const DEPTH: usize = 3000;
    let step = "(local.set 0 (i32.add (local.get 0) (i32.const 1)))";
    let nests = [
        ("try ".into(), format!("catch $t {step} rethrow 0 end ")),
        (format!("try {step} "), "delegate 0 ".into()),
        (format!("try (throw $t) catch_all {step} "), "end ".into()),
    ];
    for (open, close) in nests {
        let (open, close): (String, String) = (open.repeat(DEPTH), close.repeat(DEPTH));
        let source = format!(
            r#"(tag $t) (func (export "f") (result i32) (local i32) try {open} (throw $t) {close} catch $t end local.get 0)"#
        );
        assert_eq!(
            same_in_every_tier(|config| Guest::new(config, &source).call::<_, i32>("f", ()).unwrap()),
            DEPTH as i32
        );
    }
}

#[test]
fn only_arms_that_are_open_together_count_towards_their_limit() {
    let load = |open: &str, close: &str, count: u32| {
        let (open, close) = (open.repeat(count as usize), close.repeat(count as usize));
        Module::new(&Engine::default(), format!("(func {open} {close})"))
    };
    load("try catch_all ", "end ", MAX_CAUGHT).unwrap();
    load("try catch_all end block ", "end ", MAX_CAUGHT + 1).unwrap();
    let error = load("try catch_all ", "end ", MAX_CAUGHT + 1).unwrap_err();
    assert!(error.to_string().contains("may not nest more than 100000 catch arms"), "{error}");
}
