//! Functions: calling them, and defining them in the host.

use std::any::Any;
use std::sync::Arc;

use smallvec::SmallVec;
use stoker_runtime::{Bits, FuncId, HostCall, HostFunc, InstanceId};

use crate::store::{State, Stored};
use crate::{AsContext, Error, Extern, FuncType, Instance, IntoFunc, Result, Val};

/// A function of a guest's or of the host's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Func(pub(crate) Stored<FuncId>);

/// What a host function gets of the store that called it.
pub struct Caller<'a, T> {
    core: &'a mut stoker_runtime::Store,
    state: &'a mut State<T>,
    instance: Option<InstanceId>,
}

impl Func {
    /// A host function that is given its arguments, and room for its results, as [`Val`]s.
    pub fn new<C: AsContext>(
        store: &mut C,
        ty: FuncType,
        func: impl Fn(Caller<'_, C::Data>, &[Val], &mut [Val]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::from_host(store, Arc::new(untyped_host_func(ty, func)))
    }

    /// A host function whose type is that of a closure. The closure may take a [`Caller`] first.
    pub fn wrap<C: AsContext, Signature>(store: &mut C, func: impl IntoFunc<C::Data, Signature>) -> Self {
        Self::from_host(store, Arc::new(func.into_host_func()))
    }

    pub(crate) fn from_host(store: &mut impl AsContext, func: Arc<HostFunc>) -> Self {
        let (core, state) = store.parts_mut();
        Self(state.common.id.tag(core.new_func(func)))
    }

    /// Its type.
    pub fn ty(self, store: &impl AsContext) -> &FuncType {
        let (core, state) = store.parts();
        core.func_type(self.0.of(state.common.id))
    }

    /// Calls it, and returns its results.
    pub fn call(self, store: &mut impl AsContext, arguments: &[Val]) -> Result<Vec<Val>> {
        let (core, state) = store.parts();
        let (id, ty) = (state.common.id, core.func_type(self.0.of(state.common.id)).clone());
        if arguments.len() != ty.params().len() {
            return Err(Error::usage(format!("expected {} arguments, found {}", ty.params().len(), arguments.len())));
        }
        let lowered = arguments.iter().zip(ty.params()).map(|(value, &ty)| value.to_bits(id, ty));
        let mut values: SmallVec<[Bits; 8]> = lowered.collect::<Result<_>>()?;
        values.resize(ty.params().len().max(ty.results().len()), 0);
        self.call_with_bits(store, &mut values)?;
        Ok(ty.results().iter().zip(values).map(|(&ty, bits)| Val::from_bits(id, ty, bits)).collect())
    }

    pub(crate) fn call_with_bits(self, store: &mut impl AsContext, values: &mut [Bits]) -> Result<()> {
        let (core, state) = store.parts_mut();
        state.common.derived.catch_up(&state.common.engine.0, core);
        state.common.engine.0.adaptive.guest_is_starting();
        let id = self.0.of(state.common.id);
        core.call(state, id, values).map_err(|failure| Error::unwound(core, state.common.id, failure))
    }
}

impl<T: 'static> Caller<'_, T> {
    /// The embedder's data.
    pub fn data(&self) -> &T {
        &self.state.data
    }

    /// The embedder's data.
    pub fn data_mut(&mut self) -> &mut T {
        &mut self.state.data
    }

    /// An export of the instance that imported this function.
    pub fn get_export(&mut self, name: &str) -> Option<Extern> {
        Instance(self.state.common.id.tag(self.instance?)).get_export(self, name)
    }
}

impl<T: 'static> AsContext for Caller<'_, T> {
    type Data = T;

    fn parts(&self) -> (&stoker_runtime::Store, &State<T>) {
        (self.core, self.state)
    }

    fn parts_mut(&mut self) -> (&mut stoker_runtime::Store, &mut State<T>) {
        (self.core, self.state)
    }
}

/// A host function for stores whose data is a `T`.
pub(crate) fn host_func<T: 'static>(
    ty: FuncType,
    func: impl Fn(Caller<'_, T>, &mut [Bits]) -> Result<()> + Send + Sync + 'static,
) -> HostFunc {
    HostFunc::new(ty, move |HostCall { store, host, caller, values }| {
        let state: &mut State<T> =
            (host as &mut dyn Any).downcast_mut().expect("a function is added only to stores of its own type");
        let result = func(Caller { core: store, state, instance: caller }, values);
        state.common.derived.catch_up(&state.common.engine.0, store);
        result.map_err(|error| error.into_cause(state.common.id))
    })
}

pub(crate) fn untyped_host_func<T: 'static>(
    ty: FuncType,
    func: impl Fn(Caller<'_, T>, &[Val], &mut [Val]) -> Result<()> + Send + Sync + 'static,
) -> HostFunc {
    host_func(ty.clone(), move |caller: Caller<'_, T>, values| {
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
}
