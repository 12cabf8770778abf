//! Tables: arrays of references, as generated code holds them.

use std::io;
use std::ops::Index;

use stoker_abi::Trap;
use stoker_abi::layout::Extent;
use stoker_module::{TableType, ValType};

use super::TableId;
use super::ids::Arena;
use super::quota::Quota;
use crate::pinned::Field;
use crate::{Error, span};

/// As in the JavaScript API.
const MAX_ELEMENTS: u64 = 10_000_000;

/// The bytes that a table of some type takes at a length, unless that is too long.
fn size_at(ty: TableType, len: u64, max_elements: u64) -> Result<u64, Error> {
    match ty.limits.max.unwrap_or(u64::MAX).min(max_elements).min(MAX_ELEMENTS) {
        limit if len > limit => Err(Error::TooLarge { what: "table", size: len, unit: "elements", limit }),
        _ => Ok(len * size_of::<u64>() as u64),
    }
}

fn out_of_memory() -> Error {
    Error::allocating("a table")(io::ErrorKind::OutOfMemory.into())
}

pub(crate) struct Table {
    ty: TableType,
    elements: Vec<u64>,
    extent: Field<Extent>,
}

impl Table {
    /// Its type, with its present size as the minimum.
    pub fn ty(&self) -> TableType {
        TableType::new(self.ty.element, self.ty.limits.with_min(self.elements.len() as u64))
    }

    pub fn element_type(&self) -> ValType {
        ValType::Ref(self.ty.element)
    }

    pub fn get(&self, index: u64) -> Option<u64> {
        self.elements.get(index as usize).copied()
    }

    /// Where generated code finds its [`Extent`].
    pub(super) fn address(&self) -> usize {
        self.extent.address()
    }

    fn publish(&mut self) {
        self.extent.set(Extent { base: self.elements.as_mut_ptr() as usize, len: self.elements.len() as u64 });
    }
}

/// One store's tables.
pub(crate) struct Tables {
    all: Arena<TableId, Table>,
    pub quota: Quota,
    /// The most that each may have.
    pub max_elements: u64,
}

impl Default for Tables {
    fn default() -> Self {
        Self { all: Arena::default(), quota: Quota::unlimited("tables"), max_elements: u64::MAX }
    }
}

impl Tables {
    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    /// # Safety
    /// `fill` must be a reference of the table's type, as this store's code holds it.
    pub unsafe fn add(&mut self, ty: TableType, fill: u64, extent: Field<Extent>) -> Result<TableId, Error> {
        // Zeros take memory only once they are touched.
        let allocate = || bytemuck::try_zeroed_vec(ty.limits.min as usize).map_err(|()| out_of_memory());
        let size = size_at(ty, ty.limits.min, self.max_elements)?;
        let mut table = Table { ty, elements: self.quota.spend(size, allocate)?, extent };
        if fill != 0 {
            table.elements.fill(fill);
        }
        table.publish();
        Ok(self.all.add(table))
    }

    /// Adds elements to a table, and returns how many it had.
    ///
    /// # Safety
    /// As for [`add`](Self::add).
    pub unsafe fn grow(&mut self, id: TableId, delta: u64, fill: u64) -> Result<u64, Error> {
        let table = &mut self.all[id];
        let before = table.elements.len() as u64;
        let size = |len| size_at(table.ty, len, self.max_elements);
        let added = size(before.saturating_add(delta))? - size(before)?;
        self.quota.spend(added, || table.elements.try_reserve(delta as usize).map_err(|_| out_of_memory()))?;
        table.elements.resize((before + delta) as usize, fill);
        table.publish();
        Ok(before)
    }

    /// Some elements of a table.
    ///
    /// # Safety
    /// Only references of the table's type may be written there.
    pub unsafe fn slice(&mut self, id: TableId, start: u64, len: u64) -> Result<&mut [u64], Trap> {
        let elements = &mut self.all[id].elements;
        let span = span(start, len, elements.len()).ok_or(Trap::TableOutOfBounds)?;
        Ok(&mut elements[span])
    }

    /// `table.copy`, with each table's index of the first element.
    ///
    /// # Safety
    /// The elements of `from` must suit `to`.
    pub unsafe fn copy(&mut self, to: (TableId, u64), from: (TableId, u64), len: u64) -> Result<(), Trap> {
        let within = |(id, start): (TableId, u64)| span(start, len, self.all[id].elements.len());
        let (target, source) = within(to).zip(within(from)).ok_or(Trap::TableOutOfBounds)?;
        match self.all.pair_mut(to.0, from.0) {
            Some([to, from]) => to.elements[target].copy_from_slice(&from.elements[source]),
            None => self.all[to.0].elements.copy_within(source, target.start),
        }
        Ok(())
    }

    /// The addresses of the elements that may be objects, for the collector to update.
    pub(super) fn traced_slots(&mut self) -> impl Iterator<Item = usize> {
        let traced = self.all.iter_mut().filter(|table| table.element_type().is_traced());
        traced.flat_map(|table| &mut table.elements).map(|element| std::ptr::from_mut(element) as usize)
    }
}

impl Index<TableId> for Tables {
    type Output = Table;

    fn index(&self, id: TableId) -> &Table {
        &self.all[id]
    }
}
