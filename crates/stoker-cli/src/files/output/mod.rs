//! The files that a command writes. Every one is opened here, and so is held to one rule: an output replaces none of the
//! command's [inputs], and none of its other outputs.

mod earlier;
mod replace;
mod resolve;
#[cfg(test)]
mod tests;

use std::fs::{File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::OFlags;

use self::replace::{Replacement, create_folders};
use self::resolve::{NamedBy, Resolved, resolve, resolve_folder};
use crate::files::inputs::{self, FileId};
use crate::terminal;
use crate::terminal::stream::Stream;

/// The name that a profile has unless it is given another. A link of this name is never followed.
pub const DEFAULT_PROFILE: &str = "stoker.profile";

/// The regular files that this command has opened as outputs.
static OPENED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A place for output, known to be writable.
///
/// A regular file is replaced whole or not at all, and nothing is on disk until [`commit`](Self::commit). Devices, pipes
/// and names for open descriptors, such as `/dev/stdout`, are simply written to.
///
/// Every error names the path, and keeps the [`ErrorKind`] of its cause.
#[derive(Debug)]
pub struct OutputFile {
    path: PathBuf,
    place: Resolved,
    /// `None` for a regular file.
    stream: Option<Stream<File>>,
}

/// Checks that a path can be written, and changes nothing there.
pub fn open(path: &Path) -> io::Result<OutputFile> {
    OutputFile::open(path, NamedBy::User)
}

/// The same for a name that Stoker chose, at which a link is replaced and not followed.
pub fn open_own(path: &Path) -> io::Result<OutputFile> {
    OutputFile::open(path, NamedBy::Stoker)
}

/// Makes a folder for the outputs of a module's run, and gives its path with every link resolved.
pub fn make_folder(path: &Path, module: &Path) -> io::Result<PathBuf> {
    let make = || {
        let real = resolve_folder(path, module)?;
        create_folders(&real).map(|()| real)
    };
    make().map_err(|error| explain(path, error))
}

/// The same within such a folder, for a name that Stoker chose. It is an error if there is a link in the way.
pub fn make_own_folder(path: &Path) -> io::Result<()> {
    create_folders(path).map_err(|error| explain(path, error))
}

/// Opens a file that is written bit by bit, and empties it. All inputs must have been added by now.
pub fn open_log(path: &Path) -> io::Result<Stream<File>> {
    open_text(path)?.into_log()
}

/// Opens an output that can share a file with a standard stream, by going through that stream. Opened again, such a file
/// would be written over.
fn open_text(path: &Path) -> io::Result<OutputFile> {
    let shared = path.metadata().ok().and_then(|file| standard_stream(&file));
    open(shared.map_or(path, Path::new))
}

/// Holds to the rule a file that something else will write, and which need not be writable now.
pub fn check(path: &Path) -> io::Result<()> {
    let Ok(place) = resolve(path, NamedBy::Stoker) else { return Ok(()) };
    let existing = place.path.symlink_metadata().is_ok().then(|| spare_inputs(&place)).transpose();
    existing.and_then(|_| claim(&place.path, None)).map_err(|error| explain(path, error))
}

/// Writes to a file, or else to standard output. A reader that has seen enough is no error.
pub fn write(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let Some(path) = path else { return terminal::to_stdout(write) };
    match open_text(path)?.commit(write) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

impl OutputFile {
    fn open(path: &Path, named_by: NamedBy) -> io::Result<Self> {
        let open = || {
            let place = resolve(path, named_by)?;
            let existing = spare_inputs(&place)?;
            let stream = open_stream(&place, existing.as_ref())?.map(Stream::new);
            if stream.is_none() {
                claim(&place.path, existing.as_ref())?;
                Replacement::new(&place.path)?;
            }
            Ok(Self { path: path.into(), place, stream })
        };
        open().map_err(|error| explain(path, error))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether committing would replace a profile.
    pub fn holds_profile(&self) -> bool {
        self.stream.is_none() && self.place.path.is_file() && inputs::is_profile(&self.place.path)
    }

    /// Makes what `write` produces the file's contents. The writer is buffered. After an error, an earlier file is intact.
    ///
    /// The rule is checked again, since more inputs may be known by now, and a guest may have moved one.
    pub fn commit(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let written = match &self.stream {
            Some(stream) => spare_inputs(&self.place).and_then(|_| fill(stream, write)),
            None => self.replace(|file| fill(file, write)),
        };
        written.map_err(|error| explain(&self.path, error))
    }

    /// Empties the file now, to be written bit by bit.
    pub fn into_log(self) -> io::Result<Stream<File>> {
        match self.stream {
            Some(stream) => Ok(stream),
            None => self.replace(File::try_clone).map(Stream::new).map_err(|error| explain(&self.path, error)),
        }
    }

    fn replace<T>(&self, write: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        let replacement = Replacement::new(&self.place.path)?;
        let written = write(&replacement.file)?;
        spare_inputs(&self.place)?;
        replacement.finish()?;
        Ok(written)
    }
}

/// Refuses a place that holds an input, with [`ErrorKind::AlreadyExists`]. Otherwise says what it holds.
fn spare_inputs(place: &Resolved) -> io::Result<Option<Metadata>> {
    let found = if place.is_descriptor { place.path.metadata() } else { place.path.symlink_metadata() };
    match found {
        Ok(file) if inputs::contains(&place.path, &file)? => {
            Err(io::Error::new(ErrorKind::AlreadyExists, "it is one of this command's inputs"))
        }
        // Which files a program needs cannot be known: one may only look at a file's date, and use a cache of it.
        Ok(_)
            if place.named_by == NamedBy::User
                && inputs::is_in_guest_folder(&place.path)
                && earlier::is_foreign(&place.path) =>
        {
            let reason =
                "it is in the program's folder and is no earlier output, so it may be an input; remove it first";
            Err(io::Error::new(ErrorKind::AlreadyExists, reason))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

/// Opens what is to be written to. `None` if it is to be replaced.
fn open_stream(place: &Resolved, existing: Option<&Metadata>) -> io::Result<Option<File>> {
    if place.is_descriptor {
        // The standard streams are shared, so that output lands after the program's own even when they lead to a file.
        return Ok(Some(match place.path.file_name().and_then(|name| name.to_str()) {
            Some("1") => io::stdout().as_fd().try_clone_to_owned()?.into(),
            Some("2") => io::stderr().as_fd().try_clone_to_owned()?.into(),
            _ => File::options().append(true).open(&place.path)?,
        }));
    }
    let open = || File::options().write(true).custom_flags(OFlags::NOFOLLOW.bits().cast_signed()).open(&place.path);
    match existing {
        // Renaming would get past a file's own permissions, so they are tested by opening it.
        Some(file) if file.is_file() || file.is_dir() => open().map(|_| None),
        Some(_) if place.named_by == NamedBy::User => open().map(Some),
        _ => Ok(None),
    }
}

/// Refuses a regular file that is another of the command's outputs.
fn claim(target: &Path, existing: Option<&Metadata>) -> io::Result<()> {
    let mut opened = OPENED.lock().expect("no holder panics");
    if opened.iter().any(|other| other == target) || existing.and_then(standard_stream).is_some() {
        return Err(io::Error::other("it would be written twice; give each output a file of its own"));
    }
    opened.push(target.into());
    Ok(())
}

/// The name of the standard stream that leads to a file, if one does.
fn standard_stream(file: &Metadata) -> Option<&'static str> {
    let streams = [("/dev/stdout", FileId::of_stream(io::stdout())), ("/dev/stderr", FileId::of_stream(io::stderr()))];
    streams.into_iter().find(|(_, id)| *id == Some(FileId::new(file))).map(|(name, _)| name)
}

fn fill(out: impl Write, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut buffered = BufWriter::with_capacity(1 << 16, out);
    write(&mut buffered)?;
    buffered.flush()
}

fn explain(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
