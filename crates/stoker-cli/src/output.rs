//! Opening the files that a command writes.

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
