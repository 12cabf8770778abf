//! What the collector needs to know of a type, in one word.

use stoker_abi::layout::Object;
use stoker_module::{Definition, Kind};

const WORD: usize = Object::ALIGNMENT as usize;

/// The size of a type's objects, and where their references are.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    /// A bit for each of the first words of a struct or an exception, which is set if that may hold an object.
    pub near: u32,
    /// The size, with no elements. Validation allows 10,000 fields, so it fits.
    words: u16,
    /// The size of an element, or zero if this is no array.
    element: u8,
    /// Whether elements, or fields that are [far](Self::FAR) in, may hold objects.
    pub has_other_references: bool,
}

impl Shape {
    /// The offset of the first field that [`near`](Self::near) has no bit for.
    pub const FAR: usize = u32::BITS as usize * WORD;

    pub fn new(definition: &Definition) -> Self {
        let is_array = definition.kind == Kind::Array;
        let mut shape = Self {
            near: 0,
            words: (definition.size as usize / WORD).try_into().expect("the type was validated"),
            element: if is_array { definition.element().bytes() } else { 0 },
            has_other_references: false,
        };
        for offset in definition.traced_offsets() {
            if is_array || offset >= Self::FAR {
                shape.has_other_references = true;
            } else {
                shape.near |= 1 << (offset / WORD);
            }
        }
        shape
    }

    pub fn to_bits(self) -> u64 {
        let Self { near, words, element, has_other_references } = self;
        u64::from(near) | u64::from(words) << 32 | u64::from(element) << 48 | u64::from(has_other_references) << 63
    }

    #[inline(always)]
    pub fn from_bits(bits: u64) -> Self {
        Self {
            near: bits as u32,
            words: (bits >> 32) as u16,
            element: (bits >> 48) as u8,
            has_other_references: bits >> 63 == 1,
        }
    }

    /// The size of an object whose header has this [`extra`](Object::extra).
    #[inline(always)]
    pub fn size(self, extra: u32) -> usize {
        let elements = extra as usize * usize::from(self.element);
        usize::from(self.words) * WORD + ((elements + WORD - 1) & !(WORD - 1))
    }

    #[inline(always)]
    pub fn is_array(self) -> bool {
        self.element != 0
    }
}
