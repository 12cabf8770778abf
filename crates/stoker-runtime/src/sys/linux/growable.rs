//! Memory that grows upwards and never moves.

use std::io;
use std::ops::Deref;

use super::{Advice, HUGE_PAGE, Mapping, page_size};

/// Reserved address space, whose start is committed as far as it has been needed.
pub(crate) struct Growable {
    pages: Mapping,
    committed: usize,
}

impl Growable {
    /// All but the start is in huge pages, so a small use does not pay for one.
    pub fn reserve(len: usize) -> io::Result<Self> {
        let pages = Mapping::reserve(len.next_multiple_of(page_size()))?;
        pages.advise((pages.start() + HUGE_PAGE).min(pages.end())..pages.end(), Advice::HugePages);
        Ok(Self { pages, committed: 0 })
    }

    /// How many bytes are writable.
    pub fn committed(&self) -> usize {
        self.committed
    }

    /// Makes at least `len` bytes writable. They must have been reserved.
    pub fn grow_to(&mut self, len: usize) -> io::Result<()> {
        if len > self.committed {
            // The kernel makes a huge page only if all of it is committed.
            let unit = if len > HUGE_PAGE { HUGE_PAGE } else { page_size() };
            let end = self.start() + len;
            let end = end.next_multiple_of(unit).min(self.end()).max(end);
            self.pages.commit(self.start() + self.committed..end)?;
            self.committed = end - self.start();
        }
        Ok(())
    }
}

impl Deref for Growable {
    type Target = Mapping;

    fn deref(&self) -> &Mapping {
        &self.pages
    }
}
