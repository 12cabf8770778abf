//! A store's heap: structs, arrays, exceptions and the host's values. Whoever collects it supplies the roots outside it.
//!
//! There are two spaces. Objects are made by bumping a pointer in one, and a collection copies those that can still be
//! reached to the other. So making an object is a few instructions, a dead one costs nothing, and no store of a reference
//! needs a barrier.
//!
//! Objects move only in [`Heap::collect`]. That runs when generated code has called the runtime to make an object, or
//! when the host has control. Either way every frame is at a call that has a stack map.

mod arrays;
mod copy;
mod handles;
mod heap;

use stoker_abi::layout::Object;

pub(crate) use self::arrays::{copy_array, fill_array, locate_elements};
pub(crate) use self::handles::Lifetime;
pub(crate) use self::heap::{Heap, Roots};
pub use self::heap::{HeapOptions, MAX_HEAP_LIMIT};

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
