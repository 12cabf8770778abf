//! The identity of a resource type.

use std::any::TypeId;

use crate::StoreId;

/// A resource type. Each instance of a component that defines one has its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ResourceType(Identity);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Identity {
    Host(TypeId),
    Guest {
        store: StoreId,
        tree: usize,
        index: u32,
    },
    /// As a component's own types name it, before it is imported or defined.
    Abstract {
        component: u64,
        index: u32,
    },
}

impl ResourceType {
    /// The type of a [`Resource<T>`](crate::component::Resource).
    pub fn host<T: 'static>() -> Self {
        Self(Identity::Host(TypeId::of::<T>()))
    }

    pub(crate) fn new_abstract(component: u64, index: u32) -> Self {
        Self(Identity::Abstract { component, index })
    }

    pub(crate) fn is_abstract(self) -> bool {
        matches!(self.0, Identity::Abstract { .. })
    }

    /// The place of an abstract type among its component's resources.
    #[inline]
    pub(crate) fn index(self) -> u32 {
        let Identity::Abstract { index, .. } = self.0 else { unreachable!("a plan's resource types are abstract") };
        index
    }

    /// What it is in one instance. Only those that the component defines are still abstract once it is linked.
    pub(crate) fn instantiated(self, store: StoreId, tree: usize) -> Self {
        match self.0 {
            Identity::Abstract { index, .. } => Self(Identity::Guest { store, tree, index }),
            _ => self,
        }
    }
}
