//! Checked access to the guest's memory.
//!
//! A call that changes anything first turns each result pointer into a [`Slot`], then acts, then stores. Storing to a slot cannot fail, so a
//! bad pointer never leaves a file half changed or a descriptor that the guest does not know.

use std::marker::PhantomData;
use std::ops::Range;

use super::error::{Errno, Fault, Result};

/// The longest path that Linux takes. Refusing longer ones here bounds the copy that a system call needs.
const MAX_PATH_LEN: usize = 4095;

/// A value that the host writes to the guest.
pub(crate) trait Record {
    const SIZE: usize;
    const ALIGN: u32;

    /// Fills `bytes`, which is `SIZE` long.
    fn encode(self, bytes: &mut [u8]);
}

macro_rules! integer_records {
    ($($type:ty)*) => {$(
        impl Record for $type {
            const SIZE: usize = size_of::<Self>();
            const ALIGN: u32 = Self::SIZE as u32;

            fn encode(self, bytes: &mut [u8]) {
                bytes.copy_from_slice(&self.to_le_bytes());
            }
        }
    )*};
}

integer_records!(u32 u64);

/// Room for one or more `T`, known to be aligned and in bounds.
pub(crate) struct Slot<T>(Range<usize>, PhantomData<T>);

/// The guest's memory, for the length of one call.
pub(crate) struct Memory<'a>(&'a mut [u8]);

impl<'a> Memory<'a> {
    pub(crate) fn new(bytes: &'a mut [u8]) -> Self {
        Self(bytes)
    }

    /// The place of `count` items of `size` bytes. An empty array is never dereferenced, so any address will do.
    fn array_range(&self, address: u32, count: u32, size: usize, align: u32) -> Result<Range<usize>, Fault> {
        // In 64 bits, neither the product nor the sum can overflow.
        let len = u64::from(count) * size as u64;
        let end = u64::from(address) + len;
        if len == 0 {
            Ok(0..0)
        } else if end > (self.0.len() as u64).min(1 << 32) {
            Err(Fault::OutOfBounds { address, len })
        } else if !address.is_multiple_of(align) {
            Err(Fault::Misaligned { address, align })
        } else {
            Ok(address as usize..end as usize)
        }
    }

    /// The place of `len` bytes, as indices into [`Self::all`].
    pub(crate) fn range(&self, address: u32, len: u32) -> Result<Range<usize>, Fault> {
        self.array_range(address, len, 1, 1)
    }

    pub(crate) fn all(&self) -> &[u8] {
        self.0
    }

    pub(crate) fn all_mut(&mut self) -> &mut [u8] {
        self.0
    }

    pub(crate) fn bytes_mut(&mut self, address: u32, len: u32) -> Result<&mut [u8], Fault> {
        let range = self.range(address, len)?;
        Ok(&mut self.0[range])
    }

    pub(crate) fn array<const SIZE: usize>(
        &self,
        address: u32,
        count: u32,
        align: u32,
    ) -> Result<&[[u8; SIZE]], Fault> {
        Ok(self.0[self.array_range(address, count, SIZE, align)?].as_chunks().0)
    }

    pub(crate) fn path(&self, address: u32, len: u32) -> Result<&[u8]> {
        let path = &self.0[self.range(address, len)?];
        if path.len() > MAX_PATH_LEN {
            Err(Errno::NameTooLong.into())
        } else if path.contains(&0) {
            Err(Errno::Inval.into())
        } else {
            Ok(path)
        }
    }

    /// Copies `bytes`, which must not be longer than 4 GiB.
    pub(crate) fn store_bytes(&mut self, address: u32, bytes: &[u8]) -> Result<(), Fault> {
        self.bytes_mut(address, bytes.len() as u32)?.copy_from_slice(bytes);
        Ok(())
    }

    pub(crate) fn slot<T: Record>(&self, address: u32) -> Result<Slot<T>, Fault> {
        self.slots(address, 1)
    }

    pub(crate) fn slots<T: Record>(&self, address: u32, count: u32) -> Result<Slot<T>, Fault> {
        Ok(Slot(self.array_range(address, count, T::SIZE, T::ALIGN)?, PhantomData))
    }

    pub(crate) fn store<T: Record>(&mut self, slot: Slot<T>, value: T) {
        self.store_all(slot, [value]);
    }

    pub(crate) fn store_all<T: Record>(&mut self, slot: Slot<T>, values: impl IntoIterator<Item = T>) {
        for (bytes, value) in self.0[slot.0].chunks_exact_mut(T::SIZE).zip(values) {
            value.encode(bytes);
        }
    }
}
