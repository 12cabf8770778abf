//! The frame image: how unoptimised code lays out a function's locals and operands.
//!
//! ```text
//!  … │ operand 1 │ operand 0 │ padding │ local n │ … │ local 0 │
//!                                                              ▲ top
//! ```
//!
//! Locals are packed, so that many are within a one-byte displacement. Operands take 16 bytes each, so that
//! an operand's place depends on its depth alone. On-stack replacement copies the image, and the optimised
//! code reads it by these same offsets.

use stoker_module::Repr;

/// The offsets within one function's frame image. All are negative, from its top.
#[derive(Clone, Debug, Default)]
pub struct FrameImage {
    locals: Vec<(Repr, i32)>,
    bottom_of_locals: i32,
}

impl FrameImage {
    /// Forgets every local, and keeps the allocation.
    pub fn clear(&mut self) {
        self.locals.clear();
        self.bottom_of_locals = 0;
    }

    /// Appends `count` locals of one type.
    #[inline]
    pub fn declare(&mut self, count: u32, repr: Repr) {
        let size = repr.size() as i32;
        for _ in 0..count {
            self.bottom_of_locals = (self.bottom_of_locals - size) & -size.min(8);
            self.locals.push((repr, self.bottom_of_locals));
        }
    }

    /// Each local's type and offset.
    #[inline]
    pub fn locals(&self) -> &[(Repr, i32)] {
        &self.locals
    }

    /// The offset of the operand with `height` others below it.
    #[inline]
    pub fn operand(&self, height: usize) -> i32 {
        -(self.size(height + 1) as i32)
    }

    /// The size of an image that holds this many operands. It is a multiple of 8.
    #[inline]
    pub fn size(&self, operands: usize) -> u32 {
        (self.bottom_of_locals & -8).unsigned_abs() + 16 * operands as u32
    }
}
