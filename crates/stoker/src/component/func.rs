//! Calling a component's exports.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::abi::{Context, Fields};
use super::plan::{Export, FuncDef, Lifted};
use super::state::Linked;
use super::typed::check_func;
use super::types::{ComponentFunc, ComponentItem, Mapped, abridged};
use super::{ComponentExportIndex, ComponentNamedList, ExportLookup, Instance, Lift, Lower, ResourceAny, Type, Val};
use crate::{AsContext, Error, Parts, Result};

/// A function that an [`Instance`] exports. Each call ends with its post-return function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Func {
    pub(super) instance: Instance,
    pub(super) export: ComponentExportIndex,
}

impl Func {
    /// Its type.
    pub fn ty(self, store: &impl AsContext) -> ComponentFunc {
        let Some((ComponentItem::ComponentFunc(ty), _)) = self.instance.linked(store).component.export(self.export)
        else {
            unreachable!("it was found as a function")
        };
        ty.map_resources(|ty| self.instance.resource_type(store, ty), &mut Mapped::new())
    }

    /// Calls it, and returns its result if it has one. Arguments of the wrong type leave the instance as it was.
    pub fn call(self, store: &mut impl AsContext, params: &[Val]) -> Result<Option<Val>> {
        let (func, tree) = self.lifted(store)?;
        if params.len() != func.ty.params().len() {
            return Err(Error::usage(format!("expected {} arguments, found {}", func.ty.params().len(), params.len())));
        }
        for (value, (name, ty)) in params.iter().zip(func.ty.params()) {
            let mut check_handle = |handle: ResourceAny, ty: &Type| {
                handle.check_type(ty, |ty| self.instance.resource_type(store, ty))?;
                handle.check_live(store)
            };
            let checked = value.check(ty, &mut check_handle);
            checked.map_err(|error| Error::usage(format!("the argument for {name:?} is wrong: {error}")))?;
        }
        Context::new(store, tree).call_export(
            &func,
            |cx, to| Val::lower_fields(params, cx, Fields::new(&func.ty.params, to)),
            |cx, from| func.ty.result().map(|ty| Val::lift(cx, ty, from)).transpose(),
        )
    }

    /// The same function with its type known to Rust, if that is its type.
    pub fn typed<Params: ComponentNamedList + Lower, Results: ComponentNamedList + Lift>(
        self,
        store: &impl AsContext,
    ) -> Result<TypedFunc<Params, Results>> {
        self.instance.get_typed_func(store, self.export)
    }

    /// Also returns the index of its tree.
    #[inline]
    #[track_caller]
    fn lifted(self, store: &impl AsContext) -> Result<(Arc<Lifted>, usize)> {
        match &self.instance.linked(store).component.plan().exported[self.export.index as usize].1 {
            Export::Func(FuncDef::Lifted(func)) => Ok((func.clone(), self.instance.0.of(store.parts().1.common.id))),
            _ => Err(Error::usage("the component only passes on one of the host's functions, so call that instead")),
        }
    }
}

/// A [`Func`] whose type has been checked once. It takes a tuple, and returns `()` or a tuple of one.
pub struct TypedFunc<Params, Results> {
    func: Func,
    signature: PhantomData<fn(Params) -> Results>,
}

impl<Params: ComponentNamedList + Lower, Results: ComponentNamedList + Lift> TypedFunc<Params, Results> {
    /// Calls the function.
    pub fn call(self, store: &mut impl AsContext, params: Params) -> Result<Results> {
        let (func, tree) = self.func.lifted(store)?;
        Context::new(store, tree).call_export(
            &func,
            |cx, to| params.lower(cx, &func.ty.params, to),
            |cx, from| Results::lift(cx, &func.ty.results, from),
        )
    }
}

impl<Params, Results> TypedFunc<Params, Results> {
    /// The function without its type.
    pub fn func(self) -> Func {
        self.func
    }
}

/// An exported function whose type has been checked for every instance that one [`InstancePre`](super::InstancePre) makes.
pub struct TypedExport<Params, Results> {
    linked: u64,
    export: ComponentExportIndex,
    signature: PhantomData<fn(Params) -> Results>,
}

impl<Params: ComponentNamedList + Lower, Results: ComponentNamedList + Lift> TypedExport<Params, Results> {
    pub(super) fn new(linked: &Linked, name: impl ExportLookup) -> Result<Self> {
        let found = name.lookup(&linked.component).and_then(|export| Some((export, linked.component.export(export)?)));
        let Some((export, (ComponentItem::ComponentFunc(ty), _))) = found else {
            return Err(Error::usage(format!("the component exports no function named {name:?}")));
        };
        if Results::LAYOUT.has_views {
            return Err(Error::usage("a result cannot be a WasmStr or a WasmList, since post-return may free it"));
        }
        let checked = check_func::<Params, Results>(ty, &linked.resources);
        checked.map_err(|mismatch| Error::usage(format!("the export is a {}, and {mismatch}", abridged(ty))))?;
        Ok(Self { linked: linked.id, export, signature: PhantomData })
    }

    /// The function in one instance. It panics if another `InstancePre` made that.
    #[track_caller]
    pub fn of(self, store: &impl AsContext, instance: Instance) -> TypedFunc<Params, Results> {
        assert!(instance.linked(store).id == self.linked, "an export was used with an instance that it is not of");
        TypedFunc { func: Func { instance, export: self.export }, signature: PhantomData }
    }
}

macro_rules! plain_handles {
    ($($name:ident $field:ident),*) => {$(
        impl<Params, Results> Copy for $name<Params, Results> {}

        impl<Params, Results> Clone for $name<Params, Results> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<Params, Results> fmt::Debug for $name<Params, Results> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.$field).finish()
            }
        }
    )*};
}

plain_handles!(TypedFunc func, TypedExport export);
