//! `stoker profile`, its file, and `stoker report`.

use serde_json::json;

use crate::support::{Folder, TRAPPED, WASI, in_every_tier};

/// Executes 7 instructions for each of 1,000 passes, 2 before them, and then `ending`.
fn program(ending: &str) -> Folder {
    Folder::with_app(format!(
        r#"{WASI} (func $step nop)
        (func $main (export "_start") (local i32)
            (local.set 0 (i32.const 1000))
            (loop (call $step) (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1)))))
            {ending})"#
    ))
}

#[test]
fn the_profile_is_exact_however_the_run_ends_and_the_same_in_every_tier() {
    let endings = [
        ("", "", 0, "returned", 7002),
        ("", "(call $exit (i32.const 3)) nop", 3, "exited", 7004),
        ("", "nop unreachable nop", TRAPPED, "trapped", 7004),
        ("--fuel 69", "", TRAPPED, "out_of_fuel", 72),
    ];
    for (flags, code, status, ending, instructions) in endings {
        let (folder, mut files) = (program(code), Vec::new());
        in_every_tier(|tier| {
            folder.stoker(&format!("profile --tier {tier} --stacks {flags} app.wat")).status(status).prints("");
            files.push(folder.read("stoker.profile"));
        });
        assert!(files.iter().all(|file| *file == files[0]));
        let profile = folder.profile();
        assert_eq!((&profile["instructions"], &profile["run"]["ending"]), (&json!(instructions), &json!(ending)));
    }
}

#[test]
fn the_summary_goes_to_standard_error_and_report_repeats_it() {
    let folder = program("");
    let summary =
        folder.stoker("profile -o saved app.wat").says(&["7,002 instructions", "main", "1,000", "step"]).stderr;
    assert!(!folder.path("stoker.profile").exists());
    folder.stoker("report saved").status(0).prints(&summary);
    folder.stoker("report saved --format text -o summary.txt").status(0).prints("");
    assert_eq!(folder.read("summary.txt"), summary.as_bytes());
    assert!(!folder.stoker("report saved --top 1").status(0).stdout.contains("step"));
}

#[test]
fn a_quiet_profile_prints_only_the_programs_output_and_failures() {
    let folder = program("(i32.store8 (i32.const 16) (i32.const 33)) (call $print (i32.const 16) (i32.const 1))");
    assert_eq!(folder.stoker("profile --quiet app.wat").status(0).prints("!").stderr, "");
    assert!(folder.total() > 7002);
    folder.stoker("profile --quiet -o absent/out app.wat").refuses(&["absent/out"]);

    let trapped = program("unreachable").stoker("profile -q app.wat").status(TRAPPED).says(&["wasm trap", "main"]);
    assert!(!trapped.stderr.contains("app.wat executed"), "{trapped:?}");
    assert_eq!(program("(call $exit (i32.const 3))").stoker("profile -q app.wat").status(3).stderr, "");

    let idle = Folder::with_app("(module)");
    idle.stoker("profile app.wat").says(&["warning: "]);
    assert_eq!(idle.stoker("profile -q app.wat").status(0).stderr, "");
}

#[test]
fn the_json_has_each_functions_branches_and_call_sites() {
    let folder = program("");
    folder.stoker("profile app.wat").status(0);
    let (profile, wasm) = (folder.profile(), wat::parse_bytes(&folder.read("app.wat")).unwrap().into_owned());
    let [step, main] = &profile["functions"].as_array().unwrap()[..] else { panic!("{profile}") };
    assert_eq!(json!([main["name"], main["calls"], main["instructions"]]), json!(["main", 1, 6002]));
    assert_eq!(main["call_sites"][0]["targets"], json!([{ "index": step["index"], "count": 1000 }]));
    let branch = &main["branches"][0];
    assert_eq!([&branch["taken"], &branch["not_taken"]], [999, 1]);
    assert_eq!(wasm[branch["offset"].as_u64().unwrap() as usize], 0x0d, "the offset is that of a `br_if`");
    assert_eq!(profile["opcodes"]["i32.sub"], 1000);
}

