//! Reading and validating a module's sections. Function bodies and custom sections are only located.

mod bulk;
mod type_section;

use std::sync::OnceLock;

use wasmparser as wp;

use crate::error::FEATURES;
use crate::hints::Hints;
use crate::module::{COUNTER_MODULE, Imported};
use crate::{
    Bytes, ConstExpr, ConstOp, Data, DataPlace, Entity, Error, Export, FuncType, Import, Limits, Module, Result,
    Segment, ValType,
};

/// The largest module, in bytes. It keeps every offset within 32 bits, as the JavaScript API's limit does.
pub const MAX_MODULE_SIZE: u64 = 1 << 30;

impl Module {
    /// Reads a binary module, validating all but its function bodies.
    pub fn parse(bytes: Bytes) -> Result<Self> {
        if bytes.len() as u64 > MAX_MODULE_SIZE {
            return Err(Error::limit("a module may not be larger than 1 GiB", MAX_MODULE_SIZE));
        }
        if wp::Parser::is_component(&bytes) {
            return Err(Error::unsupported("components", 4));
        }
        let mut module = Self {
            bytes: Box::new(Vec::new()),
            resources: None,
            custom_sections: Vec::new(),
            code: 0..0,
            debug: Default::default(),
            hash: OnceLock::new(),
            table_places: OnceLock::new(),
            hints: Hints::default(),
            bodies: Vec::new(),
            types: Vec::new(),
            definitions: Vec::new(),
            tags: Vec::new(),
            imports: Vec::new(),
            imported: Imported::default(),
            functions: Vec::new(),
            tables: Vec::new(),
            memories: Vec::new(),
            globals: Vec::new(),
            table_fills: Vec::new(),
            global_values: Vec::new(),
            exports: Vec::new(),
            start: None,
            elements: Vec::new(),
            data: Vec::new(),
            data_places: Vec::new(),
            counters: Vec::new(),
        };

        let mut parser = wp::Parser::new(0);
        parser.set_features(FEATURES);
        let mut validator = wp::Validator::new_with_features(FEATURES);
        let mut rest = &bytes[..];
        loop {
            let wp::Chunk::Parsed { payload, consumed } = parser.parse(rest, true)? else {
                unreachable!("the parser has been told that it has all the bytes")
            };
            rest = &rest[consumed..];
            if let wp::Payload::DataSection(section) = &payload
                && module.read_plain_data(&bytes, section)
            {
                continue;
            }
            match validator.payload(&payload)? {
                wp::ValidPayload::End(_) => break,
                wp::ValidPayload::Func(function, body) => {
                    module.bodies.push(body.range().start as u32..body.range().end as u32);
                    if module.resources.replace(function.resources).is_none()
                        && let Some(end) = module.find_other_bodies(&bytes)
                    {
                        parser.skip_section();
                        rest = &bytes[end..];
                    }
                }
                _ => module.read_section(payload)?,
            }
        }
        module.bytes = bytes;
        Ok(module)
    }

    /// Records a section that the validator has accepted.
    fn read_section(&mut self, payload: wp::Payload<'_>) -> Result<()> {
        match payload {
            wp::Payload::TypeSection(section) => {
                for group in section {
                    self.read_group(&group?);
                }
            }
            wp::Payload::ImportSection(section) => {
                for import in section.into_imports_with_offsets() {
                    let (offset, import) = import?;
                    self.read_import(import, offset)?;
                }
                self.imported = Imported {
                    functions: self.functions.len() as u32,
                    tables: self.tables.len() as u32,
                    memories: self.memories.len() as u32,
                    globals: self.globals.len() as u32,
                    tags: self.tags.len() as u32,
                };
            }
            wp::Payload::FunctionSection(section) => {
                for ty in section {
                    self.functions.push(ty?);
                }
            }
            wp::Payload::TableSection(section) => {
                for table in section {
                    let table = table?;
                    self.tables.push(self.table_type(table.ty));
                    self.table_fills.push(match table.init {
                        wp::TableInit::RefNull => ConstExpr::One(ConstOp::Scalar(0)),
                        wp::TableInit::Expr(expr) => ConstExpr::read(&expr)?,
                    });
                }
            }
            wp::Payload::MemorySection(section) => {
                for memory in section {
                    self.memories.push(memory_type(memory?));
                }
            }
            wp::Payload::TagSection(section) => {
                for tag in section {
                    self.tags.push(tag?.func_type_idx);
                }
            }
            wp::Payload::GlobalSection(section) => {
                for global in section {
                    let global = global?;
                    self.globals.push(self.global_type(global.ty));
                    self.global_values.push(ConstExpr::read(&global.init_expr)?);
                }
            }
            wp::Payload::ExportSection(section) => {
                for export in section {
                    let wp::Export { name, kind, index } = export?;
                    let entity = match kind {
                        wp::ExternalKind::Func | wp::ExternalKind::FuncExact => Entity::Func(index),
                        wp::ExternalKind::Table => Entity::Table(index),
                        wp::ExternalKind::Memory => Entity::Memory(index),
                        wp::ExternalKind::Global => Entity::Global(index),
                        wp::ExternalKind::Tag => Entity::Tag(index),
                    };
                    self.exports.push(Export { name: name.into(), entity });
                }
            }
            wp::Payload::StartSection { func, .. } => self.start = Some(func),
            wp::Payload::ElementSection(section) => {
                for element in section {
                    self.elements.push(element_segment(element?)?);
                }
            }
            wp::Payload::DataSection(section) => {
                self.data.reserve_exact(section.count() as usize);
                for data in section {
                    self.read_data(data?)?;
                }
            }
            wp::Payload::CodeSectionStart { unchecked_range, .. } => {
                self.code = unchecked_range.start as u32..u32::try_from(unchecked_range.end).unwrap_or(u32::MAX);
            }
            wp::Payload::CustomSection(section) => {
                let start = section.data_offset() as usize;
                self.custom_sections.push((section.name().into(), start..start + section.data().len()));
            }
            _ => {}
        }
        Ok(())
    }

