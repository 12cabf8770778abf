//! `stoker instrument` and `stoker hints`.

use serde_json::Value;
use stoker::{Engine, Module};

use crate::consumers::{installed, script};
use crate::support::Folder;

/// Every kind of branch and call, with and without operands. It exits from two calls deep, through a table.
const TANGLE: &str = r#"(module
    (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
    (type $step (func (param i32) (result i32)))
    (table funcref (elem $switch $nulls $tail $exit))
    (elem declare func $switch)
    (func $switch (type $step)
        (block (result i32)
            (block (result i32) (br_table 0 1 2 0 (i32.const 5) (i32.rem_u (local.get 0) (i32.const 7))))
            (br_if 1 (i32.and (local.get 0) (i32.const 8)))
            (if (param i32) (result i32) (i32.and (local.get 0) (i32.const 1)) (then (i32.eqz)))))
    (func $nulls (type $step) (local (ref null $step))
        (if (i32.and (local.get 0) (i32.const 4)) (then (local.set 1 (ref.func $switch))) (else (nop)))
        (block (drop (call_ref $step (local.get 0) (br_on_null 0 (local.get 1)))) (return (i32.const 1)))
        (i32.const 2))
    (func $tail (type $step)
        (block (result (ref $step)) (br_on_non_null 0 (ref.func $switch)) (unreachable))
        (drop)
        (if (i32.eq (local.get 0) (i32.const 98)) (then (call $leave) (nop)))
        (return_call_indirect (type $step) (local.get 0) (i32.and (local.get 0) (i32.const 1))))
    (func $leave (call_indirect (param i32) (i32.const 7) (i32.const 3)) (nop))
    (func (export "_start") (local i32)
        (loop
            (drop (call_indirect (type $step) (local.get 0) (i32.rem_u (local.get 0) (i32.const 3))))
            (br_if 1 (i32.eqz (local.tee 0 (i32.add (local.get 0) (i32.const 1)))))
            (br 0))))"#;

fn counted(folder: &Folder) -> Value {
    folder.stoker("report counts --format json").status(0).json()
}

#[test]
fn an_instrumented_module_counts_as_the_engine_does() {
    let folder = Folder::with_app(TANGLE);
    folder.stoker("profile app.wat").status(7);
    for storage in ["globals", "memory"] {
        folder.stoker(&format!("instrument app.wat -o counting.wasm --profile counts --storage {storage}")).status(0);
        folder.stoker("run --dir . counting.wasm").status(7);
        assert_eq!(counted(&folder), folder.profile());

        // With no folder to write in, the counts go to standard error.
        folder.write("counts", folder.stoker("run counting.wasm").status(7).stderr.trim_start());
        assert_eq!(counted(&folder), folder.profile());
    }
    let compile = |profile| folder.stoker(&format!("compile --cache-dir {profile}.cache --profile {profile} app.wat"));
    compile("counts").status(0).prints(&compile("stoker.profile").status(0).stdout);
    folder.stoker("instrument counting.wasm -o twice.wasm").refuses(&["instrumented already"]);
    folder.write("cut", &folder.read("counts")[..200]);
    folder.stoker("report cut").refuses(&["truncated"]);
    folder.write("app.wat", "(module)");
    folder.stoker("report counts").refuses(&["--module"]);
}

/// Each kind of cast, to types that are declared, recursive and abstract. It exits with a sum of their outcomes.
const CASTING: &str = r#"(module
    (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
    (rec (type $shape (sub (struct))) (type $box (sub $shape (struct (field (ref null $box))))))
    (type $row (array i8))
    (type $sort (func (param anyref) (result i32)))
    (table anyref (elem (struct.new $shape) (struct.new_default $box) (array.new_fixed $row 0) (ref.null any)
        (ref.i31 (i32.const 3))))
    (elem declare func $sort)
    (func $sort (type $sort)
        (block (result anyref)
            (block (result (ref $box))
                (br_on_cast 0 anyref (ref $box) (local.get 0))
                (br_on_cast_fail 1 anyref (ref null $shape))
                (return (ref.test (ref $shape) (ref.cast (ref null $shape)))))
            (return (i32.const 4)))
        (i32.shl (ref.test (ref i31)) (i32.const 3)))
    (func (export "_start") (local $i i32) (local $sum i32)
        (loop
            (table.get 0 (i32.rem_u (local.get $i) (i32.const 5)))
            (call_ref $sort (ref.cast (ref $sort) (ref.func $sort)))
            (local.set $sum (i32.add (local.get $sum)))
            (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 12))))
        (call $exit (local.get $sum))))"#;

