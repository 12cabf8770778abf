//! One number for each type, whichever modules define it, so that a check of an exact type is one comparison.
//!
//! Two types are the same if they are at the same place in recursion groups that are alike.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use stoker_abi::layout::Lineage;
use stoker_module::{
    Definition, ExternType, Field, FuncType, GlobalType, HeapType, Kind, Module, RefType, Storage, TableType, ValType,
};

use crate::lock;
use crate::shape::Shape;

/// The id of the type of the host's values. It is zero so that [`HeapHead::NOTHING`](stoker_abi::layout::HeapHead)
/// has it.
pub(crate) const HOST_TYPE: u32 = 0;

/// What a value of the host's takes of the heap. It needs only a header, but the rest stands for the memory that it owns
/// elsewhere, which only a collection frees.
const HOST_SIZE: u32 = 64;

/// The types that an engine has met. In these, a defined type is named by its id in this registry.
#[derive(Debug)]
pub(crate) struct TypeRegistry(Mutex<Types>);

#[derive(Debug, Default)]
struct Types {
    table: Arc<TypeTable>,
    len: u32,
    /// The id of the first member of each group. In a key, a group's own members are numbered down from `u32::MAX`.
    groups: HashMap<Vec<Member>, u32>,
}

/// The registered types by id, with room for more. Stores read it without a lock, and go back to the registry for a larger
/// one when they meet an id that it has no room for.
#[derive(Debug, Default)]
pub(crate) struct TypeTable {
    types: Box<[OnceLock<Arc<Type>>]>,
    /// The address of the lineage of each, for generated code.
    pub lineages: Box<[AtomicUsize]>,
    shapes: Box<[AtomicU64]>,
}

impl TypeTable {
    #[inline]
    pub fn get(&self, id: u32) -> Option<&Type> {
        self.types.get(id as usize)?.get().map(|ty| &**ty)
    }

    /// A type that something in a store has.
    #[inline]
    pub fn met(&self, id: u32) -> &Type {
        self.get(id).expect("the store has met the type of all that is in it")
    }

    /// The shape of one that has been [met](Self::met).
    #[inline(always)]
    pub fn shape(&self, id: u32) -> Shape {
        Shape::from_bits(self.shapes[id as usize].load(Relaxed))
    }

    fn set(&self, id: usize, ty: Arc<Type>) {
        self.shapes[id].store(Shape::new(&ty.definition).to_bits(), Relaxed);
        self.lineages[id].store(ty.lineage.as_ptr() as usize, Relaxed);
        self.types[id].get_or_init(|| ty);
    }

    fn doubled(&self) -> Self {
        let room = 0..(2 * self.types.len()).max(32);
        let larger = Self {
            types: room.clone().map(|_| OnceLock::new()).collect(),
            shapes: room.clone().map(|_| AtomicU64::new(0)).collect(),
            lineages: room.map(|_| AtomicUsize::new(0)).collect(),
        };
        self.types.iter().filter_map(OnceLock::get).enumerate().for_each(|(id, ty)| larger.set(id, ty.clone()));
        larger
    }
}

type Member = (Definition, FuncType);

/// A registered type.
#[derive(Debug)]
pub(crate) struct Type {
    pub definition: Definition,
    pub signature: Arc<FuncType>,
    /// As [`Lineage`] describes.
    pub lineage: Box<[u32]>,
}

impl Type {
    fn ancestry(&self) -> &[u32] {
        &self.lineage[Lineage::id(0) as usize / 4..][..=self.definition.depth as usize]
    }

    /// Whether it is the type with this id, or below it.
    pub fn extends(&self, id: u32) -> bool {
        self.ancestry().contains(&id)
    }
}

impl Types {
    /// Returns the id of the group's first member.
    fn intern(&mut self, group: Vec<Member>) -> u32 {
        if let Some(&first) = self.groups.get(&group) {
            return first;
        }
        let (first, len) = (self.len, group.len() as u32);
        let absolute = |id: u32| if !id < len { first + !id } else { id };
        for (id, (definition, signature)) in (first..).zip(&group) {
            let (definition, signature) = renumber(definition, signature, absolute);
            let above = definition.supertype.and_then(|above| self.table.get(above)).map_or(&[][..], Type::ancestry);
            let mut lineage = [&[definition.kind as u32, definition.depth], above, &[id]].concat();
            lineage.resize(lineage.len().max(Lineage::id(Lineage::MIN_IDS) as usize / 4), u32::MAX);
            if id as usize == self.table.types.len() {
                self.table = Arc::new(self.table.doubled());
            }
            let ty = Type { definition, signature: signature.into(), lineage: lineage.into() };
            self.table.set(id as usize, Arc::new(ty));
        }
        self.len += len;
        self.groups.insert(group, first);
        first
    }
}

impl Default for TypeRegistry {
    fn default() -> Self {
        let mut types = Types::default();
        types.intern(vec![(Definition { size: HOST_SIZE, ..Definition::new(Kind::Host, []) }, FuncType::default())]);
        Self(Mutex::new(types))
    }
}

impl TypeRegistry {
    /// The id of the final type with this signature that is alone in its group.
    pub(crate) fn intern(&self, ty: &FuncType) -> u32 {
        lock(&self.0).intern(vec![(Definition::func(ty.params()), ty.clone())])
    }

    /// A table that has every type so far.
    pub(crate) fn table(&self) -> Arc<TypeTable> {
        lock(&self.0).table.clone()
    }

