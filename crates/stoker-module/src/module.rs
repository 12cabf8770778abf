//! A module whose sections have been read and validated, and whose function bodies have not.

use std::ops::{Deref, Range};
use std::sync::OnceLock;

use wasmparser::ValidatorResources;

use crate::debug::DebugState;
use crate::elements::TablePlaces;
use crate::hints::Hints;
use crate::{ConstExpr, Definition, ExternType, Field, FuncType, GlobalType, Limits, Repr, TableType};

/// Whatever owns a module's bytes.
pub type Bytes = Box<dyn Deref<Target = [u8]> + Send + Sync>;

/// The import module through which a guest declares debug counters.
pub const COUNTER_MODULE: &str = "stoker:counter";

/// A parsed module. Each index space lists its imports first.
pub struct Module {
    pub(crate) bytes: Bytes,
    pub(crate) resources: Option<ValidatorResources>,
    /// Each custom section's name and contents.
    pub(crate) custom_sections: Vec<(Box<str>, Range<usize>)>,
    /// Where the code section's contents are.
    pub(crate) code: Range<u32>,
    pub(crate) debug: DebugState,
    pub(crate) hash: OnceLock<[u8; 32]>,
    pub(crate) table_places: OnceLock<TablePlaces>,
    pub(crate) hints: Hints,
    pub(crate) bodies: Vec<Range<u32>>,
    /// The signature of each type. That of a struct or an array is empty.
    pub types: Vec<FuncType>,
    /// The rest of what defines each type.
    pub definitions: Vec<Definition>,
    /// The imports.
    pub imports: Vec<Import>,
    /// How many of each kind are imported.
    pub imported: Imported,
    /// Each function's type index.
    pub functions: Vec<u32>,
    /// The tables.
    pub tables: Vec<TableType>,
    /// The memories.
    pub memories: Vec<Limits>,
    /// The globals.
    pub globals: Vec<GlobalType>,
    /// Each tag's type index.
    pub tags: Vec<u32>,
    /// What fills each defined table.
    pub table_fills: Vec<ConstExpr>,
    /// Each defined global's first value.
    pub global_values: Vec<ConstExpr>,
    /// The exports.
    pub exports: Vec<Export>,
    /// The start function.
    pub start: Option<u32>,
    /// The element segments.
    pub elements: Vec<Segment>,
    /// The data segments.
    pub data: Vec<Data>,
    /// The memory, and the offset in it, of each whose place is [computed](DataPlace::Computed).
    pub data_places: Vec<(u32, ConstExpr)>,
    /// The imported functions that are debug counters, in order, each with its counter's name.
    pub counters: Vec<(u32, String)>,
}

/// A function, table, memory, global or tag, by its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Entity {
    Func(u32),
    Table(u32),
    Memory(u32),
    Global(u32),
    Tag(u32),
}

/// Something that a module needs.
#[derive(Debug)]
pub struct Import {
    /// The module to take it from.
    pub module: String,
    /// Its name there.
    pub name: String,
    /// What it is here.
    pub entity: Entity,
}

/// Something that a module offers.
#[derive(Debug)]
pub struct Export {
    /// The name it is offered under.
    pub name: String,
    /// What it is.
    pub entity: Entity,
}

/// How many entities of each kind a module imports.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Imported {
    pub functions: u32,
    pub tables: u32,
    pub memories: u32,
    pub globals: u32,
    pub tags: u32,
}

/// An element segment.
#[derive(Debug)]
pub struct Segment {
    /// The table, and the offset in it, that instantiation copies it to.
    pub active: Option<(u32, ConstExpr)>,
    /// Its contents.
    pub items: Box<[ConstExpr]>,
}

/// A data segment. It is small, since a Go program has 100,000.
#[derive(Debug, PartialEq, Eq)]
pub struct Data {
    /// Where instantiation copies it to.
    pub place: DataPlace,
    /// Where its contents are in [`Module::bytes`].
    pub bytes: Range<u32>,
}

