//! `stoker wast`.

use crate::support::{Folder, in_every_tier};

const MODULE: &str = r#"(module $first (import "spectest" "print_i32" (func (param i32)))
    (global (export "g") i32 (i32.const 7)) (func $down (export "down") (call $down))
    (func (export "divide") (param i32 i32) (result i32) (i32.div_u (local.get 0) (local.get 1))))
"#;

fn script(directives: &str) -> Folder {
    let folder = Folder::new();
    folder.write("script.wast", format!("{MODULE}{directives}"));
    folder
}

#[test]
fn each_kind_of_assertion_can_pass() {
    let folder = script(
        r#"(assert_return (invoke "divide" (i32.const 6) (i32.const 2)) (i32.const 3))
        (assert_trap (invoke "divide" (i32.const 6) (i32.const 0)) "integer divide by zero")
        (assert_exhaustion (invoke "down") "call stack exhausted")
        (register "first") (module (import "first" "g" (global i32)))
        (assert_return (get $first "g") (i32.const 7))
        (assert_invalid (module (func i32.add)) "type mismatch")
        (assert_malformed (module quote "(func") "unexpected end")
        (assert_unlinkable (module (import "first" "g" (func))) "incompatible import type")"#,
    );
    in_every_tier(|tier| {
        for flags in ["", "--oldest-processor", "--profile"] {
            let ran = folder.stoker(&format!("wast --tier {tier} {flags} script.wast"));
            ran.status(0).prints("7 passed, 0 failed, 0 skipped\n");
        }
    });
}

#[test]
fn each_failure_is_counted_with_its_line_and_the_script_goes_on() {
    let folder = script(
        r#"(assert_return (invoke "divide" (i32.const 6) (i32.const 2)) (i32.const 4))
        (assert_return (invoke "divide" (i32.const 6) (i32.const 2)))
        (assert_trap (invoke "divide" (i32.const 6) (i32.const 0)) "integer overflow")
        (assert_trap (invoke "divide" (i32.const 6) (i32.const 1)) "integer divide by zero")
        (assert_invalid (module) "type mismatch")
        (assert_unlinkable (module) "unknown import")
        (invoke "down")
        (assert_return (get "g") (i32.const 7))
        (module (func i32.add))"#,
    );
    let ran = folder.stoker("wast script.wast").status(1).prints("1 passed, 8 failed, 0 skipped\n");
    ran.says(&["script.wast:4: ", ":5: ", ":6: ", ":7: ", ":8: ", ":9: ", ":10: ", ":12: "]);
}

#[test]
fn references_and_exceptions_can_be_expected_however_often_the_heap_is_collected() {
    let folder = script(
        r#"(module (type $box (struct (field anyref))) (tag $t) (func (export "throw") (throw $t))
            (func $box (export "box") (param anyref) (result anyref) (struct.new $box (local.get 0)))
            (func (export "same") (param anyref) (result anyref) (drop (call $box (ref.null any))) (local.get 0)))
        (assert_exception (invoke "throw"))
        (assert_return (invoke "box" (ref.null any)) (ref.struct))
        (assert_return (invoke "same" (ref.host 3)) (ref.host 3))
        (assert_return (invoke "same" (ref.host 3)) (ref.host 4))
        (assert_return (invoke "box" (ref.null any)) (ref.array))
        (assert_exception (invoke $first "down"))"#,
    );
    for flags in ["", "--gc-stress", "--check-maps"] {
        folder.stoker(&format!("wast {flags} script.wast")).status(1).prints("3 passed, 3 failed, 0 skipped\n");
    }
}

