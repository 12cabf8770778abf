//! A store's heap: structs, arrays, exceptions and the host's values. Whoever collects it supplies the roots outside it.
//!
//! There are two generations. Objects are made by bumping a pointer in the **nursery**. A **minor** collection copies those
//! that can still be reached to the **old space**, so a dead one costs nothing. A **major** collection follows a minor one, and
//! compacts the old space. An object that is too large for the nursery is old from the start.
//!
//! A minor collection reads no old object, so every old slot that refers to a young object must be in the remembered set:
//!
//! | A reference is written by | The slot is remembered by |
//! |---|---|
//! | `struct.set` or `array.set` | The write barrier in generated code |
//! | `array.fill`, `array.copy` or `array.init_elem` | [`remember_elements`] |
//! | Whoever has just made the object, before the next safepoint | [`Heap::allocate`], if it makes an old one |
//!
//! Objects move only in [`Heap::collect`]. That runs when generated code has called the runtime to make an object, or
//! when the host has control. Either way every frame is at a call that has a stack map.

mod arrays;
mod cards;
mod compact;
mod followed;
mod handles;
mod heap;
mod host_values;
mod promote;
mod sizing;
mod spaces;

use std::ops::Range;

use stoker_abi::layout::Object;

pub(crate) use self::arrays::{
    copy_array, copy_references, fill_array, fill_references, locate_elements, remember_elements,
};
pub(crate) use self::handles::Lifetime;
pub(crate) use self::heap::{Collection, Heap, Roots};
pub use self::heap::{HeapOptions, MAX_HEAP_LIMIT};
use crate::shape::Shape;
use crate::types::TypeTable;

/// Every object's address and size are multiples of this.
pub(crate) const WORD: usize = Object::ALIGNMENT as usize;

/// A reference to the `i31` that is the low bits of a number.
pub(crate) fn i31(value: u32) -> u32 {
    value << 1 | 1
}

#[inline]
pub(crate) fn is_i31(reference: u64) -> bool {
    reference & 1 == 1
}

/// # Safety
/// `object` must be the present address of an object.
#[inline]
pub(crate) unsafe fn header(object: usize) -> Object {
    // SAFETY: promised by the caller.
    unsafe { *(object as *const Object) }
}

/// Whether a reference is to an object at one of these addresses.
#[inline(always)]
fn points_into(reference: usize, objects: &Range<usize>) -> bool {
    reference.wrapping_sub(objects.start) < objects.end - objects.start && !is_i31(reference as u64)
}

/// Shows `visit` the address of each of an object's fields or elements that may hold an object. Returns its size.
///
/// # Safety
/// `object` must be the present address of an object of one of these types.
#[inline(always)]
unsafe fn for_each_slot(types: &TypeTable, object: usize, mut visit: impl FnMut(usize)) -> usize {
    // SAFETY: promised by the caller.
    let Object { type_id, extra } = unsafe { header(object) };
    let shape = types.shape(type_id);
    let (size, mut near) = (shape.size(extra), shape.near);
    while near != 0 {
        visit(object + near.trailing_zeros() as usize * WORD);
        near &= near - 1;
    }
    if shape.has_other_references {
        if shape.is_array() {
            (Object::SIZE as usize..size).step_by(WORD).for_each(|offset| visit(object + offset));
        } else {
            let far = types.met(type_id).definition.traced_offsets().filter(|&offset| offset >= Shape::FAR);
            far.for_each(|offset| visit(object + offset));
        }
    }
    size
}

/// Reads a field or an element.
///
/// # Safety
/// `bytes` bytes at `address`, at most 16, must be part of an object.
pub(crate) unsafe fn read(address: usize, bytes: u8) -> u128 {
    let mut raw = [0; 16];
    // SAFETY: promised by the caller.
    unsafe { raw.as_mut_ptr().copy_from_nonoverlapping(address as *const u8, bytes.into()) };
    u128::from_le_bytes(raw)
}

/// Writes a field or an element.
///
/// # Safety
/// As for [`read`], and `raw` must be a value of its type.
pub(crate) unsafe fn write(address: usize, bytes: u8, raw: u128) {
    // SAFETY: promised by the caller.
    unsafe { (address as *mut u8).copy_from_nonoverlapping(raw.to_le_bytes().as_ptr(), bytes.into()) };
}
