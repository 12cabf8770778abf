//! The text of a source file, and the ways to tell whether it is the one that was compiled.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::path::Path;

/// The BLAKE3 hash of a text's lines in UTF-8, each followed by a line feed.
pub(crate) type TextHash = [u8; 32];

/// A line and a column, each from 1. Column 0 is any.
pub(crate) type Position = (u32, u32);

/// Files that a compiler reads as they stand. Others, such as a grammar, reach DWARF through a generator's `#line`.
const COMPILED_DIRECTLY: [&str; 21] = [
    "c", "h", "cc", "hh", "cpp", "hpp", "cxx", "hxx", "c++", "h++", "cppm", "inl", "inc", "ipp", "tcc", "tpp", "txx",
    "rs", "zig", "swift", "go",
];
/// An edit moves all the lines after it, and an optimiser misplaces a few that are far apart. So a text has been edited
/// if more than a tenth of so many lines in a row cannot hold their code.
const WINDOW: usize = 16;

/// Whether a file's name is that of source which a compiler reads as it stands.
pub(crate) fn is_compiled_directly(path: &Path) -> bool {
    path.extension().is_some_and(|it| COMPILED_DIRECTLY.iter().any(|known| it.eq_ignore_ascii_case(known)))
}

/// The contents of a file.
pub(crate) struct Text(pub Vec<u8>);

impl Text {
    /// Splits the text where a compiler would.
    pub fn lines(&self) -> Vec<String> {
        split(&self.decoded()).map(String::from).collect()
    }

    /// The same for any line ends and any encoding.
    pub fn hash(&self) -> TextHash {
        let mut hasher = blake3::Hasher::new();
        for line in split(&self.decoded()) {
            hasher.update(line.as_bytes()).update(b"\n");
        }
        hasher.finalize().into()
    }

    /// Whether these bytes have an MD5 checksum, or had it before a checkout changed their line ends or byte-order mark.
    pub fn has_checksum(&self, checksum: [u8; 16]) -> bool {
        const BOM: &[u8] = "\u{feff}".as_bytes();
        let saved_with = |mark: &[u8], line_end: &[u8]| {
            let mut saved = mark.to_vec();
            for line in self.0.strip_prefix(BOM).unwrap_or(&self.0).split_inclusive(|&byte| byte == b'\n') {
                match line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")) {
                    Some(line) => saved.extend([line, line_end].concat()),
                    None => saved.extend(line),
                }
            }
            saved
        };
        let matches = |bytes: &[u8]| md5::compute(bytes).0 == checksum;
        let mut variants = [&[], BOM].into_iter().flat_map(|mark| [(mark, "\n"), (mark, "\r\n")]);
        matches(&self.0) || variants.any(|(mark, line_end)| matches(&saved_with(mark, line_end.as_bytes())))
    }

    /// Whether a line table's lines for the file at `path` are this text's own numbers, so that they can be held against it.
    pub fn has_own_numbers(&self, path: &Path) -> bool {
        let renumbers = |line: &str| {
            let directive = line.trim_start().strip_prefix('#').map(str::trim_start);
            directive.is_some_and(|it| it.starts_with("line ") || it.starts_with(|c: char| c.is_ascii_digit()))
                || line.starts_with("//line ")
                || line.contains("/*line ")
        };
        is_compiled_directly(path) && !split(&self.decoded()).any(renumbers)
    }

    /// Whether a function that a line table declares at some line is now somewhere else. A line that uses a macro may define anything.
    pub fn has_moved(&self, functions: &[(u32, &str)]) -> bool {
        let text = self.decoded();
        let (lines, everywhere): (Vec<&str>, HashSet<&str>) = (split(&text).collect(), words(&text).collect());
        let is_macro =
            |word: &str| word.len() > 1 && word.starts_with(char::is_uppercase) && word == word.to_uppercase();
        let may_define = |line: &str, name: &str| {
            line.contains(['!', '#', '$']) || words(line).any(|word| word == name || is_macro(word))
        };
        let is_elsewhere = |&(line, name): &(u32, &str)| {
            everywhere.contains(name) && !lines.get(line as usize - 1).is_some_and(|line| may_define(line, name))
        };
        functions.iter().any(is_elsewhere)
    }

    /// Whether a line table's positions may be of this text. They are not if its lines have moved, which puts code on blank
    /// lines, in comments and in margins.
    pub fn fits(&self, positions: &BTreeSet<Position>) -> bool {
        let text = self.decoded();
        let lines: Vec<&str> = split(&text).collect();
        let positions = Vec::from_iter(positions.iter().copied());
        let is_misfit = |&(line, column): &Position| !lines.get(line as usize - 1).is_some_and(|it| holds(it, column));
        let misfits: Vec<bool> = positions.chunk_by(|a, b| a.0 == b.0).map(|line| line.iter().any(is_misfit)).collect();
        let mut windows = misfits.windows(misfits.len().clamp(1, WINDOW));
        windows.all(|window| 10 * window.iter().filter(|&&misfit| misfit).count() <= window.len())
    }

    /// Text that is not Unicode is read as Windows-1252, which like every other legacy encoding keeps its line ends where
    /// ASCII has them.
    fn decoded(&self) -> Cow<'_, str> {
        let encoding = if str::from_utf8(&self.0).is_ok() { encoding_rs::UTF_8 } else { encoding_rs::WINDOWS_1252 };
        encoding.decode(&self.0).0
    }
}

