//! How a store names what it holds.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Index, IndexMut};

use crate::Bits;

macro_rules! ids {
    ($($name:ident $what:literal,)*) => {$(
        #[doc = concat!("Names ", $what, " in one store.")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name(pub(crate) u32);

        impl From<usize> for $name {
            #[inline]
            fn from(index: usize) -> Self {
                Self(index as u32)
            }
        }

        impl From<$name> for usize {
            #[inline]
            fn from(id: $name) -> Self {
                id.0 as usize
            }
        }
    )*};
}

ids! {
    InstanceId "an instance",
    FuncId "a function",
    MemoryId "a memory",
    TableId "a table",
    GlobalId "a global",
    TagId "a tag",
}

impl FuncId {
    /// The function that a reference is to, unless it is null.
    pub fn from_bits(bits: Bits) -> Option<Self> {
        (bits as u32).checked_sub(1).map(Self)
    }

    /// A reference to the function.
    pub fn to_bits(self) -> Bits {
        Bits::from(self.0) + 1
    }
}

/// Something that can be imported or exported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Extern {
    Func(FuncId),
    Table(TableId),
    Memory(MemoryId),
    SharedMemory(MemoryId),
    Global(GlobalId),
    Tag(TagId),
}

/// A vector that is indexed by one kind of id.
pub(crate) struct Arena<I, T>(Vec<T>, PhantomData<I>);

impl<I, T> Default for Arena<I, T> {
    fn default() -> Self {
        Self(Vec::new(), PhantomData)
    }
}

impl<I: From<usize> + Into<usize>, T> Arena<I, T> {
    pub fn add(&mut self, item: T) -> I {
        self.0.push(item);
        (self.0.len() - 1).into()
    }

    /// Both items, unless they are the same.
    pub fn pair_mut(&mut self, a: I, b: I) -> Option<[&mut T; 2]> {
        self.0.get_disjoint_mut([a.into(), b.into()]).ok()
    }
}

impl<I: Into<usize>, T> Index<I> for Arena<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.0[id.into()]
    }
}

impl<I: Into<usize>, T> IndexMut<I> for Arena<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.0[id.into()]
    }
}

impl<I, T> Deref for Arena<I, T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<I, T> DerefMut for Arena<I, T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}
