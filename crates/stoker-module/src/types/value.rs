//! The types of values, functions, tables, memories and globals.

use std::fmt;

/// The size of a page of linear memory, in bytes.
pub const PAGE_SIZE: u64 = 1 << 16;

/// How a value is held by the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Repr {
    I32,
    I64,
    F32,
    F64,
    V128,
    /// A word: zero for null, an odd 32-bit number for an `i31`, or the address of a function's record or of an object.
    Ref,
}

impl Repr {
    /// The size in bytes.
    pub const fn size(self) -> u32 {
        match self {
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 | Self::Ref => 8,
            Self::V128 => 16,
        }
    }

    /// Whether the value belongs in a general-purpose register.
    pub const fn is_int(self) -> bool {
        matches!(self, Self::I32 | Self::I64 | Self::Ref)
    }

    /// The type of an index into a memory or a table.
    pub const fn of_index(is_64: bool) -> Self {
        if is_64 { Self::I64 } else { Self::I32 }
    }
}

/// What a reference points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HeapType {
    /// Any function.
    Func,
    /// A value of the host's, or a guest's object that has been made external.
    Extern,
    /// A function of one type: an index into the module's types, or an engine's id for the type.
    Concrete(u32),
    /// A struct or an array of one type, numbered likewise.
    Object(u32),
    /// Any object or `i31`, or a value of the host's that has been made internal.
    Any,
    /// Any struct, array or `i31`.
    Eq,
    /// Any struct.
    Struct,
    /// Any array.
    Array,
    /// An integer of 31 bits.
    I31,
    /// An exception.
    Exn,
    /// Nothing: the type below every other under [`Any`](Self::Any).
    None,
    /// The same under [`Func`](Self::Func).
    NoFunc,
    /// The same under [`Extern`](Self::Extern).
    NoExtern,
    /// The same under [`Exn`](Self::Exn).
    NoExn,
}

impl HeapType {
    /// The type above all that this one is related to: `Func`, `Extern`, `Any` or `Exn`.
    pub const fn top(self) -> Self {
        match self {
            Self::Func | Self::Concrete(_) | Self::NoFunc => Self::Func,
            Self::Extern | Self::NoExtern => Self::Extern,
            Self::Exn | Self::NoExn => Self::Exn,
            Self::Any | Self::Eq | Self::Struct | Self::Array | Self::I31 | Self::Object(_) | Self::None => Self::Any,
        }
    }
}

/// The type of a reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RefType {
    /// Whether it may be null.
    pub nullable: bool,
    /// What it points to.
    pub heap: HeapType,
}

impl RefType {
    /// The type of references to `heap`.
    pub const fn new(nullable: bool, heap: HeapType) -> Self {
        Self { nullable, heap }
    }

    /// `funcref`.
    pub const FUNCREF: Self = Self { nullable: true, heap: HeapType::Func };
    /// `externref`.
    pub const EXTERNREF: Self = Self { nullable: true, heap: HeapType::Extern };
    /// `anyref`.
    pub const ANYREF: Self = Self { nullable: true, heap: HeapType::Any };
    /// `exnref`.
    pub const EXNREF: Self = Self { nullable: true, heap: HeapType::Exn };
}

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum ValType {
    I32,
    I64,
    F32,
    F64,
    V128,
    Ref(RefType),
}

impl ValType {
    /// How the machine holds a value of this type.
    #[doc(hidden)]
    pub const fn repr(self) -> Repr {
        match self {
            Self::I32 => Repr::I32,
            Self::I64 => Repr::I64,
            Self::Ref(_) => Repr::Ref,
            Self::F32 => Repr::F32,
            Self::F64 => Repr::F64,
            Self::V128 => Repr::V128,
        }
    }

    /// Whether a value of this type may be an object, which the collector must know of.
    #[doc(hidden)]
    pub const fn is_traced(self) -> bool {
        matches!(self, Self::Ref(ty) if !matches!(ty.heap.top(), HeapType::Func))
    }
}

/// The type of a function.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FuncType {
    types: Box<[ValType]>,
    params: usize,
}

impl FuncType {
    /// The type that takes `params` and gives `results`.
    pub fn new(params: impl IntoIterator<Item = ValType>, results: impl IntoIterator<Item = ValType>) -> Self {
        let mut types: Vec<ValType> = params.into_iter().collect();
        let params = types.len();
        types.extend(results);
        Self { types: types.into(), params }
    }

    /// The parameters' types.
    pub fn params(&self) -> &[ValType] {
        &self.types[..self.params]
    }

    /// The results' types.
    pub fn results(&self) -> &[ValType] {
        &self.types[self.params..]
    }
}

