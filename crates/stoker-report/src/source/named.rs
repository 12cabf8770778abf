//! The files that a module names: its sources and its side files.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use stoker_module::Module;

use super::side_files::{PACK_EXTENSION, SideFiles};
use super::tables::{Table, debug_file_here};
use super::text::is_compiled_directly;
use super::{SourceFiles, TextHash, read};

impl SourceFiles {
    /// Tells a module which file it was read from. Its functions may then have their names from a debug file, which is looked
    /// for as it is for lines, with the current folder as the root.
    #[doc(hidden)]
    pub fn set_module_path(module: &Module, path: &Path) {
        module.set_path(path);
        module.set_debug_file_finder(debug_file_here);
    }

    /// A module's side files, and where each source file that it names would be, whether or not it is there or may be read.
    pub fn files_of(&self, module: &Module) -> Vec<PathBuf> {
        let mut side_files = SideFiles::new(module, self);
        let table = Table::find(&mut side_files);
        let paths = table.iter().flat_map(|table| table.paths());
        let mut files: Vec<_> = paths.flat_map(|recorded| self.under_each_root(&self.remapped(recorded))).collect();
        files.extend(side_files.opened.into_iter().map(|opened| opened.1.path));
        files.dedup();
        files
    }

    /// The side files of a module as one file, if it has any. A copy of the module finds that at its [`pack_path`](Self::pack_path).
    #[doc(hidden)]
    pub fn pack_side_files(&self, module: &Module) -> Option<Vec<u8>> {
        let mut side_files = SideFiles::new(module, self);
        Table::find(&mut side_files);
        side_files.pack()
    }

    /// Where the module at a path looks for its side files before anywhere else.
    #[doc(hidden)]
    pub fn pack_path(module: &Path) -> PathBuf {
        module.with_added_extension(PACK_EXTENSION)
    }
}

/// The hash of each source file that a module names, by the path that it recorded.
///
/// A report may be made from another folder, so source outside this one is hashed too. But a module can name any file, and a
/// hash would let a short secret be guessed, so that is only what has the name of source.
pub(crate) fn hash_sources(module: &Module) -> BTreeMap<String, TextHash> {
    let sources = SourceFiles::here();
    let Some(table) = Table::find(&mut SideFiles::new(module, &sources)) else { return BTreeMap::new() };
    let hash = |recorded: &str| {
        let elsewhere = || fs::canonicalize(recorded).ok().filter(|path| is_compiled_directly(path) && path.is_file());
        let path = sources.find(&sources.remapped(recorded)).next().or_else(elsewhere)?;
        Some((recorded.into(), read(&path).ok()?.hash()))
    };
    table.paths().into_iter().filter(|path| !table.is_installed(path)).filter_map(hash).collect()
}
