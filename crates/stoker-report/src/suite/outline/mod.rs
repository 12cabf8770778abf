//! Where the functions of a Rust or Go file are, by its text alone.

mod go;
mod rust;
mod tokens;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

pub(super) use self::rust::module_file;
use self::tokens::Tokens;
use crate::SourceFiles;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Language {
    Rust,
    Go,
}

impl Language {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "rs" => Some(Self::Rust),
            "go" => Some(Self::Go),
            _ => None,
        }
    }

    /// The folder from which to look for the companions of the files in this one.
    pub fn project_folder<'p>(self, folder: &'p Path, sources: &SourceFiles) -> &'p Path {
        match self {
            Self::Rust => folder,
            Self::Go => go::module_folder(folder, sources.roots()),
        }
    }

    /// Where there may be files that belong with those in this folder.
    pub fn companions(self, folder: &Path) -> Vec<PathBuf> {
        match self {
            Self::Rust => rust::parent_files(folder),
            Self::Go => go::module_files(folder),
        }
    }
}

pub(super) struct Outline<'s> {
    /// In order, each before those that are inside it.
    pub items: Vec<Item<'s>>,
    /// The lines that have more than comments.
    pub lines: BTreeSet<u32>,
}

pub(super) struct Item<'s> {
    pub kind: Kind<'s>,
    /// The index of its first token.
    pub position: usize,
    pub lines: RangeInclusive<u32>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind<'s> {
    /// A function that has a body.
    Function(&'s str),
    /// A Rust `async` function or block, whose body opens on this line.
    Async { body: u32 },
    /// A call of `assert!` or the like.
    Assertion,
    /// A Rust module that has a file of its own.
    Module(&'s str),
    /// A Rust type whose methods are derived. Their code has its lines.
    Derived,
    /// Source that only some builds have. `end` is the position after it.
    Conditional { end: usize },
}

impl<'s> Outline<'s> {
    /// `None` if its brackets, strings or comments do not close.
    pub fn new(source: &'s str, language: Language) -> Option<Self> {
        let tokens = Tokens::new(source, language)?;
        let items = match language {
            Language::Rust => rust::items(&tokens),
            Language::Go => go::items(&tokens, source),
        };
        Some(Self { items, lines: (0..tokens.len()).flat_map(|at| tokens.lines(at, at)).collect() })
    }
}

impl<'s> Item<'s> {
    fn new(kind: Kind<'s>, tokens: &Tokens<'s>, first: usize, last: usize) -> Self {
        Self { kind, position: first, lines: tokens.lines(first, last) }
    }

    fn conditional(tokens: &Tokens<'s>, first: usize, last: usize) -> Self {
        Self::new(Kind::Conditional { end: last + 1 }, tokens, first, last)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn outline(source: &str, language: Language) -> String {
        let describe = |item: &Item<'_>| match item.kind {
            Kind::Function(name) => format!("{name} {:?}", item.lines),
            Kind::Module(name) => format!("mod {name}"),
            Kind::Async { .. } => format!("async {:?}", item.lines),
            Kind::Assertion => format!("assertion {:?}", item.lines),
            Kind::Derived => format!("derived {:?}", item.lines),
            Kind::Conditional { .. } => format!("if {:?}", item.lines),
        };
        Outline::new(source, language).unwrap().items.iter().map(describe).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn rust_functions_are_found_past_whatever_looks_like_one() {
        let source = r####"mod own; mod inline { mod nested; }
            /* fn a() { /* } */ */ // fn b() {
            const S: &str = r##"fn c() { "# "##; const C: [char; 3] = ['{', '\'', '"'];
            macro_rules! m { () => { fn d() {} } } cfg_if! { fn e() {} }
            trait T { fn declared(&self) -> [u8; 2]; fn provided<'a>(f: fn(&'a u8)) {} }
            fn r#type<const N: usize>() -> A<{ N }, { 1 }> where A: B, {
                if !(true) { fn inner() { "\"}"; } }
            }
            #[cfg(unix)] #[inline]
            fn sometimes() {}
            #[path = "other.rs"] mod moved;
            #[tokio::test(start_paused = true)] async fn t() {}
            #[cfg_attr(test, inline)] fn always() {}
            #[cfg_attr(test, derive(Debug))]
            struct D { a: u8 }"####;
        let expected = "mod own, provided 5..=5, type 6..=8, inner 7..=7, if 9..=10, sometimes 10..=10, \
                        if 11..=11, mod moved, if 12..=12, async 12..=12, t 12..=12, always 13..=13, derived 14..=15";
        assert_eq!(outline(source, Language::Rust), expected);
        let arms = "match a {\n#[cfg(b)] B => {},\n#[cfg(c)] C => {\n} }";
        assert_eq!(outline(arms, Language::Rust), "if 2..=2, if 3..=4");
        assert_eq!(outline("#![cfg(unix)]\nfn a() {}\nfn b() {}", Language::Rust), "if 1..=3, a 2..=2, b 3..=3");
    }

    #[test]
    fn go_functions_are_those_with_a_body() {
        let source = "package p /* /* */
            var f = func() int { return '}' }
            func assembly(x int) int
            func (r *R[T]) Method(
                a int,
            ) struct{ a int } {
                _ = `\\` + \"\\\"{\"
            }
            func Generic[T any](x T) (y interface{}) { return }
            func _() {}";
        assert_eq!(outline(source, Language::Go), "f 2..=2, Method 4..=8, Generic 9..=9");
        let table = "var t func()\nvar m = map[int]func(){\n1: func() {\n}, 2: wrap(func() func() { return nil }),\n}";
        assert_eq!(outline(table, Language::Go), "func 3..=4, func 4..=4");
        for (constraint, holds) in [
            ("wasip1", true),
            ("!windows && go1.21", true),
            ("(js || wasip1) && wasm", true),
            ("unix || !(wasm || js)", false),
            ("wasip1 && ignore", false),
        ] {
            let found = outline(&format!("//go:build {constraint}\npackage p\nfunc A() {{}}"), Language::Go);
            assert_eq!(found == "A 3..=3", holds, "{constraint}");
        }
        assert_eq!(outline("//go:build linux\n\npackage p\nfunc A() {}", Language::Go), "if 3..=4, A 4..=4");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn any_text_has_no_outline_or_one_within_its_lines(pieces in prop::collection::vec(prop::sample::select(&[
            "fn ", "func ", "async ", "=", "assert", "mod ", "a", "é", "r", "#", "!", "[cfg]", "()", "{}", "{", "}", ";", "\n", "'", "\"", "\\", "`", "/", "*",
        ][..]), 0..12)) {
            let source = pieces.concat();
            for language in [Language::Rust, Language::Go] {
                for item in Outline::new(&source, language).into_iter().flat_map(|outline| outline.items) {
                    prop_assert!(!item.lines.is_empty() && *item.lines.end() as usize <= source.lines().count());
                }
            }
        }
    }
}
