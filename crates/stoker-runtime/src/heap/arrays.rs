//! The instructions on whole runs of an array's elements.

use std::slice;

use stoker_abi::Trap;
use stoker_abi::convention::ArrayStatus;
use stoker_abi::layout::Object;

use super::header;
use crate::table::span;
use crate::{Error, InstanceId, Store};

/// The address of `len` elements from `start`, each of `1 << shift` bytes.
///
/// # Safety
/// `array` must be null, or an array with elements of that size.
unsafe fn locate(array: usize, start: u32, len: u32, shift: u32) -> Result<*mut u8, ArrayStatus> {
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
pub(crate) unsafe extern "sysv64" fn fill_array(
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
        match (locate(array, start, len, shift), shift) {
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
pub(crate) unsafe extern "sysv64" fn copy_array(
    to: usize,
    to_start: u32,
    from: usize,
    from_start: u32,
    len: u32,
    shift: u32,
) -> ArrayStatus {
    // SAFETY: promised by the caller.
    unsafe {
        match (locate(to, to_start, len, shift), locate(from, from_start, len, shift)) {
            (Ok(to), Ok(from)) => to.copy_from(from, (len as usize) << shift),
            (_, Err(status @ ArrayStatus::Null)) | (Err(status), _) | (_, Err(status)) => return status,
        }
    }
    ArrayStatus::Done
}

/// The kind of segment that an array is filled from.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    Data,
    Elements,
}

impl Store {
    /// `array.new_data` and `array.new_elem`.
    pub(crate) fn new_array_from(
        &mut self,
        id: InstanceId,
        source: Source,
        [ty, segment]: [u32; 2],
        [from, len]: [u32; 2],
    ) -> Result<usize, Error> {
        let (code, instance) = (self.code_of(id), &self.instances[id]);
        let (definition, type_id) = (&code.module().definitions[ty as usize], code.type_ids.0[ty as usize]);
        match source {
            Source::Data => _ = instance.data(segment, from.into(), u64::from(len) << definition.element().shift())?,
            Source::Elements => _ = instance.element_span(segment, from.into(), len.into())?,
        }
        self.reserve_for(id, ty, definition.size_with(len))?;
        let array = self.place(Object { type_id, extra: len });
        // SAFETY: the array has just been made with this type.
        unsafe { self.init_array(id, source, [ty, segment], array, [0, from, len]) }?;
        Ok(array)
    }

    /// `array.init_data` and `array.init_elem`.
    ///
    /// # Safety
    /// `array` must be null or an array of the type, and the instruction must have been validated.
    pub(crate) unsafe fn init_array(
        &mut self,
        id: InstanceId,
        source: Source,
        [ty, segment]: [u32; 2],
        array: usize,
        [to, from, len]: [u32; 3],
    ) -> Result<(), Error> {
        let shift = self.code_of(id).module().definitions[ty as usize].element().shift();
        // SAFETY: promised by the caller.
        let first = unsafe { locate(array, to, len, shift.into()) }.map_err(|status| match status {
            ArrayStatus::Null => Trap::NullArray,
            _ => Trap::ArrayOutOfBounds,
        })?;
        let instance = &self.instances[id];
        match source {
            Source::Data => {
                let data = instance.data(segment, from.into(), u64::from(len) << shift)?;
                // SAFETY: so many bytes have been located, and validation has made sure that they are not references.
                unsafe { first.copy_from_nonoverlapping(data.as_ptr(), data.len()) };
                Ok(())
            }
            Source::Elements => {
                // SAFETY: so many references have been located, and nothing else touches the heap meanwhile.
                let elements = unsafe { slice::from_raw_parts_mut(first.cast(), len as usize) };
                instance.read_elements(&self.globals.0, segment, from.into(), elements)
            }
        }
    }
}
