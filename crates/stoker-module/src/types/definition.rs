//! The types that a module defines, and how an object of each is laid out.

use std::ops::Range;

use super::{Access, HeapType, RefType, Repr, Sign, ValType};

/// What sort of type a [`Definition`] is. Each is a bit, so that one test can rule out several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum Kind {
    /// A struct.
    Struct = 1,
    /// An array.
    Array = 2,
    /// A value of the host's. No module defines this type.
    Host = 4,
    /// A function. An object of this type is an exception, and its fields are the parameters.
    Func = 8,
}

impl Kind {
    /// Every bit that a kind may have.
    pub const MASK: u32 = 0xf;
}

/// What a field or an array's element holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    /// An integer of one or two bytes.
    Packed(u8),
    /// A whole value.
    Value(ValType),
}

/// A field, or the first element of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// What it holds.
    pub storage: Storage,
    /// Whether it can be set.
    pub mutable: bool,
    /// Its distance from the start of the object.
    pub offset: i32,
}

impl Field {
    /// The type of its value on the operand stack.
    pub fn value_type(self) -> ValType {
        match self.storage {
            Storage::Packed(_) => ValType::I32,
            Storage::Value(ty) => ty,
        }
    }

    /// Whether it may hold an object, so that the collector must read it, and a store to it needs a write barrier.
    pub fn may_hold_object(self) -> bool {
        use HeapType::{I31, NoExn, NoExtern, None};
        let ty = self.value_type();
        ty.is_traced() && !matches!(ty, ValType::Ref(RefType { heap: I31 | None | NoExtern | NoExn, .. }))
    }

    /// How the machine holds that value.
    pub fn repr(self) -> Repr {
        self.value_type().repr()
    }

    /// Its size, which is a power of two.
    pub fn bytes(self) -> u8 {
        match self.storage {
            Storage::Packed(bytes) => bytes,
            Storage::Value(ty) => ty.repr().size() as u8,
        }
    }

    /// The logarithm of its size.
    pub fn shift(self) -> u8 {
        self.bytes().ilog2() as u8
    }

    /// Its address in an object, or that of a later element of an array.
    pub fn address(self, object: usize, element: usize) -> usize {
        object + self.offset as usize + (element << self.shift())
    }

    /// How to read or write it. `sign` matters only for reading a packed one.
    pub fn access(self, sign: Sign) -> Access {
        Access { repr: self.repr(), bytes: self.bytes(), sign }
    }
}

/// One entry of the type section.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Definition {
    /// Its sort.
    pub kind: Kind,
    /// Whether it can have no subtypes.
    pub is_final: bool,
    /// The type that it extends.
    pub supertype: Option<u32>,
    /// How many types are above it.
    pub depth: u32,
    /// The types of its recursion group.
    pub group: Range<u32>,
    /// Its fields, in order of offset, so that a subtype's begin as its supertype's do.
    pub fields: Box<[Field]>,
    /// The size of an object, or of an array without its elements. It is a multiple of [`Self::ALIGNMENT`].
    pub size: u32,
}

impl Definition {
    /// The offset of an object's first field or element.
    pub const HEADER_SIZE: u32 = 8;
    /// Every object's address and size are multiples of this.
    pub const ALIGNMENT: u32 = 8;

    /// A final type that extends none and is in no group yet. Each field is given with whether it is mutable.
    pub fn new(kind: Kind, fields: impl IntoIterator<Item = (Storage, bool)>) -> Self {
        let mut end = Self::HEADER_SIZE;
        let place = |(storage, mutable)| {
            let bytes = u32::from(Field { storage, mutable, offset: 0 }.bytes());
            let offset = end.next_multiple_of(bytes.min(Self::ALIGNMENT));
            end = offset + bytes;
            Field { storage, mutable, offset: offset as i32 }
        };
        let fields = fields.into_iter().map(place).collect();
        let size = if kind == Kind::Array { Self::HEADER_SIZE } else { end.next_multiple_of(Self::ALIGNMENT) };
        Self { kind, is_final: true, supertype: None, depth: 0, group: 0..0, fields, size }
    }

    /// The type of a function with these parameters.
    pub fn func(params: &[ValType]) -> Self {
        Self::new(Kind::Func, params.iter().map(|&param| (Storage::Value(param), false)))
    }

    /// An array's element.
    pub fn element(&self) -> Field {
        self.fields[0]
    }

    /// The offsets of the fields that may hold objects. For an array, that of its first element if they may.
    pub fn traced_offsets(&self) -> impl Iterator<Item = usize> {
        self.fields.iter().filter(|field| field.may_hold_object()).map(|field| field.offset as usize)
    }

    /// Where the value at an index goes: its field, and which element that is of an array.
    pub fn place(&self, index: usize) -> (Field, usize) {
        if self.kind == Kind::Array { (self.element(), index) } else { (self.fields[index], 0) }
    }

    /// The size of an array with `len` elements, or of any other object.
    #[inline]
    pub fn size_with(&self, len: u32) -> u64 {
        let elements = if self.kind == Kind::Array { u64::from(len) << self.element().shift() } else { 0 };
        (u64::from(self.size) + elements).next_multiple_of(Self::ALIGNMENT.into())
    }
}
