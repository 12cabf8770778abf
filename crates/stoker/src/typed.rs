//! Functions whose types are known to Rust.

use std::fmt;
use std::marker::PhantomData;

use stoker_runtime::{Bits, HostFunc};

use crate::func::host_func;
use crate::{AsContext, Caller, Error, Func, FuncType, Result, ValType};

/// The longest tuple.
const MAX_VALUES: usize = 16;

/// A Rust number that is a WebAssembly value: `i32`, `u32`, `i64`, `u64`, `f32`, `f64`, or `u128` for a vector.
pub trait WasmTy: Copy + 'static {
    #[doc(hidden)]
    const TYPE: ValType;
    #[doc(hidden)]
    fn from_wasm(bits: Bits) -> Self;
    #[doc(hidden)]
    fn to_wasm(self) -> Bits;
}

macro_rules! numbers {
    ($($rust:ty = $wasm:ident, $from:expr, $to:expr;)*) => {$(
        impl WasmTy for $rust {
            const TYPE: ValType = ValType::$wasm;

            #[inline]
            fn from_wasm(bits: Bits) -> Self {
                $from(bits as _)
            }

            #[inline]
            fn to_wasm(self) -> Bits {
                $to(self).into()
            }
        }
    )*};
}

numbers! {
    i32 = I32, u32::cast_signed, i32::cast_unsigned;
    u32 = I32, u32::from_le, u32::to_le;
    i64 = I64, u64::cast_signed, i64::cast_unsigned;
    u64 = I64, u64::from_le, u64::to_le;
    f32 = F32, f32::from_bits, f32::to_bits;
    f64 = F64, f64::from_bits, f64::to_bits;
    u128 = V128, u128::from_le, u128::to_le;
}

/// Parameters or results: one [`WasmTy`], or a tuple of up to 16.
pub trait WasmList: Sized {
    #[doc(hidden)]
    const TYPES: &[ValType];
    #[doc(hidden)]
    fn read(values: &[Bits]) -> Self;
    #[doc(hidden)]
    fn write(self, values: &mut [Bits]);
}

impl<A: WasmTy> WasmList for A {
    const TYPES: &[ValType] = &[A::TYPE];

    fn read(values: &[Bits]) -> Self {
        A::from_wasm(values[0])
    }

    fn write(self, values: &mut [Bits]) {
        values[0] = self.to_wasm();
    }
}

/// What a wrapped host function may return: a [`WasmList`], or a [`Result`] of one.
pub trait WasmResults {
    #[doc(hidden)]
    type List: WasmList;
    #[doc(hidden)]
    fn into_result(self) -> Result<Self::List>;
}

impl<L: WasmList> WasmResults for L {
    type List = L;

    fn into_result(self) -> Result<L> {
        Ok(self)
    }
}

impl<L: WasmList> WasmResults for Result<L> {
    type List = L;

    fn into_result(self) -> Self {
        self
    }
}

/// A closure that can be a host function in stores whose data is a `T`. `Signature` is inferred.
pub trait IntoFunc<T, Signature> {
    #[doc(hidden)]
    fn into_host_func(self) -> HostFunc;
}

fn func_type<Params: WasmList, Results: WasmList>() -> FuncType {
    FuncType::new(Params::TYPES.iter().copied(), Results::TYPES.iter().copied())
}

macro_rules! tuples {
    () => { tuples!(@one); };
    ($first:ident $($rest:ident)*) => { tuples!(@one $first $($rest)*); tuples!($($rest)*); };
    (@one $($A:ident)*) => {
        #[allow(non_snake_case, unused, clippy::unused_unit)]
        impl<$($A: WasmTy),*> WasmList for ($($A,)*) {
            const TYPES: &[ValType] = &[$($A::TYPE),*];

            #[inline]
            fn read(values: &[Bits]) -> Self {
                let mut values = values[..Self::TYPES.len()].iter().copied();
                ($($A::from_wasm(values.next().unwrap_or_default()),)*)
            }

            #[inline]
            fn write(self, values: &mut [Bits]) {
                let ($($A,)*) = self;
                values[..Self::TYPES.len()].copy_from_slice(&[$($A.to_wasm()),*]);
            }
        }

        #[allow(non_snake_case)]
        impl<T: 'static, F, R: WasmResults, $($A: WasmTy),*> IntoFunc<T, fn(Caller<'_, T>, $($A),*) -> R> for F
        where
            F: Fn(Caller<'_, T>, $($A),*) -> R + Send + Sync + 'static,
        {
            fn into_host_func(self) -> HostFunc {
                host_func(func_type::<($($A,)*), R::List>(), move |caller: Caller<'_, T>, values| {
                    let ($($A,)*) = WasmList::read(values);
                    self(caller, $($A),*).into_result().map(|results| results.write(values))
                })
            }
        }

        #[allow(non_snake_case)]
        impl<T: 'static, F, R: WasmResults, $($A: WasmTy),*> IntoFunc<T, (($($A,)*), R)> for F
        where
            F: Fn($($A),*) -> R + Send + Sync + 'static,
        {
            fn into_host_func(self) -> HostFunc {
                let ignoring_caller = move |_: Caller<'_, T>, $($A: $A),*| self($($A),*);
                IntoFunc::<T, fn(Caller<'_, T>, $($A),*) -> R>::into_host_func(ignoring_caller)
            }
        }
    };
}

tuples!(A1 A2 A3 A4 A5 A6 A7 A8 A9 A10 A11 A12 A13 A14 A15 A16);

/// A [`Func`] whose type has been checked once, so that its calls need no check.
pub struct TypedFunc<Params, Results>(Func, PhantomData<fn(Params) -> Results>);

impl Func {
    /// The same function with its type known to Rust, if that is its type.
    pub fn typed<Params: WasmList, Results: WasmList>(
        self,
        store: &impl AsContext,
    ) -> Result<TypedFunc<Params, Results>> {
        match (func_type::<Params, Results>(), self.ty(store)) {
            (expected, found) if expected == *found => Ok(TypedFunc(self, PhantomData)),
            (expected, found) => Err(Error::usage(format!("expected {expected}, found {found}"))),
        }
    }
}

impl<Params: WasmList, Results: WasmList> TypedFunc<Params, Results> {
    /// Calls the function.
    pub fn call(self, store: &mut impl AsContext, params: Params) -> Result<Results> {
        let mut values = [0; MAX_VALUES];
        params.write(&mut values);
        self.0.call_with_bits(store, &mut values)?;
        Ok(Results::read(&values))
    }

    /// The function without its type.
    pub fn func(self) -> Func {
        self.0
    }
}

impl<Params, Results> Copy for TypedFunc<Params, Results> {}

impl<Params, Results> Clone for TypedFunc<Params, Results> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Params, Results> fmt::Debug for TypedFunc<Params, Results> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TypedFunc").field(&self.0).finish()
    }
}
