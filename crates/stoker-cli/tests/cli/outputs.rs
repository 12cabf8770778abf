//! No output replaces an input or leaves its folder, and a finished profile is not lost.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::consumers::installed;
use crate::support::{Folder, Ran, WASI};

const SMALL: &str = r#"(func (export "_start") nop) (func (export "one") (result i32) i32.const 1)"#;
const STOKER: &str = env!("CARGO_BIN_EXE_stoker");

/// Every way to name an output, with `OUT` for its name.
const WRITERS: [&str; 14] = [
    "profile -o OUT app.wasm",
    "run --trace-out OUT app.wasm",
    "run --verbose-out OUT app.wasm",
    "run --counters entry/* --counters-out OUT app.wasm",
    "compile --verbose-out OUT app.wasm",
    "report -o OUT",
    "report --format json -o OUT",
    "report counts --format html -o OUT",
    "diff stoker.profile counts -o OUT",
    "merge -o OUT stoker.profile",
    "merge -o OUT counts",
    "instrument app.wasm -o OUT",
    "instrument app.wasm -o other.wasm --profile OUT",
    "hints stoker.profile app.wasm -o OUT",
];

fn names(folder: &Folder, inner: &str) -> Vec<String> {
    let entries = folder.path(inner).read_dir().unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn no_command_replaces_the_module_or_its_source_under_any_name() {
    if !installed(&["clang"]) {
        return;
    }
    let folder = Folder::with_words();
    folder.stoker("profile app.wasm").status(0);
    folder.stoker("instrument app.wasm -o counting.wasm --profile counts").status(0);
    folder.stoker("run --dir . counting.wasm").status(0);
    for input in ["app.wasm", "words.c"] {
        let (before, hard, soft) = (folder.read(input), format!("{input}.hard"), format!("{input}.soft"));
        fs::hard_link(folder.path(input), folder.path(&hard)).unwrap();
        symlink(input, folder.path(&soft)).unwrap();
        for (line, name) in WRITERS.iter().flat_map(|line| [input, &hard, &soft].map(|name| (line, name))) {
            // An instrumented module replaces a link, and so spares its target.
            if !(name == soft && line.contains("--profile OUT")) {
                folder.stoker(&line.replace("OUT", name)).refuses(&[name, "one of this command's inputs"]);
            }
        }
        assert!(folder.read(input) == before && folder.read(&hard) == before);
    }
    for line in WRITERS {
        folder.write("other", "no input");
        folder.stoker(&line.replace("OUT", "other")).status(0);
    }
}

#[test]
fn a_profile_is_replaced_only_by_a_merge() {
    let folder = Folder::with_app(SMALL);
    folder.write("lib.wat", "(module)");
    folder.stoker("profile -o p --preload lib=lib.wat app.wat").status(0);
    for line in ["report p -o p", "diff p p -o p", "hints p app.wat -o p", "merge -o lib.wat p", "diff p p -o lib.wat"]
    {
        folder.stoker(line).refuses(&["one of this command's inputs"]);
    }
    folder.stoker("merge -o p p p").status(0);
    assert_eq!(folder.stoker("report p --format json").json()["instructions"], 2);
}

#[test]
fn what_the_program_reads_or_prints_is_not_replaced() {
    let folder = Folder::with_app(SMALL);
    folder.write("data/in", "input");
    for flags in ["profile -o data/in", "profile -o /dev/stdin", "run --verbose-out data/in"] {
        let mut command = folder.command(&format!("{flags} app.wat"));
        Ran::from(command.stdin(File::open(folder.path("data/in")).unwrap()).output().unwrap()).refuses(&["inputs"]);
    }
    for rest in [". app.wat data/in", "data::/ app.wat in", "data::/mnt app.wat --input=/mnt/in"] {
        folder.stoker(&format!("profile -o data/in --dir {rest}")).refuses(&["inputs"]);
        folder.stoker(&format!("profile -o data/in --dir-ro {rest}")).refuses(&["inputs"]);
    }
    assert_eq!(folder.read("data/in"), b"input");

    let mut command = folder.command("profile -o printed app.wat");
    Ran::from(command.stdout(File::create(folder.path("printed")).unwrap()).output().unwrap()).refuses(&["twice"]);
}

#[test]
fn a_profile_or_a_report_may_go_to_standard_output_under_any_name() {
    let folder = Folder::with_app(SMALL);
    let into_file =
        |line| Ran::from(folder.command(line).stdout(File::create(folder.path("out")).unwrap()).output().unwrap());
    into_file("profile -o /dev/null app.wat").status(0);
    for line in ["profile -o /dev/stdout app.wat", "profile -o /dev/fd/1 app.wat"] {
        into_file(line).status(0);
        fs::rename(folder.path("out"), folder.path("stoker.profile")).unwrap();
        assert_eq!(folder.profile()["instructions"], 1);
    }
    into_file("report -o out").status(0);
    assert_eq!(folder.read("out"), folder.text("report").as_bytes());
}

#[test]
fn in_the_programs_folder_only_an_earlier_output_is_replaced() {
    let folder = Folder::with_app(SMALL);
    folder.write("lib.py", "N = 1");
    let counters = ["run --counters entry/* --counters-out", "run --static-counters opcode/* --counters-out"];
    for flags in ["profile -o", "run --trace-out", "run --verbose-out"].into_iter().chain(counters) {
        for dir in ["--dir", "--dir-ro"] {
            folder.stoker(&format!("{flags} lib.py {dir} . app.wat")).refuses(&["lib.py", "may be an input"]);
        }
        for name in ["out", "out.json", "out.prom"] {
            // As `mktemp` leaves it.
            folder.write(name, "");
            for _ in 0..2 {
                folder.stoker(&format!("{flags} {name} --dir . app.wat")).status(0);
            }
        }
    }
    assert_eq!(folder.read("lib.py"), b"N = 1");
    folder.write("old.profile", "damaged");
    folder.stoker("profile -o old.profile --dir . app.wat").status(0);
}

#[test]
fn a_broken_module_fails_the_gate_and_a_slip_costs_no_profile() {
    let folder = Folder::with_app(SMALL);
    folder.stoker("profile -o budget app.wat").status(0);
    let budget = folder.read("budget");
    for slip in ["ap.wat", ".", "--dir absent app.wat", "--invoke absent app.wat", "--preload a=absent app.wat"] {
        folder.stoker(&format!("profile -o budget {slip}")).status(1);
        assert_eq!(folder.read("budget"), budget);
    }
    for (broken, fault) in [("", "empty"), ("(func", "invalid"), (r#"(import "a" "b" (func))"#, "unknown import")] {
        folder.write("broken.wat", broken);
        folder.write("new", &budget);
        folder.stoker("profile -o new broken.wat").refuses(&[fault]);
        assert_eq!(folder.stoker("report new --format json").status(0).json()["run"]["ending"], "failed");
        for format in ["text", "html", "csv", "callgrind", "pprof", "openmetrics"] {
            folder.stoker(&format!("report new --format {format}")).status(0);
        }
        folder.stoker("diff budget new --fail-above 2%").status(1).says(&[fault]);
    }
    // The names are the wrong way round.
    folder.stoker("profile -o app.wat budget").status(1);
    assert_eq!(folder.read("app.wat"), SMALL.as_bytes());
}

#[test]
fn a_log_that_cannot_be_written_is_an_error() {
    let ran = Folder::with_app(SMALL).stoker("run --verbose hooks --verbose-out /dev/full --invoke one app.wat");
    ran.status(1).prints("1\n").says(&["cannot write /dev/full"]);
}

#[test]
fn a_link_or_a_pipe_at_a_default_name_is_replaced() {
    let folder = Folder::with_app(SMALL);
    folder.write("victim", "kept");
    let profile = folder.path("stoker.profile");
    let plants: [&dyn Fn(); 4] = [
        &|| symlink("victim", &profile).unwrap(),
        &|| symlink("absent", &profile).unwrap(),
        &|| fs::hard_link(folder.path("victim"), &profile).unwrap(),
        &|| _ = folder.tool("mkfifo stoker.profile").status(0),
    ];
    folder.stoker("profile -o p app.wat").status(0);
    folder.stoker("instrument app.wat -o counting.wasm").status(0);
    for line in ["profile app.wat", "merge -o ./stoker.profile p", "run --dir . counting.wasm"] {
        for plant in plants {
            plant();
            folder.stoker(line).status(0);
            assert!(profile.symlink_metadata().unwrap().is_file());
            assert_eq!(folder.profile()["instructions"], 1);
            fs::remove_file(&profile).unwrap();
        }
    }
    symlink("victim", folder.path("stoker.1")).unwrap();
    folder.stoker("manual .").status(0);
    assert!(folder.read("victim") == b"kept" && !folder.path("absent").exists());
}

#[test]
fn a_link_out_of_the_programs_folder_is_not_followed() {
    let folder = Folder::with_app(SMALL);
    folder.write("outside/victim", "kept");
    folder.write("guest/inside", "");
    for (link, target) in [("file", "../outside/victim"), ("folder", "../outside"), ("near", "inside")] {
        symlink(target, folder.path("guest").join(link)).unwrap();
    }
    symlink("guest/folder/victim", folder.path("mine")).unwrap();
    for name in ["guest/file", "guest/folder/victim", "mine"] {
        for flags in ["profile -o", "run --verbose-out", "run --trace-out", "run --counters-out"] {
            folder.stoker(&format!("{flags} {name} --dir guest app.wat")).refuses(&["leads out", "outside/victim"]);
        }
    }
    assert_eq!(folder.read("outside/victim"), b"kept");
    folder.stoker("profile -o guest/folder/stoker.profile --dir guest app.wat").refuses(&["leads out"]);
    for _ in 0..2 {
        folder.stoker("profile -o guest/folder/mine --dir guest app.wat").status(0);
    }
    folder.stoker("report outside/mine").status(0);
    folder.stoker("profile -o guest/near --dir guest app.wat").status(0);
    folder.stoker("report guest/inside").status(0);
}

/// Each export changes what `guest/out/p` leads to.
const MEDDLER: &str = r#"
    (import "wasi_snapshot_preview1" "path_symlink" (func $link (param i32 i32 i32 i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "path_remove_directory" (func $rmdir (param i32 i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "path_create_directory" (func $mkdir (param i32 i32 i32) (result i32)))
    (memory (export "memory") 1) (data (i32.const 0) "out/p") (data (i32.const 16) "../../outside/p")
    (func $check (param i32) (if (local.get 0) (then unreachable)))
    (func $remove (export "remove") (call $check (call $rmdir (i32.const 3) (i32.const 0) (i32.const 3))))
    (func (export "link") (call $check (call $link (i32.const 16) (i32.const 15) (i32.const 3) (i32.const 0) (i32.const 5))))
    (func (export "renew") (call $remove) (call $check (call $mkdir (i32.const 3) (i32.const 0) (i32.const 3))))
    (func (export "block") (call $check (call $mkdir (i32.const 3) (i32.const 0) (i32.const 5))))
    (func (export "swap") (call $remove)
        (call $check (call $link (i32.const 19) (i32.const 10) (i32.const 3) (i32.const 0) (i32.const 3))))"#;

#[test]
fn a_program_cannot_redirect_or_lose_its_profile_while_it_runs() {
    for (export, is_in_place) in [("link", true), ("renew", true), ("remove", false), ("block", false), ("swap", false)]
    {
        for flags in ["profile -o", "run --counters entry/* --counters-out", "run --trace-out"] {
            let folder = Folder::with_app(MEDDLER);
            folder.write("outside/p", "kept");
            fs::create_dir_all(folder.path("guest/out")).unwrap();
            let ran = folder.stoker(&format!("{flags} guest/out/p --dir guest --invoke {export} app.wat"));
            let ran = ran.status(if is_in_place { 0 } else { 1 });
            assert_eq!((folder.read("outside/p"), names(&folder, "outside").len()), (b"kept".into(), 1));
            if flags.starts_with("profile") {
                let saved = ran.stderr.split_once("the profile is in ").map_or("guest/out/p", |(_, name)| name);
                assert_eq!(folder.stoker(&format!("report --format json {saved}")).json()["run"]["ending"], "returned");
            }
        }
    }
}

#[test]
fn the_profile_is_saved_whatever_else_cannot_be_written() {
    let folder = Folder::with_app(SMALL);
    let full = || File::options().write(true).open("/dev/full").unwrap();
    let check = |command: &mut Command, status| {
        let ran = Ran::from(command.output().unwrap()).status(status);
        assert_eq!(folder.profile()["instructions"], 1);
        fs::remove_file(folder.path("stoker.profile")).unwrap();
        ran
    };
    let line = "profile --invoke one --trace-out /dev/full --counters entry/* --counters-out /dev/full app.wat";
    let errors = ["write /dev/full", "write to standard output", "write /dev/full", "1 instruction"];
    check(folder.command(line).stdout(full()), 1).says(&errors);
    check(folder.command("profile --verbose hooks app.wat").stderr(full()), 0);

    // What the profile cannot have, the others still do.
    folder.stoker("profile -o /dev/full --trace-out trace --invoke one app.wat").status(1).prints("1\n");
    assert!(folder.read("trace").ends_with(b"}"));
}

#[test]
fn commands_that_run_nothing_need_little_address_space() {
    let folder = Folder::with_app(SMALL);
    folder.stoker("profile app.wat").status(0);
    for line in ["report --function _start", "hints stoker.profile app.wat -o out", "instrument app.wat -o out"] {
        let words: Vec<_> = ["prlimit", "--as=300000000", STOKER].into_iter().chain(line.split(' ')).collect();
        assert!(!folder.tool_with(&words).status(0).stderr.contains("--module"));
    }

    // A module that does not fit is not taken for one that has gone.
    File::options().write(true).open(folder.path("app.wat")).unwrap().set_len(900 << 20).unwrap();
    let ran = folder.tool_with(&["prlimit", "--as=300000000", STOKER, "report", "--function", "absent"]);
    assert!(!ran.refuses(&["app.wat", "memory"]).stderr.contains("--module"));
}

#[test]
fn a_file_size_limit_leaves_the_earlier_file_and_nothing_else() {
    let folder = Folder::with_app(SMALL);
    folder.stoker("profile --no-cache -o p app.wat").status(0);
    folder.write("out", "earlier");
    for line in ["profile --no-cache -o out app.wat", "report p --format html -o out", "instrument app.wat -o out"] {
        let words: Vec<_> = ["prlimit", "--fsize=20", STOKER].into_iter().chain(line.split(' ')).collect();
        folder.tool_with(&words).status(1).says(&["cannot write out: File too large"]);
        assert_eq!(names(&folder, ""), ["app.wat", "out", "p"]);
        assert_eq!(folder.read("out"), b"earlier");
    }

    // Nor does the program's own output, on passing the limit, take the profile with it.
    folder.write(
        "app.wat",
        format!(r#"{WASI} (func (export "_start") {})"#, "(call $print (i32.const 0) (i32.const 9000))".repeat(3)),
    );
    let script = "exec prlimit --fsize=9000 \"$0\" profile --no-cache app.wat > printed";
    folder.tool_with(&["sh", "-c", script, STOKER]).status(0);
    assert_eq!(folder.profile()["run"]["ending"], "returned");
}
