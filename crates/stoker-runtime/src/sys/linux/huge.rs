//! Using huge pages only while they are quick to get.
//!
//! One usually costs a third of what its small pages would. But a virtual machine may give whole free huge pages back to its
//! host, and one of those costs several times as much. So does one that the kernel must first assemble. Nothing says which
//! kind the next will be, so each is timed, and after a slow one the process does without for a while.

use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::mapping::uses_huge_pages;
use super::{Advice, HUGE_PAGE, Mapping, page_size};
use crate::lock;

/// Small pages take less than this for as much memory.
const SLOW: Duration = Duration::from_millis(1);
/// The pause after a slow one is this many times as long as it took, so trying again costs a run little.
const PAUSE: u32 = 64;

static SLOW_UNTIL: Mutex<Option<Instant>> = Mutex::new(None);

impl Mapping {
    /// Gets the huge page at an address if that should be quick, and says whether it was.
    fn try_huge_page(&self, address: usize) -> bool {
        let start = Instant::now();
        if !uses_huge_pages() || lock(&SLOW_UNTIL).is_some_and(|until| start < until) {
            return false;
        }
        self.advise(address..address + page_size(), Advice::PopulateForWriting);
        let took = start.elapsed();
        if took > SLOW {
            *lock(&SLOW_UNTIL) = Some(start + PAUSE * took.min(10 * SLOW));
        }
        took <= SLOW
    }

    /// Chooses the size of page for some memory that has been committed, and advised to be huge. The part that is `needed`
    /// is about to be written, and gets its pages now. The rest follows suit.
    pub fn choose_pages(&self, committed: Range<usize>, needed: Range<usize>) {
        let whole = committed.start.next_multiple_of(HUGE_PAGE)..committed.end / HUGE_PAGE * HUGE_PAGE;
        if whole.is_empty() {
            return;
        }
        let first = (needed.start / HUGE_PAGE * HUGE_PAGE).clamp(whole.start, whole.end - HUGE_PAGE);
        let mut tried = (first..needed.end.clamp(first + 1, whole.end)).step_by(HUGE_PAGE);
        if !tried.all(|address| self.try_huge_page(address)) {
            self.advise(whole, Advice::SmallPages);
            self.advise(needed.start / page_size() * page_size()..needed.end, Advice::PopulateForWriting);
        }
    }
}
