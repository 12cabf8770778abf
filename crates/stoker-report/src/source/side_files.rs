//! Finding and reading a module's [side files](stoker_module::side).
//!
//! One is read only if, with every link resolved, it lies under a root or in the module's own folder or that of
//! a link by which the module was named. None is if there are no roots.
//! What is said of one that cannot be used never quotes it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use stoker_module::Module;

use super::SourceFiles;
use crate::path_bytes;

/// How a **pack** begins. That is one file with all the side files of a module, for a copy of the module to have beside it.
const PACK_MAGIC: &[u8] = b"\0stoker lines 1\n";
pub(super) const PACK_EXTENSION: &str = "lines";
/// How many characters a note keeps at each end of a long name, which a module may have chosen.
const NAME_END: usize = 120;

/// In a pack: a file's key, its path and its contents.
type Packed<'a> = (&'a str, &'a [u8], &'a [u8]);

#[derive(Clone)]
pub(super) struct SideFile<'a> {
    /// Where it is, or where it was before it was packed.
    pub path: PathBuf,
    pub bytes: &'a [u8],
}

/// Why a side file cannot be used.
pub(super) enum Problem {
    /// Has the first path that was tried. The file may also be somewhere that is not to be read.
    Missing(PathBuf),
    Unreadable(String),
    Damaged,
    /// It is sound, and gives no instruction a line.
    Empty,
    Foreign,
    /// A tool rewrote the code, and kept the DWARF as it was.
    Outdated,
}

pub(super) struct SideFiles<'a, 's> {
    pub module: &'a Module,
    pub sources: &'s SourceFiles,
    packed: HashMap<&'a str, SideFile<'a>>,
    /// Each that has been opened, and its key.
    pub opened: Vec<(String, SideFile<'a>)>,
    pub notes: Vec<String>,
}

impl<'a, 's> SideFiles<'a, 's> {
    pub fn new(module: &'a Module, sources: &'s SourceFiles) -> Self {
        let mut side_files = Self { module, sources, packed: HashMap::new(), opened: Vec::new(), notes: Vec::new() };
        let pack = module.paths().iter().find_map(|path| side_files.beside(&SourceFiles::pack_path(path)));
        if let Some(path) = pack
            && let Err(problem) = side_files.unpack(&path)
        {
            side_files.note(&path.display().to_string(), &problem, "the files that it keeps are not used");
        }
        side_files
    }

    fn unpack(&mut self, path: &Path) -> Result<(), Problem> {
        let contents = self.read(path)?.strip_prefix(PACK_MAGIC).ok_or(Problem::Damaged)?;
        for (key, path, bytes) in postcard::from_bytes::<Vec<Packed<'a>>>(contents).map_err(|_| Problem::Damaged)? {
            self.packed.insert(key, SideFile { path: path_bytes::from_bytes(path), bytes });
        }
        Ok(())
    }

    /// A pack of those that have been opened, if any have.
    pub fn pack(&self) -> Option<Vec<u8>> {
        let files = self.opened.iter().map(|(key, file)| (&**key, path_bytes::to_bytes(&file.path), file.bytes));
        let files: Vec<Packed<'_>> = files.collect();
        (!files.is_empty()).then(|| postcard::to_extend(&files, PACK_MAGIC.to_vec()).expect("a vector takes any bytes"))
    }

    /// Reads the first of some paths that may be read. `key` tells the file from the module's others.
    pub fn open(&mut self, key: &str, paths: Vec<PathBuf>) -> Result<SideFile<'a>, Problem> {
        let file = match self.packed.get(key) {
            Some(file) => file.clone(),
            None => {
                let missing = || Problem::Missing(paths.first().cloned().unwrap_or_default());
                let path = paths.iter().find_map(|path| self.allowed(path)).ok_or_else(missing)?;
                SideFile { bytes: self.read(&path)?, path }
            }
        };
        self.opened.push((key.into(), file.clone()));
        Ok(file)
    }

    fn allowed(&self, path: &Path) -> Option<PathBuf> {
        self.beside(path).or_else(|| self.sources.find(&self.sources.remapped(path.to_str()?)).next())
    }

    fn beside(&self, path: &Path) -> Option<PathBuf> {
        self.module.beside(path).filter(|_| !self.sources.roots().is_empty())
    }

    fn read(&self, path: &Path) -> Result<&'a [u8], Problem> {
        self.module.read_side_file(path).map_err(|error| Problem::Unreadable(error.to_string()))
    }

    /// The paths of the module and of the side files so far, any of which a further one may be named after.
    pub fn owners(&self) -> Vec<PathBuf> {
        self.module.paths().into_iter().chain(self.opened.iter().map(|opened| opened.1.path.clone())).collect()
    }

    /// What a note calls a file.
    pub fn name(&self, file: &SideFile<'_>) -> String {
        self.sources.remapped(&file.path.to_string_lossy())
    }

    /// Records that a file cannot be used, and what is lost by that.
    pub fn note(&mut self, file: &str, problem: &Problem, loss: &str) {
        let (file, module) = (shortened(file), module_name(self.module));
        self.notes.push(match problem {
            Problem::Missing(path) => format!(
                "{file} was not found at {} or beside {module}, so {loss}; put it beside the module, or if it is outside \
                 the current folder, give `stoker report` its folder with --source-root or --remap",
                shortened(&self.sources.remapped(&path.to_string_lossy()))
            ),
            Problem::Empty => format!("{file} has no lines for the code of {module}, so {loss}"),
            Problem::Unreadable(error) => format!("{file} cannot be read, so {loss}: {error}"),
            Problem::Damaged => format!("{file} is damaged, so {loss}"),
            Problem::Foreign => format!("{file} is of another build than {module}, so {loss}; build them together"),
            Problem::Outdated => format!(
                "{file} does not fit the code, so {loss}; use the module from before a tool such as wasm-opt rewrote it"
            ),
        });
    }
}

fn shortened(name: &str) -> String {
    match (name.char_indices().nth(NAME_END), name.char_indices().nth_back(NAME_END)) {
        (Some((head, _)), Some((tail, _))) if head < tail => format!("{}…{}", &name[..head], &name[tail..]),
        _ => name.into(),
    }
}

/// What a note calls a module.
pub(super) fn module_name(module: &Module) -> String {
    module.path().and_then(Path::file_name).map_or("the module".into(), |name| name.to_string_lossy().into())
}
