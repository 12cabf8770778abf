//! Loading the module that a command line names, where `-` is standard input.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Context;
use stoker::{Engine, Module};
use stoker_module::MAX_MODULE_SIZE;

pub fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// What messages call a module.
pub fn name(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

pub fn load(engine: &Engine, path: &Path) -> anyhow::Result<Module> {
    let load = || {
        anyhow::Ok(if is_stdin(path) { Module::new(engine, stdin_bytes()?) } else { Module::from_file(engine, path) }?)
    };
    load().with_context(|| name(path))
}

/// All of standard input, which is read at the first call.
pub(super) fn stdin_bytes() -> io::Result<&'static [u8]> {
    static BYTES: OnceLock<Vec<u8>> = OnceLock::new();
    if let Some(bytes) = BYTES.get() {
        return Ok(bytes);
    }
    let mut bytes = Vec::new();
    if io::stdin().take(MAX_MODULE_SIZE + 1).read_to_end(&mut bytes)? as u64 > MAX_MODULE_SIZE {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "a module may not be larger than 1 GiB"));
    }
    Ok(BYTES.get_or_init(|| bytes))
}

/// The file that standard input was redirected from, if it was.
pub fn file_behind_stdin() -> Option<PathBuf> {
    Path::new("/dev/stdin").canonicalize().ok().filter(|path| path.is_file())
}
