//! Instrumented modules that have no WASI, in Node and in a page.

use std::fs;

use serde_json::Value;
use stoker::{Engine, Module};

use crate::consumers::{installed, script};
use crate::support::{Folder, Ran};

/// The argument of `run` chooses the targets of its indirect calls. It has no memory.
const LIBRARY: &str = r#"
    (type $step (func (param i32) (result i32)))
    (table funcref (elem $double $square $negate))
    (func $double (type $step) (i32.shl (local.get 0) (i32.const 1)))
    (func $square (type $step) (i32.mul (local.get 0) (local.get 0)))
    (func $negate (type $step) (i32.sub (i32.const 0) (local.get 0)))
    (func (export "run") (param $first i32) (result i32) (local $turn i32) (local $sum i32)
        (loop
            (call_indirect (type $step) (local.get $turn)
                (i32.rem_u (i32.add (local.get $first) (i32.and (local.get $turn) (i32.const 1))) (i32.const 3)))
            (local.set $sum (i32.add (local.get $sum)))
            (br_if 0 (i32.lt_u (local.tee $turn (i32.add (local.get $turn) (i32.const 1))) (i32.const 9))))
        (local.get $sum))
    (func (export "trap") unreachable)"#;

const FD_CLOSE: &str = r#"(import "wasi_snapshot_preview1" "fd_close" (func (param i32) (result i32)))"#;
const FAIL: &str = r#"(import "env" "fail" (func $fail))"#;

/// A folder that holds `counting.wasm` and its script, if Node is installed.
fn instrumented(source: &str, flags: &str) -> Option<Folder> {
    let folder = installed(&["node"]).then(|| Folder::with_app(source))?;
    let ran = folder.stoker(&format!("instrument app.wat -o counting.wasm {flags}")).status(0);
    ran.says(&["node --import ./counting.stoker.js"]);
    Some(folder)
}

/// Runs one of the tests' scripts, after the one that saves the counts.
fn node(folder: &Folder, name: &str, arguments: &str) -> Ran {
    let start = ["node", "--import", "./counting.stoker.js", &script(name)];
    folder.tool_with(&Vec::from_iter(start.into_iter().chain(arguments.split(' '))))
}

fn imports(folder: &Folder, name: &str) -> Vec<String> {
    let module = Module::from_file(&Engine::default(), folder.path(name)).unwrap();
    module.parsed().imports.iter().map(|import| format!("{}.{}", import.module, import.name)).collect()
}

/// The engine's counts for a call of `run` with each number below `runs`.
fn expected(folder: &Folder, runs: usize) -> Value {
    for run in 0..runs {
        folder.stoker(&format!("profile -o {run}.expected --invoke run app.wat {run}")).status(0);
    }
    let names = Vec::from_iter((0..runs).map(|run| format!("{run}.expected"))).join(" ");
    folder.stoker(&format!("merge -o expected {names}")).status(0);
    folder.stoker("report expected --format json").status(0).json()["functions"].take()
}

