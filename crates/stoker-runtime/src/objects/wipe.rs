//! Making a reservation's pages as they were, for the next instance.
//!
//! Giving a page back to the kernel means interrupting every core that runs this process, and then a fault when the next
//! instance touches it. Both cost several times as much as writing the page over. And a service's instances all write much the
//! same few pages. So those are found and **restored** in place, within a budget, and only otherwise **discarded**.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::image::Image;
use super::reservation::Reservation;
use crate::sys::{Advice, private_pages};

/// The most bytes that one reservation keeps.
const MAX_KEPT: usize = 16 << 20;
/// The most that all of a process's spares do.
const MAX_KEPT_IN_ALL: usize = 128 << 20;
/// A page that one instance wrote is restored after all that follow it. So now and then they are all discarded.
const MAX_RESTORES: u32 = 256;

static KEPT_IN_ALL: AtomicUsize = AtomicUsize::new(0);

/// So many bytes of the process's budget.
pub(super) struct Kept(usize);

impl Kept {
    fn claim(bytes: usize) -> Option<Self> {
        let claim = Self(bytes);
        (KEPT_IN_ALL.fetch_add(bytes, Relaxed) + bytes <= MAX_KEPT_IN_ALL).then_some(claim)
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        KEPT_IN_ALL.fetch_sub(self.0, Relaxed);
    }
}

/// What a reservation's instances have left since its pages were last discarded.
#[derive(Default)]
pub(super) struct Wear {
    restores: u32,
    /// The greatest size that the memory has reached.
    largest: usize,
    /// Present while it is a spare whose pages have been restored.
    pub kept: Option<Kept>,
}

impl Reservation {
    /// Wipes the pages of the counter slots, and a memory that has reached `len` bytes. Says whether that succeeded.
    ///
    /// # Safety
    /// Nothing may use either any more, and `image` must be the one that the memory began as.
    pub unsafe fn wipe(&mut self, slots: Range<usize>, len: usize, image: Option<&Image>) -> bool {
        self.wear.largest = self.wear.largest.max(len);
        // SAFETY: promised by the caller.
        unsafe { self.restore(slots.clone(), len, image).is_some() || self.discard(slots) }
    }

    /// # Safety
    /// As for [`wipe`](Self::wipe).
    unsafe fn restore(&mut self, slots: Range<usize>, len: usize, image: Option<&Image>) -> Option<()> {
        if self.wear.restores == MAX_RESTORES {
            return None;
        }
        // Pages may be left beyond `len`. They were zeroed before they were closed.
        let beyond = self.wear.largest - len;
        let (image_start, image) = image.map_or((0, &[][..]), |image| (self.base + image.range.start, image.bytes()));
        let file = image_start..image_start + image.len();
        let mut runs = private_pages(self.base..self.base + len, file.clone(), MAX_KEPT.checked_sub(beyond)?)?;
        runs.extend(private_pages(slots, 0..0, MAX_KEPT)?);
        let kept = Kept::claim(beyond + runs.iter().map(Range::len).sum::<usize>())?;

        for run in runs {
            let within = |address: usize| address.clamp(run.start, run.end);
            let copied = within(file.start)..within(file.end);
            // SAFETY: the pages have been written, so they are writable, and the caller has done with them.
            unsafe {
                for zeroed in [run.start..copied.start, copied.end..run.end] {
                    (zeroed.start as *mut u8).write_bytes(0, zeroed.len());
                }
                if !copied.is_empty() {
                    let source = &image[copied.start - image_start..copied.end - image_start];
                    (copied.start as *mut u8).copy_from_nonoverlapping(source.as_ptr(), source.len());
                }
            }
        }
        // SAFETY: the caller has done with them.
        unsafe { self.pages.close(self.initial_end..self.base + len) }.ok()?;
        self.wear.restores += 1;
        self.wear.kept = Some(kept);
        Some(())
    }

    /// # Safety
    /// As for [`wipe`](Self::wipe).
    unsafe fn discard(&mut self, slots: Range<usize>) -> bool {
        let grown = self.initial_end..self.base + std::mem::take(&mut self.wear).largest;
        if !grown.is_empty() {
            // SAFETY: promised by the caller.
            if unsafe { self.pages.decommit(grown.clone()) }.is_err() {
                return false;
            }
            self.pages.advise(grown, Advice::HugePages);
        }
        // SAFETY: as above.
        unsafe { self.pages.discard(slots) && self.pages.discard(self.base..self.initial_end) }
    }
}
