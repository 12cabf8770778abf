//! The recipes of `docs/coverage.md`, run as they are written on the projects in `programs/suites`.
//!
//! A comment there says how often its line runs: `never`, `once` or `N times`, or `no code` for one that must not count.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::consumers::installed;
use crate::coverage::check_with_lcov;
use crate::suites::{Lines, lines};
use crate::support::{Folder, Ran};

const GUIDE: &str = include_str!("../../../../docs/coverage.md");

struct Project {
    folder: Folder,
    sources: BTreeMap<String, String>,
}

impl Project {
    fn new(name: &str) -> Self {
        let (folder, mut sources) = (Folder::new(), BTreeMap::new());
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/suites").join(name);
        let mut paths = vec![root.clone()];
        while let Some(path) = paths.pop() {
            match fs::read_dir(&path) {
                Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_) => {
                    let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
                    sources.insert(name.to_owned(), fs::read_to_string(&path).unwrap());
                    folder.write(name, &sources[name]);
                }
            }
        }
        Self { folder, sources }
    }

    /// Runs a script as a user would, with nothing of the `cargo` that runs this test.
    fn shell(&self, script: &str) -> Ran {
        let stoker = Path::new(env!("CARGO_BIN_EXE_stoker")).with_file_name("");
        let path: Vec<PathBuf> = [stoker].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())).collect();
        let mut shell = Command::new("sh");
        shell.args(["-ec", &format!("go() {{ go-wasm \"$@\"; }}\n{script}")]).current_dir(self.folder.path(""));
        let is_inherited = |name: &str| ["CARGO_", "NEXTEST", "RUSTFLAGS"].iter().any(|it| name.starts_with(it));
        for (name, _) in env::vars().filter(|(name, _)| is_inherited(name) && name != "CARGO_HOME") {
            shell.env_remove(name);
        }
        shell.env("PATH", env::join_paths(path).unwrap()).env("RUSTC", "rustc-wasip1");
        Ran::from(shell.env("STOKER_CACHE_DIR", self.folder.path(".cache")).output().unwrap()).status(0)
    }

    /// Runs a recipe, and checks the coverage of the folder that it fills against the comments.
    fn follow(&self, script: &str, profiles: &str) -> (Ran, Lines) {
        let ran = self.shell(script);
        let found = lines(&self.folder, profiles);
        let mut checked = 0;
        for (name, source) in &self.sources {
            for (number, line) in (1..).zip(source.lines()) {
                let expected = match line.rsplit_once(" // ").map(|(_, comment)| comment) {
                    None => continue,
                    Some("no code") => None,
                    Some("never") => Some(0),
                    Some("once") => Some(1),
                    Some(times) => Some(times.trim_end_matches(" times").parse().unwrap()),
                };
                assert_eq!(found.get(&(name.clone(), number)).copied(), expected, "{name}:{number}\n{found:?}");
                checked += 1;
            }
        }
        assert!(checked > 10);
        assert!(found.keys().all(|(name, _)| self.sources.contains_key(name)), "{found:?}");
        check_with_lcov(&self.folder, &self.folder.text(&format!("report {profiles} --format lcov")));
        (ran, found)
    }
}

/// The first block in a language under one of the guide's headings.
fn block(heading: &str, language: &str) -> &'static str {
    let (_, section) = GUIDE.split_once(&format!("# {heading}\n")).unwrap();
    section.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
}

#[test]
fn cargo_test() {
    if !installed(&["rustc-wasip1", "genhtml", "genhtml-2"]) {
        return;
    }
    let project = Project::new("rust");
    let (ran, _) = project.follow(block("Rust", "sh"), "target/coverage");
    assert!(ran.stdout.ends_with(block("Rust", "text")), "{}", ran.stdout);
    // The helper is in two crates, of which one never calls it.
    let tracefile = project.folder.text("report target/coverage --format lcov --include tests/common");
    assert!(tracefile.contains("FNF:1\nFNH:1\n"), "{tracefile}");

    // The `if` is a branch, and the test of whether to drop `name` is not.
    let tracefile = project.folder.text("report target/coverage --format lcov --include rare.rs");
    assert!(tracefile.contains("BRF:2\nBRH:1\n"), "{tracefile}");
    assert!(include_str!("../../../../README.md").contains(block("Rust", "sh").lines().next().unwrap()));

    // What the linker drops is found in the source, unless it is conditional or a macro's.
    let project = Project::new("rust");
    project.shell(&block("Rust", "sh").replace("-C link-arg=--no-gc-sections", ""));
    let found = lines(&project.folder, "target/coverage");
    let count = |file: &str, line| found.get(&(file.into(), line)).copied();
    assert_eq!([count("src/lib.rs", 2), count("src/rare.rs", 3), count("src/rare.rs", 9)], [Some(0), None, None]);
}

