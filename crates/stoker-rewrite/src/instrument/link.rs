//! Joining the program and the runtime into one module.
//!
//! The runtime's types, globals and memory follow the program's, which so keep their indices. Functions cannot, because
//! imports come first:
//!
//! | The program's imports | The runtime's | The program's functions | The runtime's | Wrappers |

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;

use stoker_module::{Entity, Module};
use wasm_encoder as we;
use wasm_encoder::reencode::{self, Reencode};
use wasmparser::{self as wp, Payload};

use super::counts::{EXITED, RETURNED};
use super::plan::Probe;
use super::runtime::Runtime;
use super::survey::Survey;
use super::{SAVE, Storage, WASI, body};

type Result<T> = std::result::Result<T, reencode::Error>;

/// The custom sections that describe the code by its offsets, and would mislead.
const STALE_SECTIONS: [&str; 6] =
    [".debug_", "metadata.code.", "reloc.", "linking", "sourceMappingURL", "external_debug_info"];

#[derive(Clone, Copy)]
pub(super) enum Slots {
    /// The index of the first.
    Globals(u32),
    Memory(u32),
}

/// Where things are in the new module.
pub(super) struct Indices {
    pub slots: Slots,
    pub site: u32,
    pub count_arm: u32,
    record_target: u32,
    imported: u32,
    added_imports: u32,
    /// The imports that have wrappers, which take their place wherever they are referred to.
    wrappers: BTreeMap<u32, u32>,
}

impl Indices {
    /// What stands for one of the program's functions.
    pub fn function(&self, function: u32) -> u32 {
        self.wrappers.get(&function).copied().unwrap_or_else(|| self.moved(function))
    }

    fn moved(&self, function: u32) -> u32 {
        if function < self.imported { function } else { function.saturating_add(self.added_imports) }
    }

    /// The prologue of a function that may be called indirectly.
    pub fn record_target(&self, code: &mut we::InstructionSink<'_>, function: u32) {
        code.global_get(self.site)
            .if_(we::BlockType::Empty)
            .i32_const(function.cast_signed())
            .call(self.record_target)
            .end();
    }
}

impl Reencode for &Indices {
    type Error = Infallible;

    fn function_index(&mut self, function: u32) -> Result<u32> {
        Ok(self.function(function))
    }
}

/// The same for names, which stay with an import that is wrapped.
struct Renamer<'a>(&'a Indices);

impl Reencode for Renamer<'_> {
    type Error = Infallible;

    fn function_index(&mut self, function: u32) -> Result<u32> {
        Ok(self.0.moved(function))
    }
}

/// Where the runtime's own things go.
struct Relocator<'a> {
    module: &'a Module,
    imports: u32,
    wasi_memory: u32,
}

impl Reencode for Relocator<'_> {
    type Error = Infallible;

    fn function_index(&mut self, function: u32) -> Result<u32> {
        Ok(function
            + if function < self.imports { self.module.imported.functions } else { self.module.functions.len() as u32 })
    }

    fn type_index(&mut self, ty: u32) -> Result<u32> {
        Ok(ty + self.module.types.len() as u32)
    }

    fn global_index(&mut self, global: u32) -> Result<u32> {
        Ok(global + self.module.globals.len() as u32)
    }

    fn memory_index(&mut self, memory: u32) -> Result<u32> {
        Ok(if memory == 0 { self.wasi_memory } else { self.module.memories.len().max(1) as u32 })
    }
}

#[derive(Default)]
struct Sections<'a> {
    types: we::TypeSection,
    imports: we::ImportSection,
    functions: we::FunctionSection,
    tables: we::TableSection,
    memories: we::MemorySection,
    tags: we::TagSection,
    globals: we::GlobalSection,
    exports: we::ExportSection,
    start: Option<we::StartSection>,
    elements: we::ElementSection,
    data_count: Option<we::DataCountSection>,
    code: we::CodeSection,
    data: we::DataSection,
    names: Option<we::NameSection>,
    custom: Vec<we::CustomSection<'a>>,
}

pub(super) fn link(
    module: &Module,
    survey: &Survey,
    probes: &[Vec<Probe>],
    runtime: &Runtime,
    wasi_memory: u32,
) -> Vec<u8> {
    try_link(module, survey, probes, runtime, wasi_memory).expect("both modules are valid")
}

