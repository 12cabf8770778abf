//! Opening the files that a command writes.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::ensure;
use stoker_report::OutputFile;

/// The files that this command has opened as outputs.
static OPENED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Opens an output, unless it would replace one of the command's own inputs or another of its outputs, under any name.
pub fn open<'a>(path: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> anyhow::Result<OutputFile> {
    let identity =
        |path: &Path| path.metadata().ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()));
    let is_input = identity(path).is_some_and(|output| inputs.into_iter().any(|input| identity(input) == Some(output)));
    ensure!(!is_input, "will not write {}: it is one of this command's inputs", path.display());
    let (output, mut opened) = (OutputFile::open(path)?, OPENED.lock().expect("no holder panics"));
    if let Some(target) = output.target() {
        let is_taken = opened.iter().any(|other| other == target);
        ensure!(!is_taken, "will not write {} twice: give each output a file of its own", path.display());
        opened.push(target.into());
    }
    Ok(output)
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
