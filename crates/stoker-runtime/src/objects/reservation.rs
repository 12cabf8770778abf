//! The address space of a context, a memory, or a context and the memory that begins at it.
//!
//! A memory has all that it can ever need, so its base never moves. A 32-bit access adds a 32-bit address and a 32-bit
//! offset, and touches at most 16 bytes. So it cannot pass 8 GiB and a page, and all of that which is beyond the memory's
//! size faults. 64-bit accesses are checked.

use std::ops::Range;
use std::sync::Arc;

use stoker_module::{Data, DataPlace, Limits, Module, PAGE_SIZE};

use super::LoadedModule;
use super::memory::{MAX_PAGES_32, initial_size, max_pages};
use super::template::Template;
use super::wipe::Wear;
use crate::Error;
use crate::sys::{Advice, HUGE_PAGE, Mapping};

pub(super) struct Reservation {
    pub pages: Arc<Mapping>,
    /// The context pointer, and the start of the memory.
    pub base: usize,
    /// Where the memory ends before it has grown.
    pub initial_end: usize,
    pub wear: Wear,
}

/// How many bytes lie below the base.
#[derive(Default)]
struct Below {
    reserved: usize,
    committed: usize,
}

/// The addresses from the first data segment to the last, if the segments fill a fair part of that.
fn data_extent(module: &Module) -> Range<usize> {
    let place = |segment: &Data| match segment.place {
        DataPlace::Fixed(start) => Some(start as usize..start as usize + segment.bytes.len()),
        DataPlace::Passive | DataPlace::Computed(_) => None,
    };
    let extent = || {
        let (first, last) = (module.data.first()?, module.data.last()?);
        let extent = place(first)?.start..place(last)?.end.max(place(first)?.start);
        (extent.len() / 2 <= (last.bytes.end - first.bytes.start) as usize).then_some(extent)
    };
    extent().unwrap_or_default()
}

impl Reservation {
    pub fn for_memory(limits: Limits) -> Result<Self, Error> {
        Self::new(Below::default(), Some(limits), None)
    }

    /// With a template, the memory begins as its image, and only what it grows by is in huge pages.
    pub fn for_instance(module: &LoadedModule, template: Option<&Template>) -> Result<Self, Error> {
        let layout = module.layout();
        let below = Below { reserved: layout.size(module.slots.capacity()), committed: layout.size(0) };
        let reservation = Self::new(below, module.memory_at_context(), template)?;
        if template.is_none() {
            let (base, data) = (reservation.base, data_extent(module.module()));
            let within = |offset: usize| (base + offset).min(reservation.initial_end);
            reservation.pages.choose_pages(base..reservation.initial_end, within(data.start)..within(data.end));
        }
        module.slots.adopt(&reservation.pages, reservation.base - layout.size(0))?;
        Ok(reservation)
    }

    fn new(below: Below, memory: Option<Limits>, template: Option<&Template>) -> Result<Self, Error> {
        let initial = memory.map_or(Ok(0), initial_size)? as usize;
        let above = match memory {
            None => 0,
            Some(limits) if limits.is_64 => (max_pages(limits) + 1) * PAGE_SIZE,
            Some(_) => (2 * MAX_PAGES_32 + 1) * PAGE_SIZE,
        };
        let reserved = below.reserved.next_multiple_of(PAGE_SIZE as usize);
        let mut pages = Mapping::reserve(reserved + HUGE_PAGE + above as usize)
            .map_err(Error::allocating("address space for a memory"))?;
        let base = match template {
            // The context and the start of the memory then share a page table.
            Some(_) => pages.start().next_multiple_of(HUGE_PAGE) + reserved,
            None => (pages.start() + reserved).next_multiple_of(HUGE_PAGE),
        };
        let initial_end = base + initial;
        // Counter slots are committed as they are needed. With none, a gap below would only be one more mapping.
        let start = if below.reserved == below.committed { pages.start() } else { base - below.committed };
        pages.commit(start..initial_end).map_err(Error::allocating("a memory"))?;
        if memory.is_some() {
            pages.advise(if template.is_some() { initial_end } else { base }..pages.end(), Advice::HugePages);
        }
        if let Some(image) = template.and_then(|template| template.image.as_ref()) {
            let range = base + image.range.start..base + image.range.end;
            pages.map_file(range, &image.file).map_err(Error::allocating("a memory"))?;
        }
        Ok(Self { pages: Arc::new(pages), base, initial_end, wear: Wear::default() })
    }
}
