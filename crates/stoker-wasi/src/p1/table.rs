//! The guest's descriptor numbers.
//!
//! Every entry holds a host descriptor, so the process's `RLIMIT_NOFILE` bounds the table.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;
use std::sync::{Arc, Mutex};

use super::abi::Rights;
use super::descriptor::Descriptor;
use super::error::{Errno, Result};
use crate::lock;

/// A guest with one thread takes no lock. Threads hold theirs only to look up or change an entry, and never while they wait.
#[derive(Debug)]
pub(crate) enum Table {
    Private(Slots),
    Shared(Arc<Mutex<Slots>>),
}

#[derive(Debug, Default)]
pub(crate) struct Slots {
    slots: Vec<Option<Descriptor>>,
    /// The empty slots.
    free: BinaryHeap<Reverse<u32>>,
}

impl Default for Table {
    fn default() -> Self {
        Self::Private(Slots::default())
    }
}

impl Table {
    /// The descriptor `fd`, if it is open and has the `needed` rights.
    #[inline]
    pub(crate) fn get(&self, fd: u32, needed: Rights) -> Result<Cow<'_, Descriptor>, Errno> {
        let descriptor = match self {
            Self::Private(slots) => Cow::Borrowed(slots.get(fd)?),
            Self::Shared(slots) => Cow::Owned(lock(slots).get(fd)?.clone()),
        };
        descriptor.require(needed)?;
        Ok(descriptor)
    }

    /// Makes a change that other threads see as one step. Closing a file can take long, so return it from `change`.
    pub(crate) fn change<T>(&mut self, change: impl FnOnce(&mut Slots) -> T) -> T {
        match self {
            Self::Private(slots) => change(slots),
            Self::Shared(slots) => change(&mut lock(slots)),
        }
    }

    /// Gives `descriptor` the lowest free number, as POSIX does.
    pub(crate) fn insert(&mut self, descriptor: Descriptor) -> u32 {
        self.change(|Slots { slots, free }| {
            let fd = free.pop().map_or(slots.len() as u32, |Reverse(fd)| fd);
            match slots.get_mut(fd as usize) {
                Some(slot) => *slot = Some(descriptor),
                None => slots.push(Some(descriptor)),
            }
            fd
        })
    }

    /// The same table, for another thread.
    pub(crate) fn share(&mut self) -> Self {
        let slots = match mem::take(self) {
            Self::Private(slots) => Arc::new(Mutex::new(slots)),
            Self::Shared(slots) => slots,
        };
        *self = Self::Shared(slots.clone());
        Self::Shared(slots)
    }
}

impl Slots {
    #[inline]
    fn get(&self, fd: u32) -> Result<&Descriptor, Errno> {
        self.slots.get(fd as usize).and_then(Option::as_ref).ok_or(Errno::BadF)
    }

    pub(crate) fn get_mut(&mut self, fd: u32) -> Result<&mut Descriptor, Errno> {
        self.slots.get_mut(fd as usize).and_then(Option::as_mut).ok_or(Errno::BadF)
    }

    pub(crate) fn remove(&mut self, fd: u32) -> Result<Descriptor, Errno> {
        let descriptor = self.slots.get_mut(fd as usize).and_then(Option::take).ok_or(Errno::BadF)?;
        self.free.push(Reverse(fd));
        Ok(descriptor)
    }
}
