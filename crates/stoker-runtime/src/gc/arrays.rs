//! The instructions on whole runs of an array's elements.

use std::slice;

use stoker_abi::convention::ArrayStatus;
use stoker_abi::layout::Object;

use super::{WORD, header};
use crate::shared::Shared;
use crate::span;

/// The address of `len` elements from `start`, each of `1 << shift` bytes.
///
/// # Safety
/// `array` must be null, or an array with elements of that size.
pub(crate) unsafe fn locate_elements(array: usize, start: u32, len: u32, shift: u32) -> Result<*mut u8, ArrayStatus> {
    if array == 0 {
        return Err(ArrayStatus::Null);
    }
    // SAFETY: promised by the caller.
    span(start.into(), len.into(), unsafe { header(array) }.extra as usize).ok_or(ArrayStatus::OutOfBounds)?;
    Ok((array + Object::SIZE as usize + ((start as usize) << shift)) as *mut u8)
}

/// `array.fill`, with the value at `value`.
///
/// # Safety
/// `array` must be null or an array with elements of `1 << shift` bytes, and `value` must point to one for it.
pub(crate) unsafe extern "C" fn fill_array(
    array: usize,
    start: u32,
    len: u32,
    shift: u32,
    value: *const u8,
) -> ArrayStatus {
    unsafe fn fill<const N: usize>(first: *mut u8, len: u32, value: *const u8) {
        // SAFETY: the elements have been located, and have this size.
        unsafe { slice::from_raw_parts_mut(first.cast::<[u8; N]>(), len as usize).fill(*value.cast()) }
    }
    // SAFETY: promised by the caller.
    unsafe {
        match (locate_elements(array, start, len, shift), shift) {
            (Err(status), _) => return status,
            (Ok(first), 0) => first.write_bytes(*value, len as usize),
            (Ok(first), 1) => fill::<2>(first, len, value),
            (Ok(first), 2) => fill::<4>(first, len, value),
            (Ok(first), 3) => fill::<8>(first, len, value),
            (Ok(first), _) => fill::<16>(first, len, value),
        }
    }
    ArrayStatus::Done
}

/// `array.copy`.
///
/// # Safety
/// Each array must be null or have elements of `1 << shift` bytes, and those of `from` must suit `to`.
pub(crate) unsafe extern "C" fn copy_array(
    to: usize,
    to_start: u32,
    from: usize,
    from_start: u32,
    len: u32,
    shift: u32,
) -> ArrayStatus {
    // SAFETY: promised by the caller.
    unsafe {
        match (locate_elements(to, to_start, len, shift), locate_elements(from, from_start, len, shift)) {
            (Ok(to), Ok(from)) => to.copy_from(from, (len as usize) << shift),
            (_, Err(status @ ArrayStatus::Null)) | (Err(status), _) | (_, Err(status)) => return status,
        }
    }
    ArrayStatus::Done
}

const REFERENCE_SHIFT: u32 = WORD.ilog2();

/// The write barrier for `len` elements from `start`.
///
/// # Safety
/// `array` must be an array of this store's that has those elements, and they must be references.
pub(crate) unsafe fn remember_elements(store: &Shared, array: usize, start: u32, len: u32) {
    if array < store.heap.nursery.get() {
        let first = array + Object::SIZE as usize + start as usize * WORD;
        // SAFETY: promised by the caller, and the array is old.
        unsafe { store.cards.remember(first..first + len as usize * WORD) };
    }
}

/// [`fill_array`] for elements that may be objects.
///
/// # Safety
/// As for that, with an array of this store's.
pub(crate) unsafe extern "C" fn fill_references(
    array: usize,
    start: u32,
    len: u32,
    store: &Shared,
    value: *const usize,
) -> ArrayStatus {
    // SAFETY: promised by the caller.
    unsafe {
        let status = fill_array(array, start, len, REFERENCE_SHIFT, value.cast());
        if matches!(status, ArrayStatus::Done) && value.read_unaligned() >= store.heap.nursery.get() {
            remember_elements(store, array, start, len);
        }
        status
    }
}

/// [`copy_array`] for elements that may be objects.
///
/// # Safety
/// As for that, with arrays of this store's.
pub(crate) unsafe extern "C" fn copy_references(
    to: usize,
    to_start: u32,
    from: usize,
    from_start: u32,
    len: u32,
    store: &Shared,
) -> ArrayStatus {
    // SAFETY: promised by the caller.
    unsafe {
        let status = copy_array(to, to_start, from, from_start, len, REFERENCE_SHIFT);
        if matches!(status, ArrayStatus::Done) {
            remember_elements(store, to, to_start, len);
        }
        status
    }
}
