//! The outline of a Rust file, and the files of its crate.

use std::path::{Path, PathBuf};

use super::{Item, Kind, Tokens};

/// The keywords after which a `!` is a negation, and no macro is called.
const BEFORE_EXPRESSION: [&str; 6] = ["if", "while", "match", "return", "break", "in"];

/// What a macro is given may become anything or nothing, so it is passed over.
pub(super) fn items<'s>(tokens: &Tokens<'s>) -> Vec<Item<'s>> {
    let mut items = Vec::new();
    let (mut at, mut next_at_top) = (0, 0);
    while at < tokens.len() {
        let is_at_top = at >= next_at_top;
        if is_at_top {
            next_at_top = tokens.group_end(at) + 1;
        }
        match [0, 1, 2].map(|ahead| tokens.text(at + ahead)) {
            ["#", "[", _] if is_condition(tokens, at + 1) => items.push(Item::conditional(tokens, at, end(tokens, at))),
            ["#", "[", _] if has_pair(tokens, at + 1, ["derive", "("]) => {
                items.push(Item::new(Kind::Derived, tokens, at, end(tokens, at)));
            }
            ["#", "!", "["] if is_condition(tokens, at + 2) => {
                let last = tokens.groups(at).last().unwrap_or(at);
                items.push(Item::conditional(tokens, at, tokens.group_end(last)));
            }
            ["macro_rules", "!", _] => at = tokens.group_end(at + 3),
            [name, "!", "(" | "[" | "{"] if tokens.word(at).is_some() && !BEFORE_EXPRESSION.contains(&name) => {
                if name.trim_start_matches("debug_").starts_with("assert") {
                    items.push(Item::new(Kind::Assertion, tokens, at, tokens.group_end(at + 2)));
                }
                at = tokens.group_end(at + 2);
            }
            ["async", ..] => items.extend(asynchronous(tokens, at)),
            ["mod", name, ";"] if is_at_top => items.push(Item::new(Kind::Module(plain(name)), tokens, at, at + 2)),
            ["fn", name, "(" | "<"] if tokens.word(at + 1).is_some() => {
                if let Some(body) = body(tokens, at).filter(|&body| tokens.text(body) == "{") {
                    items.push(Item::new(Kind::Function(plain(name)), tokens, at, tokens.group_end(body)));
                }
            }
            _ => {}
        }
        at += 1;
    }
    items
}

fn asynchronous<'s>(tokens: &Tokens<'s>, keyword: usize) -> Option<Item<'s>> {
    let next = keyword + 1 + usize::from(matches!(tokens.text(keyword + 1), "move" | "unsafe"));
    let open = if tokens.text(next) == "fn" { body(tokens, next)? } else { next };
    (tokens.text(open) == "{").then(|| {
        let body = *tokens.lines(open, open).start();
        Item::new(Kind::Async { body }, tokens, keyword, tokens.group_end(open))
    })
}

fn plain(name: &str) -> &str {
    name.trim_start_matches("r#")
}

/// Whether the attribute in the brackets here may keep its item out of a build, or give a module another file.
fn is_condition(tokens: &Tokens<'_>, open: usize) -> bool {
    let path = tokens.groups(open + 1).map(|at| tokens.text(at)).take_while(|&text| text != "(" && text != "=");
    let name = path.last().unwrap_or_default();
    name == "cfg" || name == "bench" || name.contains("test") || has_pair(tokens, open, ["path", "="])
}

/// Whether the brackets here hold two tokens in a row, at any depth.
fn has_pair(tokens: &Tokens<'_>, open: usize, pair: [&str; 2]) -> bool {
    (open..tokens.group_end(open)).any(|at| [tokens.text(at), tokens.text(at + 1)] == pair)
}

/// The last token of the item whose attributes begin here. A field or a variant is taken to have only those.
fn end(tokens: &Tokens<'_>, mut at: usize) -> usize {
    while tokens.text(at) == "#" && tokens.text(at + 1) == "[" {
        at = tokens.group_end(at + 1) + 1;
    }
    body(tokens, at).map_or(at - 1, |body| tokens.group_end(body))
}

/// The brace that opens the body of the item here, or the semicolon that it has instead. Braces that a `>` or a comma follows
/// hold a generic argument.
fn body(tokens: &Tokens<'_>, from: usize) -> Option<usize> {
    let is_argument = |at| matches!(tokens.text(tokens.group_end(at) + 1), ">" | ",");
    // The next attribute is of the next item.
    let mut head = tokens.groups(from).take_while(|&at| tokens.text(at) != "#");
    head.find(|&at| tokens.text(at) == ";" || tokens.text(at) == "{" && !is_argument(at))
}

/// Where the file of a module that `parent` declares is.
pub(in crate::suite) fn module_file(parent: &Path, name: &str) -> Option<PathBuf> {
    let in_folder = |folder: PathBuf| [folder.join(format!("{name}.rs")), folder.join(name).join("mod.rs")];
    // The modules of a crate's root or a `mod.rs` are beside it, and any other file has a folder for them.
    let folders = [parent.with_extension(""), parent.parent()?.into()];
    folders.into_iter().flat_map(in_folder).find(|path| path.is_file())
}

/// Where the files of the modules around those in a folder may be. Many only declare others, and so have no code.
pub(super) fn parent_files(folder: &Path) -> Vec<PathBuf> {
    let folders = folder.ancestors().take_while(|folder| !folder.join("Cargo.toml").exists());
    let parents = |folder: &Path| [folder.join("lib.rs"), folder.join("mod.rs"), folder.with_added_extension("rs")];
    folders.flat_map(parents).collect()
}
