//! The table behind the host's [`ResourceAny`](crate::component::ResourceAny)s.

use super::Quota;
use crate::component::slab::Slab;
use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct HostHandles {
    table: Slab<Entry>,
    next_serial: u64,
    /// What is to be undone when the calls that are under way end.
    loans: Vec<Loan>,
}

/// An index may be reused, and a serial number is not. So a key that has been spent is never taken for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HostKey {
    index: u32,
    serial: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct HostHandle {
    pub rep: u32,
    /// Where it came from, and so which destructor it has, unless the host made it.
    pub origin: Option<Origin>,
}

#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub tree: usize,
    pub resource: u32,
}

struct Entry {
    handle: HostHandle,
    serial: u64,
    lends: u32,
}

enum Loan {
    ToGuest(HostKey),
    ToHost(HostKey),
}

impl HostHandles {
    pub fn insert(&mut self, quota: &mut Quota, handle: HostHandle) -> Result<HostKey> {
        self.next_serial += 1;
        let serial = self.next_serial;
        Ok(HostKey { index: quota.insert(&mut self.table, Entry { handle, serial, lends: 0 })?, serial })
    }

    /// Inserts a handle that lasts until the innermost call ends.
    pub fn insert_borrowed(&mut self, quota: &mut Quota, handle: HostHandle) -> Result<HostKey> {
        let key = self.insert(quota, handle)?;
        self.loans.push(Loan::ToHost(key));
        Ok(key)
    }

    fn entry(&mut self, key: HostKey) -> Option<&mut Entry> {
        self.table.get_mut(key.index).filter(|entry| entry.serial == key.serial)
    }

    fn live_entry(&mut self, key: HostKey) -> Result<&mut Entry> {
        self.entry(key)
            .ok_or_else(|| Error::usage("the resource has been dropped or given away, or its loan has ended"))
    }

    pub fn get(&mut self, key: HostKey) -> Result<HostHandle> {
        Ok(self.live_entry(key)?.handle)
    }

    pub fn remove(&mut self, key: HostKey) -> Result<HostHandle> {
        let Entry { handle, lends, .. } = *self.live_entry(key)?;
        if lends > 0 {
            return Err(Error::usage("the resource cannot be dropped or given away while it is lent"));
        }
        self.table.remove(key.index);
        Ok(handle)
    }

    /// Keeps a handle until the innermost call ends.
    pub fn lend(&mut self, key: HostKey) -> Result<HostHandle> {
        self.live_entry(key)?.lends += 1;
        self.loans.push(Loan::ToGuest(key));
        self.get(key)
    }

    #[inline]
    pub fn loan_count(&self) -> usize {
        self.loans.len()
    }

    /// Ends all but the first so many loans.
    #[inline]
    pub fn end_loans(&mut self, kept: usize) {
        while self.loans.len() > kept {
            self.end_last_loan();
        }
    }

    fn end_last_loan(&mut self) {
        match self.loans.pop() {
            Some(Loan::ToGuest(key)) => self.entry(key).expect("a lent handle stays").lends -= 1,
            Some(Loan::ToHost(key)) if self.entry(key).is_some() => _ = self.table.remove(key.index),
            _ => {}
        }
    }
}
