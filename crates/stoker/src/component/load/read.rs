//! Reading and validating a component's sections, and those of the components within it.

use std::mem;
use std::ops::Range;

use stoker_module::{Error, Result, WASI_0_3};
use wasmparser::component_types::ComponentEntityType;
use wasmparser::types::Types;
use wasmparser::{self as wp, Payload, Validator, WasmFeatures};

pub(super) const FEATURES: WasmFeatures = stoker_module::FEATURES.union(WasmFeatures::COMPONENT_MODEL);

#[derive(Default)]
pub(super) struct File<'a> {
    /// Each comes after those within it.
    pub components: Vec<Definition<'a>>,
    pub modules: Vec<CoreModule>,
}

pub(super) struct CoreModule {
    pub range: Range<usize>,
    /// The size of its import section.
    pub imports_size: usize,
}

/// A component, which may be instantiated any number of times.
pub(super) struct Definition<'a> {
    pub statements: Vec<Statement<'a>>,
    pub types: Types,
    /// The size of its own sections, without modules, components and custom sections.
    pub size: usize,
    pub offset: u64,
}

/// What adds to one of a component's index spaces. Types need no statements but for resources, since the validator has them.
pub(super) enum Statement<'a> {
    Module(u32),
    Component(usize),
    CoreInstance(wp::Instance<'a>),
    Instance(wp::ComponentInstance<'a>),
    Alias(wp::ComponentAlias<'a>),
    Resource { type_index: u32, destructor: Option<u32> },
    Canon(wp::CanonicalFunction),
    Import(wp::ComponentImport<'a>),
    Export(wp::ComponentExport<'a>),
}

/// A component whose end is still to come.
struct Open<'a> {
    parser: wp::Parser,
    statements: Vec<Statement<'a>>,
    size: usize,
    offset: u64,
}

impl<'a> File<'a> {
    pub fn root(&self) -> &Definition<'a> {
        self.components.last().expect("a file has a component")
    }
}

impl Definition<'_> {
    pub fn import_type(&self, import: &wp::ComponentImport<'_>) -> ComponentEntityType {
        self.types.component_item_for_import(import.name.name).expect("the validator has seen it").ty
    }

    pub fn export_type(&self, export: &wp::ComponentExport<'_>) -> ComponentEntityType {
        self.types.component_item_for_export(export.name.name).expect("the validator has seen it").ty
    }
}

pub(super) fn parser() -> wp::Parser {
    let mut parser = wp::Parser::new(0);
    parser.set_features(FEATURES);
    parser
}

fn next_payload<'a>(parser: &mut wp::Parser, rest: &mut &'a [u8]) -> wp::Result<Payload<'a>> {
    let wp::Chunk::Parsed { payload, consumed } = parser.parse(rest, true)? else {
        unreachable!("the parser has been told that it has all the bytes")
    };
    *rest = &rest[consumed..];
    Ok(payload)
}

pub(super) fn component<'a>(validator: &mut Validator, bytes: &'a [u8]) -> Result<File<'a>> {
    read(validator, bytes).map_err(Error::of_component)
}

