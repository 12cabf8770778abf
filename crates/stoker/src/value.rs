//! Values whose type is known only at run time.

use std::any::Any;

use stoker_runtime::{Bits, FuncId};

use crate::store::{StoreId, Stored};
use crate::{AsContext, Error, Func, HeapType, Result, ValType};

/// A WebAssembly value. Floats are kept as bits, so that no NaN is changed on the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Val {
    I32(i32),
    I64(i64),
    F32(u32),
    F64(u64),
    V128(u128),
    FuncRef(Option<Func>),
    ExternRef(Option<ExternRef>),
}

impl Val {
    /// Zero or null, unless the type has neither.
    pub fn default_for(ty: ValType) -> Option<Self> {
        Some(match ty {
            ValType::I32 => Self::I32(0),
            ValType::I64 => Self::I64(0),
            ValType::F32 => Self::F32(0),
            ValType::F64 => Self::F64(0),
            ValType::V128 => Self::V128(0),
            ValType::Ref(ty) if !ty.nullable => return None,
            ValType::Ref(ty) if ty.heap == HeapType::Extern => Self::ExternRef(None),
            ValType::Ref(_) => Self::FuncRef(None),
        })
    }

    pub(crate) fn from_bits(store: StoreId, ty: ValType, bits: Bits) -> Self {
        let id = (bits as u32).checked_sub(1);
        match ty {
            ValType::I32 => Self::I32(bits as i32),
            ValType::I64 => Self::I64(bits as i64),
            ValType::F32 => Self::F32(bits as u32),
            ValType::F64 => Self::F64(bits as u64),
            ValType::V128 => Self::V128(bits),
            ValType::Ref(ty) if ty.heap == HeapType::Extern => Self::ExternRef(id.map(|id| ExternRef(store.tag(id)))),
            ValType::Ref(_) => Self::FuncRef(id.map(|id| Func(store.tag(FuncId(id))))),
        }
    }

    /// The runtime goes on to check that a reference is null only if it may be, and that a function has the right type.
    pub(crate) fn to_bits(self, store: StoreId, ty: ValType) -> Result<Bits> {
        let reference = |id: Option<u32>| id.map_or(0, |id| Bits::from(id) + 1);
        Ok(match (self, ty) {
            (Self::I32(value), ValType::I32) => value.cast_unsigned().into(),
            (Self::I64(value), ValType::I64) => value.cast_unsigned().into(),
            (Self::F32(bits), ValType::F32) => bits.into(),
            (Self::F64(bits), ValType::F64) => bits.into(),
            (Self::V128(bits), ValType::V128) => bits,
            (Self::ExternRef(value), ValType::Ref(ty)) if ty.heap == HeapType::Extern => {
                reference(value.map(|value| value.0.of(store)))
            }
            (Self::FuncRef(func), ValType::Ref(ty)) if ty.heap != HeapType::Extern => {
                reference(func.map(|func| func.0.of(store).0))
            }
            _ => return Err(Error::usage(format!("expected a value of type {ty}, found {self:?}"))),
        })
    }
}

impl From<i32> for Val {
    fn from(value: i32) -> Self {
        Self::I32(value)
    }
}

impl From<i64> for Val {
    fn from(value: i64) -> Self {
        Self::I64(value)
    }
}

impl From<f32> for Val {
    fn from(value: f32) -> Self {
        Self::F32(value.to_bits())
    }
}

impl From<f64> for Val {
    fn from(value: f64) -> Self {
        Self::F64(value.to_bits())
    }
}

/// A value of the host's that a guest can hold and pass back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ExternRef(Stored<u32>);

impl ExternRef {
    /// Moves a value into a store, which keeps it until it is dropped.
    pub fn new(store: &mut impl AsContext, value: impl Any + Send + Sync) -> Self {
        let common = &mut store.parts_mut().1.common;
        common.extern_values.push(Box::new(value));
        Self(common.id.tag(common.extern_values.len() as u32 - 1))
    }

    /// The value.
    pub fn data(self, store: &impl AsContext) -> &(dyn Any + Send + Sync) {
        let common = &store.parts().1.common;
        &*common.extern_values[self.0.of(common.id) as usize]
    }
}
