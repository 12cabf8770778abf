//! Loading the module or component that a command line names, where `-` is standard input.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::slice;
use std::sync::OnceLock;

use anyhow::Context;
use stoker::component::Component;
use stoker::{Binary, Engine, Module};
use stoker_module::MAX_MODULE_SIZE;

pub fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// What messages call a module.
pub fn name(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

/// What a file that is to be run may hold.
pub enum Wasm {
    Module(Module),
    Component(Component),
}

impl Wasm {
    /// The module, or the component's core modules.
    pub fn modules(&self) -> &[Module] {
        match self {
            Self::Module(module) => slice::from_ref(module),
            Self::Component(component) => component.modules(),
        }
    }
}

pub fn load(engine: &Engine, path: &Path) -> anyhow::Result<Wasm> {
    let load = || {
        let binary = if is_stdin(path) { Binary::new(stdin_bytes()?.to_vec()) } else { Binary::read(engine, path) }?;
        anyhow::Ok(match binary.is_component() {
            true => Wasm::Component(Component::from_read(engine, binary)?),
            false => Wasm::Module(Module::from_read(engine, &binary)?),
        })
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