#[test]
fn a_preloaded_modules_functions_carry_its_name() {
    let folder = Folder::with_app(r#"(import "lib" "f" (func)) (func $main (export "_start") (call 0))"#);
    folder.write("lib.wat", r#"(func $f (export "f") nop nop)"#);
    in_every_tier(|tier| {
        folder.stoker(&format!("profile --tier {tier} --preload lib=lib.wat app.wat")).status(0).says(&["f [lib]"]);
        let profile = folder.profile();
        let functions = profile["functions"].as_array().unwrap().iter();
        assert!(functions.map(|it| json!([it["module"], it["name"]])).eq([json!(["lib", "f"]), json!([null, "main"])]));
    });
}

#[test]
fn an_output_that_cannot_be_written_is_found_before_the_run() {
    let folder = program("(call $print (i32.const 0) (i32.const 1))");
    folder.write("folder/file", "");
    for path in ["absent/out", "folder", "app.wat/out"] {
        folder.stoker(&format!("profile -o {path} app.wat")).refuses(&[path]);
        folder.stoker(&format!("run --counters * --counters-out {path} app.wat")).refuses(&[path]);
    }
}

#[test]
fn no_output_replaces_an_input() {
    let folder = program("");
    folder.stoker("profile app.wat").status(0);
    folder.write("lib.wat", "(module)");
    let inputs = || ["app.wat", "lib.wat", "stoker.profile"].map(|name| folder.read(name));
    let before = inputs();
    folder.stoker("profile -o ./app.wat app.wat").refuses(&["app.wat"]);
    folder.stoker("profile -o lib.wat --preload lib=lib.wat app.wat").refuses(&["lib.wat"]);
    folder.stoker("run --counters * --counters-out app.wat app.wat").refuses(&["app.wat"]);
    folder.stoker("report -o stoker.profile").refuses(&["stoker.profile"]);
    assert!(inputs() == before);
}

#[test]
fn an_earlier_profile_survives_a_run_that_cannot_start() {
    let folder = Folder::with_app(r#"(import "absent" "f" (func))"#);
    folder.write("stoker.profile", "earlier");
    folder.stoker("profile app.wat").refuses(&["unknown import"]);
    assert_eq!(folder.read("stoker.profile"), b"earlier");
    assert_eq!(folder.path("").read_dir().unwrap().count(), 2);
}

#[test]
fn a_damaged_profile_is_refused_with_the_reason() {
    let folder = program("");
    folder.stoker("profile app.wat").status(0);
    let intact = folder.read("stoker.profile");
    let mut altered = intact.clone();
    altered[intact.len() / 2] ^= 1;
    let cases: [(&[u8], &str); 5] = [
        (b"", "empty"),
        (b"{\"instructions\": 7002, \"opcodes\": {}, \"functions\": []}", "not a Stoker profile"),
        (b"\0asm\x01\0\0\0", "a WebAssembly module"),
        (&intact[..intact.len() - 1], "truncated"),
        (&altered, "damaged"),
    ];
    for (contents, reason) in cases {
        folder.write("bad", contents);
        folder.stoker("report bad").refuses(&["bad: ", reason]);
    }
}

/// Gives one `ref.test` four types, of which `box` is the commonest.
pub const CASTS: &str = r#"(type $box (struct)) (type $row (array i8))
    (table anyref (elem (struct.new $box) (struct.new $box) (array.new_fixed $row 0) (ref.null any) (ref.i31 (i32.const 3))))
    (func $main (export "_start") (local $i i32)
        (loop (drop (ref.test (ref $box) (table.get 0 (i32.rem_u (local.get $i) (i32.const 5)))))
            (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 1000)))))"#;

#[test]
fn the_types_at_a_cast_are_saved_merged_and_shown() {
    let folder = Folder::with_app(CASTS);
    in_every_tier(|tier| {
        folder.stoker(&format!("profile --tier {tier} -o one app.wat")).status(0);
        folder.stoker("merge -o two one one").status(0);
        let json = folder.stoker("report --format json two").status(0).stdout;
        assert!(json.contains(r#""types": {"(i31)": 400, "(null)": 400, "box": 800, "row": 400}"#), "{json}");
    });
    let listing = folder.stoker("report --function main --instructions two").status(0).stdout;
    assert!(listing.contains("box 40"), "{listing}");
}

#[test]
fn a_run_with_nothing_to_call_passes_no_gate() {
    let folder = Folder::with_app(r#"(func (export "_initialize") (export "f") nop)"#);
    for (flags, status) in [("", 1), ("--invoke f", 0)] {
        folder.stoker(&format!("profile {flags} app.wat")).status(0);
        folder.stoker("diff stoker.profile stoker.profile --fail-above 1%").status(status);
    }
}
