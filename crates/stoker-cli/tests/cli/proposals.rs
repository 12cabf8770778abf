//! Legacy exceptions, atomics and wide arithmetic are cached, rewritten and reported like other instructions.

use crate::support::Folder;

/// Of each four turns, one is caught at once, one is rethrown, one is delegated past a clause, and one throws nothing.
const APP: &str = r#"(memory (export "memory") 1) (tag $a (param i32)) (tag $b) (tag $c)
    (func $throw (param i32)
        (block (block (block (block (br_table 0 1 2 3 (local.get 0)))
            (throw $a (i32.const 1))) (throw $b)) (throw $c)))
    (func $middle (param i32)
        try
            try (if (i32.eq (local.get 0) (i32.const 2)) (then try (call $throw (local.get 0)) delegate 2))
                (call $throw (local.get 0))
            catch $a (drop (i32.atomic.rmw8.add_u offset=5 (i32.const 1)))
            catch_all (br_if 0 (i32.eqz (local.get 0))) rethrow 0
            end
        catch $c
        end nop)
    (func $main (export "_start") (local $turn i32)
        (loop
            try (call $middle (i32.and (local.get $turn) (i32.const 3)))
            catch $b (i64.mul_wide_u (i64.const 3) (i64.const 5)) drop drop
            end
            (br_if 0 (i32.lt_u (local.tee $turn (i32.add (local.get $turn) (i32.const 1))) (i32.const 40)))))"#;

#[test]
fn an_instrumented_or_hinted_module_counts_as_the_engine_does() {
    let folder = Folder::with_app(APP);
    folder.stoker("profile -o engine.profile app.wat").status(0);
    folder.stoker("instrument app.wat -o counting.wasm").status(0);
    folder.stoker("run --dir . counting.wasm").status(0);
    let listing =
        |file: &str| folder.stoker(&format!("report --function * --instructions {file}")).status(0).stdout.clone();
    let expected = listing("engine.profile");
    assert_eq!(listing("stoker.profile"), expected);
    for instruction in ["rethrow 0", "i32.atomic.rmw8.add_u offset=5", "i64.mul_wide_u"] {
        let row = expected.lines().find(|row| row.ends_with(instruction)).unwrap_or_else(|| panic!("{expected}"));
        assert!(row.split_whitespace().any(|word| word == "10"), "{row}");
    }

    folder.stoker("hints engine.profile app.wat -o hinted.wasm").status(0);
    folder.stoker("run hinted.wasm").status(0);
}

#[test]
fn a_module_that_can_start_threads_is_not_instrumented() {
    let folder =
        Folder::with_app(r#"(import "wasi" "thread-spawn" (func (param i32) (result i32))) (memory 1 1 shared)"#);
    folder.stoker("instrument app.wat -o counting.wasm").refuses(&["use `stoker profile`"]);
}
