//! Code whose first memory is not at its context keeps that memory's base in a register.

use stoker::{Engine, Limits, Linker, Memory, Module, Store, Tier};

use crate::support::{counting, on_every_processor, total};

/// Each instance's memory begins with its own number, and each function reads that after the other instance has run.
const MODULE: &str = r#"(import "host" "memory" (memory 1)) (import "other" "f" (func $other (param i32) (result i32)))
    (import "other" "tag" (tag $odd)) (export "tag" (tag $odd))
    (func $tail (param i32) (result i32) (return_call $other (i32.add (local.get 0) (i32.load (i32.const 4)))))
    (func (export "f") (param $n i32) (result i32) (local $sum i32)
        (loop
            try (drop (call $tail (local.get $n))) catch $odd end
            (block (try_table (catch $odd 0) (drop (call $other (i32.const 1)))))
            (local.set $sum (i32.add (local.get $sum) (i32.load (i32.const 0))))
            (br_if 0 (i32.gt_s (local.tee $n (i32.sub (local.get $n) (i32.const 1))) (i32.const 0))))
        (local.get $sum))"#;

const THROWER: &str = r#"(import "host" "memory" (memory 1)) (tag $odd (export "tag"))
    (func (export "f") (param i32) (result i32)
        (if (i32.ne (i32.load (i32.const 0)) (i32.const 3)) (then unreachable))
        (if (i32.and (local.get 0) (i32.const 1)) (then (throw $odd))) (local.get 0))"#;

#[test]
fn each_instance_has_its_own_base_across_calls_catches_and_osr() {
    on_every_processor(|tier, config| {
        let engine = Engine::new(config.counters(counting("osr/*")));
        let (mut store, mut linker) = (Store::new(&engine, ()), Linker::new());
        let mut results = Vec::new();
        for (source, number, turns) in [(THROWER, 3, 0), (MODULE, 5, 3000), (MODULE, 7, 30)] {
            let memory = Memory::new(&mut store, Limits::new(1, None)).unwrap();
            memory.data_mut(&mut store)[0] = number;
            linker.define("host", "memory", memory);
            let instance = linker.instantiate(&mut store, &Module::new(&engine, source).unwrap()).unwrap();
            for name in ["f", "tag"] {
                linker.define("other", name, instance.get_export(&mut store, name).unwrap());
            }
            let f = instance.get_typed_func::<i32, i32>(&mut store, "f").unwrap();
            results.push(f.call(&mut store, turns).unwrap());
        }
        assert_eq!(results, [0, 5 * 3000, 7 * 30]);
        store.harvest();
        assert!(tier != Tier::Stress || total(&engine, "osr/entered") > 0);
    });
}
