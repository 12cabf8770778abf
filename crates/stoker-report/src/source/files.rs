//! Finding and reading source files.
//!
//! DWARF can name any file, and a report may be published. So a file is read only if, with every link resolved, it lies
//! under a root that the user chose.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use crate::text::quantity;

/// Anything longer was not written to be read.
const MAX_FILE_SIZE: u64 = 32 << 20;

/// A file's lines. The first is line 1.
pub(crate) type Lines = Rc<[String]>;

/// Where source may be read from. The default reads none.
#[derive(Debug, Default)]
pub struct SourceFiles {
    roots: Vec<PathBuf>,
    remaps: Vec<(PathBuf, PathBuf)>,
    texts: RefCell<HashMap<String, Option<Lines>>>,
    presence: RefCell<HashMap<Rc<str>, bool>>,
    missing: RefCell<BTreeSet<String>>,
}

impl SourceFiles {
    /// Has the current folder as its first root.
    pub fn here() -> Self {
        let mut sources = Self::default();
        // A current folder that has been removed holds no source, and that is all.
        _ = sources.add_root(Path::new("."));
        sources
    }

    /// Allows the files under a folder to be read. A relative path is looked for under each root in turn.
    ///
    /// Files under the first root are named relative to it.
    pub fn add_root(&mut self, folder: &Path) -> io::Result<()> {
        // The final slash makes it an error for this to be a file.
        self.roots.push(fs::canonicalize(folder.join(""))?);
        Ok(())
    }

    /// Replaces a prefix of the paths in DWARF. The first that matches a path is used.
    pub fn add_remap(&mut self, from: &Path, to: &Path) {
        self.remaps.push((tidy(from), to.into()));
    }

    /// What a report calls a file that DWARF names.
    pub(crate) fn remapped(&self, recorded: &str) -> String {
        let path = tidy(recorded.as_ref());
        let moved = self.remaps.iter().find_map(|(from, to)| Some(tidy(&to.join(path.strip_prefix(from).ok()?))));
        let path = moved.unwrap_or(path);
        self.roots.first().and_then(|root| path.strip_prefix(root).ok()).unwrap_or(&path).to_string_lossy().into()
    }

    fn find(&self, path: &str) -> Option<PathBuf> {
        let is_allowed = |real: &PathBuf| self.roots.iter().any(|root| real.starts_with(root));
        let is_text = |real: &PathBuf| fs::metadata(real).is_ok_and(|it| it.is_file() && it.len() <= MAX_FILE_SIZE);
        let mut candidates = self.roots.iter().filter_map(|root| fs::canonicalize(root.join(path)).ok());
        candidates.find(|real| is_allowed(real) && is_text(real))
    }

    /// Whether a file may be read. Asking does not count as wanting it.
    pub(crate) fn has(&self, path: &Rc<str>) -> bool {
        *self.presence.borrow_mut().entry(path.clone()).or_insert_with(|| self.find(path).is_some())
    }

    /// Where a file is, if it may be read.
    pub(crate) fn locate(&self, path: &str) -> Option<PathBuf> {
        let found = self.find(path);
        if found.is_none() {
            self.missing.borrow_mut().insert(path.into());
        }
        found
    }

    pub(crate) fn read(&self, path: &str) -> Option<Lines> {
        let read = || Some(lines(&fs::read(self.locate(path)?).ok()?));
        self.texts.borrow_mut().entry(path.into()).or_insert_with(read).clone()
    }

    /// Says which files were asked for in vain since this was last called.
    pub(crate) fn take_note(&self) -> Option<String> {
        let missing = self.missing.take();
        let (first, others) = (missing.first()?, missing.len() as u64 - 1);
        let others = if others == 0 { String::new() } else { format!(" and {}", quantity(others, "other file")) };
        Some(format!("no source under the current folder for {first}{others}; see --source-root and --remap"))
    }
}

/// A path without its `.` parts, or those that a `..` undoes.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => _ = tidy.pop(),
            part => tidy.push(part),
        }
    }
    tidy
}

/// Splits text where a compiler would. Text that is not Unicode is read as Windows-1252, which like every other legacy
/// encoding keeps its line ends where ASCII has them.
fn lines(bytes: &[u8]) -> Lines {
    let encoding = if str::from_utf8(bytes).is_ok() { encoding_rs::UTF_8 } else { encoding_rs::WINDOWS_1252 };
    let (text, ..) = encoding.decode(bytes);
    text.lines().flat_map(|line| line.split('\r')).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_keeps_its_line_numbers() {
        let utf16: Vec<u8> = "\u{feff}a\r\n\r\né\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["a\n\né".as_bytes(), "\u{feff}a\r\n\r\né\r\n".as_bytes(), b"a\r\r\xe9", &utf16] {
            assert_eq!(*lines(bytes), ["a", "", "é"], "{bytes:?}");
        }
    }

    #[test]
    fn a_remap_replaces_whole_parts() {
        let mut sources = SourceFiles::default();
        sources.add_remap("/build/".as_ref(), "./src".as_ref());
        assert_eq!(sources.remapped("/build/./lib/../a.c"), "src/a.c");
        assert_eq!(sources.remapped("/builder/a.c"), "/builder/a.c");
    }

    #[test]
    fn only_files_under_a_root_are_read() {
        let folder = tempfile::tempdir().unwrap();
        let (root, outside) = (folder.path().join("root"), folder.path().join("outside.c"));
        fs::create_dir(&root).unwrap();
        fs::write(&outside, "outside").unwrap();
        fs::write(root.join("inside.c"), "inside").unwrap();
        std::os::unix::fs::symlink(&outside, root.join("link.c")).unwrap();

        let mut sources = SourceFiles::default();
        sources.add_root(&outside).unwrap_err();
        sources.add_root(&root).unwrap();
        assert_eq!(*sources.read("inside.c").unwrap(), ["inside"]);
        for path in ["../outside.c", "link.c", outside.to_str().unwrap(), "."] {
            assert_eq!(sources.read(path), None, "{path}");
        }
        assert!(sources.take_note().unwrap().contains("and 3 other files"));
    }
}
