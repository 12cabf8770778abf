//! The command's descriptions of itself: examples, completions and manual pages.

use std::process::Command;

use crate::consumers::installed;
use crate::support::{Folder, Ran};

fn commands(folder: &Folder) -> Vec<String> {
    let help = folder.text("--help");
    let list = help.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    list.map(|line| line.split_whitespace().next().unwrap().into()).filter(|name| name != "help").collect()
}

#[test]
fn every_example_in_the_help_works() {
    let folder = Folder::new();
    let program = r#"(memory (export "memory") 1) (func $main (export "_start") (drop (call $parse_sum (i32.const 1) (i32.const 2))))
        (func $parse_sum (export "add") (param i32 i32) (result i32) (i32.add (local.get 0) (local.get 1)))"#;
    folder.write("app.wasm", wat::parse_str(program).unwrap());
    folder.write("tests.wast", "(module) (assert_invalid (module (func i32.add)) \"type mismatch\")");
    let mut tried = 0;
    // A server never ends.
    for command in [String::new()].into_iter().chain(commands(&folder)).filter(|command| command != "serve") {
        let help = folder.text(&format!("{command} --help"));
        for example in help.split_once("Examples:\n").into_iter().flat_map(|(_, examples)| examples.lines()) {
            let mut shell = Command::new("sh");
            shell.args(["-ec", &format!("stoker() {{ \"$0\" \"$@\"; }}; {example}"), env!("CARGO_BIN_EXE_stoker")]);
            shell.current_dir(folder.path("")).env("STOKER_CACHE_DIR", folder.path(".cache"));
            println!("{example}");
            Ran::from(shell.output().unwrap()).status(0);
            tried += 1;
        }
    }
    assert!(tried > 20, "{tried}");
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let folder = Folder::new();
    folder.write("stoker.bash", folder.text("completions bash"));
    for (words, expected) in [
        ("prof", "profile"),
        ("profile --sta", "--stacks"),
        ("run --tier ba", "baseline"),
        ("run -W max-wa", "max-wasm-stack"),
    ] {
        let script = format!(
            "source stoker.bash; COMP_WORDS=(stoker {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _stoker stoker ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[0]}}"
        );
        folder.tool_with(&["bash", "-c", &script]).status(0).prints(&format!("{expected}\n"));
    }
    for shell in ["zsh", "fish"] {
        assert!(folder.text(&format!("completions {shell}")).contains("fail-above"));
    }
}

#[test]
fn each_command_has_a_manual_page() {
    let folder = Folder::new();
    folder.stoker("manual man1").status(0);
    let pages = commands(&folder).into_iter().map(|command| format!("man1/stoker-{command}.1"));
    let read = |page: &str| String::from_utf8(folder.read(page)).unwrap();
    pages.for_each(|page| assert!(!read(&page).contains("EXTRA"), "{page}"));
    assert!(read("man1/stoker.1").contains("\n.SH EXAMPLES\n  stoker app.wasm "));
    folder.stoker("manual man1/stoker.1").refuses(&["man1/stoker.1"]);
    if installed(&["groff"]) {
        let ran = folder.tool("groff -man -ww -Tascii -P-cbou man1/stoker-diff.1").status(0);
        assert!(ran.stderr.is_empty() && ran.stdout.contains("--fail-above"), "{ran:?}");
        assert!(ran.stdout.lines().any(|line| line.trim().starts_with("stoker diff old.profile")), "{ran:?}");
    }
}

#[test]
fn a_misspelt_or_misplaced_command_is_not_taken_for_a_file() {
    let folder = Folder::with_app(r#"(module (func (export "_start")))"#);
    folder.stoker("profle app.wat").status(2).says(&["did you mean `stoker profile`?"]);
    folder.stoker("--no-cache profile app.wat").status(2).says(&["flags go after the command"]);
    folder.stoker("elsewhere").refuses(&["elsewhere", "No such file"]);
    folder.write("profle", folder.read("app.wat"));
    folder.stoker("profle").status(0);
}
