//! Opening the files that a command writes.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::ensure;
use stoker_report::OutputFile;

/// Opens an output, unless it would replace one of the command's own inputs, under any name.
pub fn open<'a>(path: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> anyhow::Result<OutputFile> {
    let identity =
        |path: &Path| path.metadata().ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()));
    let is_input = identity(path).is_some_and(|output| inputs.into_iter().any(|input| identity(input) == Some(output)));
    ensure!(!is_input, "will not write {}: it is one of this command's inputs", path.display());
    Ok(OutputFile::open(path)?)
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
