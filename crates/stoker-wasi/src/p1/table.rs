//! The guest's descriptor numbers.
//!
//! Every entry holds a host descriptor, so the process's `RLIMIT_NOFILE` bounds the table.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;

use super::abi::Rights;
use super::descriptor::Descriptor;
use super::error::{Errno, Result};

#[derive(Debug, Default)]
pub(crate) struct Table {
    slots: Vec<Option<Descriptor>>,
    /// The empty slots.
    free: BinaryHeap<Reverse<u32>>,
}

impl Table {
    /// Gives `descriptor` the lowest free number, as POSIX does.
    pub(crate) fn insert(&mut self, descriptor: Descriptor) -> u32 {
        let fd = self.free.pop().map_or(self.slots.len() as u32, |Reverse(fd)| fd);
        match self.slots.get_mut(fd as usize) {
            Some(slot) => *slot = Some(descriptor),
            None => self.slots.push(Some(descriptor)),
        }
        fd
    }

    pub(crate) fn remove(&mut self, fd: u32) -> Result<Descriptor, Errno> {
        let descriptor = self.slots.get_mut(fd as usize).and_then(Option::take).ok_or(Errno::BadF)?;
        self.free.push(Reverse(fd));
        Ok(descriptor)
    }

    /// The descriptor `fd`, if it is open and has the `needed` rights.
    pub(crate) fn get(&self, fd: u32, needed: Rights) -> Result<&Descriptor, Errno> {
        let descriptor = self.slots.get(fd as usize).and_then(Option::as_ref).ok_or(Errno::BadF)?;
        descriptor.require(needed)?;
        Ok(descriptor)
    }

    pub(crate) fn get_mut(&mut self, fd: u32, needed: Rights) -> Result<&mut Descriptor, Errno> {
        let descriptor = self.slots.get_mut(fd as usize).and_then(Option::as_mut).ok_or(Errno::BadF)?;
        descriptor.require(needed)?;
        Ok(descriptor)
    }

    /// The base of a path. If it is some other kind of file, the kernel will say `ENOTDIR`.
    pub(crate) fn dir(&self, fd: u32, needed: Rights) -> Result<&File, Errno> {
        self.get(fd, needed)?.file.private().ok_or(Errno::BadF)
    }
}