#[test]
fn cargo_test_of_components() {
    if installed(&["rustc-wasip1", "genhtml", "genhtml-2"]) {
        let recipe = block("Rust", "sh").replace("wasip1", "wasip2").replace("WASIP1", "WASIP2");
        let (ran, _) = Project::new("rust").follow(&recipe, "target/coverage");
        assert!(ran.stdout.ends_with(block("Rust", "text")), "{}", ran.stdout);
    }
}

#[test]
fn nextest() {
    if installed(&["rustc-wasip1", "cargo-nextest", "genhtml", "genhtml-2"]) {
        let (ran, _) = Project::new("rust").follow(block("nextest", "sh"), "target/coverage");
        ran.says(&["4 tests run: 4 passed"]);
    }
}

#[test]
fn go_test() {
    if installed(&["go-wasm", "genhtml", "genhtml-2"]) {
        let (ran, _) = Project::new("go").follow(block("Go", "sh"), "coverage");
        assert!(ran.stdout.contains("3 runs of 3 modules") && !ran.stdout.contains("_test.go"), "{ran:?}");
    }
}

#[test]
fn a_c_project() {
    if installed(&["clang", "genhtml", "genhtml-2"]) {
        let (ran, _) = Project::new("c").follow(block("C and C++", "sh"), "coverage");
        assert!(ran.stdout.contains("2 runs of 2 modules"), "{ran:?}");
    }
}

/// The lines of a native build of the Rust project, by `llvm-cov`.
fn by_llvm_cov(project: &Project) -> Lines {
    let script = r#"
        export RUSTC=rustc-native RUSTFLAGS="-C instrument-coverage" LLVM_PROFILE_FILE="$PWD/native/%p.profraw"
        cargo test --tests --target-dir native >&2
        rust-profdata merge native/*.profraw -o native/all.profdata
        objects=$(find native/debug/deps -type f -executable -printf '--object %p ')
        rust-cov export --format lcov --instr-profile native/all.profdata $objects"#;
    let (tracefile, root) = (project.shell(script).stdout, project.folder.path("").canonicalize().unwrap());
    let (mut lines, mut file) = (Lines::new(), None);
    for record in tracefile.lines() {
        match record.split_once(':') {
            Some(("SF", path)) => file = Path::new(path).strip_prefix(&root).ok().and_then(Path::to_str),
            Some(("DA", counts)) => {
                let (line, count) = counts.split_once(',').unwrap();
                lines.extend(file.map(|file| ((file.into(), line.parse().unwrap()), count.parse().unwrap())));
            }
            _ => {}
        }
    }
    lines
}

/// A line, its count, and that of `llvm-cov`. The guide explains each.
const DIFFERENCES: [(&str, Option<u64>, Option<u64>); 9] = [
    ("for word in text.split(',') {", Some(7), Some(5)),
    ("}", None, Some(5)),
    ("break;", None, Some(0)),
    ("}", None, Some(5)),
    ("pub fn page_size() -> u32 {", Some(0), None),
    ("65536", Some(0), None),
    ("}", Some(0), None),
    ("}", Some(1), Some(0)),
    ("}", None, Some(0)),
];

#[test]
fn rust_differs_from_llvm_cov_only_as_the_guide_says() {
    if !installed(&["rustc-wasip1", "rustc-native", "rust-cov", "rust-profdata"]) {
        return;
    }
    let project = Project::new("rust");
    project.shell(block("Rust", "sh"));
    let (ours, theirs) = (lines(&project.folder, "target/coverage"), by_llvm_cov(&project));
    let text = |(file, line): &(String, u64)| project.sources[file].lines().nth(*line as usize - 1).unwrap();
    let places: BTreeSet<_> = ours.keys().chain(theirs.keys()).collect();
    let compare =
        |place| (text(place).split("//").next().unwrap().trim(), ours.get(place).copied(), theirs.get(place).copied());
    let (same, different): (Vec<_>, Vec<_>) =
        places.into_iter().map(compare).partition(|(_, ours, theirs)| ours == theirs);

    // The harness calls each test from a closure, which has the test's first and last lines.
    let is_of_test = |&(text, ours, theirs): &(&str, _, _)| {
        (text.starts_with("fn ") || text == "}") && (ours, theirs) == (Some(2), Some(1))
    };
    let (of_tests, others): (Vec<_>, Vec<_>) = different.into_iter().partition(is_of_test);
    assert_eq!((same.len(), of_tests.len(), others), (62, 2 * 4, DIFFERENCES.into()));
}
