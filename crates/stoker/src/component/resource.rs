//! The host's handles to resources.

use std::convert::identity;
use std::fmt;
use std::marker::PhantomData;

use super::abi::{Context, LiftContext, LowerContext, Place};
use super::plan::ResourceDef;
use super::state::{Components, HostHandle, HostKey, Origin};
use super::typed::Mismatch;
use super::types::layout::Layout;
use super::{ComponentType, Lift, Lower, ResourceType, Type};
use crate::{AsContext, Error, Parts, Result, StoreId, Stored};

/// A resource of the host's, whose type is [`ResourceType::host::<T>()`](ResourceType::host). It stands for an `own` or a
/// `borrow`.
///
/// It is only a number that the host chooses, its representation: most often a key of a
/// [`ResourceTable`](super::ResourceTable). A guest sees a handle in its place, and cannot forge one.
pub struct Resource<T> {
    rep: u32,
    owned: bool,
    ty: PhantomData<fn() -> T>,
}

impl<T: 'static> Resource<T> {
    /// One that may be given to a guest, or lent.
    pub fn new_own(rep: u32) -> Self {
        Self { rep, owned: true, ty: PhantomData }
    }

    /// One that may only be lent.
    pub fn new_borrow(rep: u32) -> Self {
        Self { rep, owned: false, ty: PhantomData }
    }

    /// Its representation.
    pub fn rep(&self) -> u32 {
        self.rep
    }

    /// Whether it is an `own`.
    pub fn owned(&self) -> bool {
        self.owned
    }
}

impl<T> fmt::Debug for Resource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resource").field("rep", &self.rep).field("owned", &self.owned).finish()
    }
}

impl<T: 'static> ComponentType for Resource<T> {
    const LAYOUT: Layout = Layout::HANDLE;

    fn check(ty: &Type, resources: &[ResourceType]) -> Result<(), Mismatch> {
        let is_ours = |resource: &ResourceType| resources[resource.index() as usize] == ResourceType::host::<T>();
        Mismatch::unless::<Self>(matches!(ty, Type::Own(it) | Type::Borrow(it) if is_ours(it)), ty)
    }
}

impl<T: 'static> Lift for Resource<T> {
    #[inline]
    fn lift(cx: &mut LiftContext<'_>, ty: &Type, from: Place) -> Result<Self> {
        Ok(Self { rep: cx.handle(ty, from)?, owned: matches!(ty, Type::Own(_)), ty: PhantomData })
    }
}

impl<T: 'static> Lower for Resource<T> {
    #[inline]
    fn lower(&self, cx: &mut LowerContext<'_>, ty: &Type, to: Place) -> Result<()> {
        check_ownership(self.owned, ty)?;
        cx.handle(ty, to, self.rep)
    }
}

fn check_ownership(owned: bool, ty: &Type) -> Result<()> {
    match ty {
        Type::Own(_) if !owned => Err(Error::usage("a borrowed resource cannot be given away")),
        _ => Ok(()),
    }
}

/// A resource of any type, a guest's included. It stands for an `own` or a `borrow`.
///
/// One that is owned stays in its store until it is given to a guest or [dropped](Self::resource_drop). One that a host
/// function has borrowed stays until that returns. Using either after that is an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ResourceAny {
    key: Stored<HostKey>,
    ty: ResourceType,
    owned: bool,
}

impl ResourceAny {
    /// Its type.
    pub fn ty(self) -> ResourceType {
        self.ty
    }

    /// Whether it is an `own`.
    pub fn owned(self) -> bool {
        self.owned
    }

    /// Drops it. If it is owned and came from a guest, that runs its destructor.
    pub fn resource_drop(self, store: &mut impl AsContext) -> Result<()> {
        let common = &mut store.parts_mut().1.common;
        let (key, components) = (self.key.of(common.id), &mut common.components);
        let HostHandle { rep, origin } = components.host_handles.get(key)?;
        let Some(Origin { tree, resource }) = origin.filter(|_| self.owned) else {
            return components.host_handles.remove(key).map(drop);
        };
        // The handle is kept if its destructor cannot be run yet.
        let definer = &components.trees[tree];
        let def = definer.linked.component.plan().resources[resource as usize];
        if matches!(def, ResourceDef::Defined { .. }) && !definer.is_poisoned {
            definer.check_idle()?;
        }
        components.host_handles.remove(key)?;
        Context::new(store, tree).destroy(resource, rep, None)
    }

