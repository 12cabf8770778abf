//! Which files coverage is of.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use crate::SourceFiles;

/// The folders in which package managers and toolchains put other people's source.
const LIBRARY_FOLDERS: [&str; 12] = [
    "vendor",
    "third_party",
    "third-party",
    "node_modules",
    "_deps",
    "vcpkg_installed",
    ".rustup",
    "emsdk",
    "wasi-sysroot",
    "pkg/mod",
    "usr/include",
    "usr/lib",
];
/// A file that marks a folder as a tool's own. Cargo's registry and its `target` have one.
const CACHE_TAG: &str = "CACHEDIR.TAG";
/// A file that marks a folder as Go's toolchain.
const GO_LANDMARK: &str = "src/runtime/proc.go";

/// Which of the source files at hand to cover. The default is all but those of libraries.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// If there are any, only the files that one of these matches are covered, even if they are a library's.
    pub include: Vec<FilePattern>,
    /// The files that one of these matches are never covered.
    pub exclude: Vec<FilePattern>,
}

/// A file, a folder or a glob such as `src/*.rs`. One with no slash matches a file or a folder of that name anywhere.
#[derive(Clone, Debug)]
pub struct FilePattern {
    text: String,
    /// How many `..` it begins with. The glob is the rest.
    parents: usize,
    glob: glob::Pattern,
}

impl FromStr for FilePattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let path: PathBuf = Path::new(text).components().collect();
        let path = path.strip_prefix(".").unwrap_or(&path);
        let parents = path.components().take_while(|&part| part == Component::ParentDir).count();
        let path: PathBuf = path.components().skip(parents).collect();
        match glob::Pattern::new(&path.to_string_lossy()) {
            _ if text.is_empty() => Err("expected a file, a folder or a glob such as 'src/*.rs'"),
            Ok(glob) => Ok(Self { text: text.into(), parents, glob }),
            Err(error) => Err(error.msg),
        }
    }
}

impl FilePattern {
    /// The folders above the root that holds a file are no part of its name. A `..` leads up from the first root.
    fn matches(&self, path: &Path, roots: &[PathBuf]) -> bool {
        let name = roots.iter().find_map(|root| path.strip_prefix(root).ok()).unwrap_or(path);
        let is_match = |path: &Path| {
            let text = path.to_string_lossy();
            // A name may have brackets of its own.
            self.glob.matches(&text) || self.glob.as_str() == text
        };
        match self.text.trim_end_matches('/') {
            _ if self.text.starts_with('/') => path.ancestors().any(is_match),
            _ if self.parents != 0 => {
                let base = roots.first().and_then(|root| root.ancestors().nth(self.parents));
                base.and_then(|base| path.strip_prefix(base).ok()).is_some_and(|name| name.ancestors().any(is_match))
            }
            text if text.contains('/') || text == "." => name.ancestors().any(is_match),
            _ => name.iter().map(Path::new).any(is_match),
        }
    }
}

/// Applies a selection, and remembers what is worth a note.
pub(super) struct Selector {
    selection: Selection,
    used_patterns: BTreeSet<String>,
    /// Those whose files were left out.
    libraries: BTreeSet<PathBuf>,
}

impl Selector {
    pub fn new(selection: Selection) -> Self {
        Self { selection, used_patterns: BTreeSet::new(), libraries: BTreeSet::new() }
    }

    /// The name of a file that [`SourceFiles::find`] gave, if it is to be covered.
    pub fn select(&mut self, path: &Path, sources: &SourceFiles) -> Option<String> {
        let name = shown(path, sources);
        let mut any_matches = |patterns: &[FilePattern]| {
            let matching: Vec<_> = patterns.iter().filter(|pattern| pattern.matches(path, sources.roots())).collect();
            self.used_patterns.extend(matching.iter().map(|pattern| pattern.text.clone()));
            !matching.is_empty()
        };
        let Selection { include, exclude } = &self.selection;
        let (is_included, is_excluded) = (any_matches(include), any_matches(exclude));
        if is_excluded || !include.is_empty() && !is_included {
            return None;
        }
        if !is_included && let Some(library) = library_of(path, sources) {
            self.libraries.insert(shown(library, sources).into());
            return None;
        }
        Some(name.to_string_lossy().into())
    }

    pub fn notes(&self) -> Vec<String> {
        let Selection { include, exclude } = &self.selection;
        let unused = include.iter().chain(exclude).filter(|pattern| !self.used_patterns.contains(&pattern.text));
        let mut notes: Vec<_> =
            unused.map(|it| format!("`{}` matches no source file that is at hand", it.text)).collect();
        if !self.libraries.is_empty() {
            let folders: Vec<_> = self.libraries.iter().map(|folder| format!("{}/", folder.display())).collect();
            notes.push(format!("the files in {} are left out, as not your own; see --include", folders.join(", ")));
        }
        notes
    }
}

/// What a report calls a file.
pub(super) fn shown<'p>(path: &'p Path, sources: &SourceFiles) -> &'p Path {
    sources.roots().first().and_then(|root| path.strip_prefix(root).ok()).unwrap_or(path)
}

pub(super) fn is_library(path: &Path, sources: &SourceFiles) -> bool {
    library_of(path, sources).is_some()
}

/// The outermost folder that shows a file to be a library's or a build's. What lies around its root says nothing.
fn library_of<'p>(path: &'p Path, sources: &SourceFiles) -> Option<&'p Path> {
    let is_library = |folder: &&Path| {
        LIBRARY_FOLDERS.iter().any(|name| folder.ends_with(name))
            || [CACHE_TAG, GO_LANDMARK].iter().any(|mark| folder.join(mark).exists())
    };
    let folders = path.ancestors().skip(1).take_while(|folder| !sources.roots().iter().any(|root| root == folder));
    folders.filter(is_library).last()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_a_file_a_folder_or_a_glob() {
        let names = ["src/lib.rs", "src/a/tests/x.rs", "tests/it.rs", "src/[id].rs", "main.c"];
        for (pattern, expected) in [
            ("src", &[0, 1, 3][..]),
            ("./src/a/", &[1]),
            ("tests", &[1, 2]),
            ("tests/", &[1, 2]),
            ("./tests", &[2]),
            ("tests/*", &[2]),
            ("*.c", &[4]),
            ("src/**/*.rs", &[0, 1, 3]),
            ("**/main.c", &[4]),
            ("lib.rs", &[0]),
            ("src/[id].rs", &[3]),
            ("/home/tester/tests", &[2]),
            ("*tester*", &[]),
            (".", &[0, 1, 2, 3, 4]),
        ] {
            let parsed: FilePattern = pattern.parse().unwrap();
            for roots in [&["/home/tester"][..], &["/home/tester/build", "/home/tester"]] {
                let roots: Vec<_> = roots.iter().map(PathBuf::from).collect();
                let matches = |&index: &usize| parsed.matches(&Path::new("/home/tester").join(names[index]), &roots);
                assert_eq!(Vec::from_iter((0..names.len()).filter(matches)), expected, "{pattern}");
            }
        }
        assert!(["", "[", "a**"].iter().all(|text| text.parse::<FilePattern>().is_err()));
    }
}