#[test]
fn only_a_module_that_was_made_for_wasi_gets_new_imports() {
    let emscripten = r#"(func (export "emscripten_stack_init"))"#;
    let (start, initialize) = (r#"(func (export "_start"))"#, r#"(func (export "_initialize"))"#);
    let cases: [(&[&str], &str, bool); _] = [
        (&["(memory i64 1)"], "", false),
        (&[FAIL], "", false),
        (&[FAIL, emscripten, start], "", false),
        (&[FD_CLOSE, r#"(import "gojs" "runtime.ticks" (func))"#, start], "", false),
        (&[r#"(import "./app_bg.js" "__wbg_log" (func))"#, start], "", false),
        (&[FAIL, start], "", true),
        (&[FD_CLOSE, emscripten], "", false),
        (&[FD_CLOSE, r#"(import "env" "__syscall_openat" (func))"#], "", false),
        (&[FD_CLOSE, start], "--host js", false),
        (&[start], "", true),
        (&[initialize], "", true),
        (&[FD_CLOSE], "", true),
        (&[FD_CLOSE, FAIL, initialize], "", true),
        (&[FD_CLOSE, emscripten, start], "", true),
        (&[FAIL], "--host wasi", true),
    ];
    for (parts, flags, is_for_wasi) in cases {
        let folder = Folder::with_app(parts.concat());
        folder.stoker(&format!("instrument app.wat -o counting.wasm {flags}")).status(0);
        assert_eq!(imports(&folder, "counting.wasm") != imports(&folder, "app.wat"), is_for_wasi, "{parts:?}");
        assert_eq!(folder.path("counting.stoker.js").exists(), !is_for_wasi);
        folder.stoker("validate counting.wasm").status(0);
        folder.stoker("instrument counting.wasm -o twice.wasm").refuses(&["instrumented already"]);
    }
}

#[test]
fn the_script_saves_the_sum_of_every_instance_as_the_engine_counts_it() {
    for storage in ["globals", "memory"] {
        let Some(folder) = instrumented(LIBRARY, &format!("--storage {storage}")) else { return };
        node(&folder, "counting.js", "counting.wasm run bytes module stream new")
            .status(0)
            .prints("124\n104\n12\n124\n");
        assert_eq!(folder.profile()["functions"], expected(&folder, 4));
        assert_eq!(folder.profile()["run"]["ending"], "unknown");
    }
}

#[test]
fn a_run_that_fails_cannot_pass_for_one_that_did_not() {
    let throws = format!(r#"{FAIL} {LIBRARY} (func (export "throw") nop (call $fail) nop)"#);
    let Some(folder) = instrumented(&throws, "") else { return };
    for export in ["trap", "throw"] {
        node(&folder, "counting.js", &format!("counting.wasm {export} new")).status(1);
        assert_eq!(folder.profile()["run"]["ending"], "failed");
    }
    assert_eq!(folder.total(), 2);
    assert_eq!(node(&folder, "counting.js", "counting.wasm run new kill").code, None);
    assert!(!folder.path("stoker.profile").exists());
}

#[test]
fn an_exit_through_a_toolchains_javascript_has_its_status() {
    let emscripten = r#"(import "env" "exit" (func (param i32))) (func (export "emscripten_stack_init"))
        (func (export "main") (call 0 (i32.const 5)))"#;
    let go = r#"(import "gojs" "runtime.wasmExit" (func (param i32))) (memory 1) (data (i32.const 108) "\05")
        (func (export "main") (call 0 (i32.const 100)))"#;
    for source in [emscripten, go] {
        let Some(folder) = instrumented(source, "") else { return };
        node(&folder, "counting.js", "counting.wasm main new").status(1);
        let run = folder.profile()["run"].take();
        assert_eq!((&run["ending"], &run["status"]), (&"exited".into(), &5.into()));
    }
}

#[test]
fn counts_that_cannot_be_written_fail_the_run_and_go_to_standard_error() {
    let Some(folder) = instrumented(LIBRARY, "--profile counts/") else { return };
    folder.write("counts", "no folder");
    let ran = node(&folder, "counting.js", "counting.wasm run new").status(1).says(&["cannot save the counts"]);
    folder.write("stoker.profile", ran.stderr.lines().find(|line| line.starts_with("stoker-counts ")).unwrap());
    assert_eq!(folder.profile()["functions"], expected(&folder, 1));
}

#[test]
fn only_counts_and_profiles_are_replaced() {
    let Some(folder) = instrumented(LIBRARY, "--profile it's\"é\"") else { return };
    let (name, run) = ("it's\"é\"", || node(&folder, "counting.js", "counting.wasm run new"));
    folder.stoker(&format!("profile -o {name} --invoke run app.wat 1")).status(0);
    for _ in 0..2 {
        run().status(0);
        assert!(folder.read(name).starts_with(b"stoker-counts "));
    }
    folder.write(name, "notes");
    run().status(1).prints("124\n").says(&["Stoker did not write", "\nstoker-counts "]);
    assert_eq!(folder.read(name), b"notes");

    fs::remove_file(folder.path(name)).unwrap();
    fs::create_dir(folder.path(name)).unwrap();
    run().status(1).prints("124\n").says(&["cannot save the counts", "a folder"]);
    let instrument = |name: &str| folder.stoker(&format!("instrument app.wat -o other.wasm --profile {name}"));
    instrument(name).refuses(&[&format!("did you mean {name}/")]);
    for outside in ["../counts", "a/../../counts/", folder.path("counts").to_str().unwrap()] {
        instrument(outside).refuses(&["absolute or have `..`"]);
    }
}

#[test]
fn a_module_cannot_name_a_file() {
    let Some(folder) = instrumented(LIBRARY, "") else { return };
    let exports = r#"(func (export "stoker_next_slot") (result i32) i32.const -1) (func (export "stoker_slot"))
        (func (export "stoker_ending") (result i64) i64.const 0)"#;
    for (exports, message) in [("", "saved no counts"), (exports, "go to stoker.profile.")] {
        let other = format!(r#"(module (@custom "stoker.counts" "header\n1\nkept") {LIBRARY} {exports})"#);
        folder.write("other.wasm", wat::parse_str(other).unwrap());
        folder.write("kept", "stoker-counts of another run");
        node(&folder, "counting.js", "other.wasm run new").status(0).says(&[message]);
        assert_eq!(folder.read("kept"), b"stoker-counts of another run");
    }
}

#[test]
fn each_script_names_its_own_modules_file() {
    let Some(folder) = instrumented(LIBRARY, "") else { return };
    folder.write("other.wat", format!("{LIBRARY} (func)"));
    folder.stoker("instrument other.wat -o other.wasm --profile second").status(0);
    let scripts = "node --import ./counting.stoker.js --import ./other.stoker.js";
    folder.tool(&format!("{scripts} {} other.wasm run new", script("counting.js"))).status(0);
    assert!(folder.path("second").exists() && !folder.path("stoker.profile").exists());
}

#[test]
fn a_module_that_the_script_cannot_see_leaves_a_warning_and_no_earlier_counts() {
    let Some(folder) = instrumented(LIBRARY, "") else { return };
    let in_context = r#"const code = "new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports.run(0)";
        console.log(require("vm").runInNewContext(code, { bytes: require("fs").readFileSync("counting.wasm") }));"#;
    folder.write("context.cjs", in_context);
    assert_eq!(node(&folder, "counting.js", "counting.wasm run new").status(0).stderr, "");
    let ran = folder.tool("node --import ./counting.stoker.js context.cjs");
    ran.status(0).prints("124\n").says(&["saved no counts", "Jest"]);
    assert!(!folder.path("stoker.profile").exists());
}

#[test]
fn each_process_and_thread_has_a_file_of_its_own() {
    let Some(folder) = instrumented(LIBRARY, "--profile counts/") else { return };
    node(&folder, "counting.js", "counting.wasm run new").status(0);
    node(&folder, "counting.js", "counting.wasm run new worker").status(0);
    folder.stoker("merge -o sum counts/").status(0);
    assert_eq!(folder.stoker("report sum --format json").status(0).json()["run"]["count"], 3);
    let files: Vec<_> = folder.path("counts").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), 3);
    let once = expected(&folder, 1);
    for file in files {
        fs::copy(file, folder.path("stoker.profile")).unwrap();
        assert_eq!(folder.profile()["functions"], once);
    }

    folder.stoker("instrument app.wat -o counting.wasm").status(0);
    node(&folder, "counting.js", "counting.wasm run new new worker").status(0).says(&["go to stoker.profile."]);
    assert_eq!(folder.profile()["functions"], expected(&folder, 2));
    folder.stoker("instrument app.wat -o other.wasm --host wasi --profile counts/").refuses(&["one file"]);
}

#[test]
fn a_dynamic_library_stays_one() {
    let folder = Folder::with_app(format!(r#"(module (@custom "dylink.0" (before first) "") {LIBRARY})"#));
    folder.stoker("instrument app.wat -o counting.wasm").status(0);
    assert!(folder.read("counting.wasm")[8..].starts_with(b"\0\x09\x08dylink.0"));
}

/// A folder that holds an instrumented copy of a module from npm, if all that its test needs is installed.
fn from_npm(module: &str, tools: &[&str]) -> Option<Folder> {
    let module = script(&format!("../node_modules/{module}"));
    let packages = [&module, &script("../node_modules/playwright-core")];
    let folder = (installed(tools) && installed(&packages.map(String::as_str))).then(Folder::new)?;
    fs::copy(module, folder.path("app.wasm")).unwrap();
    folder.stoker("instrument app.wasm -o counting.wasm").status(0);
    assert_eq!(imports(&folder, "counting.wasm"), imports(&folder, "app.wasm"));
    let counting = Module::from_file(&Engine::default(), folder.path("counting.wasm")).unwrap();
    assert_eq!(counting.parsed().memories.len(), 1, "some engines have no second memory");
    Some(folder)
}

/// How often an export was called.
fn calls(folder: &Folder, export: &str) -> u64 {
    let module = Module::from_file(&Engine::default(), folder.path("app.wasm")).unwrap();
    let entity = module.parsed().exports.iter().find(|it| it.name == export).unwrap().entity;
    let profile = folder.profile();
    let is_export = |it: &&Value| stoker_module::Entity::Func(it["index"].as_u64().unwrap() as u32) == entity;
    profile["functions"].as_array().unwrap().iter().find(is_export).unwrap()["calls"].as_u64().unwrap()
}

#[test]
fn emscriptens_modules_count_on_node() {
    // The first has lost the names of its imports. The second has some of WASI's.
    for name in ["sql-wasm", "sql-wasm-debug"] {
        let Some(folder) = from_npm(&format!("sql.js/dist/{name}.wasm"), &["node"]) else { return };
        node(&folder, "libraries.js", &format!("sql counting.wasm sql.js/dist/{name}.js"))
            .status(0)
            .prints("1001000\n");
        assert!(folder.total() > 1_000_000 && folder.profile()["run"]["ending"] == "unknown");
        if name.ends_with("debug") {
            assert_eq!(calls(&folder, "sqlite3_result_double"), 1000 + 1, "one for each row, and one for the sum");
        }
    }
}

#[test]
fn wasm_bindgens_module_counts_in_a_page() {
    let Some(folder) = from_npm("@resvg/resvg-wasm/index_bg.wasm", &["node", "chromium"]) else { return };
    let ran = folder.tool_with(&["node", &script("libraries.js"), "resvg", "counting.wasm", "counting.stoker.js"]);
    ran.status(0).prints("18,52,86,255\n");
    assert_eq!([calls(&folder, "resvg_new"), calls(&folder, "resvg_render")], [1, 1]);
}
