//! Counting pairs that no compiler can list in advance: a call and its target, a cast and its operand's type, or a
//! calling context and its callee.
//!
//! A tally is a hash table with linear probing. The [hooks](crate::hooks) search it and count; only a new pair comes here.

use std::cell::Cell;

use crate::heap::header;
use crate::mapping::table_with_capacity;
use crate::{InstanceId, Store};

/// A context is aligned to 64 KiB and below 2^47, so after this shift it leaves the low 32 bits for a number.
pub(crate) const CONTEXT_SHIFT: u32 = 17;
/// Multipliers that fit an instruction's immediate.
pub(crate) const MIX_SUBJECT: i32 = 0x2545_f491;
pub(crate) const MIX: i32 = 0x61c8_8647;
/// The low bits of a product are poorly mixed.
pub(crate) const DISCARDED_BITS: u32 = 20;

/// The subjects of a cast: zero for null, this for an `i31`, and from the next one up for each id of a type.
pub(crate) const I31: u64 = 1;
pub(crate) const FIRST_TYPE: u64 = 2;

/// # Safety
/// `word` must be a reference, and not to a function.
pub(crate) unsafe fn type_subject(word: u64) -> u64 {
    match word {
        0 => 0,
        _ if word & 1 == 1 => I31,
        // SAFETY: what is neither null nor an `i31` is an object.
        _ => FIRST_TYPE + u64::from(unsafe { header(word as usize) }.type_id),
    }
}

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

fn pack((context, number): (usize, u32)) -> u64 {
    (context as u64) << CONTEXT_SHIFT | u64::from(number)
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
    pub fn insert(&mut self, head: &TallyHead, site: (usize, u32), subject: u64, value: usize) {
        self.len += 1;
        if 2 * self.len > self.rows.len() {
            let mut larger = table_with_capacity(4 * self.rows.len());
            larger.resize(4 * self.rows.len(), Row::default());
            std::mem::replace(&mut self.rows, larger)
                .into_iter()
                .filter(|row| row.site != 0)
                .for_each(|row| self.place(row));
        }
        self.place(Row { site: pack(site), subject, count: Cell::new(0), value });
        self.publish(head);
    }

    /// The value of a pair's row, if it has one.
    pub fn value(&self, site: (usize, u32), subject: u64) -> Option<usize> {
        Some(&self.rows[self.search(pack(site), subject)]).filter(|row| row.site != 0).map(|row| row.value)
    }

    fn place(&mut self, row: Row) {
        let index = self.search(row.site, row.subject);
        self.rows[index] = row;
    }

    /// The index of a pair's row, or else of the empty one where it belongs. The hooks search in the same way.
    fn search(&self, site: u64, subject: u64) -> usize {
        let hash = subject.wrapping_mul(MIX_SUBJECT as u64).wrapping_add(site).wrapping_mul(MIX as u64);
        let mask = self.rows.len() - 1;
        let mut index = ((hash >> DISCARDED_BITS) as usize / size_of::<Row>()) & mask;
        while self.rows[index].site != 0 && (self.rows[index].site, self.rows[index].subject) != (site, subject) {
            index = (index + 1) & mask;
        }
        index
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

/// What a cast has been given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// Null.
    Null,
    /// An `i31`.
    I31,
    /// An object of the first of its module's types that is the same as the object's.
    Type(u32),
    /// A value of the host's, or an object of a type that the module does not define.
    Foreign,
}

impl Store {
    pub(crate) fn operand(&self, instance: InstanceId, subject: u64) -> Operand {
        match subject {
            0 => Operand::Null,
            I31 => Operand::I31,
            _ => self
                .code_of(instance)
                .type_ids
                .index((subject - FIRST_TYPE) as u32)
                .map_or(Operand::Foreign, Operand::Type),
        }
    }

    /// What the probes at casts have counted: a module's number, an offset in it, an operand, and how often. Each may appear
    /// more than once.
    pub fn cast_counts(&self) -> impl Iterator<Item = (usize, u32, Operand, u64)> {
        self.casts.rows().map(|row| {
            // SAFETY: the hook was passed a context of this store.
            let instance = unsafe { self.instance_at(row.context()) };
            (self.instances[instance].module, row.site as u32, self.operand(instance, row.subject), row.count.get())
        })
    }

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
