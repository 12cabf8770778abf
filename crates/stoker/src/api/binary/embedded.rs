//! Loading the core modules of a component, which share its bytes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use stoker_module::Embedding;
use wasmparser::BinaryReader;

use super::core_modules::{self, CoreModule};
use super::{Binary, HEADER_SIZE, is_component_header};
use crate::{Engine, Error, ErrorKind, Module, Result};

const MODULE_SECTION: u8 = 1;
const COMPONENT_SECTION: u8 = 4;
/// An id, and a size in LEB128.
const MAX_SECTION_HEAD: u64 = 6;
/// The DWARF of a smaller module is quicker to read than to find.
const MIN_SIZE_TO_SEARCH: usize = 256 << 10;

impl Binary {
    pub(super) fn core_modules(&self) -> &[CoreModule] {
        self.0.core_modules.get_or_init(|| core_modules::find(self.bytes()))
    }

    pub(super) fn embedding_at(&self, start: usize) -> Embedding {
        let modules = self.core_modules();
        match modules.binary_search_by_key(&start, |module| module.range.start) {
            Ok(index) => modules[index].embedding.clone(),
            Err(_) => Embedding { name: format!("module@{start:#x}"), ..Embedding::default() },
        }
    }
}

impl Module {
    /// Loads the core module that is at `range` in a component.
    pub(crate) fn in_component(engine: &Engine, component: &Binary, range: Range<usize>) -> Result<Self> {
        if component.bytes().get(range.clone()).is_none() {
            return Err(Error::new(ErrorKind::Module, "it is cut short"));
        }
        Self::from_part(engine, component, range)
    }
}

/// Where the DWARF of each large core module is, if the file is a component.
pub(super) fn dwarf_sections(file: &File) -> Vec<Range<usize>> {
    let modules = large_modules(file).unwrap_or_default();
    modules.into_iter().flat_map(|module| super::dwarf_sections(file, module)).collect()
}

/// A nested component is its header and then more sections, so one pass from the start meets those at every depth.
fn large_modules(file: &File) -> io::Result<Vec<Range<usize>>> {
    let (mut file, mut found) = (BufReader::new(file), Vec::new());
    if !is_component_header(file.fill_buf()?) {
        return Ok(found);
    }
    file.consume(HEADER_SIZE);
    let (mut offset, mut head) = (HEADER_SIZE, Vec::new());
    loop {
        head.clear();
        file.by_ref().take(MAX_SECTION_HEAD).read_to_end(&mut head)?;
        let mut reader = BinaryReader::new(&head, 0);
        let (Ok(id), Ok(size)) = (reader.read_u8(), reader.read_var_u32()) else { return Ok(found) };
        let (start, size) = (offset + reader.current_position(), size as usize);
        if id == MODULE_SECTION && size >= MIN_SIZE_TO_SEARCH {
            found.push(start..start + size);
        }
        let next = start + if id == COMPONENT_SECTION { HEADER_SIZE } else { size };
        file.seek_relative(next as i64 - (offset + head.len()) as i64)?;
        offset = next;
    }
}
