//! The outline of a Go file, and the files of its module.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Item, Kind, Language, Tokens};

/// A file whose name ends in one of these is for tests, or for another system or processor than WASI's.
const OTHER_BUILDS: &str = "test aix android darwin dragonfly freebsd hurd illumos ios js linux nacl netbsd openbsd plan9 \
    solaris windows zos 386 amd64 amd64p32 arm armbe arm64 arm64be loong64 mips mipsle mips64 mips64le mips64p32 \
    mips64p32le ppc ppc64 ppc64le riscv riscv64 s390 s390x sparc sparc64";

/// The build tags that hold, by their first word. That of a version, such as `go1.21`, is `go1`.
const TAGS: [&str; 4] = ["wasip1", "wasm", "gc", "go1"];
/// A longer constraint is taken not to hold, which bounds the depth of its brackets.
const MAX_CONSTRAINT: usize = 1000;

pub(super) fn items<'s>(tokens: &Tokens<'s>, source: &str) -> Vec<Item<'s>> {
    let mut items = Vec::new();
    if tokens.len() != 0 && !is_always_built(tokens, source) {
        items.push(Item::conditional(tokens, 0, tokens.len() - 1));
    }
    let mut at = 0;
    while at < tokens.len() {
        let found = (tokens.text(at) == "func").then(|| literal(tokens, at).or_else(|| function(tokens, at))).flatten();
        if let Some((name, body)) = found {
            let end = tokens.group_end(body);
            // Nothing can call a function that has the blank name.
            items.extend((name != "_").then(|| Item::new(Kind::Function(name), tokens, at, end)));
            at = end;
        }
        at += 1;
    }
    items
}

fn is_always_built(tokens: &Tokens<'_>, source: &str) -> bool {
    let uses_c = tokens.groups(0).any(|at| tokens.text(at) == "import" && tokens.text(at + 1) == "\"C\"");
    let mut header = source.lines().take(*tokens.lines(0, 0).start() as usize);
    let is_met = match header.clone().find_map(|line| line.strip_prefix("//go:build ")) {
        Some(text) => text.len() <= MAX_CONSTRAINT && Tokens::new(text, Language::Go).is_some_and(|it| holds(&it, 0)),
        None => !header.any(|line| line.starts_with("// +build ")),
    };
    is_met && !uses_c
}

/// Whether the constraint that begins here holds in a build for WASI.
fn holds(tokens: &Tokens<'_>, from: usize) -> bool {
    let term_holds = |term: &[usize]| {
        let negations = term.iter().take_while(|&&at| tokens.text(at) == "!").count();
        let is_set = |&at: &usize| match tokens.text(at) {
            "(" => holds(tokens, at + 1),
            tag => TAGS.contains(&tag),
        };
        term.get(negations).is_some_and(is_set) == (negations % 2 == 0)
    };
    // Each `||` and `&&` is two tokens, with nothing between them.
    let groups: Vec<_> = tokens.groups(from).collect();
    let mut alternatives = groups.split(|&at| tokens.text(at) == "|").filter(|terms| !terms.is_empty());
    alternatives.any(|terms| terms.split(|&at| tokens.text(at) == "&").filter(|term| !term.is_empty()).all(term_holds))
}

/// The name and the body of the function that is declared here.
fn function<'s>(tokens: &Tokens<'s>, keyword: usize) -> Option<(&'s str, usize)> {
    let has_receiver = tokens.text(keyword + 1) == "(";
    let name_at = if has_receiver { tokens.group_end(keyword + 1) + 1 } else { keyword + 1 };
    let is_declared = tokens.begins_line(keyword) && matches!(tokens.text(name_at + 1), "(" | "[");
    Some((tokens.word(name_at).filter(|_| is_declared)?, body(tokens, name_at)?))
}

/// The same for a function that is a value, which has the name of its variable. After any other token, `func` begins a type.
fn literal<'s>(tokens: &Tokens<'s>, keyword: usize) -> Option<(&'s str, usize)> {
    let name = match tokens.text(keyword.checked_sub(1)?) {
        "=" => keyword.checked_sub(2).and_then(|at| tokens.word(at)),
        ":" | "," | "(" | "{" => None,
        _ => return None,
    };
    Some((name.unwrap_or("func"), body(tokens, keyword + 1)?))
}

/// The brace that follows the signature here. The end of a line ends that, unless it is in brackets.
fn body(tokens: &Tokens<'_>, from: usize) -> Option<usize> {
    let mut signature = tokens.groups(from).take_while(|&at| !tokens.begins_line(at) && tokens.text(at) != ",");
    signature.find(|&at| tokens.text(at) == "{" && !matches!(tokens.text(at - 1), "struct" | "interface"))
}

/// The folder of the `go.mod` that a package is under, or as much of it as is under the roots. With none, the package's own.
pub(super) fn module_folder<'p>(package: &'p Path, roots: &[PathBuf]) -> &'p Path {
    let Some(module) = package.ancestors().find(|folder| is_module(folder)) else { return package };
    let is_inside = |folder: &&Path| folder.starts_with(module) && roots.iter().any(|root| folder.starts_with(root));
    package.ancestors().take_while(is_inside).last().unwrap_or(package)
}

fn is_module(folder: &Path) -> bool {
    folder.join("go.mod").exists()
}

/// The files of the packages that `./...` means in a folder.
pub(super) fn module_files(folder: &Path) -> Vec<PathBuf> {
    let is_package = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        let name = name.to_string_lossy();
        let is_ignored = name.starts_with(['_', '.']) || name == "testdata" || name == "vendor";
        !is_ignored && entry.file_type().is_ok_and(|kind| kind.is_dir()) && !is_module(&entry.path())
    };
    let (mut folders, mut files) = (vec![folder.to_owned()], Vec::new());
    while let Some(folder) = folders.pop() {
        files.extend(package_files(&folder));
        folders.extend(fs::read_dir(folder).into_iter().flatten().flatten().filter(is_package).map(|it| it.path()));
    }
    files
}

/// The files in a folder that their names do not keep out of a build for WASI.
fn package_files(folder: &Path) -> Vec<PathBuf> {
    let is_built = |name: &str| {
        let Some(stem) = name.strip_suffix(".go").filter(|stem| !stem.starts_with(['_', '.'])) else { return false };
        let suffix = stem.trim_end_matches("_wasm").rsplit_once('_').map(|(_, suffix)| suffix);
        !OTHER_BUILDS.split(' ').any(|other| Some(other) == suffix)
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().to_str().is_some_and(is_built)).map(|entry| entry.path()).collect()
}
