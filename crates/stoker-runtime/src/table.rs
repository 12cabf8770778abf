//! Tables: arrays of references, as generated code holds them.

use std::ops::Range;

use stoker_module::layout::Extent;
use stoker_module::{Limits, TableType, Trap, ValType};

use crate::mapping::Field;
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

impl Table {
    pub fn new(ty: TableType, fill: u64, extent: Field<Extent>) -> Result<Self, Error> {
        let limit = ty.limits.max.unwrap_or(u64::MAX).min(MAX_ELEMENTS);
        if ty.limits.min > limit {
            return Err(Error::TooLarge { what: "table", size: ty.limits.min, unit: "elements", limit });
        }
        let mut table = Self { ty, elements: vec![fill; ty.limits.min as usize], extent };
        table.publish();
        Ok(table)
    }

    fn publish(&mut self) {
        self.extent.set(Extent { base: self.elements.as_mut_ptr() as usize, len: self.elements.len() as u64 });
    }

    /// The size before, or `None` if it cannot grow so far.
    pub fn grow(&mut self, delta: u64, fill: u64) -> Option<u64> {
        let (before, limit) = (self.elements.len() as u64, self.ty.limits.max.unwrap_or(u64::MAX).min(MAX_ELEMENTS));
        let after = before.checked_add(delta).filter(|&after| after <= limit)?;
        self.elements.try_reserve(delta as usize).ok()?;
        self.elements.resize(after as usize, fill);
        self.publish();
        Some(before)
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
        let table = Table::new(ty, self.lower(ValType::Ref(ty.element), fill)? as u64, self.new_field())?;
        Ok(self.tables.push(table))
    }

    /// A table's type, with its present size as the minimum.
    pub fn table_type(&self, id: TableId) -> TableType {
        let Table { ty, elements, .. } = &self.tables[id];
        TableType { limits: Limits { min: elements.len() as u64, ..ty.limits }, ..*ty }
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

    /// Adds elements to a table, and returns how many it had, or `None` if it cannot grow so far.
    pub fn grow_table(&mut self, id: TableId, delta: u64, fill: Bits) -> Result<Option<u64>, Error> {
        let fill = self.lower(ValType::Ref(self.tables[id].ty.element), fill)?;
        Ok(self.tables[id].grow(delta, fill as u64))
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
