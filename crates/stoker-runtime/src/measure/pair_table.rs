//! Counting pairs that no compiler can list in advance: a call and its target, or a cast and its operand's type.
//!
//! A pair table is a hash table. The [stubs](crate::arch::counting) search it and count, and only a new pair comes here. Their
//! search serves here too, so nothing else knows the hash.

use crate::arch::counting::find_row;
use crate::objects::ContextPtr;
use crate::shared::{PairRow, PairTableHead, Shared, SharedRef};
use crate::sys::table_with_capacity;

/// A probe, in one instance.
#[derive(Clone, Copy)]
pub(super) struct ProbeSite {
    pub context: ContextPtr,
    /// An offset in the instance's module.
    pub number: u32,
}

impl ProbeSite {
    fn pack(self) -> u64 {
        (self.context.address() as u64) << PairRow::CONTEXT_SHIFT | u64::from(self.number)
    }
}

pub(super) struct PairTable {
    /// A power of two of them, never more than half full.
    rows: Vec<PairRow>,
    len: usize,
    shared: SharedRef,
    /// Where the stubs find it.
    head: fn(&Shared) -> &PairTableHead,
}

impl PairTable {
    pub fn new(shared: SharedRef, head: fn(&Shared) -> &PairTableHead) -> Self {
        let table = Self { rows: vec![PairRow::default(); 2], len: 0, shared, head };
        table.publish();
        table
    }

    fn publish(&self) {
        let head = (self.head)(&self.shared);
        head.rows.set(self.rows.as_ptr() as usize);
        head.mask.set((self.rows.len() - 1) * size_of::<PairRow>());
    }

    /// Adds a row, with a count of zero, for a pair that has none.
    pub fn insert(&mut self, site: ProbeSite, subject: u64) {
        self.len += 1;
        if 2 * self.len > self.rows.len() {
            let mut larger = table_with_capacity(4 * self.rows.len());
            larger.resize(4 * self.rows.len(), PairRow::default());
            let smaller = std::mem::replace(&mut self.rows, larger);
            self.publish();
            smaller.into_iter().filter(|row| row.site != 0).for_each(|row| self.place(row));
        }
        self.place(PairRow { site: site.pack(), subject, ..PairRow::default() });
    }

    pub fn row(&self, site: ProbeSite, subject: u64) -> Option<&PairRow> {
        Some(&self.rows[self.search(site.pack(), subject)]).filter(|row| row.site != 0)
    }

    fn place(&mut self, row: PairRow) {
        let index = self.search(row.site, row.subject);
        self.rows[index] = row;
    }

    /// The index of a pair's row, or else of the empty one where it belongs.
    fn search(&self, site: u64, subject: u64) -> usize {
        // SAFETY: the head describes `rows`, which is never full.
        let row = unsafe { find_row((self.head)(&self.shared), site, subject) };
        (row - self.rows.as_ptr() as usize) / size_of::<PairRow>()
    }

    pub fn rows(&self) -> impl Iterator<Item = (ProbeSite, &PairRow)> {
        self.rows.iter().filter(|row| row.site != 0).map(|row| {
            let number = row.site as u32;
            let address = (row.site - u64::from(number)) >> PairRow::CONTEXT_SHIFT;
            // SAFETY: this is the context that `insert` packed.
            (ProbeSite { context: unsafe { ContextPtr::new(address as usize) }, number }, row)
        })
    }
}
