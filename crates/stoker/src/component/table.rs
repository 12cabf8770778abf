//! Where a host keeps the values that its resources stand for.

use std::any::Any;
use std::fmt;

use super::Resource;
use super::slab::Slab;
use crate::Error;

/// Values of any types, each named by a [`Resource`]. Dropping the table drops them.
pub struct ResourceTable {
    entries: Slab<Entry>,
    max_capacity: usize,
}

struct Entry {
    value: Box<dyn Any + Send>,
    parent: Option<u32>,
    children: u32,
}

/// Why a [`ResourceTable`] refused. `?` makes it a host function's error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum ResourceTableError {
    #[error("the table of resources is full")]
    Full,
    #[error("the resource is not in the table")]
    NotPresent,
    #[error("the resource is of another type")]
    WrongType,
    #[error("the resource cannot be dropped before its children")]
    HasChildren,
}

type Result<T> = std::result::Result<T, ResourceTableError>;

impl From<ResourceTableError> for Error {
    fn from(error: ResourceTableError) -> Self {
        Self::host(error)
    }
}

impl ResourceTable {
    /// An empty table, with room for 1,000,000 values.
    pub fn new() -> Self {
        Self { entries: Slab::default(), max_capacity: 1_000_000 }
    }

    /// Sets how many values it may hold at once. None is removed.
    pub fn set_max_capacity(&mut self, entries: usize) {
        self.max_capacity = entries.min(Slab::<Entry>::MAX_LEN);
    }

    /// How many values it holds.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn insert<T: Send + 'static>(&mut self, value: T, parent: Option<u32>) -> Result<Resource<T>> {
        if self.len() >= self.max_capacity {
            return Err(ResourceTableError::Full);
        }
        if let Some(parent) = parent {
            self.entry(parent)?.children += 1;
        }
        Ok(Resource::new_own(self.entries.insert(Entry { value: Box::new(value), parent, children: 0 })))
    }

    fn entry(&mut self, rep: u32) -> Result<&mut Entry> {
        self.entries.get_mut(rep).ok_or(ResourceTableError::NotPresent)
    }

    /// Adds a value.
    pub fn push<T: Send + 'static>(&mut self, value: T) -> Result<Resource<T>> {
        self.insert(value, None)
    }

    /// Adds a value that must be deleted before `parent` is.
    pub fn push_child<T: Send + 'static, U: 'static>(&mut self, value: T, parent: &Resource<U>) -> Result<Resource<T>> {
        self.insert(value, Some(parent.rep()))
    }

    /// A value.
    pub fn get<T: 'static>(&self, key: &Resource<T>) -> Result<&T> {
        let entry = self.entries.get(key.rep()).ok_or(ResourceTableError::NotPresent)?;
        entry.value.downcast_ref().ok_or(ResourceTableError::WrongType)
    }

    /// A value.
    pub fn get_mut<T: 'static>(&mut self, key: &Resource<T>) -> Result<&mut T> {
        self.get_any_mut(key.rep())?.downcast_mut().ok_or(ResourceTableError::WrongType)
    }

    /// A value of whatever type, by its representation.
    pub fn get_any_mut(&mut self, rep: u32) -> Result<&mut dyn Any> {
        Ok(&mut *self.entry(rep)?.value)
    }

    /// Removes a value that has no children, and returns it.
    pub fn delete<T: 'static>(&mut self, key: Resource<T>) -> Result<T> {
        self.get(&key)?;
        let Entry { parent, children, .. } = *self.entry(key.rep())?;
        if children > 0 {
            return Err(ResourceTableError::HasChildren);
        }
        if let Some(parent) = parent {
            self.entry(parent)?.children -= 1;
        }
        let entry = self.entries.remove(key.rep()).ok_or(ResourceTableError::NotPresent)?;
        entry.value.downcast().map(|value| *value).map_err(|_| ResourceTableError::WrongType)
    }
}

impl Default for ResourceTable {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ResourceTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResourceTable").field("len", &self.len()).finish_non_exhaustive()
    }
}