    fn read_data(&mut self, data: wp::Data<'_>) -> Result<()> {
        let place = match data.kind {
            wp::DataKind::Passive => DataPlace::Passive,
            wp::DataKind::Active { memory_index, offset_expr } => {
                match (memory_index, ConstExpr::read(&offset_expr)?) {
                    (0, ConstExpr::One(ConstOp::Scalar(at))) if at <= u32::MAX.into() => DataPlace::Fixed(at as u32),
                    place => {
                        self.data_places.push(place);
                        DataPlace::Computed(self.data_places.len() as u32 - 1)
                    }
                }
            }
        };
        let end = data.range.end as u32;
        self.data.push(Data { place, bytes: end - data.data.len() as u32..end });
        Ok(())
    }

    fn read_import(&mut self, import: wp::Import<'_>, offset: u64) -> Result<()> {
        fn append<T>(space: &mut Vec<T>, item: T) -> u32 {
            space.push(item);
            space.len() as u32 - 1
        }
        let entity = match import.ty {
            wp::TypeRef::Func(ty) | wp::TypeRef::FuncExact(ty) => Entity::Func(append(&mut self.functions, ty)),
            wp::TypeRef::Table(ty) => {
                let ty = self.table_type(ty);
                Entity::Table(append(&mut self.tables, ty))
            }
            wp::TypeRef::Memory(ty) => Entity::Memory(append(&mut self.memories, memory_type(ty))),
            wp::TypeRef::Global(ty) => {
                let ty = self.global_type(ty);
                Entity::Global(append(&mut self.globals, ty))
            }
            wp::TypeRef::Tag(tag) => Entity::Tag(append(&mut self.tags, tag.func_type_idx)),
        };
        if import.module == COUNTER_MODULE {
            match entity {
                Entity::Func(index) if *self.function_type(index) == FuncType::new([ValType::I64], []) => {
                    self.counters.push((index, import.name.into()));
                }
                _ => {
                    let message = format!("the counter {:?} must be imported as (func (param i64))", import.name);
                    return Err(Error::invalid(message, offset));
                }
            }
        }
        self.imports.push(Import { module: import.module.into(), name: import.name.into(), entity });
        Ok(())
    }
}

fn element_segment(element: wp::Element<'_>) -> Result<Segment> {
    let items = match element.items {
        wp::ElementItems::Functions(indices) => {
            indices.into_iter().map(|index| Ok(ConstExpr::One(ConstOp::Func(index?)))).collect::<Result<_>>()?
        }
        wp::ElementItems::Expressions(_, exprs) => {
            exprs.into_iter().map(|expr| ConstExpr::read(&expr?)).collect::<Result<_>>()?
        }
    };
    Ok(match element.kind {
        wp::ElementKind::Active { table_index, offset_expr } => {
            Segment { active: Some((table_index.unwrap_or(0), ConstExpr::read(&offset_expr)?)), items }
        }
        wp::ElementKind::Passive => Segment { active: None, items },
        // A declarative segment is dropped at instantiation, which is the same as being empty.
        wp::ElementKind::Declared => Segment { active: None, items: Box::default() },
    })
}

fn memory_type(ty: wp::MemoryType) -> Limits {
    Limits { min: ty.initial, max: ty.maximum, is_64: ty.memory64, is_shared: ty.shared }
}
