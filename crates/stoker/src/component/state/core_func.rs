//! The core functions that glue calls.

use stoker_runtime::{Bits, FuncId};

use crate::{Caller, Error, Func, Result, StoreId, TypedFunc};

macro_rules! core_funcs {
    ($($name:ident ($($param:ident)*) -> ($($result:ident)?);)*) => {
        /// Most take and give a few `i32`s, as every `realloc` does. Those are called with no look at their types.
        #[derive(Clone, Copy)]
        pub(super) enum CoreFunc {
            $($name(TypedFunc<($(core_funcs!(@type $param),)*), ($(core_funcs!(@type $result),)?)>),)*
            Other(FuncId),
        }

        impl CoreFunc {
            pub fn new(core: &stoker_runtime::Store, id: FuncId) -> Self {
                let func = Func(StoreId(core.id()).tag(id));
                None$(.or_else(|| func.try_typed(core).map(Self::$name)))*.unwrap_or(Self::Other(id))
            }

            /// `flat` holds the arguments, and gets the result.
            #[inline]
            pub fn call<T: 'static>(self, mut store: Caller<'_, T>, flat: &mut [Bits]) -> Result<()> {
                match self {
                    $(Self::$name(func) => {
                        let [$($param,)* ..] = *flat else { unreachable!("there is a value for each parameter") };
                        let ($($result,)?) = func.call(&mut store, ($($param as u32,)*))?;
                        $(flat[0] = $result.into();)?
                        Ok(())
                    })*
                    Self::Other(id) => {
                        let Caller { core, state, .. } = store;
                        state.common.before_call(core);
                        let outcome = core.call(state, id, flat);
                        outcome.map_err(|failure| Error::unwound(core, &state.common.modules, *failure))
                    }
                }
            }
        }
    };
    (@type $value:ident) => { u32 };
}

core_funcs! {
    FourToOne(a b c d) -> (result);
    TwoToOne(a b) -> (result);
    OneToOne(a) -> (result);
    TwoToNone(a b) -> ();
    OneToNone(a) -> ();
}
