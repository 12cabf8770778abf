//! The commands in the README and the guides print what those say, and their links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::consumers::{installed, skip};
use crate::support::{Folder, Ran};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Runs a page's `sh` blocks in one folder. Each line of a `text` block must be among those that the block before it printed.
/// Gives the number of lines so checked.
fn follow(page: &str) -> usize {
    let folder = Folder::new();
    for example in ["counters.c", "primes.wat", "queue.c", "words.c"].map(|name| format!("examples/{name}")) {
        folder.write(&example, fs::read(root().join(&example)).unwrap());
    }
    let (page, mut printed, mut checked) = (fs::read_to_string(root().join(page)).unwrap(), String::new(), 0);
    for (language, block) in page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
        let script = block.replace("cargo run --release --", "stoker");
        match language {
            // `app.wasm` stands for the reader's own program.
            "sh" if !script.contains("cargo ") && !script.contains("app.wasm") => {
                let mut shell = Command::new("sh");
                shell.args(["-ec", &format!("exec 2>&1; stoker() {{ \"$0\" \"$@\"; }}\n{script}")]);
                shell.arg(env!("CARGO_BIN_EXE_stoker")).env("STOKER_CACHE_DIR", folder.path(".cache"));
                printed = Ran::from(shell.current_dir(folder.path("")).output().unwrap()).status(0).stdout;
            }
            "text" => {
                for line in block.lines().filter(|line| !matches!(*line, "" | "…")) {
                    assert!(printed.contains(line), "no {line:?} in:\n{printed}");
                    checked += 1;
                }
            }
            _ => {}
        }
    }
    checked
}

/// The pages' counts are for one compiler's code. That compiler also runs `wasm-opt`, if it finds one.
fn has_the_pages_compiler() -> bool {
    let check = ["sh", "-c", "clang --version | grep 'Debian clang version 14' && ! command -v wasm-opt"];
    installed(&["clang"])
        && (Folder::new().tool_with(&check).code == Some(0) || skip("it needs Debian's clang 14, and no wasm-opt"))
}

#[test]
fn the_readme_can_be_followed() {
    if has_the_pages_compiler() {
        assert!(follow("README.md") > 5);
    }
}

#[test]
fn the_guide_to_counters_can_be_followed() {
    if has_the_pages_compiler() {
        assert!(follow("docs/counters.md") > 5);
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let guides = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in guides.filter(|path| path.extension().is_some_and(|it| it == "md")).chain([root().join("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        let prose: String = text.split('`').step_by(2).collect();
        for link in prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            if file.contains("://") {
                continue;
            }
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_found = match anchor {
                "" => target.exists(),
                _ => fs::read_to_string(target).is_ok_and(|text| anchors(&text).any(|it| it == anchor)),
            };
            assert!(is_found, "{} links to {link}", page.display());
        }
    }
}

/// As GitHub makes them.
fn anchors(page: &str) -> impl Iterator<Item = String> {
    page.lines().filter_map(|line| line.strip_prefix('#')).map(|heading| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    })
}
