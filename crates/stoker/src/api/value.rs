//! Values whose type is known only at run time.

use std::convert::identity;

use stoker_runtime::Bits;

use super::store::StoreId;
use crate::{AnyRef, Error, ExnRef, ExternRef, Func, HeapType, Result, ValType};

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
    AnyRef(Option<AnyRef>),
    ExnRef(Option<ExnRef>),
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
            ValType::Ref(ty) => match ty.heap.top() {
                HeapType::Extern => Self::ExternRef(None),
                HeapType::Any => Self::AnyRef(None),
                HeapType::Exn => Self::ExnRef(None),
                _ => Self::FuncRef(None),
            },
        })
    }

    pub(crate) fn from_bits(store: StoreId, ty: ValType, bits: Bits) -> Self {
        match ty {
            ValType::I32 => Self::I32(bits as i32),
            ValType::I64 => Self::I64(bits as i64),
            ValType::F32 => Self::F32(bits as u32),
            ValType::F64 => Self::F64(bits as u64),
            ValType::V128 => Self::V128(bits),
            ValType::Ref(ty) => match ty.heap.top() {
                HeapType::Extern => Self::ExternRef(ExternRef::from_bits(store, bits)),
                HeapType::Any => Self::AnyRef(AnyRef::from_bits(store, bits)),
                HeapType::Exn => Self::ExnRef(ExnRef::from_bits(store, bits)),
                _ => Self::FuncRef(Func::from_bits(store, bits)),
            },
        }
    }

    /// The runtime goes on to check that a reference is null only if it may be, and that it has the right type.
    pub(crate) fn to_bits(self, store: StoreId, ty: ValType) -> Result<Bits> {
        let is_under = |top| matches!(ty, ValType::Ref(ty) if ty.heap.top() == top);
        Ok(match (self, ty) {
            (Self::I32(value), ValType::I32) => value.cast_unsigned().into(),
            (Self::I64(value), ValType::I64) => value.cast_unsigned().into(),
            (Self::F32(bits), ValType::F32) => bits.into(),
            (Self::F64(bits), ValType::F64) => bits.into(),
            (Self::V128(bits), ValType::V128) => bits,
            (Self::ExternRef(value), _) if is_under(HeapType::Extern) => value.map_or(0, |value| value.bits(store)),
            (Self::AnyRef(value), _) if is_under(HeapType::Any) => value.map_or(0, |value| value.bits(store)),
            (Self::ExnRef(value), _) if is_under(HeapType::Exn) => value.map_or(0, |value| value.bits(store)),
            (Self::FuncRef(func), _) if is_under(HeapType::Func) => func.map_or(0, |func| func.bits(store)),
            _ => return Err(Error::usage(format!("expected a value of type {ty}, found {self:?}"))),
        })
    }
}

/// Each row is a variant, the name of its accessor, the type in Rust, and the conversions to that type and back.
macro_rules! conversions {
    ($($variant:ident $get:ident $rust:ty, $open:expr, $wrap:expr;)*) => {
        impl Val {$(
            #[doc = concat!("The value, if this is a [`Val::", stringify!($variant), "`].")]
            pub fn $get(self) -> Option<$rust> {
                if let Self::$variant(value) = self { Some($open(value)) } else { None }
            }
        )*}

        $(impl From<$rust> for Val {
            fn from(value: $rust) -> Self {
                Self::$variant($wrap(value))
            }
        })*
    };
}

conversions! {
    I32 i32 i32, identity, identity;
    I64 i64 i64, identity, identity;
    F32 f32 f32, f32::from_bits, f32::to_bits;
    F64 f64 f64, f64::from_bits, f64::to_bits;
    V128 v128 u128, identity, identity;
    FuncRef funcref Option<Func>, identity, identity;
    ExternRef externref Option<ExternRef>, identity, identity;
    AnyRef anyref Option<AnyRef>, identity, identity;
    ExnRef exnref Option<ExnRef>, identity, identity;
}
