//! The sections of a module that is being put together from others.

use std::convert::Infallible;

use stoker_module::Module;
use wasm_encoder as we;
use wasm_encoder::reencode::Reencode;
use wasmparser::{self as wp, Payload};

use super::indices::{Indices, Renamer, Result};

/// The custom sections that describe the code by its offsets, and would mislead.
const STALE_SECTIONS: [&str; 6] =
    [".debug_", "metadata.code.", "reloc.", "linking", "sourceMappingURL", "external_debug_info"];

#[derive(Default)]
pub(super) struct Sections<'a> {
    types: we::TypeSection,
    imports: we::ImportSection,
    functions: we::FunctionSection,
    tables: we::TableSection,
    pub memories: we::MemorySection,
    tags: we::TagSection,
    globals: we::GlobalSection,
    pub exports: we::ExportSection,
    pub start: Option<we::StartSection>,
    pub elements: we::ElementSection,
    data_count: Option<we::DataCountSection>,
    pub code: we::CodeSection,
    data: we::DataSection,
    names: Option<we::NameSection>,
    pub custom: Vec<we::CustomSection<'a>>,
}

impl<'a> Sections<'a> {
    /// Appends all of a module but its exports, its code and its custom sections.
    pub fn add(
        &mut self,
        module: &[u8],
        map: &mut impl Reencode<Error = Infallible>,
        is_kept: impl Fn(&wp::Import<'_>) -> bool,
    ) -> Result<()> {
        for payload in wp::Parser::new(0).parse_all(module) {
            match payload? {
                Payload::TypeSection(section) => map.parse_type_section(&mut self.types, section)?,
                Payload::ImportSection(section) => {
                    for import in section.into_imports().filter(|import| import.as_ref().is_ok_and(&is_kept)) {
                        map.parse_import(&mut self.imports, import?)?;
                    }
                }
                Payload::FunctionSection(section) => map.parse_function_section(&mut self.functions, section)?,
                Payload::TableSection(section) => map.parse_table_section(&mut self.tables, section)?,
                Payload::MemorySection(section) => map.parse_memory_section(&mut self.memories, section)?,
                Payload::TagSection(section) => map.parse_tag_section(&mut self.tags, section)?,
                Payload::GlobalSection(section) => map.parse_global_section(&mut self.globals, section)?,
                Payload::StartSection { func, .. } => {
                    self.start = Some(we::StartSection { function_index: map.function_index(func)? });
                }
                Payload::ElementSection(section) => map.parse_element_section(&mut self.elements, section)?,
                Payload::DataCountSection { count, .. } => self.data_count = Some(we::DataCountSection { count }),
                Payload::DataSection(section) => map.parse_data_section(&mut self.data, section)?,
                _ => {}
            }
        }
        Ok(())
    }

    pub fn add_custom(&mut self, module: &'a [u8], indices: &Indices) -> Result<()> {
        for payload in wp::Parser::new(0).parse_all(module) {
            let Payload::CustomSection(section) = payload? else { continue };
            if let wp::KnownCustom::Name(names) = section.as_known() {
                self.names = Renamer(indices).custom_name_section(names).ok();
            } else if !STALE_SECTIONS.iter().any(|prefix| section.name().starts_with(prefix)) {
                self.custom.push(we::CustomSection { name: section.name().into(), data: section.data().into() });
            }
        }
        Ok(())
    }

    /// Adds a function with the type of the program's `function`, which passes its arguments on to `callee`.
    pub fn add_wrapper(
        &mut self,
        module: &Module,
        function: u32,
        callee: u32,
        before: impl FnOnce(&mut we::InstructionSink<'_>),
        after: impl FnOnce(&mut we::InstructionSink<'_>),
    ) {
        let mut wrapper = we::Function::new([]);
        let code = &mut wrapper.instructions();
        before(code);
        (0..module.function_type(function).params().len() as u32).for_each(|param| _ = code.local_get(param));
        after(code.call(callee));
        code.end();
        self.functions.function(module.functions[function as usize]);
        self.code.function(&wrapper);
    }

    pub fn finish(self) -> Vec<u8> {
        let mut module = we::Module::new();
        // A dynamic linker takes a module for a library only if that is its very first section.
        let (first, last): (Vec<_>, Vec<_>) = self.custom.iter().partition(|it| it.name.starts_with("dylink"));
        first.into_iter().for_each(|custom| _ = module.section(custom));
        module.section(&self.types).section(&self.imports).section(&self.functions).section(&self.tables);
        module.section(&self.memories);
        // An engine without exceptions refuses even an empty one.
        if !self.tags.is_empty() {
            module.section(&self.tags);
        }
        module.section(&self.globals).section(&self.exports);
        self.start.iter().for_each(|start| _ = module.section(start));
        module.section(&self.elements);
        self.data_count.iter().for_each(|count| _ = module.section(count));
        module.section(&self.code).section(&self.data);
        self.names.iter().for_each(|names| _ = module.section(names));
        last.into_iter().for_each(|custom| _ = module.section(custom));
        module.finish()
    }
}