fn read<'a>(validator: &mut Validator, bytes: &'a [u8]) -> Result<File<'a>> {
    let open = |parser, offset| Open { parser, statements: Vec::new(), size: 0, offset };
    let (mut file, mut current, mut outer, mut rest) = (File::default(), open(parser(), 0), Vec::new(), bytes);
    loop {
        let payload = next_payload(&mut current.parser, &mut rest)?;
        let type_count = validator.types(0).map_or(0, |types| types.component_type_count());
        let valid = validator.payload(&payload)?;
        match (payload, valid) {
            (Payload::Version { encoding: wp::Encoding::Module, .. }, _) => {
                return Err(Error::invalid("it is a core module", 4));
            }
            (Payload::ModuleSection { parser, unchecked_range }, _) => {
                let range = unchecked_range.start as usize..unchecked_range.end as usize;
                let cut_short = || Error::invalid("unexpected end-of-file", bytes.len() as u64);
                let module = rest.split_off(..range.len()).ok_or_else(cut_short)?;
                let imports_size = module_interface(validator, parser, module)?;
                current.statements.push(Statement::Module(file.modules.len() as u32));
                file.modules.push(CoreModule { range, imports_size });
            }
            (Payload::ComponentSection { parser, unchecked_range }, _) => {
                outer.push(mem::replace(&mut current, open(parser, unchecked_range.start)));
            }
            (_, wp::ValidPayload::End(types)) => {
                let Open { statements, size, offset, .. } = current;
                file.components.push(Definition { statements, types, size, offset });
                let Some(parent) = outer.pop() else { return Ok(file) };
                current = parent;
                current.statements.push(Statement::Component(file.components.len() - 1));
            }
            (Payload::CustomSection(_), _) => {}
            (section, _) => {
                current.size += section.as_section().map_or(0, |(_, range)| (range.end - range.start) as usize);
                current.add(section, type_count, outer.is_empty())?;
            }
        }
    }
}

/// Shows the validator as much of a core module as makes its type, and returns the size of its import section.
///
/// The rest is the bulk of it: segments, which are validated when the module is loaded, and code.
pub(super) fn module_interface(
    validator: &mut Validator,
    mut parser: wp::Parser,
    mut rest: &[u8],
) -> wp::Result<usize> {
    let mut imports_size = 0;
    loop {
        let payload = next_payload(&mut parser, &mut rest)?;
        match &payload {
            Payload::ElementSection(_)
            | Payload::DataCountSection { .. }
            | Payload::CodeSectionStart { .. }
            | Payload::DataSection(_)
            | Payload::End(_) => return validator.end(parser.offset()).map(|_| imports_size),
            Payload::ImportSection(section) => imports_size = (section.range().end - section.range().start) as usize,
            _ => {}
        }
        validator.payload(&payload)?;
    }
}

impl<'a> Open<'a> {
    /// Records a section that the validator has accepted. `type_count` is how many types came before it.
    fn add(&mut self, section: Payload<'a>, type_count: u32, is_root: bool) -> Result<()> {
        match section {
            Payload::InstanceSection(section) => self.extend(section, Statement::CoreInstance),
            Payload::ComponentInstanceSection(section) => self.extend(section, Statement::Instance),
            Payload::ComponentAliasSection(section) => self.extend(section, Statement::Alias),
            Payload::ComponentCanonicalSection(section) => self.extend(section, Statement::Canon),
            Payload::ComponentImportSection(section) => {
                for import in section.clone().into_iter_with_offsets().filter(|_| is_root) {
                    let (offset, import) = import?;
                    check_wasi_version(import.name.name, offset)?;
                }
                self.extend(section, Statement::Import)
            }
            Payload::ComponentExportSection(section) => {
                for export in section.clone().into_iter_with_offsets().filter(|_| is_root) {
                    let (offset, export) = export?;
                    check_wasi_version(export.name.name, offset)?;
                }
                self.extend(section, Statement::Export)
            }
            Payload::ComponentTypeSection(section) => {
                for (type_index, ty) in (type_count..).zip(section) {
                    if let wp::ComponentType::Resource { dtor, .. } = ty? {
                        self.statements.push(Statement::Resource { type_index, destructor: dtor });
                    }
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn extend<T: wp::FromReader<'a>>(
        &mut self,
        section: wp::SectionLimited<'a, T>,
        statement: fn(T) -> Statement<'a>,
    ) -> Result<()> {
        for item in section {
            self.statements.push(statement(item?));
        }
        Ok(())
    }
}

fn check_wasi_version(name: &str, offset: u64) -> Result<()> {
    match name.starts_with("wasi:") && name.contains("@0.3.") {
        true => Err(Error::unsupported(WASI_0_3, offset)),
        false => Ok(()),
    }
}
