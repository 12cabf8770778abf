//! What a component says of one of its core modules.

use std::collections::HashMap;
use std::fmt;
use std::sync::LazyLock;

use crate::{Entity, Module};

/// A core module's part in its component.
#[derive(Clone, Debug, Default)]
pub struct Embedding {
    /// What to call it. No other module of the component has this name.
    pub name: String,
    /// If it is a **shim**, whose functions only pass calls on: for each export, the import that it stands for in other modules.
    pub relays: HashMap<String, Relay>,
}

/// The import that a shim's function stands for.
#[derive(Clone, Debug)]
pub struct Relay {
    /// The import's module.
    pub module: String,
    /// Its name there.
    pub name: String,
}

impl fmt::Display for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.module, self.name)
    }
}

pub(super) type LazyEmbedding = LazyLock<Embedding, Box<dyn FnOnce() -> Embedding + Send>>;

impl Module {
    /// Says that it is a part of a component, and how to learn more once that is wanted. Only the first call counts.
    pub fn set_embedding(&self, find: impl FnOnce() -> Embedding + Send + 'static) {
        self.debug.embedding.get_or_init(|| LazyLock::new(Box::new(find)));
    }

    /// Whether it is a part of a component.
    pub fn is_in_component(&self) -> bool {
        self.debug.embedding.get().is_some()
    }

    /// What its component says of it, if it has one.
    pub fn embedding(&self) -> Option<&Embedding> {
        Some(self.debug.embedding.get()?)
    }

    /// What its component calls it, if it has one. That may hold any character.
    pub fn name_in_component(&self) -> Option<&str> {
        Some(&self.embedding()?.name)
    }

    /// If it is a shim, each function's index and the import that it stands for.
    pub fn relays(&self) -> impl Iterator<Item = (u32, &Relay)> {
        let relays = self.embedding().map(|embedding| &embedding.relays);
        self.exports.iter().filter_map(move |export| match export.entity {
            Entity::Func(function) => Some((function, relays?.get(export.name.as_str())?)),
            _ => None,
        })
    }
}
