//! Finding and reading source files.
//!
//! A module can name any file, and a report may be published. So a file is read only if, with every link resolved, it lies
//! under a root that the user chose.

use std::cell::RefCell;
use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use foldhash::HashMap;

use super::Text;

/// Anything longer was not written to be read.
const MAX_FILE_SIZE: u64 = 32 << 20;

/// Where source may be read from. The default reads none.
#[derive(Debug, Default)]
pub struct SourceFiles {
    roots: Vec<PathBuf>,
    remaps: Vec<(PathBuf, PathBuf)>,
    presence: RefCell<HashMap<Rc<str>, bool>>,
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

    /// Replaces a prefix of the paths that a module names. The first that matches a path is used.
    pub fn add_remap(&mut self, from: &Path, to: &Path) {
        self.remaps.push((tidy(from), to.into()));
    }

    /// The folders that may be read, with their links resolved.
    pub(crate) fn roots(&self) -> &[PathBuf] {
        &self.roots
    }

    /// What a report calls a file that a module names.
    pub(crate) fn remapped(&self, recorded: &str) -> String {
        let path = tidy(recorded.as_ref());
        let moved = self.remaps.iter().find_map(|(from, to)| Some(tidy(&to.join(path.strip_prefix(from).ok()?))));
        let path = moved.unwrap_or(path);
        self.roots.first().and_then(|root| path.strip_prefix(root).ok()).unwrap_or(&path).to_string_lossy().into()
    }

    /// Where a path would be under each root, whether or not it is there or may be read.
    pub(super) fn under_each_root(&self, path: &str) -> Vec<PathBuf> {
        self.roots.iter().map(|root| root.join(path)).collect()
    }

    /// The files that a path may mean and that may be read, in the order of the roots.
    pub(crate) fn find(&self, path: &str) -> impl Iterator<Item = PathBuf> {
        let candidates = self.roots.iter().filter_map(move |root| fs::canonicalize(root.join(path)).ok());
        candidates.filter(|real| self.roots.iter().any(|root| real.starts_with(root)) && real.is_file())
    }

    /// Whether a file may be read, which tells the user's own from a library's.
    pub(crate) fn has(&self, path: &Rc<str>) -> bool {
        *self.presence.borrow_mut().entry(path.clone()).or_insert_with(|| self.find(path).next().is_some())
    }
}

/// Reads a file that [`SourceFiles::find`] gave.
pub(crate) fn read(path: &Path) -> io::Result<Text> {
    if fs::metadata(path)?.len() > MAX_FILE_SIZE {
        return Err(io::Error::other(format!("a source file may have at most {} MiB", MAX_FILE_SIZE >> 20)));
    }
    fs::read(path).map(Text)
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

#[cfg(test)]
mod tests {
    use super::*;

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
        assert_eq!(read(&sources.find("inside.c").next().unwrap()).unwrap().lines(), ["inside"]);
        for path in ["../outside.c", "link.c", outside.to_str().unwrap(), "."] {
            assert_eq!(sources.find(path).next(), None, "{path}");
        }
    }
}
