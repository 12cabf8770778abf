//! Functions: calling them, and defining them in the host.

use std::sync::Arc;

use smallvec::SmallVec;
use stoker_runtime::{Bits, Cause, FuncId, HostCall, HostFunc};

use super::context::Parts;
use super::store::{State, StoreId, Stored};
use super::typed::Seal;
use crate::{AsContext, Caller, Error, FuncType, IntoFunc, Result, Val};

/// A function of a guest's or of the host's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Func(pub(crate) Stored<FuncId>);

impl Func {
    /// A host function that is given its arguments, and room for its results, as [`Val`]s. The results start
    /// as zeros and nulls.
    pub fn new<C: AsContext>(
        store: &mut C,
        ty: FuncType,
        func: impl Fn(Caller<'_, C::Data>, &[Val], &mut [Val]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::from_host(store, Arc::new(untyped_host_func(ty, func)))
    }

    /// A host function whose type is that of a closure. The closure may take a [`Caller`] first.
    pub fn wrap<C: AsContext, Signature>(store: &mut C, func: impl IntoFunc<C::Data, Signature>) -> Self {
        Self::from_host(store, Arc::new(func.into_host_func(Seal)))
    }

    pub(crate) fn from_host(store: &mut impl AsContext, func: Arc<HostFunc>) -> Self {
        let (core, state) = store.parts_mut();
        Self(state.common.id.tag(core.new_func(func)))
    }

    pub(crate) fn from_bits(store: StoreId, bits: Bits) -> Option<Self> {
        FuncId::from_bits(bits).map(|id| Self(store.tag(id)))
    }

    #[track_caller]
    pub(crate) fn bits(self, store: StoreId) -> Bits {
        self.0.of(store).to_bits()
    }

    /// Its type.
    pub fn ty(self, store: &impl AsContext) -> &FuncType {
        let (core, state) = store.parts();
        core.func_type(self.0.of(state.common.id))
    }

    /// Calls it, and returns its results.
    pub fn call(self, store: &mut impl AsContext, arguments: &[Val]) -> Result<Vec<Val>> {
        let (core, state) = store.parts_mut();
        let (id, ty) = (state.common.id, core.func_type(self.0.of(state.common.id)).clone());
        if arguments.len() != ty.params().len() {
            return Err(Error::usage(format!("expected {} arguments, found {}", ty.params().len(), arguments.len())));
        }
        let lowered = arguments.iter().zip(ty.params()).map(|(value, &ty)| value.to_bits(id, ty));
        let mut values: SmallVec<[Bits; 8]> = lowered.collect::<Result<_>>()?;
        values.resize(ty.params().len().max(ty.results().len()), 0);
        state.common.before_call(core);
        core.call(state, self.0.of(id), &mut values)
            .map_err(|failure| Error::unwound(core, &state.common.modules, *failure))?;
        Ok(ty.results().iter().zip(values).map(|(&ty, bits)| Val::from_bits(id, ty, bits)).collect())
    }
}

/// Runs the body of a host function.
#[inline(always)]
pub(crate) fn run_host<T, R>(
    HostCall { store, host, caller }: HostCall<'_, State<T>>,
    body: impl FnOnce(Caller<'_, T>) -> Result<R>,
) -> Result<R, Box<Cause>> {
    body(Caller { core: store, state: host, instance: caller }).map_err(|error| error.into_cause(host.common.id))
}

pub(crate) fn untyped_host_func<T: 'static>(
    ty: FuncType,
    func: impl Fn(Caller<'_, T>, &[Val], &mut [Val]) -> Result<()> + Send + Sync + 'static,
) -> HostFunc {
    stoker_runtime::untyped_host_func(ty.clone(), move |call, values| {
        run_host(call, |caller| {
            let id = caller.state.common.id;
            let lift = |(&ty, &bits)| Val::from_bits(id, ty, bits);
            let arguments: SmallVec<[Val; 8]> = ty.params().iter().zip(&*values).map(lift).collect();
            let mut results: SmallVec<[Val; 2]> = ty.results().iter().zip(std::iter::repeat(&0)).map(lift).collect();
            func(caller, &arguments, &mut results)?;
            for ((result, &ty), bits) in results.iter().zip(ty.results()).zip(values) {
                *bits = result.to_bits(id, ty)?;
            }
            Ok(())
        })
    })
}
