//! The stack traces that a store records, for sampled time and for allocations, and shares with the other stores of its program.

mod allocations;
pub(super) mod sampling;

use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use self::allocations::SharedLedger;
use self::sampling::{SampleTree, Sampling};
use super::StoreOptions;
use crate::Error;
use crate::measure::{Block, Ledger, StackTree};

/// Each part is made before the store's first call, if it is wanted.
#[derive(Default)]
pub(super) struct Traces {
    pub samples: Option<SampleTree>,
    sampling: Option<Arc<Sampling>>,
    pub ledger: Option<SharedLedger>,
    /// The block that the allocator that is under way is resizing, and where it was.
    pub resized: Option<(usize, Block)>,
}

/// The parts that stores share.
#[derive(Clone, Default)]
pub(super) struct SharedTraces(Option<SampleTree>, Option<SharedLedger>);

impl Traces {
    pub fn prepare(&mut self, options: &StoreOptions) -> Result<(), Error> {
        if options.allocations && self.ledger.is_none() {
            self.ledger = Some(Arc::new(Mutex::new(Ledger::new()?)));
        }
        if let Some(sampler) = options.sampler.filter(|_| self.sampling.is_none()) {
            let samples = match &self.samples {
                Some(shared) => shared,
                None => self.samples.insert(Arc::new(Mutex::new(StackTree::new()?))),
            };
            self.sampling = Some(Arc::new(Sampling::new(sampler, samples.clone())));
        }
        Ok(())
    }

    /// It stays where it is for as long as the store does, and the signal's handler may use it while that is borrowed.
    #[inline]
    pub fn sampling(&self) -> Option<NonNull<Sampling>> {
        self.sampling.as_deref().map(NonNull::from)
    }

    pub fn share(&self) -> SharedTraces {
        SharedTraces(self.samples.clone(), self.ledger.clone())
    }

    /// It must be what was shared, or else not have been prepared.
    pub fn join(&mut self, shared: &SharedTraces) {
        SharedTraces(self.samples, self.ledger) = shared.clone();
    }
}