/// The size of a memory in pages, or of a table in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The initial size.
    pub min: u64,
    /// The size past which it cannot grow.
    pub max: Option<u64>,
    /// Whether indices are `i64`.
    pub is_64: bool,
    /// Whether threads may share it. Only a memory that has a maximum can be shared.
    pub is_shared: bool,
}

impl Limits {
    /// The limits of something whose indices are `i32`.
    pub const fn new(min: u64, max: Option<u64>) -> Self {
        Self { min, max, is_64: false, is_shared: false }
    }

    /// The limits of something whose indices are `i64`.
    pub const fn new_64(min: u64, max: Option<u64>) -> Self {
        Self { min, max, is_64: true, is_shared: false }
    }

    /// The same, for a memory that threads share.
    pub const fn shared(self) -> Self {
        Self { is_shared: true, ..self }
    }

    /// The same, with another initial size.
    pub const fn with_min(self, min: u64) -> Self {
        Self { min, ..self }
    }

    /// Whether something with these limits satisfies an import that asks for `wanted`.
    pub fn satisfy(self, wanted: Self) -> bool {
        let max = wanted.max.is_none_or(|wanted| self.max.is_some_and(|max| max <= wanted));
        self.is_64 == wanted.is_64 && self.is_shared == wanted.is_shared && self.min >= wanted.min && max
    }
}

/// The type of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableType {
    /// The type of its elements.
    pub element: RefType,
    /// Its size.
    pub limits: Limits,
}

impl TableType {
    /// The type of a table of `element`s.
    pub const fn new(element: RefType, limits: Limits) -> Self {
        Self { element, limits }
    }
}

/// The type of a global.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GlobalType {
    /// The type of its value.
    pub content: ValType,
    /// Whether it can be set.
    pub mutable: bool,
}

impl GlobalType {
    /// The type of a global that holds a `content`.
    pub const fn new(content: ValType, mutable: bool) -> Self {
        Self { content, mutable }
    }
}

/// The type of something that is imported or exported.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum ExternType {
    Func(FuncType),
    Table(TableType),
    Memory(Limits),
    Global(GlobalType),
    /// A tag, whose parameters are what its exceptions carry.
    Tag(FuncType),
}

impl fmt::Display for RefType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (heap, nullable) = match self.heap {
            HeapType::Concrete(ty) | HeapType::Object(ty) => {
                return write!(f, "(ref {}{ty})", if self.nullable { "null " } else { "" });
            }
            HeapType::Func => ("func", "funcref"),
            HeapType::Extern => ("extern", "externref"),
            HeapType::Any => ("any", "anyref"),
            HeapType::Eq => ("eq", "eqref"),
            HeapType::Struct => ("struct", "structref"),
            HeapType::Array => ("array", "arrayref"),
            HeapType::I31 => ("i31", "i31ref"),
            HeapType::Exn => ("exn", "exnref"),
            HeapType::None => ("none", "nullref"),
            HeapType::NoFunc => ("nofunc", "nullfuncref"),
            HeapType::NoExtern => ("noextern", "nullexternref"),
            HeapType::NoExn => ("noexn", "nullexnref"),
        };
        if self.nullable { f.write_str(nullable) } else { write!(f, "(ref {heap})") }
    }
}

impl fmt::Display for ValType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::V128 => "v128",
            Self::Ref(ty) => return ty.fmt(f),
        })
    }
}

impl fmt::Display for FuncType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write("func", f)
    }
}

impl FuncType {
    fn write(&self, what: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({what}")?;
        for (keyword, types) in [("param", self.params()), ("result", self.results())] {
            if !types.is_empty() {
                write!(f, " ({keyword}")?;
                types.iter().try_for_each(|ty| write!(f, " {ty}"))?;
                f.write_str(")")?;
            }
        }
        f.write_str(")")
    }
}

impl fmt::Display for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_64 { "i64 " } else { "" }, self.min)?;
        self.max.map_or(Ok(()), |max| write!(f, " {max}"))?;
        f.write_str(if self.is_shared { " shared" } else { "" })
    }
}

impl fmt::Display for ExternType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Func(ty) => ty.fmt(f),
            Self::Tag(ty) => ty.write("tag", f),
            Self::Table(ty) => write!(f, "(table {} {})", ty.limits, ty.element),
            Self::Memory(limits) => write!(f, "(memory {limits})"),
            Self::Global(GlobalType { content, mutable: true }) => write!(f, "(global (mut {content}))"),
            Self::Global(GlobalType { content, mutable: false }) => write!(f, "(global {content})"),
        }
    }
}

/// A value of type `repr` that takes `bytes` bytes in memory, and how a narrow load widens it.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Access {
    pub repr: Repr,
    pub bytes: u8,
    pub sign: Sign,
}

/// How an integer's top bit is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Sign {
    Signed,
    Unsigned,
}
