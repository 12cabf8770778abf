//! The bytes of a module or a component, from a file or from text, and the core modules that are in them.

#[cfg(feature = "component")]
mod core_modules;
#[cfg(feature = "component")]
mod embedded;
mod text;

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stoker_module::Bytes;
use stoker_report::SourceFiles;

use crate::{Engine, Error, ErrorKind, Module, Result};

/// The magic number, a version and a layer. Only the layer tells a component from a module.
const HEADER_SIZE: usize = 8;

/// The binary encoding of a module or of a component, which has yet to be checked. Clones are cheap.
#[doc(hidden)]
#[derive(Clone)]
pub struct Binary(Arc<Contents>);

struct Contents {
    bytes: Bytes,
    path: Option<PathBuf>,
    /// The parts that were left as zeros.
    unread: Vec<Range<usize>>,
    #[cfg(feature = "component")]
    core_modules: std::sync::OnceLock<Vec<core_modules::CoreModule>>,
}

/// Some of a binary's bytes, which keep all of them alive.
struct Part(Binary, Range<usize>);

impl Deref for Part {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0.bytes()[self.1.clone()]
    }
}

impl Binary {
    /// From either the binary or the text format.
    pub fn new(bytes: Vec<u8>) -> Result<Self> {
        Ok(Self::of(text::to_binary(Box::new(bytes))?, None, Vec::new()))
    }

    /// From the binary format only.
    pub fn from_binary(bytes: Vec<u8>) -> Self {
        Self::of(Box::new(bytes), None, Vec::new())
    }

    /// From a file in either format. DWARF is left as zeros if the engine [skips](crate::Config::skip_dwarf) it.
    pub fn read(engine: &Engine, path: &Path) -> Result<Self> {
        Self::read_file(path, engine.0.config.skips_dwarf)
    }

    /// The same, with all its DWARF.
    pub fn read_whole(path: &Path) -> Result<Self> {
        Self::read_file(path, false)
    }

    fn read_file(path: &Path, skips_dwarf: bool) -> Result<Self> {
        let mut unread = Vec::new();
        let find_unwanted = |file: &File| {
            if skips_dwarf {
                unread = dwarf_sections(file, 0..usize::MAX);
                #[cfg(feature = "component")]
                unread.extend(embedded::dwarf_sections(file));
            }
            unread.clone()
        };
        let bytes = stoker_runtime::read_file(path, find_unwanted).map_err(|error| match error.kind() {
            io::ErrorKind::OutOfMemory => Error::new(ErrorKind::Resource, error),
            _ => Error::new(ErrorKind::Module, error),
        })?;
        Ok(Self::of(text::to_binary(bytes)?, Some(path.into()), unread))
    }

    /// A module by itself, as it was read.
    pub(super) fn copy_of(module: &Module) -> Self {
        let parsed = module.parsed();
        Self::of(Box::new(parsed.bytes().to_vec()), module.path().map(Path::to_owned), parsed.unread().to_vec())
    }

    fn of(bytes: Bytes, path: Option<PathBuf>, unread: Vec<Range<usize>>) -> Self {
        Self(Arc::new(Contents {
            bytes,
            path,
            unread,
            #[cfg(feature = "component")]
            core_modules: std::sync::OnceLock::new(),
        }))
    }

    /// All of it.
    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    /// The file that it was read from.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// Whether it begins as a component does.
    pub fn is_component(&self) -> bool {
        is_component_header(self.bytes())
    }

    /// The module that it is, to be looked at and never run.
    pub fn parse_module(&self) -> Result<stoker_module::Module> {
        self.parse(0..self.bytes().len())
    }

    /// The same, or if it is a component each of its core modules, in the order of the file.
    pub fn parse_modules(&self) -> Result<Vec<stoker_module::Module>> {
        #[cfg(feature = "component")]
        if self.is_component() {
            return self.core_modules().iter().map(|module| self.parse(module.range.clone())).collect();
        }
        Ok(vec![self.parse_module()?])
    }

    fn parse(&self, range: Range<usize>) -> Result<stoker_module::Module> {
        let module = stoker_module::Module::parse(self.part(range.clone()))?;
        self.describe(&module, range);
        Ok(module)
    }

    pub(super) fn part(&self, range: Range<usize>) -> Bytes {
        Box::new(Part(self.clone(), range))
    }

    /// Tells the module that was made from a part where it came from.
    pub(super) fn describe(&self, module: &stoker_module::Module, range: Range<usize>) {
        self.path().into_iter().for_each(|path| SourceFiles::set_module_path(module, path));
        let unread = self.0.unread.iter().filter(|gap| range.contains(&gap.start));
        module.set_unread(unread.map(|gap| gap.start - range.start..gap.end - range.start).collect());
        #[cfg(feature = "component")]
        if range.start != 0 {
            let binary = self.clone();
            module.set_embedding(move || binary.embedding_at(range.start));
        }
    }
}

fn is_component_header(bytes: &[u8]) -> bool {
    matches!(bytes.first_chunk::<HEADER_SIZE>(), Some([0, b'a', b's', b'm', _, _, 1, 0]))
}

/// Where the DWARF of the module in a part of a file is.
fn dwarf_sections(file: &File, Range { start, end }: Range<usize>) -> Vec<Range<usize>> {
    let read_at =
        |buffer: &mut [u8], at: usize| start + at < end && file.read_exact_at(buffer, (start + at) as u64).is_ok();
    let sections = stoker_module::dwarf_sections(read_at).into_iter().map(|it| start + it.start..start + it.end);
    sections.filter(|section| section.end <= end).collect()
}

/// Reads a module to be looked at and never run, for the reports and rewriters that come with Stoker.
#[doc(hidden)]
pub fn read_module(path: &Path) -> Result<stoker_module::Module> {
    Binary::read_whole(path)?.parse_module()
}
