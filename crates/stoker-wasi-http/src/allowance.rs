//! A bound on the host's memory that one guest's messages take, all together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use stoker::{Error, Result};

const MAX_BYTES: usize = 64 << 20;

/// How many bytes one guest holds.
#[derive(Clone, Debug, Default)]
pub(crate) struct Allowance(Arc<AtomicUsize>);

/// One thing's part of those, which is given back when it is dropped.
#[derive(Debug)]
pub(crate) struct Charge {
    allowance: Allowance,
    bytes: usize,
}

impl Allowance {
    pub fn open(&self) -> Charge {
        Charge { allowance: self.clone(), bytes: 0 }
    }
}

impl Charge {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn clear(&mut self) {
        self.allowance.0.fetch_sub(std::mem::take(&mut self.bytes), Relaxed);
    }

    /// An error is a trap.
    pub fn set(&mut self, bytes: usize) -> Result<()> {
        self.clear();
        self.bytes = bytes;
        if self.allowance.0.fetch_add(bytes, Relaxed) + bytes > MAX_BYTES {
            return Err(Error::host(format!("the guest's HTTP messages take more than {} MiB", MAX_BYTES >> 20)));
        }
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.clear();
    }
}
