//! Which parts of a region of code are in use. All places here are offsets from the start of the code.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Error;
use crate::sys::page_size;

/// Pages are faulted in ahead of need, by at most this much: one system call is far cheaper than 64 faults.
const MAX_POPULATE: usize = 256 << 10;
/// Another thread may keep further ahead: by as much as has been used, within these bounds. Less would not repay waking it.
const LEAD: Range<usize> = 128 << 10..2 << 20;

pub(super) struct Region {
    bounds: Range<usize>,
    alignment: usize,
    /// All from here up is unused.
    next: usize,
    populated: usize,
    /// The gaps below that, each by its start, with its end. No two touch.
    gaps: BTreeMap<usize, usize>,
}

impl Region {
    pub fn new(bounds: Range<usize>, alignment: usize) -> Self {
        Self { next: bounds.start, populated: bounds.start, bounds, alignment, gaps: BTreeMap::new() }
    }

    /// Finds room for `len` bytes. `populate` is given any pages that need memory now.
    pub fn allocate(
        &mut self,
        len: usize,
        populate: impl FnOnce(Range<usize>) -> Result<(), Error>,
    ) -> Result<usize, Error> {
        let len = len.next_multiple_of(self.alignment);
        if let Some((&start, &end)) = self.gaps.iter().find(|&(start, end)| end - start >= len) {
            self.gaps.remove(&start);
            if start + len < end {
                self.gaps.insert(start + len, end);
            }
            return Ok(start);
        }
        let (start, end) = (self.next, self.next + len);
        if end > self.bounds.end {
            return Err(Error::CodeSpaceFull);
        }
        if end > self.populated {
            let ahead = ((start - self.bounds.start) / 2).min(MAX_POPULATE);
            let populated = (end + ahead).next_multiple_of(page_size()).min(self.bounds.end);
            populate(self.populated..populated)?;
            self.populated = populated;
        }
        self.next = end;
        Ok(start)
    }

    /// How many bytes beyond those in use another thread should have ready.
    fn lead(&self) -> usize {
        let used = self.next - self.bounds.start;
        if used < LEAD.start { 0 } else { used.min(LEAD.end) }
    }

    /// Whether so few pages are ready that another thread should fault in more.
    pub fn is_running_low(&self) -> bool {
        self.populated - self.next < self.lead() / 2
    }

    /// The next pages for that thread, unless it is far enough ahead.
    pub fn pages_ahead(&self) -> Option<Range<usize>> {
        let end = (self.next + self.lead()).next_multiple_of(page_size()).min(self.bounds.end);
        (self.populated < end).then(|| self.populated..end.min(self.populated + MAX_POPULATE))
    }

    /// Notes that such pages have memory.
    pub fn add_populated(&mut self, pages: Range<usize>) {
        self.populated = self.populated.max(pages.end);
    }

    /// Makes some room available again. Returns the whole pages of the gap that it is now part of.
    pub fn free(&mut self, mut start: usize, len: usize) -> Range<usize> {
        let end = start + len.next_multiple_of(self.alignment);
        let end = self.gaps.remove(&end).unwrap_or(end);
        if let Some((&before, &its_end)) = self.gaps.range(..start).next_back()
            && its_end == start
        {
            start = before;
        }
        self.gaps.insert(start, end);
        start.next_multiple_of(page_size())..end / page_size() * page_size()
    }

    /// All that has ever been allocated.
    pub fn extent(&self) -> Range<usize> {
        self.bounds.start..self.next
    }

    pub fn used(&self) -> usize {
        self.extent().len() - self.gaps.iter().map(|(start, end)| end - start).sum::<usize>()
    }
}
