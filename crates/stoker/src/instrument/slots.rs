//! Numbering a module's counter slots.
//!
//! A slot's number is built into code, so cached code needs the same numbers in every run. Each function therefore has
//! two **reservations**, whose place and size follow from those of its body: one for its probe plan, and one for the counters
//! of its optimised code. Whatever else needs slots, or does not fit, takes them in turn from above the reservations.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use stoker_abi::layout::ContextLayout;
use stoker_module::Module;
use stoker_runtime::LoadedModule;

use crate::error::{CompileError, Result};

/// How many slots of one kind functions have reserved.
#[derive(Clone, Copy)]
struct Share {
    per_function: u64,
    /// The bytes of a body that earn one more.
    bytes_per_slot: u64,
}

/// Compilers' output has a probed edge in about 40 bytes, and more room would only spread the slots over more pages.
const PLANS: Share = Share { per_function: 2, bytes_per_slot: 8 };
const COUNTERS: Share = Share { per_function: 8, bytes_per_slot: 2 };

impl Share {
    /// How many come before a function whose body is at an offset.
    fn before(self, function: u32, offset: u32) -> u64 {
        self.per_function * u64::from(function) + u64::from(offset) / self.bytes_per_slot
    }

    fn total(self, module: &Module) -> u64 {
        self.before(module.functions.len() as u32, module.bytes().len() as u32)
    }
}

/// The most slots that a module of some size may use.
pub(super) fn capacity(module_size: usize) -> u32 {
    (128 * module_size).min(ContextLayout::MAX_SLOTS as usize) as u32
}

/// Some consecutive slots.
pub(super) struct Taken {
    pub first: u32,
    /// Whether they are from a reservation, and so the same in every run.
    pub is_repeatable: bool,
}

pub(super) struct SlotAllocator {
    loaded: Arc<LoadedModule>,
    /// Where the reservations end.
    reserved: u32,
    next: AtomicU32,
}

impl SlotAllocator {
    /// Slots are committed from the first up, so counters get no reservations unless some are on.
    pub fn new(loaded: &Arc<LoadedModule>, has_counters: bool) -> Self {
        let module = loaded.module();
        let wanted = PLANS.total(module) + if has_counters { COUNTERS.total(module) } else { 0 };
        let reserved = wanted.min((capacity(module.bytes().len()) / 2).into()) as u32;
        Self { loaded: loaded.clone(), reserved, next: AtomicU32::new(reserved) }
    }

    pub fn for_plan(&self, function: u32) -> Range<u32> {
        self.reservation(function, 0, PLANS)
    }

    pub fn for_counters(&self, function: u32) -> Range<u32> {
        self.reservation(function, PLANS.total(self.loaded.module()), COUNTERS)
    }

    fn reservation(&self, function: u32, first: u64, share: Share) -> Range<u32> {
        let body = self.loaded.module().body(function);
        let (start, end) = (first + share.before(function, body.start), first + share.before(function + 1, body.end));
        if end <= self.reserved.into() { start as u32..end as u32 } else { 0..0 }
    }

    /// Takes slots from the start of a reservation if they fit, and else from above. Every instance then has them.
    pub fn take(&self, reservation: &mut Range<u32>, count: u32) -> Result<Taken> {
        let is_repeatable = count as usize <= reservation.len();
        let first = if is_repeatable {
            reservation.start += count;
            reservation.start - count
        } else {
            let capacity = capacity(self.loaded.module().bytes().len());
            let fits = |next: u32| next.checked_add(count).filter(|&end| end <= capacity);
            let full = |_| CompileError::Resource(format!("the module needs over {capacity} counter slots").into());
            self.next.fetch_update(Relaxed, Relaxed, fits).map_err(full)?
        };
        self.loaded.commit_slots(first + count)?;
        Ok(Taken { first, is_repeatable })
    }
}
