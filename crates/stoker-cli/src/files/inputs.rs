//! The files that this command depends on, which no output may replace.
//!
//! They are standard input, whatever is [added](add), and the sources that a module among those names. A file is known by
//! its device and inode, so it is the same under any name.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use stoker::Binary;
use stoker_report::{Profile, ReadError, SourceFiles};

use super::module;

static INPUTS: Mutex<Inputs> =
    Mutex::new(Inputs { files: BTreeSet::new(), unread: Vec::new(), guest_folders: Vec::new() });

struct Inputs {
    files: BTreeSet<FileId>,
    /// The regular files among them that may be modules, and whose sources are not yet among them.
    unread: Vec<PathBuf>,
    guest_folders: Vec<PathBuf>,
}

fn inputs() -> MutexGuard<'static, Inputs> {
    INPUTS.lock().expect("no holder panics")
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub fn new(file: &Metadata) -> Self {
        Self { device: file.dev(), inode: file.ino() }
    }

    pub fn of_stream(stream: impl AsFd) -> Option<Self> {
        let file = File::from(stream.as_fd().try_clone_to_owned().ok()?);
        Some(Self::new(&file.metadata().ok()?))
    }
}

/// Adds the file that a path leads to, if there is one.
pub fn add(path: &Path) {
    let Ok(file) = path.metadata() else { return };
    let (mut inputs, id) = (inputs(), FileId::new(&file));
    if inputs.files.insert(id) {
        // A file may be named `-` too.
        inputs.unread.extend(file.is_file().then(|| Path::new(".").join(path)));
    }
}

/// The same for one of many profiles. It is known to be no module, so its path need not be kept.
///
/// Gives `false` if it has been added before, as when both it and its folder are named.
pub fn add_profile(path: &Path) -> bool {
    path.metadata().map_or(true, |file| inputs().files.insert(FileId::new(&file)))
}

/// The same for a module, which may be on standard input.
pub fn add_module(path: &Path) {
    if module::is_stdin(path) { inputs().unread.push(path.into()) } else { add(path) }
}

/// Adds a folder that a guest is given, and so may read files in, or have left links in.
pub fn add_guest_folder(path: &Path) {
    inputs().guest_folders.extend(fs::canonicalize(path));
}

/// Whether a guest can reach a path, which is absolute and has no links before its last part.
pub fn is_in_guest_folder(path: &Path) -> bool {
    inputs().guest_folders.iter().any(|folder| path.starts_with(folder))
}

/// Whether `file`, which is at `path`, is an input.
pub fn contains(path: &Path, file: &Metadata) -> io::Result<bool> {
    // A terminal or a socket is read and written apart.
    if file.file_type().is_char_device() || file.file_type().is_socket() {
        return Ok(false);
    }
    let (mut inputs, id) = (inputs(), FileId::new(file));
    // Finding the sources means reading the modules, which the usual case of an earlier profile is spared.
    if file.is_file() && !inputs.files.contains(&id) && !is_profile(path) {
        while let Some(input) = inputs.unread.pop() {
            let sources = sources(&input)?.into_iter().flat_map(fs::metadata);
            inputs.files.extend(sources.map(|source| FileId::new(&source)));
        }
    }
    Ok(inputs.files.contains(&id) || FileId::of_stream(io::stdin()) == Some(id))
}

fn head(path: &Path) -> Option<[u8; 32]> {
    let mut head = [0; 32];
    File::open(path).ok()?.read_exact(&mut head).ok()?;
    Some(head)
}

pub(super) fn is_profile(path: &Path) -> bool {
    head(path).is_some_and(|head| matches!(Profile::read(&head[..]), Err(ReadError::Truncated(_))))
}

/// The side files and sources that a module names, or a component's modules. Any other kind of file has none.
fn sources(path: &Path) -> io::Result<Vec<PathBuf>> {
    let bytes = if module::is_stdin(path) {
        module::stdin_bytes()?.to_vec()
    } else if head(path).is_some_and(|head| head.starts_with(b"\0asm")) {
        fs::read(path)?
    } else {
        return Ok(Vec::new());
    };
    let modules = Binary::from_binary(bytes).parse_modules().unwrap_or_default();
    if !module::is_stdin(path) {
        modules.iter().for_each(|module| module.set_path(path));
    }
    let sources = SourceFiles::here();
    Ok(modules.iter().flat_map(|module| sources.files_of(module)).collect())
}
