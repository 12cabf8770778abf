//! Where each site of a method keeps its counts.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// How many different targets or types one site tells apart.
pub const RANKED_IDS: usize = 3;

/// What a site counts. Sites at one offset are added in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum SiteKind {
    /// One slot: executions.
    Location,
    /// One slot: an unconditional jump, which is always taken.
    Jump,
    /// Two slots: taken, then not taken.
    Branch,
    /// One slot for each of this many arms.
    Switch(u32),
    /// [`RANKED_IDS`] pairs of an id and a count, claimed as ids arrive, then a count of all other ids.
    Targets,
    /// The same, then a count of nulls.
    Types,
}

impl SiteKind {
    /// How many slots it has.
    pub const fn slots(self) -> u32 {
        match self {
            Self::Location | Self::Jump => 1,
            Self::Branch => 2,
            Self::Switch(arms) => arms,
            Self::Targets => 2 * RANKED_IDS as u32 + 1,
            Self::Types => 2 * RANKED_IDS as u32 + 2,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct SiteSlots {
    offset: u32,
    kind: SiteKind,
    first_slot: u32,
}

impl SiteSlots {
    fn slots(&self) -> Range<usize> {
        self.first_slot as usize..self.first_slot as usize + self.kind.slots() as usize
    }
}

/// The sites of one method, in order of offset, and their places in its block of slots.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    sites: Vec<SiteSlots>,
    slots: u32,
}

/// Why a site could not be added to a [`Layout`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LayoutError {
    /// The site at this offset does not come after the last one.
    OutOfOrder(u32),
    /// The slots could not be numbered in 32 bits.
    TooManySlots,
}

impl Layout {
    /// The slot that counts a method's invocations.
    pub const ENTRY_SLOT: u32 = 0;

    /// A layout with only the entry.
    pub const fn new() -> Self {
        Self { sites: Vec::new(), slots: 1 }
    }

    /// Appends a site, and returns the index of its first slot.
    ///
    /// # Errors
    /// If the last site is at a greater offset, or at the same one and not of an earlier kind.
    pub fn add(&mut self, offset: u32, kind: SiteKind) -> Result<u32, LayoutError> {
        let rank = |kind| if let SiteKind::Switch(_) = kind { SiteKind::Switch(0) } else { kind };
        if self.sites.last().is_some_and(|last| (last.offset, rank(last.kind)) >= (offset, rank(kind))) {
            return Err(LayoutError::OutOfOrder(offset));
        }
        let first_slot = self.slots;
        self.slots = first_slot.checked_add(kind.slots()).ok_or(LayoutError::TooManySlots)?;
        self.sites.push(SiteSlots { offset, kind, first_slot });
        Ok(first_slot)
    }

    /// How many slots a profile with this layout has.
    pub fn slots(&self) -> u32 {
        self.slots
    }

    /// Each site's kind and slots.
    pub(crate) fn sites(&self) -> impl Iterator<Item = (SiteKind, Range<usize>)> {
        self.sites.iter().map(|site| (site.kind, site.slots()))
    }

    /// The slots of the first site at `offset` whose kind is `wanted`.
    pub(crate) fn find(&self, offset: u32, wanted: fn(SiteKind) -> bool) -> Option<Range<usize>> {
        let here = self.sites[self.sites.partition_point(|site| site.offset < offset)..].iter();
        here.take_while(|site| site.offset == offset).find(|site| wanted(site.kind)).map(SiteSlots::slots)
    }
}

impl Default for Layout {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Display for LayoutError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OutOfOrder(offset) => write!(f, "the site at offset {offset} was added out of order"),
            Self::TooManySlots => f.write_str("a method profile may not have more than 2^32 slots"),
        }
    }
}

impl std::error::Error for LayoutError {}
