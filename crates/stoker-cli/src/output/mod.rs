//! Opening the files that a command writes.

mod file;
#[cfg(test)]
mod tests;

use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, ensure};

pub use self::file::OutputFile;

/// The files that this command has opened as outputs.
static OPENED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Opens an output, unless it would replace one of the command's own inputs or another of its outputs, under any name.
pub fn open<'a>(path: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> anyhow::Result<OutputFile> {
    spare_inputs(path, inputs)?;
    let (output, mut opened) = (OutputFile::open(path)?, OPENED.lock().expect("no holder panics"));
    if let Some(target) = output.target() {
        let is_taken = opened.iter().any(|other| other == target);
        ensure!(!is_taken, "will not write {} twice: give each output a file of its own", path.display());
        opened.push(target.into());
    }
    Ok(output)
}

/// The same for a file that is written bit by bit, in place.
///
/// A standard stream, such as `/dev/stderr`, is shared: opened again, it would be written over if it leads to a file.
pub fn open_log<'a>(path: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> anyhow::Result<File> {
    open(path, inputs)?;
    let streams = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    let mut streams = streams.into_iter().flatten().map(File::from);
    let shared = path.metadata().ok().and_then(|log| streams.find(|stream| is_same(&log, stream.metadata())));
    shared.map_or_else(|| File::create(path), Ok).with_context(|| format!("cannot write {}", path.display()))
}

/// Writes to a file that is none of the `inputs`, or else to standard output. A reader that has seen enough is no error.
pub fn write<'a>(
    path: Option<&Path>,
    inputs: impl IntoIterator<Item = &'a Path>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> anyhow::Result<()> {
    let Some(path) = path else { return crate::terminal::to_stdout(write) };
    match open(path, inputs)?.commit(write) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

/// Refuses a path that leads to the same regular file as one of the `inputs`.
pub fn spare_inputs<'a>(path: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> anyhow::Result<()> {
    let existing = path.metadata().ok().filter(Metadata::is_file);
    let is_input = existing.is_some_and(|file| inputs.into_iter().any(|input| is_same(&file, input.metadata())));
    ensure!(!is_input, "will not write {}: it is one of this command's inputs", path.display());
    Ok(())
}

fn is_same(file: &Metadata, other: io::Result<Metadata>) -> bool {
    other.is_ok_and(|other| (file.dev(), file.ino()) == (other.dev(), other.ino()))
}