#[test]
fn casts_keep_their_outcomes_and_their_counts() {
    let folder = Folder::with_app(CASTING);
    folder.stoker("profile app.wat").status(31);
    // Only the engine counts the types that a cast is given.
    let mut expected = folder.profile();
    for function in expected["functions"].as_array_mut().unwrap() {
        function.as_object_mut().unwrap().remove("casts");
    }
    for storage in ["globals", "memory"] {
        folder.stoker(&format!("instrument app.wat -o counting.wasm --profile counts --storage {storage}")).status(0);
        folder.stoker("run --dir . counting.wasm").status(31);
        assert_eq!(counted(&folder), expected);
    }
}

#[test]
fn an_imported_function_keeps_its_subtype() {
    let types = "(type $base (sub (func (result i32)))) (type $derived (sub $base (func (result i32))))";
    let folder = Folder::with_app(format!(
        r#"{types} (import "library" "seven" (func $seven (type $base)))
        (table funcref (elem $seven))
        (func (export "test") (result i32) (ref.test (ref $derived) (ref.func $seven)))
        (func (export "call") (result i32) (call_indirect (type $derived) (i32.const 0)))"#
    ));
    folder.write("library.wat", format!(r#"{types} (func (export "seven") (type $derived) (i32.const 7))"#));
    folder.stoker("instrument app.wat -o counting.wasm").status(0);
    for module in ["app.wat", "counting.wasm"] {
        for (export, result) in [("test", "1\n"), ("call", "7\n")] {
            let line = format!("run --preload library=library.wat --invoke {export} {module}");
            folder.stoker(&line).status(0).prints(result);
        }
    }
}

#[test]
fn node_gives_the_same_counts_after_a_return_and_an_exit() {
    if !installed(&["clang", "node"]) {
        return;
    }
    let folder = Folder::with_words();
    folder.stoker("instrument app.wasm -o new.wasm --profile counts").status(0);
    for (argument, status) in [(None, 0), (Some("oops"), 3)] {
        let line = format!("profile --dir . --argv0 new.wasm app.wasm {}", argument.unwrap_or_default());
        let (ours, runner) = (folder.stoker(&line).status(status), script("wasi.js"));
        let node: Vec<_> = ["node", "--no-warnings", &runner, "new.wasm"].into_iter().chain(argument).collect();
        folder.tool_with(&node).status(status).prints(&ours.stdout);
        assert_eq!(counted(&folder), folder.profile());
    }
}

#[test]
fn the_engine_reads_the_hints_that_are_written() {
    if !installed(&["clang"]) {
        return;
    }
    let folder = Folder::with_words();
    let printed = folder.stoker("profile app.wasm").status(0).stdout;
    folder.stoker("hints stoker.profile app.wasm -o hinted.wasm").status(0);
    let module = Module::from_file(&Engine::default(), folder.path("hinted.wasm")).unwrap();
    let module = module.parsed();
    let find = |name| module.defined_functions().find(|&function| module.function_name(function) == name).unwrap();
    assert!(module.is_hinted_hot(find("same")) && !module.is_hinted_hot(find("printf")));
    let hints = module.branch_hints(find("remember"));
    assert_eq!(hints.iter().map(|hint| hint.taken).collect::<Vec<_>>(), [false, true]);
    assert!(hints.iter().all(|hint| module.bytes()[hint.offset as usize] == 0x0d), "a hint is not at a br_if");

    folder.stoker("profile -o again hinted.wasm").status(0).prints(&printed).says(&["words.c:23"]);
    folder.stoker("hints again hinted.wasm -o twice.wasm").status(0);
    assert_eq!(folder.read("twice.wasm").len(), folder.read("hinted.wasm").len());
    folder.stoker("hints again app.wasm -o wrong.wasm").refuses(&["a different module"]);
}
