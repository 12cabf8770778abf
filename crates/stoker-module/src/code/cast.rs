//! What a cast has to test. Every test takes constant time.

use wasmparser::{self as wp, WasmModuleResources};

use crate::{HeapType, Kind, Module};

/// The type that `ref.test`, `ref.cast` or `br_on_cast` asks about.
#[derive(Clone, Copy, Debug)]
pub struct Cast {
    /// Whether null passes.
    pub nullable: bool,
    /// Whether the operand's own type lets it be null.
    pub may_be_null: bool,
    /// Whether it lets it be an `i31`.
    pub may_be_i31: bool,
    heap: wp::HeapType,
}

/// Which references other than null pass a cast.
#[derive(Clone, Copy, Debug)]
pub enum Test {
    /// All.
    Always,
    /// None.
    Never,
    /// Only an `i31`.
    I31,
    /// An object whose type has none of the `excluded` [`Kind`]s, and perhaps an `i31`.
    Kinds {
        /// A mask of kinds.
        excluded: u32,
        /// Whether an `i31` passes.
        i31: bool,
    },
    /// A function or an object of a defined type, or of one below it.
    Type(TypeTest),
}

/// How to tell whether a function or an object has one of a module's types.
#[derive(Clone, Copy, Debug)]
pub struct TypeTest {
    /// Whether the reference is to a function, and so cannot be an `i31`.
    pub is_func: bool,
    /// The index of the wanted type.
    pub ty: u32,
    /// How many types are above the wanted one. A final type has no subtypes, and needs no more than the ids.
    pub depth: Option<u32>,
}

impl Cast {
    pub(crate) fn new(heap: wp::HeapType, nullable: bool) -> Self {
        Self { nullable, may_be_null: true, may_be_i31: true, heap }
    }

    /// Notes the type that validation has found for the operand.
    pub(crate) fn narrow(&mut self, operand: wp::RefType) {
        use wp::AbstractHeapType::{Any, Eq, Extern, I31};
        self.may_be_null = operand.is_nullable();
        self.may_be_i31 = matches!(operand.heap_type(), wp::HeapType::Abstract { ty: Any | Eq | Extern | I31, .. });
    }

    /// Whether a null may come, and passes.
    pub fn passes_null(self) -> bool {
        self.nullable && self.may_be_null
    }

    /// What to test, given that the cast has been validated in `module`.
    pub fn test(self, module: &Module) -> Test {
        use wp::AbstractHeapType::*;
        let other_than = |kinds: u32| !kinds & Kind::MASK;
        match self.heap {
            wp::HeapType::Abstract { ty, .. } => match ty {
                Any | Func | Extern | Exn | Cont => Test::Always,
                None | NoFunc | NoExtern | NoExn | NoCont => Test::Never,
                I31 => Test::I31,
                Eq => Test::Kinds { excluded: other_than(Kind::Struct as u32 | Kind::Array as u32), i31: true },
                Struct => Test::Kinds { excluded: other_than(Kind::Struct as u32), i31: false },
                Array => Test::Kinds { excluded: other_than(Kind::Array as u32), i31: false },
            },
            wp::HeapType::Concrete(index) | wp::HeapType::Exact(index) => {
                Test::Type(module.type_test(index.as_module_index().expect("the index is as it was read")))
            }
        }
    }

    /// Whether an object of one of the module's types passes, if it has such a type.
    pub fn admits(self, module: &Module, ty: u32) -> Option<bool> {
        module.is_subtype(concrete(ty), self.heap)
    }

    /// Whether the references that it is given may be objects, as functions never are.
    pub fn sees_objects(self, module: &Module) -> bool {
        matches!(self.test(module), Test::I31 | Test::Kinds { .. } | Test::Type(TypeTest { is_func: false, .. }))
    }
}

fn concrete(ty: u32) -> wp::HeapType {
    wp::HeapType::Concrete(wp::UnpackedIndex::Module(ty))
}

impl Module {
    /// The validator knows which of the module's types are the same.
    fn is_subtype(&self, lower: wp::HeapType, upper: wp::HeapType) -> Option<bool> {
        let resources = self.resources.as_ref()?;
        let canonical = |mut heap| {
            resources.check_heap_type(&mut heap, 0).ok()?;
            wp::RefType::new(false, heap).map(wp::ValType::Ref)
        };
        Some(resources.is_subtype(canonical(lower)?, canonical(upper)?))
    }

    /// Whether a table's own type promises that each function in it may be called as `ty`.
    #[inline]
    pub fn table_holds_only(&self, table: u32, ty: u32) -> bool {
        matches!(self.tables[table as usize].element.heap, HeapType::Concrete(held)
            if self.is_subtype(concrete(held), concrete(ty)) == Some(true))
    }

    /// The test for one of the module's types.
    #[inline]
    pub fn type_test(&self, ty: u32) -> TypeTest {
        let definition = &self.definitions[ty as usize];
        let is_func = definition.kind == Kind::Func;
        TypeTest { is_func, ty, depth: (!definition.is_final).then_some(definition.depth) }
    }
}
