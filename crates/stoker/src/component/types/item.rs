//! The types of imports and exports.

use std::sync::Arc;

use super::{Mapped, ResourceType, Type};

/// The type of an import or an export.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ComponentItem {
    /// A function.
    ComponentFunc(ComponentFunc),
    /// An instance: in WIT, an interface.
    ComponentInstance(ComponentInstance),
    /// A resource type.
    Resource(ResourceType),
    /// The type of a value.
    Type(Type),
    /// A core module.
    Module,
    /// A component.
    Component,
    /// The type of a function, an instance or a component.
    Other,
}

/// The type of a function. Clones are cheap. It is displayed much as WIT would have it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ComponentFunc {
    names: Arc<[Box<str>]>,
    /// A tuple, as is the next.
    pub(crate) params: Type,
    pub(crate) results: Type,
}

impl ComponentFunc {
    pub(crate) fn new(names: Arc<[Box<str>]>, params: Vec<Type>, result: Option<Type>) -> Self {
        let tuple = |types| Type::tuple(Arc::default(), types);
        Self { names, params: tuple(params), results: tuple(Vec::from_iter(result)) }
    }

    /// Each parameter's name and type.
    pub fn params(&self) -> impl ExactSizeIterator<Item = (&str, &Type)> {
        self.names.iter().map(|name| &**name).zip(self.params.member_types())
    }

    /// The type of its result, if it has one.
    pub fn result(&self) -> Option<&Type> {
        self.results.member_types().first()
    }

    pub(crate) fn map_resources(&self, replace: impl Fn(ResourceType) -> ResourceType, mapped: &mut Mapped) -> Self {
        let [params, results] = [&self.params, &self.results].map(|ty| ty.map_resources(&replace, mapped));
        Self { names: self.names.clone(), params, results }
    }
}

/// The type of an instance. Clones are cheap.
#[derive(Clone, Debug, Default)]
pub struct ComponentInstance(pub(crate) Arc<[(Box<str>, ComponentItem)]>);

impl ComponentInstance {
    /// Each export's name and type, in order.
    pub fn exports(&self) -> impl ExactSizeIterator<Item = (&str, &ComponentItem)> {
        self.0.iter().map(|(name, item)| (&**name, item))
    }
}
