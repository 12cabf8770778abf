//! Tables: arrays of references, as generated code holds them.

use std::io;
use std::ops::Range;

use stoker_abi::Trap;
use stoker_abi::layout::Extent;
use stoker_module::{TableType, ValType};

use crate::mapping::{Field, try_zeros};
use crate::quota::Quota;
use crate::{Bits, Error, Store, TableId};

/// As in the JavaScript API.
const MAX_ELEMENTS: u64 = 10_000_000;

pub(crate) struct Table {
    ty: TableType,
    elements: Vec<u64>,
    pub extent: Field<Extent>,
}

/// `len` items from `start`, if they are all among the first `size`.
pub(crate) fn span(start: u64, len: u64, size: usize) -> Option<Range<usize>> {
    start.checked_add(len).filter(|&end| end <= size as u64).map(|end| start as usize..end as usize)
}

/// The bytes that a table of some type takes at a length, unless that is too long.
fn size_at(ty: TableType, len: u64) -> Result<u64, Error> {
    match ty.limits.max.unwrap_or(u64::MAX).min(MAX_ELEMENTS) {
        limit if len > limit => Err(Error::TooLarge { what: "table", size: len, unit: "elements", limit }),
        _ => Ok(len * size_of::<u64>() as u64),
    }
}

fn out_of_memory() -> Error {
    Error::allocating("a table")(io::ErrorKind::OutOfMemory.into())
}

impl Table {
    pub fn new(ty: TableType, fill: u64, extent: Field<Extent>, quota: &mut Quota) -> Result<Self, Error> {
        let allocate = || try_zeros(ty.limits.min as usize).ok_or_else(out_of_memory);
        let mut table = Self { ty, elements: quota.spend(size_at(ty, ty.limits.min)?, allocate)?, extent };
        if fill != 0 {
            table.elements.fill(fill);
        }
        table.publish();
        Ok(table)
    }

    fn publish(&mut self) {
        self.extent.set(Extent { base: self.elements.as_mut_ptr() as usize, len: self.elements.len() as u64 });
    }

    /// Returns the size before.
    pub fn grow(&mut self, delta: u64, fill: u64, quota: &mut Quota) -> Result<u64, Error> {
        let before = self.elements.len() as u64;
        let added = size_at(self.ty, before.saturating_add(delta))? - size_at(self.ty, before)?;
        quota.spend(added, || self.elements.try_reserve(delta as usize).map_err(|_| out_of_memory()))?;
        self.elements.resize((before + delta) as usize, fill);
        self.publish();
        Ok(before)
    }

    /// The addresses of its elements if they may be objects, for the collector to update.
    pub fn traced_slots(&mut self) -> impl Iterator<Item = usize> {
        let len = if ValType::Ref(self.ty.element).is_traced() { self.elements.len() } else { 0 };
        self.elements[..len].iter_mut().map(|element| std::ptr::from_mut(element) as usize)
    }

    pub fn slice(&mut self, start: u64, len: u64) -> Result<&mut [u64], Trap> {
        let span = span(start, len, self.elements.len()).ok_or(Trap::TableOutOfBounds)?;
        Ok(&mut self.elements[span])
    }
}

impl Store {
    /// Makes a table that belongs to no instance.
    pub fn new_table(&mut self, ty: TableType, fill: Bits) -> Result<TableId, Error> {
        let fill = self.lower(ValType::Ref(ty.element), fill)? as u64;
        let table = Table::new(ty, fill, self.new_field(), &mut self.table_quota)?;
        Ok(self.tables.push(table))
    }

    /// A table's type, with its present size as the minimum.
    pub fn table_type(&self, id: TableId) -> TableType {
        let Table { ty, elements, .. } = &self.tables[id];
        TableType::new(ty.element, ty.limits.with_min(elements.len() as u64))
    }

    /// An element of a table, unless the index is out of bounds.
    pub fn table_get(&mut self, id: TableId, index: u64) -> Option<Bits> {
        let element = *self.tables[id].elements.get(index as usize)?;
        Some(self.lift(ValType::Ref(self.tables[id].ty.element), element.into()))
    }

    /// Sets an element of a table.
    pub fn table_set(&mut self, id: TableId, index: u64, value: Bits) -> Result<(), Error> {
        let element = self.lower(ValType::Ref(self.tables[id].ty.element), value)?;
        self.tables[id].slice(index, 1)?[0] = element as u64;
        Ok(())
    }

    /// Adds elements to a table, and returns how many it had.
    pub fn grow_table(&mut self, id: TableId, delta: u64, fill: Bits) -> Result<u64, Error> {
        let fill = self.lower(ValType::Ref(self.tables[id].ty.element), fill)?;
        self.tables[id].grow(delta, fill as u64, &mut self.table_quota)
    }

    pub(crate) fn copy_table(&mut self, to: (TableId, u64), from: (TableId, u64), len: u64) -> Result<(), Trap> {
        let source = span(from.1, len, self.tables[from.0].elements.len()).ok_or(Trap::TableOutOfBounds)?;
        self.tables[to.0].slice(to.1, len)?;
        match self.tables.pair_mut(to.0, from.0) {
            Some([to_table, from_table]) => to_table.slice(to.1, len)?.copy_from_slice(&from_table.elements[source]),
            None => self.tables[to.0].elements.copy_within(source, to.1 as usize),
        }
        Ok(())
    }
}
