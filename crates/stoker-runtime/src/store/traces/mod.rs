//! The stack traces that a store records, for sampled time and for allocations, and may share with other stores.

mod allocations;
pub(super) mod sampling;

use std::mem;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use self::allocations::SharedLedger;
use self::sampling::{SampleSum, SampleTree, Sampling};
use super::{Store, StoreOptions};
use crate::measure::{Block, Ledger, MachineStacks, StackTree, Tally};
use crate::{Error, lock};

/// Each part is made before the store's first call, if it is wanted.
#[derive(Default)]
pub(super) struct Traces {
    pub samples: Option<SampleTree>,
    sampling: Option<Arc<Sampling>>,
    pub ledger: Option<SharedLedger>,
    /// The block that the allocator that is under way is resizing, and where it was.
    pub resized: Option<(usize, Block)>,
}

/// The samples and the allocations of some stores. It may outlive them.
#[derive(Clone, Default)]
pub struct SharedTraces(Option<SampleTree>, Option<SharedLedger>);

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
}

impl SharedTraces {
    /// The stacks that have been sampled. With `reset`, later ones count from now.
    pub fn samples(&self, reset: bool) -> Option<MachineStacks<SampleSum>> {
        let read = |sum: &mut SampleSum| if reset { mem::take(sum) } else { *sum };
        Some(lock(self.0.as_ref()?).copy(read))
    }

    /// What has been allocated. With `reset`, totals and the peak begin again.
    pub fn allocations(&self, reset: bool) -> Option<MachineStacks<Tally>> {
        Some(lock(self.1.as_ref()?).copy(reset))
    }
}

impl Store {
    /// What it has recorded, with the stores that it shares that with.
    pub fn traces(&self) -> SharedTraces {
        SharedTraces(self.traces.samples.clone(), self.traces.ledger.clone())
    }

    /// The same, for other stores to [join](Self::join_traces).
    pub fn share_traces(&mut self) -> SharedTraces {
        // If this fails, so does each store's first call.
        let _ = self.traces.prepare(&self.options);
        self.traces()
    }

    /// Records there from now on. It must be the store that shared them, or else have recorded nothing.
    pub fn join_traces(&mut self, shared: &SharedTraces) {
        SharedTraces(self.traces.samples, self.traces.ledger) = shared.clone();
    }
}
