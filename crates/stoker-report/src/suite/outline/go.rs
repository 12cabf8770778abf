//! The outline of a Go file, and the files of its package.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Item, Kind, Tokens};

/// A file whose name ends in one of these is for tests, or for another system or processor than WASI's.
const OTHER_BUILDS: &str = "test aix android darwin dragonfly freebsd hurd illumos ios js linux nacl netbsd openbsd plan9 \
    solaris windows zos 386 amd64 amd64p32 arm armbe arm64 arm64be loong64 mips mipsle mips64 mips64le mips64p32 \
    mips64p32le ppc ppc64 ppc64le riscv riscv64 s390 s390x sparc sparc64";

pub(super) fn items<'s>(tokens: &Tokens<'s>, source: &str) -> Vec<Item<'s>> {
    let mut items = Vec::new();
    let is_constraint = |line: &str| line.starts_with("//go:build ") || line.starts_with("// +build ");
    let uses_c = tokens.groups(0).any(|at| tokens.text(at) == "import" && tokens.text(at + 1) == "\"C\"");
    if tokens.len() != 0 && (uses_c || source.lines().take(*tokens.lines(0, 0).start() as usize).any(is_constraint)) {
        items.push(Item::conditional(tokens, 0, tokens.len() - 1));
    }
    let declarations = tokens.groups(0).filter(|&at| tokens.text(at) == "func" && tokens.begins_line(at));
    items.extend(declarations.filter_map(|at| function(tokens, at)));
    items
}

fn function<'s>(tokens: &Tokens<'s>, keyword: usize) -> Option<Item<'s>> {
    let has_receiver = tokens.text(keyword + 1) == "(";
    let name_at = if has_receiver { tokens.group_end(keyword + 1) + 1 } else { keyword + 1 };
    // Nothing can call a function that has the blank name.
    let name = tokens.word(name_at).filter(|&name| name != "_" && matches!(tokens.text(name_at + 1), "(" | "["))?;
    // The end of a line ends a declaration, unless it is in brackets.
    let mut signature = tokens.groups(name_at).take_while(|&at| !tokens.begins_line(at));
    let body =
        signature.find(|&at| tokens.text(at) == "{" && !matches!(tokens.text(at - 1), "struct" | "interface"))?;
    Some(Item::new(Kind::Function(name), tokens, keyword, tokens.group_end(body)))
}

/// The files in a folder that their names do not keep out of a build for WASI.
pub(super) fn package_files(folder: &Path) -> Vec<PathBuf> {
    let is_built = |name: &str| {
        let Some(stem) = name.strip_suffix(".go").filter(|stem| !stem.starts_with(['_', '.'])) else { return false };
        let suffix = stem.trim_end_matches("_wasm").rsplit_once('_').map(|(_, suffix)| suffix);
        !OTHER_BUILDS.split(' ').any(|other| Some(other) == suffix)
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().to_str().is_some_and(is_built)).map(|entry| entry.path()).collect()
}