/// Where instantiation copies a data segment to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataPlace {
    /// Nowhere.
    Passive,
    /// To this address in the first memory.
    Fixed(u32),
    /// To the place with this index in [`Module::data_places`].
    Computed(u32),
}

impl Module {
    /// The module's binary encoding.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The BLAKE3 hash of those, by which a profile knows its module.
    pub fn hash(&self) -> [u8; 32] {
        *self.hash.get_or_init(|| blake3::hash(&self.bytes).into())
    }

    /// Supplies the hash of a module that was only partly read, from a time when it was read whole.
    pub fn assume_hash(&self, hash: [u8; 32]) {
        self.hash.get_or_init(|| hash);
    }

    /// The contents of the last custom section with a name. They are empty if there is none.
    pub fn custom_section(&self, name: &str) -> &[u8] {
        let found = self.custom_sections.iter().rfind(|section| &*section.0 == name);
        found.map_or(&[], |section| &self.bytes[section.1.clone()])
    }

    /// The size of all the bodies.
    pub fn code_size(&self) -> u32 {
        self.code.len() as u32
    }

    /// The indices of the functions that have bodies.
    pub fn defined_functions(&self) -> Range<u32> {
        self.imported.functions..self.functions.len() as u32
    }

    /// Where a defined function's body, its locals included, lies in [`bytes`](Self::bytes).
    pub fn body(&self, function: u32) -> Range<u32> {
        self.bodies[(function - self.imported.functions) as usize].clone()
    }

    /// Those bytes.
    pub fn body_bytes(&self, function: u32) -> &[u8] {
        let body = self.body(function);
        &self.bytes[body.start as usize..body.end as usize]
    }

    /// The function whose body holds a byte offset.
    pub fn function_at(&self, offset: u32) -> u32 {
        self.imported.functions + self.bodies.partition_point(|body| body.end <= offset) as u32
    }

    /// A function's type.
    pub fn function_type(&self, function: u32) -> &FuncType {
        &self.types[self.functions[function as usize] as usize]
    }

    /// A field of one of the module's struct types. Field zero of an array type is its element.
    pub fn field(&self, ty: u32, index: u32) -> Field {
        self.definitions[ty as usize].fields[index as usize]
    }

    /// The layout of a tag's exceptions.
    pub fn tag_definition(&self, tag: u32) -> &Definition {
        &self.definitions[self.tags[tag as usize] as usize]
    }

    /// The type of any entity, with references numbered as in this module.
    pub fn entity_type(&self, entity: Entity) -> ExternType {
        match entity {
            Entity::Func(index) => ExternType::Func(self.function_type(index).clone()),
            Entity::Table(index) => ExternType::Table(self.tables[index as usize]),
            Entity::Memory(index) => ExternType::Memory(self.memories[index as usize]),
            Entity::Global(index) => ExternType::Global(self.globals[index as usize]),
            Entity::Tag(index) => ExternType::Tag(self.types[self.tags[index as usize] as usize].clone()),
        }
    }

    /// The type of an address in a memory.
    pub fn address_repr(&self, memory: u32) -> Repr {
        Repr::of_index(self.memories[memory as usize].is_64)
    }

    /// Whether other threads may have one of its memories too.
    pub fn has_shared_memory(&self) -> bool {
        self.memories.iter().any(|limits| limits.is_shared)
    }

    /// The type of an index into a table.
    pub fn index_repr(&self, table: u32) -> Repr {
        Repr::of_index(self.tables[table as usize].limits.is_64)
    }

    /// A table's size, if it can never change and is small enough for an instruction's immediate.
    pub fn fixed_table_size(&self, table: u32) -> Option<i32> {
        let limits = self.tables[table as usize].limits;
        i32::try_from(limits.min).ok().filter(|_| limits.max == Some(limits.min))
    }

    /// The name of the debug counter that an imported function stands for, if it stands for one.
    pub fn counter(&self, function: u32) -> Option<&str> {
        let found = self.counters.binary_search_by_key(&function, |counter| counter.0).ok()?;
        Some(&self.counters[found].1)
    }
}
