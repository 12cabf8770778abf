//! Numbering a module's counter slots.
//!
//! A slot's number is built into code, so cached code needs the same numbers in every run. Each function therefore has
//! two **homes**, whose place and size follow from those of its body: one for its probe plan, and one for the counters of
//! its optimised code. Whatever else needs slots, or does not fit, takes them in turn from the upper half.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use stoker_abi::layout::ContextLayout;
use stoker_module::Module;

use crate::{Error, ErrorKind, Result};

/// The slots for each function, and the bytes of its body that earn one more. Compilers' output has a probed edge in
/// about 40 bytes, and a roomier home would only spread the slots over more pages.
const PLAN: (u64, u64) = (2, 8);
const COUNTERS: (u64, u64) = (8, 2);

pub(crate) struct Slots {
    /// How many each instance has. They are address space until they are used.
    pub capacity: u32,
    next: AtomicU32,
}

impl Slots {
    pub fn new(module: &Module) -> Self {
        let capacity = (128 * module.bytes().len()).min(ContextLayout::MAX_SLOTS as usize) as u32;
        Self { capacity, next: AtomicU32::new(capacity / 2) }
    }

    pub fn plan_home(&self, module: &Module, function: u32) -> Range<u32> {
        self.home(module, function, 0, PLAN)
    }

    pub fn counter_home(&self, module: &Module, function: u32) -> Range<u32> {
        let plans = PLAN.0 * module.functions.len() as u64 + module.bytes().len() as u64 / PLAN.1;
        self.home(module, function, plans, COUNTERS)
    }

    fn home(&self, module: &Module, function: u32, first: u64, (fixed, bytes): (u64, u64)) -> Range<u32> {
        let slot = |function: u32, offset: u32| first + fixed * u64::from(function) + u64::from(offset) / bytes;
        let (start, end) = (slot(function, module.body(function).start), slot(function + 1, module.body(function).end));
        if end <= u64::from(self.capacity / 2) { start as u32..end as u32 } else { 0..0 }
    }

    /// Takes slots from the start of a home if they fit, and says whether they did.
    pub fn take(&self, home: &mut Range<u32>, slots: u32) -> Result<(u32, bool)> {
        if slots as usize <= home.len() {
            home.start += slots;
            return Ok((home.start - slots, true));
        }
        let fits = |next: u32| next.checked_add(slots).filter(|&end| end <= self.capacity);
        let full =
            |_| Error::new(ErrorKind::Resource, format!("the module needs over {} counter slots", self.capacity));
        Ok((self.next.fetch_update(Relaxed, Relaxed, fits).map_err(full)?, false))
    }
}
