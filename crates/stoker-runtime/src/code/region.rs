//! Which parts of a region of code are in use, and for what. All places here are offsets from the start of the code.

use std::collections::BTreeMap;
use std::ops::Range;

use stoker_abi::{CodeSite, FrameTables, Inlined};

use super::CodeKind;
use crate::mapping::PAGE;

/// Pages are faulted in ahead of need, by at most this much: one system call is far cheaper than 64 faults.
const MAX_POPULATE: usize = 256 << 10;

/// One compilation of a function.
pub(super) struct Body {
    pub start: u32,
    pub len: u32,
    pub kind: CodeKind,
    /// Where the function's next older body starts, or zero.
    pub previous: u32,
    pub sites: Box<[CodeSite]>,
    pub inlined: Box<[Inlined]>,
    /// Absent if there are no safepoints.
    pub frames: Option<Box<FrameTables>>,
    /// For baseline code, what [`stoker_abi::CompiledFunction::loop_expiries`] gives.
    pub loop_expiries: Box<[(u32, u32)]>,
}

pub(super) struct Region {
    bounds: Range<usize>,
    alignment: usize,
    /// All from here up is unused.
    next: usize,
    populated: usize,
    /// The gaps below that, each by its start, with its end. No two touch.
    gaps: BTreeMap<usize, usize>,
    bodies: BTreeMap<u32, Body>,
}

impl Region {
    pub fn new(bounds: Range<usize>, alignment: usize) -> Self {
        Self {
            next: bounds.start,
            populated: bounds.start,
            bounds,
            alignment,
            gaps: BTreeMap::new(),
            bodies: BTreeMap::new(),
        }
    }

    /// Finds room for `len` bytes, and says which pages should be faulted in now.
    pub fn allocate(&mut self, len: usize) -> Option<(usize, Range<usize>)> {
        let len = len.next_multiple_of(self.alignment);
        if let Some((&start, &end)) = self.gaps.iter().find(|&(start, end)| end - start >= len) {
            self.gaps.remove(&start);
            self.gaps.extend((start + len < end).then_some((start + len, end)));
            return Some((start, 0..0));
        }
        let (start, populated) = (self.next, self.populated);
        self.next = Some(start + len).filter(|&end| end <= self.bounds.end)?;
        if self.next > populated {
            let ahead = ((start - self.bounds.start) / 2).min(MAX_POPULATE);
            self.populated = (self.next + ahead).next_multiple_of(PAGE).min(self.bounds.end);
        }
        Some((start, populated..self.populated))
    }

    pub fn add(&mut self, body: Body) {
        self.bodies.insert(body.start, body);
    }

    /// Forgets the body that starts at `start`, and makes its room available. Returns the whole pages of the gap that it
    /// is now part of.
    pub fn free(&mut self, start: u32) -> Range<usize> {
        let Some(body) = self.bodies.remove(&start) else { return 0..0 };
        let (start, end) = (start as usize, ((start + body.len) as usize).next_multiple_of(self.alignment));
        let end = self.gaps.remove(&end).unwrap_or(end);
        let start = self.gaps.range(..start).next_back().filter(|gap| *gap.1 == start).map_or(start, |gap| *gap.0);
        self.gaps.insert(start, end);
        start.next_multiple_of(PAGE)..end / PAGE * PAGE
    }

    pub fn body_at(&self, offset: u32) -> Option<&Body> {
        self.bodies.range(..=offset).next_back().map(|entry| entry.1).filter(|body| offset < body.start + body.len)
    }

    pub fn used(&self) -> usize {
        self.next - self.bounds.start - self.gaps.iter().map(|(start, end)| end - start).sum::<usize>()
    }
}
