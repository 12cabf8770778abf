//! Counting pairs that no compiler can list in advance: a call site and its target, or a calling context and its callee.
//!
//! A tally is a hash table with linear probing. The hooks in `stubs` search it and count; only a new pair comes here.

use std::cell::Cell;

use crate::Store;

/// A context is aligned to 2 MiB and below 2^47, so after this shift it leaves the low 32 bits for a number.
pub(crate) const CONTEXT_SHIFT: u32 = 17;
/// Multipliers that fit an instruction's immediate.
pub(crate) const MIX_SUBJECT: i32 = 0x2545_f491;
pub(crate) const MIX: i32 = 0x61c8_8647;
/// The low bits of a product are poorly mixed.
pub(crate) const DISCARDED_BITS: u32 = 20;

#[derive(Clone, Default)]
#[repr(C)]
pub(crate) struct Row {
    /// A context and a number in its module. Zero marks an empty row.
    pub site: u64,
    pub subject: u64,
    pub count: Cell<u64>,
    pub value: usize,
}

impl Row {
    pub fn context(&self) -> usize {
        (self.site >> 32 << (32 - CONTEXT_SHIFT)) as usize
    }
}

/// Where the hooks find a tally.
#[derive(Default)]
#[repr(C)]
pub(crate) struct TallyHead {
    pub rows: Cell<usize>,
    /// Turns a hash into the byte offset of a row.
    pub mask: Cell<usize>,
}

pub(crate) struct Tally {
    /// A power of two of them, never more than half full.
    rows: Vec<Row>,
    len: usize,
}

impl Tally {
    pub fn new(head: &TallyHead) -> Self {
        let tally = Self { rows: vec![Row::default(); 2], len: 0 };
        tally.publish(head);
        tally
    }

    fn publish(&self, head: &TallyHead) {
        head.rows.set(self.rows.as_ptr() as usize);
        head.mask.set((self.rows.len() - 1) * size_of::<Row>());
    }

    /// Adds a row, with a count of zero, for a pair that has none.
    pub fn insert(&mut self, head: &TallyHead, (context, number): (usize, u32), subject: u64, value: usize) {
        self.len += 1;
        if 2 * self.len > self.rows.len() {
            let larger = vec![Row::default(); 4 * self.rows.len()];
            std::mem::replace(&mut self.rows, larger)
                .into_iter()
                .filter(|row| row.site != 0)
                .for_each(|row| self.place(row));
        }
        let site = (context as u64) << CONTEXT_SHIFT | u64::from(number);
        self.place(Row { site, subject, count: Cell::new(0), value });
        self.publish(head);
    }

    fn place(&mut self, row: Row) {
        let hash = row.subject.wrapping_mul(MIX_SUBJECT as u64).wrapping_add(row.site).wrapping_mul(MIX as u64);
        let mask = self.rows.len() - 1;
        let mut index = ((hash >> DISCARDED_BITS) as usize / size_of::<Row>()) & mask;
        while self.rows[index].site != 0 {
            index = (index + 1) & mask;
        }
        self.rows[index] = row;
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.site != 0)
    }
}

/// How often a call through a table or a reference went to one function.
#[derive(Clone, Copy, Debug)]
pub struct CallCount {
    /// The number of the module that made the call.
    pub module: usize,
    /// The call's offset in that module.
    pub offset: u32,
    /// The callee's module and its index there. A host function that no instance imported has neither.
    pub target: Option<(usize, u32)>,
    /// How often.
    pub count: u64,
}

impl Store {
    /// What the probes at indirect calls have counted. A site and target may appear once for each instance.
    pub fn call_counts(&self) -> impl Iterator<Item = CallCount> {
        self.targets.rows().map(|row| CallCount {
            // SAFETY: the hook was passed a context of this store.
            module: self.instances[unsafe { self.instance_at(row.context()) }].module,
            offset: row.site as u32,
            target: self.owner(row.subject as usize).map(|(owner, index)| (self.instances[owner].module, index)),
            count: row.count.get(),
        })
    }
}
