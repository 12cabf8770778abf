//! Memories, tables and globals, and the sum of all that can be imported.

use std::ops::Range;

use stoker_runtime::{self as runtime, GlobalId, MemoryId, TableId};

use super::context::Parts;
use super::store::{StoreId, Stored};
use crate::{
    AsContext, Error, ExternType, Func, GlobalType, Limits, Result, SharedMemory, SharedMemoryHandle, TableType, Tag,
    Val, ValType,
};

macro_rules! externs {
    ($($kind:ident $into:ident,)*) => {
        /// Something that can be imported or exported.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs)]
        #[non_exhaustive]
        pub enum Extern {
            $($kind($kind),)*
            SharedMemory(SharedMemoryHandle),
        }

        impl Extern {
            $(
                #[doc = concat!("The [`", stringify!($kind), "`], if this is one.")]
                pub fn $into(self) -> Option<$kind> {
                    if let Self::$kind(item) = self { Some(item) } else { None }
                }
            )*

            pub(crate) fn from_runtime(store: StoreId, item: runtime::Extern) -> Self {
                match item {
                    $(runtime::Extern::$kind(id) => Self::$kind($kind(store.tag(id))),)*
                    runtime::Extern::SharedMemory(id) => Self::SharedMemory(SharedMemoryHandle(store.tag(id))),
                }
            }

            pub(crate) fn to_runtime(self, store: StoreId) -> runtime::Extern {
                match self {
                    $(Self::$kind(item) => runtime::Extern::$kind(item.0.of(store)),)*
                    Self::SharedMemory(item) => runtime::Extern::SharedMemory(item.0.of(store)),
                }
            }
        }

        $(impl From<$kind> for Extern {
            fn from(item: $kind) -> Self {
                Self::$kind(item)
            }
        })*
    };
}

externs! {
    Func into_func,
    Table into_table,
    Memory into_memory,
    Global into_global,
    Tag into_tag,
}

impl Extern {
    /// The [`SharedMemory`], if this is one.
    pub fn into_shared_memory(self, store: &impl AsContext) -> Option<SharedMemory> {
        let Self::SharedMemory(handle) = self else { return None };
        Some(SharedMemory::from_handle(store, handle).revealed())
    }

    /// Its type. That of a memory or a table has its present size as the minimum.
    pub fn ty(self, store: &impl AsContext) -> ExternType {
        let (core, state) = store.parts();
        core.extern_type(self.to_runtime(state.common.id))
    }
}

/// A linear memory that one store has to itself. One that threads share is a [`SharedMemory`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Memory(Stored<MemoryId>);

impl Memory {
    /// A memory whose limits are in pages of 64 KiB.
    pub fn new(store: &mut impl AsContext, limits: Limits) -> Result<Self> {
        let (core, state) = store.parts_mut();
        Ok(Self(state.common.id.tag(core.new_memory(limits)?)))
    }

    /// Its limits, with its present size as the minimum.
    pub fn ty(self, store: &impl AsContext) -> Limits {
        let (core, state) = store.parts();
        core.memory_type(self.0.of(state.common.id))
    }

    /// Its contents.
    pub fn data(self, store: &impl AsContext) -> &[u8] {
        let (core, state) = store.parts();
        core.memory(self.0.of(state.common.id))
    }

    /// Its contents.
    pub fn data_mut(self, store: &mut impl AsContext) -> &mut [u8] {
        self.data_and_store_mut(store).0
    }

    /// Its contents and the embedder's data, at once.
    pub fn data_and_store_mut<C: AsContext>(self, store: &mut C) -> (&mut [u8], &mut C::Data) {
        let (core, state) = store.parts_mut();
        (core.memory_mut(self.0.of(state.common.id)), state.data_mut())
    }

    /// Its size, in pages of 64 KiB.
    pub fn size(self, store: &impl AsContext) -> u64 {
        self.ty(store).min
    }

    /// Fills `buffer` from an offset, unless that passes the memory's end.
    pub fn read(self, store: &impl AsContext, offset: usize, buffer: &mut [u8]) -> Result<()> {
        let data = self.data(store);
        buffer.copy_from_slice(&data[within(data.len(), offset, buffer.len())?]);
        Ok(())
    }

