//! Checked access to the guest's memory.
//!
//! A call that changes anything first turns each result pointer into a [`Slot`], then acts, then stores. Storing to a slot cannot fail, so a
//! bad pointer never leaves a file half changed or a descriptor that the guest does not know.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Range;

use super::error::{Errno, Fault, Result};

/// The longest path that Linux takes. Refusing longer ones here bounds the copy that a system call needs.
const MAX_PATH_LEN: usize = 4095;

/// The size of the largest [`Record`].
const MAX_RECORD_SIZE: usize = 64;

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

/// A memory that other threads may be writing. Its bytes can be copied, but never borrowed. It does not shrink, so a range
/// that has been checked stays in bounds.
pub(crate) trait SharedBytes {
    fn size(&self) -> usize;
    fn load(&self, offset: usize, bytes: &mut [u8]);
    fn store(&self, offset: usize, bytes: &[u8]);
}

/// The guest's memory, for the length of one call.
pub(crate) enum Memory<'a> {
    Private(&'a mut [u8]),
    Shared(&'a dyn SharedBytes),
}

impl Memory<'_> {
    #[inline]
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Private(bytes) => bytes.len(),
            Self::Shared(shared) => shared.size(),
        }
    }

    /// The place of `count` items of `size` bytes. An empty array is never dereferenced, so any address will do.
    #[inline]
    pub(crate) fn array_range(&self, address: u32, count: u32, size: usize, align: u32) -> Result<Range<usize>, Fault> {
        // In 64 bits, neither the product nor the sum can overflow.
        let len = u64::from(count) * size as u64;
        let end = u64::from(address) + len;
        if len == 0 {
            Ok(0..0)
        } else if end > (self.size() as u64).min(1 << 32) {
            Err(Fault::OutOfBounds { address, len })
        } else if !address.is_multiple_of(align) {
            Err(Fault::Misaligned { address, align })
        } else {
            Ok(address as usize..end as usize)
        }
    }

    /// The place of `len` bytes.
    #[inline]
    pub(crate) fn range(&self, address: u32, len: u32) -> Result<Range<usize>, Fault> {
        self.array_range(address, len, 1, 1)
    }

    /// The bytes at `offset`, which has been checked.
    #[inline]
    pub(crate) fn load<const SIZE: usize>(&self, offset: usize) -> [u8; SIZE] {
        let mut record = [0; SIZE];
        match self {
            Self::Private(bytes) => record.copy_from_slice(&bytes[offset..][..SIZE]),
            Self::Shared(shared) => shared.load(offset, &mut record),
        }
        record
    }

    /// A path in a shared memory is copied, so that no thread can change it between its check and its use.
    pub(crate) fn path(&self, address: u32, len: u32) -> Result<Cow<'_, [u8]>> {
        let range = self.range(address, len)?;
        if range.len() > MAX_PATH_LEN {
            return Err(Errno::NameTooLong.into());
        }
        let path = match self {
            Self::Private(bytes) => Cow::Borrowed(&bytes[range]),
            Self::Shared(shared) => {
                let mut copy = vec![0; range.len()];
                shared.load(range.start, &mut copy);
                Cow::Owned(copy)
            }
        };
        if path.contains(&0) { Err(Errno::Inval.into()) } else { Ok(path) }
    }

    /// Copies `bytes`, which must not be longer than 4 GiB.
    pub(crate) fn store_bytes(&mut self, address: u32, bytes: &[u8]) -> Result<(), Fault> {
        let range = self.range(address, bytes.len() as u32)?;
        self.put(range.start, bytes);
        Ok(())
    }

    #[inline]
    fn put(&mut self, offset: usize, source: &[u8]) {
        match self {
            Self::Private(bytes) => bytes[offset..][..source.len()].copy_from_slice(source),
            Self::Shared(shared) => shared.store(offset, source),
        }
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
        const { assert!(T::SIZE <= MAX_RECORD_SIZE) };
        let bytes = &mut [0; MAX_RECORD_SIZE][..T::SIZE];
        for (offset, value) in slot.0.step_by(T::SIZE).zip(values) {
            value.encode(bytes);
            self.put(offset, bytes);
        }
    }
}
