//! A module's data segments as a sealed file in memory, which its instances map copy-on-write.

use std::fs::File;
use std::ops::Range;
use std::slice;

use stoker_abi::layout::ContextLayout;
use stoker_module::{DataPlace, Module, PAGE_SIZE};

use super::segments::data;
use crate::sys::{Mapping, page_size, sealed_file};

/// Less data than this is quicker to copy.
const MIN_DATA: usize = 8 << 10;
/// An image holds the gaps between segments too. It may be this many times as large as the data, and [`MAX_GAPS`] more. The snapshot
/// of a JavaScript engine's heap is well over half gaps.
const MAX_SPREAD: usize = 8;
const MAX_GAPS: usize = 1 << 20;

/// How the first memory of an instance begins.
pub(crate) struct Image {
    pub file: File,
    view: Mapping,
    /// The pages of the memory that it stands for. The rest are zeros.
    pub range: Range<usize>,
}

impl Image {
    /// There is none unless every active segment has a fixed place within a first memory of the module's own, and the
    /// kernel obliges.
    pub fn new(module: &Module, layout: &ContextLayout) -> Option<Self> {
        let limits = module.memories.first().filter(|_| layout.is_at_context(0))?;
        let mut pieces = Vec::new();
        for (index, segment) in (0..).zip(&module.data) {
            let (start, len) = match segment.place {
                DataPlace::Passive => continue,
                DataPlace::Fixed(start) => (u64::from(start), segment.bytes.len() as u64),
                DataPlace::Computed(_) => return None,
            };
            let end = start.checked_add(len).filter(|&end| end <= limits.min.saturating_mul(PAGE_SIZE))?;
            pieces.extend((len > 0).then_some((start as usize..end as usize, index)));
        }
        let start = pieces.iter().map(|piece| piece.0.start).min()? / page_size() * page_size();
        let range = start..pieces.iter().map(|piece| piece.0.end).max()?.checked_next_multiple_of(page_size())?;
        let size: usize = pieces.iter().map(|piece| piece.0.len()).sum();
        if size < MIN_DATA || range.len() > MAX_SPREAD * size + MAX_GAPS {
            return None;
        }

        let mut bytes = Vec::new();
        bytes.try_reserve_exact(range.len()).ok()?;
        bytes.resize(range.len(), 0);
        for (place, segment) in pieces {
            bytes[place.start - start..place.end - start].copy_from_slice(data(module, segment));
        }
        let file = sealed_file(&bytes).ok()?;
        Some(Self { view: Mapping::view(&file, range.len()).ok()?, file, range })
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the view is of so many bytes of a file that nothing can change or shorten.
        unsafe { slice::from_raw_parts(self.view.start() as *const u8, self.range.len()) }
    }
}