    /// Makes one of a resource of the host's. If the host drops it, no destructor runs.
    pub fn try_from_resource<T: 'static>(resource: Resource<T>, store: &mut impl AsContext) -> Result<Self> {
        let common = &mut store.parts_mut().1.common;
        let Components { host_handles, quota, .. } = &mut common.components;
        let key = host_handles.insert(quota, HostHandle { rep: resource.rep, origin: None })?;
        Ok(Self { key: common.id.tag(key), ty: ResourceType::host::<T>(), owned: resource.owned })
    }

    /// Exchanges it for a [`Resource<T>`], if that is its type.
    pub fn try_into_resource<T: 'static>(self, store: &mut impl AsContext) -> Result<Resource<T>> {
        let common = &mut store.parts_mut().1.common;
        let key = self.key.of(common.id);
        self.check_type(&Type::Borrow(ResourceType::host::<T>()), identity)?;
        Ok(Resource { rep: common.components.host_handles.remove(key)?.rep, owned: self.owned, ty: PhantomData })
    }

    /// Whether it can be passed as a handle of a type. `concrete` says what the resource type in that stands for.
    pub(super) fn check_type(self, ty: &Type, concrete: impl FnOnce(ResourceType) -> ResourceType) -> Result<()> {
        let (Type::Own(resource) | Type::Borrow(resource)) = *ty else { unreachable!("the type has been checked") };
        if concrete(resource) != self.ty {
            return Err(Error::usage("the resource is of another type"));
        }
        check_ownership(self.owned, ty)
    }

    #[track_caller]
    pub(super) fn check_live(self, store: &mut impl AsContext) -> Result<()> {
        let common = &mut store.parts_mut().1.common;
        common.components.host_handles.get(self.key.of(common.id)).map(drop)
    }
}

fn instantiated(components: &Components, store: StoreId, tree: usize, resource: ResourceType) -> ResourceType {
    components.trees[tree].linked.resources[resource.index() as usize].instantiated(store, tree)
}

impl ComponentType for ResourceAny {
    const LAYOUT: Layout = Layout::HANDLE;

    fn check(ty: &Type, _: &[ResourceType]) -> Result<(), Mismatch> {
        Mismatch::unless::<Self>(matches!(ty, Type::Own(_) | Type::Borrow(_)), ty)
    }
}

impl Lift for ResourceAny {
    fn lift(cx: &mut LiftContext<'_>, ty: &Type, from: Place) -> Result<Self> {
        let (Type::Own(resource) | Type::Borrow(resource)) = *ty else { unreachable!("the type has been checked") };
        let (tree, owned) = (cx.side.tree, matches!(ty, Type::Own(_)));
        let handle =
            HostHandle { rep: cx.handle(ty, from)?, origin: Some(Origin { tree, resource: resource.index() }) };
        let Components { host_handles, quota, .. } = cx.components;
        let key = if owned { host_handles.insert(quota, handle) } else { host_handles.insert_borrowed(quota, handle) }?;
        Ok(Self { key: cx.store.tag(key), ty: instantiated(cx.components, cx.store, tree, resource), owned })
    }
}

impl Lower for ResourceAny {
    fn lower(&self, cx: &mut LowerContext<'_>, ty: &Type, to: Place) -> Result<()> {
        let (store, tree) = (StoreId(cx.cx.core.id()), cx.cx.tree);
        let (key, components) = (self.key.of(store), cx.cx.components());
        self.check_type(ty, |resource| instantiated(components, store, tree, resource))?;
        let handles = &mut components.host_handles;
        let handle = if matches!(ty, Type::Own(_)) { handles.remove(key) } else { handles.lend(key) }?;
        cx.handle(ty, to, handle.rep)
    }
}
