//! Functions whose types are known to Rust.
//!
//! The traits here are sealed: their methods take types that no other crate can name.

use std::fmt;

use stoker_runtime::{Bits, HostFunc, Locations, Marshal, Typed, Values};

use super::context::Parts;
use super::func::run_host;
use super::store::StoreId;
use crate::{AnyRef, AsContext, Caller, Error, ExnRef, ExternRef, Func, FuncType, HeapType, RefType, Result, ValType};

/// A Rust type that is a WebAssembly value.
///
/// | Rust | WebAssembly |
/// |---|---|
/// | `i32` or `u32`, `i64` or `u64`, `f32`, `f64` | The number of that size |
/// | `u128` | `v128` |
/// | `Option<`[`Func`]`>`, and likewise [`ExternRef`], [`AnyRef`] and [`ExnRef`] | `funcref`, `externref`, `anyref` and `exnref` |
/// | The same without `Option` | `(ref func)` and so on |
pub trait WasmTy: Copy + 'static {
    #[doc(hidden)]
    const TYPE: ValType;
    #[doc(hidden)]
    fn from_wasm(store: StoreId, bits: Bits) -> Self;
    #[doc(hidden)]
    fn to_wasm(self, store: StoreId) -> Bits;
}

macro_rules! numbers {
    ($($rust:ty = $wasm:ident, $from:expr, $to:expr;)*) => {$(
        impl WasmTy for $rust {
            const TYPE: ValType = ValType::$wasm;

            #[inline]
            fn from_wasm(_: StoreId, bits: Bits) -> Self {
                $from(bits as _)
            }

            #[inline]
            fn to_wasm(self, _: StoreId) -> Bits {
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

macro_rules! references {
    ($($rust:ident = $heap:ident;)*) => {$(
        impl WasmTy for Option<$rust> {
            const TYPE: ValType = ValType::Ref(RefType { nullable: true, heap: HeapType::$heap });

            fn from_wasm(store: StoreId, bits: Bits) -> Self {
                $rust::from_bits(store, bits)
            }

            fn to_wasm(self, store: StoreId) -> Bits {
                self.map_or(0, |reference| reference.bits(store))
            }
        }

        impl WasmTy for $rust {
            const TYPE: ValType = ValType::Ref(RefType { nullable: false, heap: HeapType::$heap });

            fn from_wasm(store: StoreId, bits: Bits) -> Self {
                Self::from_bits(store, bits).expect("its type says that it is not null")
            }

            fn to_wasm(self, store: StoreId) -> Bits {
                self.bits(store)
            }
        }
    )*};
}

references! {
    Func = Func;
    ExternRef = Extern;
    AnyRef = Any;
    ExnRef = Exn;
}

/// Parameters or results: one [`WasmTy`], or a tuple of up to 16.
pub trait WasmList: Sized {
    #[doc(hidden)]
    const TYPES: &[ValType];
    #[doc(hidden)]
    fn read(store: StoreId, from: &mut Marshal<'_, impl Locations, true>) -> Self;
    #[doc(hidden)]
    fn write(self, store: StoreId, to: &mut Marshal<'_, impl Locations, false>) -> Result<(), stoker_runtime::Error>;
}

impl<A: WasmTy> WasmList for A {
    const TYPES: &[ValType] = &[A::TYPE];

    #[inline(always)]
    fn read(store: StoreId, from: &mut Marshal<'_, impl Locations, true>) -> Self {
        A::from_wasm(store, from.take())
    }

    #[inline(always)]
    fn write(self, store: StoreId, to: &mut Marshal<'_, impl Locations, false>) -> Result<(), stoker_runtime::Error> {
        to.put(self.to_wasm(store))
    }
}

/// A list as the runtime takes it.
struct List<L>(L);

impl<L: WasmList> Values for List<L> {
    const TYPES: &[ValType] = L::TYPES;

    #[inline(always)]
    fn read(from: &mut Marshal<'_, impl Locations, true>) -> Self {
        Self(L::read(StoreId(from.store_id()), from))
    }

    #[inline(always)]
    fn write(self, to: &mut Marshal<'_, impl Locations, false>) -> Result<(), stoker_runtime::Error> {
        self.0.write(StoreId(to.store_id()), to)
    }
}

/// What a wrapped host function may return: a [`WasmList`], or a [`Result`] of one.
pub trait WasmResults {
    #[doc(hidden)]
    type List: WasmList;
    #[doc(hidden)]
    fn into_result(self, _: Seal) -> Result<Self::List>;
}

/// Keeps other crates from implementing, or calling, a method that takes one.
pub struct Seal;

impl<L: WasmList> WasmResults for L {
    type List = L;

    fn into_result(self, _: Seal) -> Result<L> {
        Ok(self)
    }
}

impl<L: WasmList> WasmResults for Result<L> {
    type List = L;

    fn into_result(self, _: Seal) -> Self {
        self
    }
}

/// A closure that can be a host function in stores whose data is a `T`. `Signature` is inferred.
///
/// It takes up to 16 [`WasmTy`]s, with a [`Caller`] before them or not, and returns [`WasmResults`].
pub trait IntoFunc<T, Signature> {
    #[doc(hidden)]
    fn into_host_func(self, _: Seal) -> HostFunc;
}

fn host_func<T: 'static, P: WasmList, R: WasmResults>(
    func: impl Fn(Caller<'_, T>, P) -> R + Send + Sync + 'static,
) -> HostFunc {
    stoker_runtime::typed_host_func(move |call, List(arguments)| {
        run_host(call, |caller| func(caller, arguments).into_result(Seal).map(List))
    })
}

macro_rules! tuples {
    () => { tuples!(@one); };
    ($first:ident $($rest:ident)*) => { tuples!(@one $first $($rest)*); tuples!($($rest)*); };
    (@one $($A:ident)*) => {
        #[allow(non_snake_case, unused, clippy::unused_unit)]
        impl<$($A: WasmTy),*> WasmList for ($($A,)*) {
            const TYPES: &[ValType] = &[$($A::TYPE),*];

            #[inline(always)]
            fn read(store: StoreId, from: &mut Marshal<'_, impl Locations, true>) -> Self {
                ($($A::from_wasm(store, from.take()),)*)
            }

            #[inline(always)]
            fn write(self, store: StoreId, to: &mut Marshal<'_, impl Locations, false>) -> Result<(), stoker_runtime::Error> {
                let ($($A,)*) = self;
                $(to.put($A.to_wasm(store))?;)*
                Ok(())
            }
        }

        #[allow(non_snake_case)]
        impl<T: 'static, F, R: WasmResults, $($A: WasmTy),*> IntoFunc<T, fn(Caller<'_, T>, $($A),*) -> R> for F
        where
            F: Fn(Caller<'_, T>, $($A),*) -> R + Send + Sync + 'static,
        {
            fn into_host_func(self, _: Seal) -> HostFunc {
                host_func(move |caller: Caller<'_, T>, ($($A,)*): ($($A,)*)| self(caller, $($A),*))
            }
        }

        #[allow(non_snake_case)]
        impl<T: 'static, F, R: WasmResults, $($A: WasmTy),*> IntoFunc<T, (($($A,)*), R)> for F
        where
            F: Fn($($A),*) -> R + Send + Sync + 'static,
        {
            fn into_host_func(self, _: Seal) -> HostFunc {
                host_func(move |_: Caller<'_, T>, ($($A,)*): ($($A,)*)| self($($A),*))
            }
        }
    };
}

tuples!(A1 A2 A3 A4 A5 A6 A7 A8 A9 A10 A11 A12 A13 A14 A15 A16);

/// A [`Func`] whose type has been checked once, so that its calls need check no number.
pub struct TypedFunc<Params, Results>(Typed<List<Params>, List<Results>>);

impl Func {
    /// The same function with its type known to Rust, if that is its type.
    ///
    /// A reference may have any type of the same hierarchy: an [`AnyRef`] stands for a `(ref $point)`, for example. Each
    /// call then checks its argument. A result that may be null needs an `Option`.
    pub fn typed<Params: WasmList, Results: WasmList>(
        self,
        store: &impl AsContext,
    ) -> Result<TypedFunc<Params, Results>> {
        self.try_typed(store.parts().0).ok_or_else(|| {
            let expected = FuncType::new(Params::TYPES.iter().copied(), Results::TYPES.iter().copied());
            Error::usage(format!("expected {expected}, found {}", self.ty(store)))
        })
    }

    pub(crate) fn try_typed<Params: WasmList, Results: WasmList>(
        self,
        core: &stoker_runtime::Store,
    ) -> Option<TypedFunc<Params, Results>> {
        core.typed(self.0.of(StoreId(core.id()))).map(TypedFunc)
    }
}

impl<Params: WasmList, Results: WasmList> TypedFunc<Params, Results> {
    /// Calls the function.
    #[inline]
    pub fn call(self, store: &mut impl AsContext, params: Params) -> Result<Results> {
        let (core, state) = store.parts_mut();
        state.common.before_call(core);
        match core.call_typed(state, self.0, List(params)) {
            Ok(List(results)) => Ok(results),
            Err(failure) => Err(Error::unwound(core, &state.common.modules, *failure)),
        }
    }
}

impl<Params, Results> TypedFunc<Params, Results> {
    /// The function without its type.
    pub fn func(self) -> Func {
        let (store, id) = self.0.ids();
        Func(StoreId(store).tag(id))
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
        f.debug_tuple("TypedFunc").field(&self.func()).finish()
    }
}
