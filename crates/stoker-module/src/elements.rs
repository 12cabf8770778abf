//! Where instantiation puts each function in a table.

use std::collections::HashMap;

use crate::{ConstExpr, ConstOp, Module};

/// By table and function. `None` is for a function that has several places.
pub(crate) type TablePlaces = HashMap<(u32, u32), Option<u32>>;

impl Module {
    /// The one index at which the element segments put a function in a table of 32-bit indices. It is within the table's
    /// least size. The table may have been changed since.
    pub fn place_in_table(&self, table: u32, function: u32) -> Option<u32> {
        let limits = self.tables[table as usize].limits;
        let place = *self.table_places.get_or_init(|| self.find_places()).get(&(table, function))?;
        place.filter(|&index| !limits.is_64 && u64::from(index) < limits.min)
    }

    fn find_places(&self) -> TablePlaces {
        let mut places = TablePlaces::new();
        for segment in &self.elements {
            let Some((table, ConstExpr::One(ConstOp::Scalar(start)))) = segment.active else { continue };
            for (offset, item) in (0..).zip(&segment.items) {
                if let ConstExpr::One(ConstOp::Func(function)) = *item {
                    let index = u32::try_from(start.saturating_add(offset)).ok();
                    places.entry((table, function)).and_modify(|place| *place = None).or_insert(index);
                }
            }
        }
        places
    }
}