#[test]
fn a_script_that_cannot_be_read_is_a_failure_and_the_others_still_run() {
    let folder = script(r#"(assert_return (get "g") (i32.const 7))"#);
    folder.write("broken.wast", "\u{feff}(module)\r\n(assert_nonsense)");
    let ran = folder.stoker("wast broken.wast script.wast").status(1).prints("1 passed, 1 failed, 0 skipped\n");
    ran.says(&["broken.wast: line 2"]);
}

#[test]
fn only_what_depends_on_a_missing_feature_is_skipped() {
    let folder = script(
        r#"(module (memory 1 (pagesize 1)) (func (export "f"))) (assert_return (invoke "f")) (register "later")
        (module (import "later" "f" (func)) (export "f" (func 0))) (assert_return (invoke "f"))
        (assert_return (get $first "g") (i32.const 7))"#,
    );
    folder.stoker("wast script.wast").status(0).prints("1 passed, 0 failed, 2 skipped\n");
}

#[test]
fn what_depends_on_a_module_that_failed_fails_too() {
    for module in [r#"(func (export "f") i32.add)"#, r#"(func $f (export "f") unreachable) (start $f)"#] {
        let folder =
            script(&format!(r#"(module {module}) (assert_return (invoke "f")) (assert_trap (invoke "f") "u")"#));
        folder.stoker("wast script.wast").status(1).prints("0 passed, 3 failed, 0 skipped\n");
    }
}

#[test]
fn threads_run_at_once_on_the_memories_that_they_share_and_their_results_are_counted() {
    let folder = script(
        r#"(module $memory (memory (export "m") 1 1 shared) (func (export "get") (result i32) (i32.load (i32.const 4))))
        (thread $waiter (shared (module $memory)) (register "shared" $memory)
            (module (import "shared" "m" (memory 1 1 shared))
                (func (export "wait") (result i32)
                    (memory.atomic.wait32 (i32.const 0) (i32.const 0) (i64.const -1))
                    (i32.store (i32.const 4) (i32.const 9))))
            (assert_return (invoke "wait") (i32.const 0)))
        (thread $outer (shared (module $memory))
            (thread $notifier (shared (module $memory)) (register "shared" $memory)
                (module (import "shared" "m" (memory 1 1 shared)) (import "spectest" "shared_memory" (memory 1 2 shared))
                    (func (export "notify") (loop (br_if 0 (i32.eqz (memory.atomic.notify (i32.const 0) (i32.const 1)))))))
                (assert_return (invoke "notify"))
                (assert_return (invoke $memory "get") (i32.const 9))))
        (wait $waiter) (wait $outer) (wait $outer)
        (assert_return (invoke $memory "get") (i32.const 9))"#,
    );
    in_every_tier(|tier| {
        let ran = folder.stoker(&format!("wast --tier {tier} script.wast"));
        let ran = ran.status(1).prints("3 passed, 2 failed, 0 skipped\n");
        ran.says(&["only the shared memories", "no such thread"]);
    });
}

#[test]
fn components_are_defined_instantiated_and_called() {
    let folder = script(
        r#"(component definition $echo
            (core module $m (func (export "same") (param i32) (result i32) (local.get 0)))
            (core instance $m (instantiate $m))
            (func (export "char") (param "x" u32) (result char) (canon lift (core func $m "same"))))
        (component instance $a $echo)
        (assert_return (invoke "char" (u32.const 97)) (char.const "a"))
        (assert_return (invoke "char" (u32.const 98)) (char.const "a"))
        (assert_trap (invoke "char" (u32.const 0xd800)) "invalid `char` bit pattern")
        (component instance $b $echo)
        (assert_trap (invoke $b "char" (u32.const 0xd800)) "unaligned pointer")
        (assert_invalid (component (export "f" (func 0))) "unknown function")
        (assert_unlinkable (component (import "f" (func))) "unknown import")
        (assert_return (invoke $first "divide" (i32.const 6) (i32.const 2)) (i32.const 3))
        (component (type (stream u8)))
        (assert_return (invoke "f"))"#,
    );
    folder.stoker("wast script.wast").status(1).prints("5 passed, 2 failed, 1 skipped\n");
}