    /// Copies `bytes` to an offset, unless that passes the memory's end.
    pub fn write(self, store: &mut impl AsContext, offset: usize, bytes: &[u8]) -> Result<()> {
        let data = self.data_mut(store);
        let range = within(data.len(), offset, bytes.len())?;
        data[range].copy_from_slice(bytes);
        Ok(())
    }

    /// Adds pages, and returns how many it had.
    pub fn grow(self, store: &mut impl AsContext, pages: u64) -> Result<u64> {
        let (core, state) = store.parts_mut();
        Ok(core.grow_memory(self.0.of(state.common.id), pages)?)
    }
}

fn within(size: usize, offset: usize, len: usize) -> Result<Range<usize>> {
    let end = offset.checked_add(len).filter(|&end| end <= size);
    end.map(|end| offset..end).ok_or_else(|| outside(size, offset, len))
}

pub(super) fn outside(size: usize, offset: usize, len: usize) -> Error {
    Error::usage(format!("{len} bytes at {offset:#x} are outside a memory of {size} bytes"))
}

/// A table of references.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Table(Stored<TableId>);

impl Table {
    /// A table whose every element is `fill`.
    pub fn new(store: &mut impl AsContext, ty: TableType, fill: Val) -> Result<Self> {
        let (core, state) = store.parts_mut();
        let fill = fill.to_bits(state.common.id, ValType::Ref(ty.element))?;
        Ok(Self(state.common.id.tag(core.new_table(ty, fill)?)))
    }

    /// Its type, with its present size as the minimum.
    pub fn ty(self, store: &impl AsContext) -> TableType {
        let (core, state) = store.parts();
        core.table_type(self.0.of(state.common.id))
    }

    /// How many elements it has.
    pub fn size(self, store: &impl AsContext) -> u64 {
        self.ty(store).limits.min
    }

    /// An element, unless the index is out of bounds.
    pub fn get(self, store: &mut impl AsContext, index: u64) -> Option<Val> {
        let ty = ValType::Ref(self.ty(store).element);
        let (core, state) = store.parts_mut();
        Some(Val::from_bits(state.common.id, ty, core.table_get(self.0.of(state.common.id), index)?))
    }

    /// Sets an element.
    pub fn set(self, store: &mut impl AsContext, index: u64, value: Val) -> Result<()> {
        let (ty, size) = (ValType::Ref(self.ty(store).element), self.size(store));
        if index >= size {
            return Err(Error::usage(format!("the index {index} is outside a table of {size} elements")));
        }
        let (core, state) = store.parts_mut();
        Ok(core.table_set(self.0.of(state.common.id), index, value.to_bits(state.common.id, ty)?)?)
    }

    /// Adds elements, and returns how many it had.
    pub fn grow(self, store: &mut impl AsContext, elements: u64, fill: Val) -> Result<u64> {
        let ty = ValType::Ref(self.ty(store).element);
        let (core, state) = store.parts_mut();
        Ok(core.grow_table(self.0.of(state.common.id), elements, fill.to_bits(state.common.id, ty)?)?)
    }
}

/// A global variable or constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Global(Stored<GlobalId>);

impl Global {
    /// A global that starts as `value`.
    pub fn new(store: &mut impl AsContext, ty: GlobalType, value: Val) -> Result<Self> {
        let (core, state) = store.parts_mut();
        Ok(Self(state.common.id.tag(core.new_global(ty, value.to_bits(state.common.id, ty.content)?)?)))
    }

    /// Its type.
    pub fn ty(self, store: &impl AsContext) -> GlobalType {
        let (core, state) = store.parts();
        core.global_type(self.0.of(state.common.id))
    }

    /// Its value.
    pub fn get(self, store: &mut impl AsContext) -> Val {
        let ty = self.ty(store).content;
        let (core, state) = store.parts_mut();
        Val::from_bits(state.common.id, ty, core.global_get(self.0.of(state.common.id)))
    }

    /// Sets it, if it is mutable.
    pub fn set(self, store: &mut impl AsContext, value: Val) -> Result<()> {
        let ty = self.ty(store).content;
        let (core, state) = store.parts_mut();
        Ok(core.global_set(self.0.of(state.common.id), value.to_bits(state.common.id, ty)?)?)
    }
}
