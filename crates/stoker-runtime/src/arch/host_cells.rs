//! Which stub a host function is called through.

use stoker_module::{FuncType, ValType};

use super::stubs::exit_to_host;

/// The entry cells of host functions.
static HOST_CELLS: [unsafe extern "C" fn(); 3] = [exit_to_host::<0>, exit_to_host::<1>, exit_to_host::<2>];

/// The address of the cell whose stub moves the fewest registers that will do for a type.
pub(crate) fn host_cell(ty: &FuncType) -> usize {
    let index = match passes_floats(ty.params()) || passes_floats(ty.results()) {
        true => 2,
        false => usize::from(ty.params().len() > 2 || ty.results().len() > 1),
    };
    &raw const HOST_CELLS[index] as usize
}

pub(crate) fn is_host_cell(cell: usize) -> bool {
    HOST_CELLS.as_ptr_range().contains(&(cell as *const _))
}

/// Whether any of some values travels in a vector register.
pub(crate) const fn passes_floats(types: &[ValType]) -> bool {
    let mut index = 0;
    while index < types.len() && types[index].repr().is_int() {
        index += 1;
    }
    index < types.len()
}
