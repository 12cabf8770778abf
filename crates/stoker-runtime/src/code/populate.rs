//! Getting memory for code: as it is placed, or sooner on another thread.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::CodeKind;
use super::space::{CodeSpace, State};
use crate::sys::Advice;
use crate::{Error, lock};

impl CodeSpace {
    /// Finds room for a body, and returns its offset.
    pub(super) fn allocate_body(&self, state: &mut State, kind: CodeKind, len: usize) -> Result<usize, Error> {
        if !kind.is_optimized() {
            match self.allocate_in(state, false, len) {
                Err(Error::CodeSpaceFull) => {}
                outcome => return outcome,
            }
        }
        self.allocate_in(state, true, len)
    }

    fn allocate_in(&self, state: &mut State, is_optimized: bool, len: usize) -> Result<usize, Error> {
        let region = if is_optimized { &mut state.optimized } else { &mut state.unoptimized };
        let (was_low, mut has_run_out) = (region.is_running_low(), false);
        let offset = region.allocate(len, |fresh| {
            has_run_out = true;
            self.populate_mapped(state.map.pages_for(&fresh), fresh)
        })?;
        if !is_optimized && region.is_running_low() && (has_run_out || !was_low) {
            self.calls_for_pages.store(true, Relaxed);
        }
        Ok(offset)
    }

    /// Says, once, that this is a good time for another thread to [`populate_ahead`](Self::populate_ahead).
    #[inline]
    pub fn take_call_for_pages(&self) -> bool {
        self.calls_for_pages.load(Relaxed) && self.calls_for_pages.swap(false, Relaxed)
    }

    /// Faults in the pages that unoptimised code will need next, and says whether there were any. No lock is held meanwhile.
    pub fn populate_ahead(&self) -> bool {
        let next = || {
            let state = lock(&self.state);
            state.unoptimized.pages_ahead().map(|code| (state.map.pages_for(&code), code))
        };
        let mut has_helped = false;
        // If there is no memory, the thread that needs it will find that out.
        while let Some((table, code)) = next()
            && self.populate_mapped(table, code.clone()).is_ok()
        {
            lock(&self.state).unoptimized.add_populated(code);
            has_helped = true;
        }
        has_helped
    }

    /// Gets memory for some bodies, and for their part of the code map's table.
    fn populate_mapped(&self, table: Range<usize>, code: Range<usize>) -> Result<(), Error> {
        self.writable.populate(table).map_err(Error::allocating("machine code"))?;
        self.populate(code)
    }

    /// Gets memory for some code, at both of its addresses.
    pub(super) fn populate(&self, code: Range<usize>) -> Result<(), Error> {
        let pages = |base: usize| base + code.start..base + code.end;
        self.writable.populate(pages(self.writable.start())).map_err(Error::allocating("machine code"))?;
        self.pages.advise(pages(self.code_start()), Advice::PopulateForReading);
        Ok(())
    }
}
