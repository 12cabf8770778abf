//! The text of a source file, and the ways to tell whether it is the one that was compiled.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;

/// The BLAKE3 hash of a text's lines in UTF-8, each followed by a line feed.
pub(crate) type TextHash = [u8; 32];

/// A line and a column, each from 1. Column 0 is any.
pub(crate) type Position = (u32, u32);

/// Files that a compiler reads as they stand. Others, such as a grammar, reach DWARF through a generator's `#line`.
const COMPILED_DIRECTLY: [&str; 9] = ["c", "h", "cc", "hh", "cpp", "hpp", "cxx", "hxx", "rs"];
/// An edit moves all the lines after it, and an optimiser misplaces a few that are far apart. So a text has been edited
/// if more than a tenth of so many lines in a row cannot hold their code.
const WINDOW: usize = 16;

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

    /// Whether a line table's positions for the file at `path` may be of this text. They are not if its lines have moved,
    /// which puts code on blank lines, in comments and in margins.
    pub fn fits(&self, path: &Path, positions: &BTreeSet<Position>) -> bool {
        if !path.extension().is_some_and(|it| COMPILED_DIRECTLY.iter().any(|known| it.eq_ignore_ascii_case(known))) {
            return true;
        }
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
    text.lines().flat_map(|line| line.split('\r'))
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
        for bytes in ["a\n\né".as_bytes(), "\u{feff}a\r\n\r\né\r\n".as_bytes(), b"a\r\r\xe9", &utf16] {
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
        let fits = |path: &str, text: String| Text(text.into()).fits(path.as_ref(), &positions);
        assert!(fits("f.c", built.into()) && fits("f.c", format!("{built}\n// The end.\n")));
        for edited in [format!("\n{built}"), format!("int y;\n{built}"), built.replace("  while (x)\n", "")] {
            assert!(!fits("f.c", edited.clone()), "{edited}");
            assert!(fits("f.y", edited));
        }
    }
}