fn try_link(
    module: &Module,
    survey: &Survey,
    probes: &[Vec<Probe>],
    runtime: &Runtime,
    wasi_memory: u32,
) -> Result<Vec<u8>> {
    let parsed = Module::parse(Box::new(runtime.bytes.clone())).expect("the runtime is valid");
    let mut relocator = Relocator { module, imports: parsed.imported.functions, wasi_memory };
    let mut symbols = HashMap::new();
    for export in &parsed.exports {
        let index = match export.entity {
            Entity::Func(function) => relocator.function_index(function)?,
            Entity::Global(global) => relocator.global_index(global)?,
            _ => continue,
        };
        symbols.insert(export.name.as_str(), index);
    }

    let is_exit = |function| {
        let mut exits = module.imports.iter().filter(|import| import.module == WASI && import.name == "proc_exit");
        let takes_status = module.function_type(function).params() == [stoker_module::ValType::I32];
        takes_status && exits.any(|import| import.entity == Entity::Func(function))
    };
    let wrapped = (0..module.imported.functions).filter(|&it| survey.is_address_taken[it as usize] || is_exit(it));
    let first_wrapper = (module.functions.len() + parsed.functions.len()) as u32;
    let indices = Indices {
        slots: match runtime.storage {
            Storage::Globals => Slots::Globals(relocator.global_index(0)?),
            Storage::Memory => Slots::Memory(relocator.memory_index(1)?),
        },
        site: symbols["site"],
        count_arm: symbols["count_arm"],
        record_target: symbols["record_target"],
        imported: module.imported.functions,
        added_imports: parsed.imported.functions,
        wrappers: wrapped.zip(first_wrapper..).collect(),
    };

    let mut sections = Sections::default();
    sections.add(module.bytes(), &mut &indices, |_| true)?;
    sections.add_custom(module.bytes(), &indices)?;
    for (function, probes) in module.defined_functions().zip(probes) {
        sections.code.raw(&body::rewrite(module, function, probes, survey, &indices));
    }
    if module.memories.is_empty() {
        let page = we::MemoryType { minimum: 1, maximum: None, memory64: false, shared: false, page_size_log2: None };
        sections.memories.memory(page);
    }
    sections.add(&runtime.bytes, &mut relocator, |import| matches!(import.ty, wp::TypeRef::Func(_)))?;
    for payload in wp::Parser::new(0).parse_all(&runtime.bytes) {
        if let Payload::CodeSectionEntry(body) = payload? {
            relocator.parse_function_body(&mut sections.code, body)?;
        }
    }

    for &import in indices.wrappers.keys() {
        let before = |code: &mut we::InstructionSink<'_>| {
            indices.record_target(code, import);
            if is_exit(import) {
                code.local_get(0).i64_extend_i32_u().i64_const(EXITED.cast_signed()).i64_add().call(symbols["save"]);
            }
        };
        sections.add_wrapper(module, import, import, before, |_| {});
    }
    for export in &module.exports {
        let (kind, index) = match export.entity {
            Entity::Func(start) if export.name == "_start" => {
                let save = |code: &mut we::InstructionSink<'_>| {
                    _ = code.i64_const(RETURNED.cast_signed()).call(symbols["save"])
                };
                sections.add_wrapper(module, start, indices.function(start), |_| {}, save);
                // Its export may have been all that allowed a `ref.func` of it.
                if survey.has_ref_func {
                    sections.elements.declared(we::Elements::Functions(vec![indices.function(start)].into()));
                }
                (we::ExportKind::Func, first_wrapper + indices.wrappers.len() as u32)
            }
            Entity::Func(function) => (we::ExportKind::Func, indices.function(function)),
            Entity::Table(table) => (we::ExportKind::Table, table),
            Entity::Memory(memory) => (we::ExportKind::Memory, memory),
            Entity::Global(global) => (we::ExportKind::Global, global),
            Entity::Tag(tag) => (we::ExportKind::Tag, tag),
        };
        sections.exports.export(&export.name, kind, index);
    }
    if module.exports.iter().all(|export| export.name != "memory") {
        sections.exports.export("memory", we::ExportKind::Memory, wasi_memory);
    }
    sections.exports.export(SAVE, we::ExportKind::Func, symbols["save_for_host"]);
    Ok(sections.finish())
}

impl<'a> Sections<'a> {
    /// Appends all of a module but its exports, its code and its custom sections.
    fn add(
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

    fn add_custom(&mut self, module: &'a [u8], indices: &Indices) -> Result<()> {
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
    fn add_wrapper(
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

    fn finish(self) -> Vec<u8> {
        let mut module = we::Module::new();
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
        self.custom.iter().for_each(|custom| _ = module.section(custom));
        module.finish()
    }
}
