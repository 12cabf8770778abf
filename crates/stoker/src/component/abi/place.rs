//! Where a value is.

use std::ops::Range;

use crate::Result;
use crate::component::types::layout::Layout;
use crate::component::{AbiTrap, Type};

/// With more core values than these, parameters or results are passed in memory.
pub(crate) const MAX_FLAT_PARAMS: usize = 16;
pub(crate) const MAX_FLAT_RESULTS: usize = 1;

/// The most bytes that a string or a list may have.
const MAX_BYTE_LENGTH: u64 = (1 << 28) - 1;

/// Where a value starts.
///
/// Every core value is held as its bits, extended with zeros. So the cases of a variant can share them with no conversion.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    /// At this index among the core values of a call.
    Flat(usize),
    /// At this address in the guest's memory, within a range that has been checked.
    Memory(usize),
}

impl Place {
    #[inline(always)]
    pub(crate) fn plus(self, bytes: u32, values: u32) -> Self {
        match self {
            Self::Flat(index) => Self::Flat(index + values as usize),
            Self::Memory(address) => Self::Memory(address + bytes as usize),
        }
    }

    /// That of the payload of a variant that starts here.
    #[inline(always)]
    pub(crate) fn payload(self, variant: Layout) -> Self {
        self.plus(variant.align, 1)
    }
}

/// A walk along the fields of a record or a tuple.
pub struct Fields<'a> {
    pub(crate) ty: &'a Type,
    start: Place,
    pub(crate) index: usize,
    bytes: u32,
    values: u32,
}

impl<'a> Fields<'a> {
    /// Begins before the first.
    #[inline(always)]
    pub fn new(ty: &'a Type, start: Place) -> Self {
        Self { ty, start, index: 0, bytes: 0, values: 0 }
    }

    /// The place of the next field.
    #[inline(always)]
    pub(crate) fn advance(&mut self, field: Layout) -> Place {
        let offset = (self.bytes + field.align - 1) & !(field.align - 1);
        let place = self.start.plus(offset, self.values);
        (self.index, self.bytes, self.values) = (self.index + 1, offset + field.size, self.values + field.flat);
        place
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = (&'a Type, Place);

    fn next(&mut self) -> Option<Self::Item> {
        let ty = self.ty.member_types().get(self.index)?;
        Some((ty, self.advance(ty.layout())))
    }
}

/// Some elements in a row, which are known to be aligned and within a guest's memory.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub(crate) address: u32,
    pub(crate) len: usize,
    stride: usize,
}

impl Span {
    /// Checks a pointer of a guest's. `what` says in a message what it points to.
    #[inline]
    pub(crate) fn new(what: &'static str, memory: &[u8], address: u32, len: usize, element: Layout) -> Result<Self> {
        let size = len as u64 * u64::from(element.size);
        if address & (element.align - 1) != 0 {
            return Err(AbiTrap::Unaligned { what, address, align: element.align }.into());
        }
        if u64::from(address) + size > memory.len() as u64 {
            return Err(AbiTrap::OutOfBounds { what, address, size }.into());
        }
        Ok(Self { address, len, stride: element.size as usize })
    }

    /// The same elements, if there are not too many for a string or a list.
    #[inline]
    pub(crate) fn limited(self) -> Result<Self> {
        check_length(self.len, self.stride).map(|()| self)
    }

    #[inline]
    pub(crate) fn bytes(self) -> Range<usize> {
        self.address as usize..self.address as usize + self.len * self.stride
    }

    #[inline]
    pub(crate) fn place(self, index: usize) -> Place {
        Place::Memory(self.address as usize + index * self.stride)
    }
}

#[inline]
pub(super) fn check_length(len: usize, stride: usize) -> Result<()> {
    match (len as u64).saturating_mul(stride as u64) {
        ..=MAX_BYTE_LENGTH => Ok(()),
        size => Err(AbiTrap::TooLong(size).into()),
    }
}
