//! The source lines in a trap's backtrace, from the command and from the API.

use std::fs;

use stoker::{Backtrace, Config, Engine, Linker, Module, Store};

use crate::consumers::installed;
use crate::support::{Folder, TRAPPED, in_every_tier};

const RATIO: &str = "\
static inline int ratio(int a, int b) {
  return a / b;
}
__attribute__((noinline)) int scaled(int a, int b) {
  return 3 * ratio(a, b);
}
__attribute__((export_name(\"run\"))) int run(int b) {
  return scaled(b + 7, b) + 1;
}
";

fn with_ratio() -> Folder {
    let folder = Folder::new();
    folder.write("ratio.c", RATIO);
    folder.tool("clang --target=wasm32 -g -O2 -c ratio.c").status(0);
    folder.tool("clang --target=wasm32 -nostdlib -Wl,--no-entry ratio.o -o app.wasm").status(0);
    folder
}

fn trap(engine: &Engine, module: &Module) -> Backtrace {
    let mut store = Store::new(engine, ());
    let instance = Linker::new().instantiate(&mut store, module).unwrap();
    let error = instance.get_typed_func::<i32, i32>(&mut store, "run").unwrap().call(&mut store, 0).unwrap_err();
    error.backtrace().unwrap().clone()
}

#[test]
fn a_backtrace_has_files_lines_and_inlined_frames() {
    if !installed(&["clang"]) {
        return;
    }
    let folder = with_ratio();
    in_every_tier(|tier| {
        for command in ["run", "profile"] {
            folder.stoker(&format!("{command} --tier {tier} --invoke run app.wasm 0")).status(TRAPPED).says(&[
                "0: ",
                "  ratio (inlined) at ratio.c:2:12\n",
                "  scaled at ratio.c:5:14\n",
                "1: ",
                "  run at ratio.c:8:10\n",
            ]);
        }
    });
}

#[test]
fn a_rust_panic_leads_to_its_line() {
    if !installed(&["rustc-wasm"]) {
        return;
    }
    let folder = Folder::new();
    let source = "#[inline(always)]\nfn pick(at: usize) -> i32 {\n    [1, 2, 3][at]\n}\n\
        #[no_mangle]\npub extern \"C\" fn run(at: usize) -> i32 {\n    pick(at) + 1\n}\n";
    folder.write("pick.rs", source);
    folder.tool("rustc-wasm -g -O --crate-type cdylib pick.rs -o app.wasm").status(0);
    let ran = folder.stoker("run --invoke run app.wasm 9").status(TRAPPED);
    ran.says(&["panic_bounds_check at ", "pick::pick (inlined) at pick.rs:3:5\n", "run at pick.rs:7:5\n"]);
}

#[test]
fn the_api_has_each_frames_lines() {
    if !installed(&["clang"]) {
        return;
    }
    let (folder, engine) = (with_ratio(), Engine::new(&Config::new()));
    let backtrace = trap(&engine, &Module::new(&engine, folder.read("app.wasm")).unwrap());
    let lines = backtrace.frames().iter().flat_map(|frame| frame.source_lines());
    assert!(lines.clone().all(|it| it.file().ends_with("/ratio.c") && it.column().is_some()), "{backtrace}");
    let lines: Vec<_> = lines.map(|it| (it.function_name(), it.line(), it.is_inlined())).collect();
    assert_eq!(lines, [("ratio", 2, true), ("scaled", 5, false), ("run", 8, false)]);
    assert!(backtrace.notes().is_empty());
}

/// The command leaves a large module's DWARF unread until there is a trap to show.
#[test]
fn dwarf_that_is_read_late_must_be_of_the_code_that_ran() {
    if !installed(&["clang"]) {
        return;
    }
    let (folder, engine) = (with_ratio(), Engine::new(Config::new().skip_dwarf()));
    let padding = wat::parse_str(format!(r#"(module (@custom ".debug_macinfo" "{}"))"#, "x".repeat(2 << 20))).unwrap();
    folder.write("app.wasm", [&folder.read("app.wasm"), &padding[8..]].concat());
    let module = Module::from_file(&engine, folder.path("app.wasm")).unwrap();
    assert_eq!(trap(&engine, &module.for_engine(&engine).unwrap()).frames()[1].source_lines()[0].line(), 8);

    let [replaced, removed] = [(); 2].map(|()| trap(&engine, &module));
    let check = |backtrace: Backtrace| {
        assert!(backtrace.frames().iter().all(|frame| frame.source_lines().is_empty()), "{backtrace}");
        assert!(backtrace.notes()[0].contains("app.wasm has changed or gone"));
    };
    folder.tool("clang --target=wasm32 -g -nostdlib -Wl,--no-entry ratio.c -o app.wasm").status(0);
    check(replaced);
    fs::remove_file(folder.path("app.wasm")).unwrap();
    check(removed);
}
