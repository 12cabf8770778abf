//! A file that is chosen before a run and written after it.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// The most links that Linux follows in one path.
const MAX_LINKS: usize = 40;

/// A place for output, known to be writable.
///
/// A regular file is replaced whole or not at all, and nothing is on disk until [`commit`](Self::commit). So
/// a process that is killed meanwhile leaves no trace. Symbolic links are followed, and stay links. Devices, pipes
/// and names for open descriptors, such as `/dev/stdout`, are simply written to.
///
/// Every error names the path, and keeps the [`ErrorKind`] of its cause.
#[derive(Debug)]
pub struct OutputFile {
    path: PathBuf,
    destination: Destination,
}

#[derive(Debug)]
enum Destination {
    /// A regular file, which need not exist yet. The path is absolute and has no links.
    Replace(PathBuf),
    Stream(File),
}

impl OutputFile {
    /// Checks that `path` can be written, and changes nothing there.
    pub fn open(path: impl Into<PathBuf>) -> io::Result<Self> {
        let path = path.into();
        let destination = Destination::find(&path).map_err(|error| explain(&path, error))?;
        Ok(Self { path, destination })
    }

    /// The regular file that will be replaced, by an absolute path with no links. `None` for a stream.
    pub(super) fn target(&self) -> Option<&Path> {
        match &self.destination {
            Destination::Replace(target) => Some(target),
            Destination::Stream(_) => None,
        }
    }

    /// Makes what `write` produces the file's contents. The writer is buffered.
    ///
    /// After an error, an earlier file is intact.
    pub fn commit(self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let written = match self.destination {
            Destination::Replace(target) => replace(&target, write),
            Destination::Stream(stream) => fill(&stream, write),
        };
        written.map_err(|error| explain(&self.path, error))
    }
}

impl Destination {
    /// Follows links one at a time, because the last may dangle, or stand for a descriptor rather than a name.
    fn find(path: &Path) -> io::Result<Self> {
        let descriptors = fs::canonicalize("/proc/self/fd").ok();
        // A bare name needs a folder to stand in.
        let mut path = Path::new(".").join(path);
        for _ in 0..MAX_LINKS {
            // `Path` overlooks a final `/` or `/.`, which would make a file of what was meant as a folder.
            let name = path.file_name().filter(|name| path.as_os_str().as_bytes().ends_with(name.as_bytes()));
            let (folder, name) = path.parent().zip(name).ok_or(ErrorKind::IsADirectory)?;
            let folder = fs::canonicalize(folder)?;
            path = folder.join(name);
            if Some(&folder) == descriptors.as_ref() {
                return Self::descriptor(&path);
            }
            match fs::symlink_metadata(&path) {
                Ok(found) if found.is_symlink() => path = folder.join(fs::read_link(&path)?),
                Ok(found) => {
                    // Renaming would get past a file's own permissions, so they are tested by opening it.
                    let file = File::options().write(true).open(&path)?;
                    return if found.is_file() { Self::regular(path) } else { Ok(Self::Stream(file)) };
                }
                Err(error) if error.kind() == ErrorKind::NotFound => return Self::regular(path),
                Err(error) => return Err(error),
            }
        }
        Err(io::Error::other("too many levels of symbolic links"))
    }

    fn regular(path: PathBuf) -> io::Result<Self> {
        temporary_beside(&path)?.close()?;
        Ok(Self::Replace(path))
    }

    /// The standard streams are shared rather than reopened, so that output lands after the program's own even
    /// when they lead to a file.
    fn descriptor(path: &Path) -> io::Result<Self> {
        Ok(Self::Stream(match path.file_name().map(OsStrExt::as_bytes) {
            Some(b"1") => io::stdout().as_fd().try_clone_to_owned()?.into(),
            Some(b"2") => io::stderr().as_fd().try_clone_to_owned()?.into(),
            _ => File::options().append(true).open(path)?,
        }))
    }
}

fn replace(target: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let temporary = temporary_beside(target)?;
    if let Ok(earlier) = fs::metadata(target) {
        // Some file systems have no permissions to keep, and that is no reason to lose the output.
        _ = temporary.as_file().set_permissions(earlier.permissions());
    }
    fill(temporary.as_file(), write)?;
    temporary.persist(target)?;
    Ok(())
}

/// A new file with the permissions of any other, which is removed when dropped.
fn temporary_beside(target: &Path) -> io::Result<NamedTempFile> {
    let folder = target.parent().ok_or(ErrorKind::IsADirectory)?;
    tempfile::Builder::new().prefix(".stoker-").make_in(folder, |path| File::create_new(path))
}

fn fill(file: &File, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut buffered = BufWriter::with_capacity(1 << 16, file);
    write(&mut buffered)?;
    buffered.flush()
}

fn explain(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
