//! The functions of `wasi:http/types` and `wasi:http/outgoing-handler`. They only move values in and out of the guest's table.

mod bodies;
mod fields;
mod requests;
mod responses;

use stoker::component::{
    ComponentNamedList, Lift, Linker, LinkerInstance, Lower, Resource, ResourceTable, ResourceType,
};
use stoker::{Caller, Result};
use stoker_wasi::WasiCtx;

use crate::HttpCtx;

/// It serves imports of any 0.2 version.
const TYPES: &str = "wasi:http/types@0.2.12";
const OUTGOING_HANDLER: &str = "wasi:http/outgoing-handler@0.2.12";

type Get<T> = fn(&mut T) -> (&mut WasiCtx, &mut HttpCtx);

/// Defines `wasi:http/types` and `wasi:http/outgoing-handler`. `get` finds the contexts in a store's data.
///
/// They use `wasi:io`, which [`stoker_wasi::p2::add_to_linker`] defines.
pub fn add_to_linker<T: 'static>(
    linker: &mut Linker<T>,
    get: fn(&mut T) -> (&mut WasiCtx, &mut HttpCtx),
) -> Result<()> {
    linker.allowing_signals(|linker| {
        let mut types = Interface { instance: linker.instance(TYPES), get };
        fields::define(&mut types);
        requests::define(&mut types);
        responses::define(&mut types);
        bodies::define(&mut types);
    });
    requests::define_handler(&mut Interface { instance: linker.instance(OUTGOING_HANDLER), get });
    Ok(())
}

/// What a function gets of its guest.
struct View<'a> {
    wasi: &'a mut WasiCtx,
    http: &'a HttpCtx,
}

impl View<'_> {
    fn table(&mut self) -> &mut ResourceTable {
        self.wasi.table()
    }

    fn get<R: 'static>(&mut self, resource: &Resource<R>) -> Result<&mut R> {
        Ok(self.table().get_mut(resource)?)
    }

    fn take<R: 'static>(&mut self, resource: Resource<R>) -> Result<R> {
        Ok(self.table().delete(resource)?)
    }

    fn push<R: Send + 'static>(&mut self, value: R) -> Result<Resource<R>> {
        Ok(self.table().push(value)?)
    }

    /// For what a guest can have only once.
    fn push_if_any<R: Send + 'static>(&mut self, value: Option<R>) -> Result<Result<Resource<R>, ()>> {
        Ok(value.map(|value| self.push(value)).transpose()?.ok_or(()))
    }
}

struct Interface<'a, T: 'static> {
    instance: LinkerInstance<'a, T>,
    get: Get<T>,
}

impl<T: 'static> Interface<'_, T> {
    fn resource<R: 'static>(&mut self, name: &str) {
        let get = self.get;
        self.instance.resource(name, ResourceType::host::<R>(), move |mut caller, rep| {
            get(caller.data_mut()).0.table().delete(Resource::<R>::new_own(rep))?;
            Ok(())
        });
    }

    /// A function with a result.
    fn func<P, R>(&mut self, name: &str, func: impl Fn(&mut View<'_>, P) -> Result<R> + Send + Sync + 'static)
    where
        P: ComponentNamedList + Lift + 'static,
        (R,): ComponentNamedList + Lower + 'static,
    {
        self.define(name, move |view, params| Ok((func(view, params)?,)));
    }

    fn define<P, R>(&mut self, name: &str, func: impl Fn(&mut View<'_>, P) -> Result<R> + Send + Sync + 'static)
    where
        P: ComponentNamedList + Lift + 'static,
        R: ComponentNamedList + Lower + 'static,
    {
        let get = self.get;
        self.instance.func_wrap(name, move |mut caller: Caller<'_, T>, params: P| {
            let (wasi, http) = get(caller.data_mut());
            func(&mut View { wasi, http }, params)
        });
    }

    /// A method that only reads its resource.
    fn getter<S: 'static, R: 'static>(&mut self, name: &str, read: fn(&S) -> R)
    where
        (R,): ComponentNamedList + Lower,
    {
        self.func(name, move |view, (this,): (Resource<S>,)| Ok(read(view.get(&this)?)));
    }

    /// A method that takes one value, and may refuse it.
    fn setter<S: 'static, V: 'static>(&mut self, name: &str, set: fn(&mut S, V) -> Result<Result<(), ()>>)
    where
        (Resource<S>, V): ComponentNamedList + Lift,
    {
        self.func(name, move |view, (this, value): (Resource<S>, V)| set(view.get(&this)?, value));
    }
}
