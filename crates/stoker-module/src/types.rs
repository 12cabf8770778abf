//! WebAssembly's types, as far as Stoker implements them.

use std::fmt;

/// The size of a page of linear memory, in bytes.
pub const PAGE_SIZE: u64 = 1 << 16;

/// How a value is held by the machine. A reference is an `I64`, and null is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Repr {
    I32,
    I64,
    F32,
    F64,
    V128,
}

impl Repr {
    /// The size in bytes.
    pub const fn size(self) -> u32 {
        match self {
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
            Self::V128 => 16,
        }
    }

    /// Whether the value belongs in a general-purpose register.
    pub const fn is_int(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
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
    /// A value of the host's.
    Extern,
    /// A function of one type: an index into the module's types, or an engine's id for the type.
    Concrete(u32),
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
    /// `funcref`.
    pub const FUNCREF: Self = Self { nullable: true, heap: HeapType::Func };
    /// `externref`.
    pub const EXTERNREF: Self = Self { nullable: true, heap: HeapType::Extern };

    /// Whether every value of this type is also one of `other`. Both must number types alike.
    pub fn is_subtype_of(self, other: Self) -> bool {
        let heap =
            self.heap == other.heap || matches!((self.heap, other.heap), (HeapType::Concrete(_), HeapType::Func));
        heap && (other.nullable || !self.nullable)
    }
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
            Self::I64 | Self::Ref(_) => Repr::I64,
            Self::F32 => Repr::F32,
            Self::F64 => Repr::F64,
            Self::V128 => Repr::V128,
        }
    }

    /// Whether every value of this type is also one of `other`. Both must number types alike.
    pub fn is_subtype_of(self, other: Self) -> bool {
        match (self, other) {
            (Self::Ref(this), Self::Ref(other)) => this.is_subtype_of(other),
            _ => self == other,
        }
    }
}

/// The type of a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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
pub struct Limits {
    /// The initial size.
    pub min: u64,
    /// The size past which it cannot grow.
    pub max: Option<u64>,
    /// Whether indices are `i64`.
    pub is_64: bool,
}

impl Limits {
    /// Whether something with these limits satisfies an import that asks for `wanted`.
    pub fn satisfy(self, wanted: Self) -> bool {
        let max = wanted.max.is_none_or(|wanted| self.max.is_some_and(|max| max <= wanted));
        self.is_64 == wanted.is_64 && self.min >= wanted.min && max
    }
}

/// The type of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableType {
    /// The type of its elements.
    pub element: RefType,
    /// Its size.
    pub limits: Limits,
}

/// The type of a global.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GlobalType {
    /// The type of its value.
    pub content: ValType,
    /// Whether it can be set.
    pub mutable: bool,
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
}

impl ExternType {
    /// Whether something of this type satisfies an import of type `wanted`. Both must number types alike.
    pub fn satisfies(&self, wanted: &Self) -> bool {
        match (self, wanted) {
            (Self::Func(this), Self::Func(wanted)) => this == wanted,
            (Self::Table(this), Self::Table(wanted)) => {
                this.element == wanted.element && this.limits.satisfy(wanted.limits)
            }
            (Self::Memory(this), Self::Memory(wanted)) => this.satisfy(*wanted),
            (Self::Global(this), Self::Global(wanted)) if this.mutable || wanted.mutable => this == wanted,
            (Self::Global(this), Self::Global(wanted)) => this.content.is_subtype_of(wanted.content),
            _ => false,
        }
    }
}

impl fmt::Display for RefType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.nullable, self.heap) {
            (true, HeapType::Func) => f.write_str("funcref"),
            (true, HeapType::Extern) => f.write_str("externref"),
            (true, HeapType::Concrete(ty)) => write!(f, "(ref null {ty})"),
            (false, HeapType::Func) => f.write_str("(ref func)"),
            (false, HeapType::Extern) => f.write_str("(ref extern)"),
            (false, HeapType::Concrete(ty)) => write!(f, "(ref {ty})"),
        }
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
        f.write_str("(func")?;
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
        self.max.map_or(Ok(()), |max| write!(f, " {max}"))
    }
}

impl fmt::Display for ExternType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Func(ty) => ty.fmt(f),
            Self::Table(ty) => write!(f, "(table {} {})", ty.limits, ty.element),
            Self::Memory(limits) => write!(f, "(memory {limits})"),
            Self::Global(GlobalType { content, mutable: true }) => write!(f, "(global (mut {content}))"),
            Self::Global(GlobalType { content, mutable: false }) => write!(f, "(global {content})"),
        }
    }
}