    /// A group can name only its own members and those before it, so one pass numbers them all.
    pub(crate) fn intern_module(&self, module: &Module) -> TypeIds {
        let (mut types, mut ids) = (lock(&self.0), Vec::with_capacity(module.types.len()));
        while let Some(Definition { group: Range { start, end }, .. }) = module.definitions.get(ids.len()) {
            let relative = |index: u32| index.checked_sub(*start).map_or_else(|| ids[index as usize], |place| !place);
            let member = |index| renumber(&module.definitions[index], &module.types[index], relative);
            let first = types.intern((*start as usize..*end as usize).map(member).collect());
            ids.extend(first..first + (end - start));
        }
        TypeIds { ids, indices: OnceLock::new() }
    }

    /// Whether something of type `found` satisfies an import of a table, a memory or a global.
    pub(crate) fn satisfies(&self, found: &ExternType, wanted: &ExternType) -> bool {
        use ExternType::{Global, Memory, Table};
        match (found, wanted) {
            (Table(found), Table(wanted)) => found.element == wanted.element && found.limits.satisfy(wanted.limits),
            (Memory(found), Memory(wanted)) => found.satisfy(*wanted),
            (Global(found), Global(wanted)) => match (found.content, wanted.content) {
                (ValType::Ref(this), ValType::Ref(other)) if !found.mutable && !wanted.mutable => {
                    (other.nullable || !this.nullable) && self.is_below(this.heap, other.heap)
                }
                _ => found == wanted,
            },
            _ => false,
        }
    }

    fn is_below(&self, this: HeapType, other: HeapType) -> bool {
        use HeapType::*;
        let types = lock(&self.0);
        // The host may have made an id up.
        let holds = |id: u32, test: &dyn Fn(&Type) -> bool| types.table.get(id).is_some_and(test);
        match (this, other) {
            _ if this.top() != other.top() => false,
            (None | NoFunc | NoExtern | NoExn, _) | (Struct | Array | I31 | Object(_), Eq) => true,
            (Object(id), Struct) => holds(id, &|ty| ty.definition.kind == Kind::Struct),
            (Object(id), Array) => holds(id, &|ty| ty.definition.kind == Kind::Array),
            (Object(id), Object(above)) | (Concrete(id), Concrete(above)) => holds(id, &|ty| ty.extends(above)),
            _ => this == other || other == other.top(),
        }
    }
}

fn renumber_reference(ty: RefType, number: impl Fn(u32) -> u32) -> RefType {
    match ty.heap {
        HeapType::Concrete(index) => RefType { heap: HeapType::Concrete(number(index)), ..ty },
        HeapType::Object(index) => RefType { heap: HeapType::Object(number(index)), ..ty },
        _ => ty,
    }
}

fn renumber_value(ty: ValType, number: impl Fn(u32) -> u32) -> ValType {
    match ty {
        ValType::Ref(ty) => ValType::Ref(renumber_reference(ty, number)),
        _ => ty,
    }
}

fn renumber_signature(ty: &FuncType, number: impl Fn(u32) -> u32) -> FuncType {
    let value = |&ty| renumber_value(ty, &number);
    FuncType::new(ty.params().iter().map(value), ty.results().iter().map(value))
}

fn renumber(definition: &Definition, signature: &FuncType, number: impl Fn(u32) -> u32) -> Member {
    let field = |&field: &Field| match field.storage {
        Storage::Value(ty) => Field { storage: Storage::Value(renumber_value(ty, &number)), ..field },
        Storage::Packed(_) => field,
    };
    let (supertype, fields) = (definition.supertype.map(&number), definition.fields.iter().map(field).collect());
    (Definition { supertype, fields, group: 0..0, ..*definition }, renumber_signature(signature, &number))
}

/// The registry's id for each of a module's types, and the way back once that is needed.
#[derive(Debug)]
pub(crate) struct TypeIds {
    ids: Vec<u32>,
    indices: OnceLock<HashMap<u32, u32>>,
}

impl TypeIds {
    /// In the order of the module's types.
    pub fn all(&self) -> &[u32] {
        &self.ids
    }

    /// The id of one of the module's types.
    #[inline]
    pub fn id(&self, index: u32) -> u32 {
        self.ids[index as usize]
    }

    /// The first of the module's types that has an id.
    pub fn index(&self, id: u32) -> Option<u32> {
        let indices = || self.ids.iter().enumerate().rev().map(|(index, &id)| (id, index as u32)).collect();
        self.indices.get_or_init(indices).get(&id).copied()
    }

    pub fn table(&self, ty: TableType) -> TableType {
        TableType::new(renumber_reference(ty.element, |index| self.id(index)), ty.limits)
    }

    pub fn global(&self, ty: GlobalType) -> GlobalType {
        GlobalType::new(renumber_value(ty.content, |index| self.id(index)), ty.mutable)
    }

    pub fn entity(&self, ty: ExternType) -> ExternType {
        let signature = |ty| renumber_signature(&ty, |index| self.id(index));
        match ty {
            ExternType::Func(ty) => ExternType::Func(signature(ty)),
            ExternType::Tag(ty) => ExternType::Tag(signature(ty)),
            ExternType::Table(ty) => ExternType::Table(self.table(ty)),
            ExternType::Global(ty) => ExternType::Global(self.global(ty)),
            other => other,
        }
    }
}
