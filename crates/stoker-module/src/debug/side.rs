//! **Side files**: those that hold a module's lines in its stead, such as a debug file or a source map.
//!
//! A module can name any file. Whether one may be read is for the caller to say, unless it is [beside](Module::beside) the module.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use percent_encoding::percent_decode_str;
use wasmparser::BinaryReader;

use super::dwarf::Reader;
use crate::{MAX_MODULE_SIZE, Module};

/// The custom section that names a file with the module's DWARF.
pub const DEBUG_FILE: &str = "external_debug_info";
/// The custom section that names its source map.
pub const SOURCE_MAP: &str = "sourceMappingURL";

/// The side files that have been read, by path, size and time of change. They last as long as the module, as its own sections do.
pub(super) type Contents = elsa::sync::FrozenMap<(PathBuf, u64, Option<SystemTime>), Box<[u8]>>;

/// Gives the DWARF in a module's debug file, if that may be read and is its own.
pub type FindDebugFile = fn(&Module) -> Option<gimli::Dwarf<Reader<'_>>>;

impl Module {
    /// The file that it was read from, if that is known.
    pub fn path(&self) -> Option<&Path> {
        self.debug.path.get().map(PathBuf::as_path)
    }

    /// Says which file it was read from, so that its side files can be found. Only the first call counts.
    pub fn set_path(&self, path: &Path) {
        self.debug.path.get_or_init(|| std::path::absolute(path).unwrap_or_else(|_| path.into()));
    }

    /// Says how to find its debug file, for the names of its functions. Only the first call counts.
    pub fn set_debug_file_finder(&self, find: FindDebugFile) {
        self.debug.find_debug_file.get_or_init(|| find);
    }

    /// Its path, and then where that leads if it has a link in it. Bazel and Nix keep the side files there.
    pub fn paths(&self) -> Vec<PathBuf> {
        let real = self.path().and_then(|path| fs::canonicalize(path).ok().filter(|real| real != path));
        self.path().map(Into::into).into_iter().chain(real).collect()
    }

    /// The URL in the section [`DEBUG_FILE`] or [`SOURCE_MAP`], if there is such a section. It is empty if that is damaged.
    pub fn side_url(&self, section: &str) -> Option<&str> {
        let contents = Some(self.custom_section(section)).filter(|contents| !contents.is_empty())?;
        Some(BinaryReader::new(contents, 0).read_unlimited_string().unwrap_or_default())
    }

    /// Where the file at one of those URLs may be, the likeliest first. Nothing is ever fetched: a file that is served, or
    /// that has moved with the module, is looked for beside it.
    pub fn side_paths(&self, url: &str) -> Vec<PathBuf> {
        let name = url.rsplit(['/', '\\']).next().unwrap_or_default();
        let (readings, mut own_paths) = ([url_paths(url), url_paths(name)].concat(), self.paths());
        if own_paths.is_empty() {
            own_paths.push(PathBuf::new());
        }
        let folders = own_paths.iter().map(|path| path.parent().unwrap_or(path));
        folders.flat_map(|folder| readings.iter().map(|path| folder.join(path))).collect()
    }

    /// A path with its links resolved, if it leads to a regular file in the folder of one of the module's [paths](Self::paths).
    pub fn beside(&self, path: &Path) -> Option<PathBuf> {
        let real = fs::canonicalize(path).ok().filter(|real| real.is_file())?;
        let mut folders = self.paths().into_iter().filter_map(|path| fs::canonicalize(path.parent()?).ok());
        folders.any(|folder| real.parent() == Some(&folder)).then_some(real)
    }

    /// Reads a side file, unless it has been read and has not changed since.
    pub fn read_side_file(&self, path: &Path) -> io::Result<&[u8]> {
        let file = File::open(path)?;
        let about = file.metadata()?;
        if about.len() > MAX_MODULE_SIZE {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it may not be larger than 1 GiB"));
        }
        let version = (path.into(), about.len(), about.modified().ok());
        if let Some(contents) = self.debug.side_files.get(&version) {
            return Ok(contents);
        }
        let mut contents = Vec::new();
        contents.try_reserve_exact(about.len() as usize)?;
        file.take(about.len()).read_to_end(&mut contents)?;
        Ok(self.debug.side_files.insert(version, contents.into()))
    }
}

/// The paths that a URL may mean, which are none if it has a scheme other than `file`. Most tools write a path as it stands, and
/// some escape it.
pub fn url_paths(url: &str) -> Vec<String> {
    let (path, has_scheme) = match url.split_once("://") {
        Some(("file", path)) => (path.strip_prefix("localhost").unwrap_or(path), true),
        Some(_) => return Vec::new(),
        None => (url, false),
    };
    let escaped = path.split(['?', '#']).next().unwrap_or_default();
    let mut paths = vec![path.into(), percent_decode_str(escaped).decode_utf8_lossy().into_owned()];
    if has_scheme {
        paths.reverse();
    }
    paths.dedup();
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_leads_only_to_files() {
        let module = Module::parse(Box::new(wat::parse_str("(module)").unwrap())).unwrap();
        module.set_path("/build/app.wasm".as_ref());
        for (url, paths) in [
            ("maps/a.map", &["/build/maps/a.map", "/build/a.map"][..]),
            ("https://example.com/x/a%20b.map?v=2", &["/build/a%20b.map?v=2", "/build/a b.map"]),
            ("file:///maps/a.map", &["/maps/a.map", "/build/a.map"]),
        ] {
            assert_eq!(module.side_paths(url), Vec::from_iter(paths.iter().map(PathBuf::from)), "{url}");
        }
    }
}