fn split(text: &str) -> impl Iterator<Item = &str> {
    text.strip_suffix('\r').unwrap_or(text).lines().flat_map(|line| line.split('\r'))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
}

/// Whether code may begin at a column of a line. A preprocessor that runs as a step of its own shifts the columns after a
/// macro, so a column is known to be wrong only in the margin, or beyond a line that has nothing but brackets.
fn holds(line: &str, column: u32) -> bool {
    let code = line.trim_ascii();
    if code.is_empty() || code.starts_with("//") {
        return false;
    }
    let first = line.len() - line.trim_ascii_start().len() + 1;
    let is_bare = code.bytes().all(|byte| b"{}()[];, ".contains(&byte));
    // Rust puts a function's return just after its brace.
    let last = if is_bare { first + code.len() } else { usize::MAX };
    column == 0 || (first..=last).contains(&(column as usize))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_keeps_its_lines_and_its_hash() {
        let utf16: Vec<u8> = "\u{feff}a\r\n\r\né\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["a\n\né".as_bytes(), "\u{feff}a\r\n\r\né\r\n".as_bytes(), b"a\r\r\xe9", b"a\r\r\xe9\r", &utf16]
        {
            let text = Text(bytes.into());
            assert_eq!(text.lines(), ["a", "", "é"], "{bytes:?}");
            assert_eq!(text.hash(), *blake3::hash("a\n\né\n".as_bytes()).as_bytes());
        }
    }

    #[test]
    fn a_checksum_outlives_a_change_of_line_ends() {
        let variants = ["a\nb", "a\r\nb", "\u{feff}a\nb", "\u{feff}a\r\nb"];
        for built in variants {
            let checksum = md5::compute(built).0;
            assert!(variants.iter().all(|&now| Text(now.into()).has_checksum(checksum)), "{built:?}");
            assert!(!Text("a\n\nb".into()).has_checksum(checksum));
        }
    }

    #[test]
    fn lines_that_have_moved_do_not_fit() {
        let built = "int f(int x) {\n  while (x)\n    x--;\n  return x;\n}\n";
        let positions = [(1, 0), (2, 3), (2, 10), (3, 6), (4, 3), (4, 10), (5, 1)].into();
        let fits = |text: String| Text(text.into()).fits(&positions);
        assert!(fits(built.into()) && fits(format!("{built}\n// The end.\n")));
        for edited in [format!("\n{built}"), format!("int y;\n{built}"), built.replace("  while (x)\n", "")] {
            assert!(!fits(edited.clone()), "{edited}");
        }
    }

    #[test]
    fn a_grammar_and_a_file_that_renumbers_itself_are_not_judged() {
        let is_judged = |path: &str, text: &str| Text(text.into()).has_own_numbers(path.as_ref());
        assert!(is_judged("f.c", "#include <a.h>") && is_judged("f.inl", ""));
        assert!(!is_judged("f.y", "") && !is_judged("f.c", "int a;\n#line 1") && !is_judged("f.c", "# 7 \"f.c\""));
    }

    #[test]
    fn a_function_that_a_macro_defines_has_not_moved() {
        let text = Text("int f(void);\nint g(void) { return f() + h(); }\nDEFINE(1)\n".into());
        assert!(!text.has_moved(&[(1, "f"), (2, "g"), (3, "h"), (1, "pasted_name")]));
        assert!(text.has_moved(&[(1, "g")]) && text.has_moved(&[(9, "g")]));
    }
}
