//! How the host holds objects, which move: by handles, which keep them alive.
//!
//! An object has one handle at a time, so equal handles mean the same object. A handle that is made while a host function
//! runs is released when that returns, unless it is kept. Any other lasts until the host releases it.

use std::cell::Cell;
use std::collections::HashMap;

use crate::Bits;

/// How long a new handle lasts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lifetime {
    /// Until the host function that is running returns.
    Scoped,
    /// Until it is released.
    Kept,
}

#[derive(Default)]
pub(crate) struct Handles {
    entries: Vec<Entry>,
    free: Vec<u32>,
    /// The entry of each object that has one.
    by_address: HashMap<usize, u32>,
    /// The handles that the host functions under way will release, the outermost's first.
    scoped: Vec<u64>,
}

#[derive(Default)]
struct Entry {
    /// Zero if the entry is free.
    object: Cell<usize>,
    /// How often the entry has been released. It tells a stale handle from the present one.
    generation: u32,
    is_kept: bool,
}

impl Handles {
    /// A handle is even and not zero, so it differs from null and from an `i31`.
    fn handle(&self, index: u32) -> u64 {
        u64::from(self.entries[index as usize].generation) << 32 | u64::from(index + 1) << 1
    }

    fn find(&self, handle: u64) -> Option<usize> {
        let index = (handle as u32 >> 1).checked_sub(1)?;
        let entry = self.entries.get(index as usize)?;
        (entry.object.get() != 0 && self.handle(index) == handle).then_some(index as usize)
    }

    /// The present address of a handle's object.
    pub(super) fn object(&self, handle: Bits) -> Option<usize> {
        Some(self.entries[self.find(handle as u64)?].object.get())
    }

    pub(super) fn hold(&mut self, object: usize, lifetime: Lifetime) -> u64 {
        if let Some(&index) = self.by_address.get(&object) {
            return self.handle(index);
        }
        let index = self.free.pop().unwrap_or_else(|| {
            self.entries.push(Entry::default());
            self.entries.len() as u32 - 1
        });
        let entry = &mut self.entries[index as usize];
        (entry.object, entry.is_kept) = (Cell::new(object), lifetime == Lifetime::Kept);
        self.by_address.insert(object, index);
        let handle = self.handle(index);
        if lifetime == Lifetime::Scoped {
            self.scoped.push(handle);
        }
        handle
    }

    pub fn keep(&mut self, handle: Bits) {
        if let Some(index) = self.find(handle as u64) {
            self.entries[index].is_kept = true;
        }
    }

    pub fn release(&mut self, handle: Bits) {
        if let Some(index) = self.find(handle as u64) {
            self.free_entry(index);
        }
    }

    fn free_entry(&mut self, index: usize) {
        let entry = &mut self.entries[index];
        self.by_address.remove(&entry.object.take());
        entry.generation = entry.generation.wrapping_add(1);
        self.free.push(index as u32);
    }

    /// Begins the scope of a host function.
    #[inline]
    pub fn open_scope(&self) -> usize {
        self.scoped.len()
    }

    pub fn close_scope(&mut self, scope: usize) {
        while self.scoped.len() > scope {
            let found = self.scoped.pop().and_then(|handle| self.find(handle));
            if let Some(index) = found.filter(|&index| !self.entries[index].is_kept) {
                self.free_entry(index);
            }
        }
    }

    /// The address of each entry's reference, for the collector to update.
    pub(super) fn slots(&self) -> impl Iterator<Item = usize> {
        self.entries.iter().map(|entry| entry.object.as_ptr() as usize)
    }

    /// Catches up with a collection.
    pub(super) fn reindex(&mut self) {
        self.by_address.clear();
        self.by_address.extend(self.entries.iter().map(|entry| entry.object.get()).zip(0..).filter(|it| it.0 != 0));
    }
}
