//! The frame image: how unoptimised code lays out a function's locals and operands.
//!
//! ```text
//!  … │ operand 1 │ operand 0 │ padding │ local n │ … │ local 0 │ spare word, if any │
//!                                                                                   ▲ top
//! ```
//!
//! Locals are packed, so that many are within a one-byte displacement. Operands take 16 bytes each, so that
//! an operand's place depends on its depth alone. On-stack replacement copies the image, and the optimised
//! code reads it by these same offsets.
//!
//! If the first memory is not at the context, a compiler may keep its base in a register, and the caller's value of that
//! register in the spare word.

use stoker_module::{Decoder, Repr, Result, Scratch};

use crate::Job;

/// A function with more locals than this is read twice, first to merge them. Its frame would else be many times the size of
/// optimised code's, and the same program would overflow the stack in one tier and not in another.
const MANY_LOCALS: usize = 512;

/// The offsets within one function's frame image. All are negative, from its top.
#[derive(Clone, Debug, Default)]
pub struct FrameImage {
    locals: Vec<Local>,
    top_of_locals: i32,
    bottom_of_locals: i32,
}

/// A local's place in a [`FrameImage`].
#[derive(Clone, Copy, Debug)]
pub struct Local {
    /// Its type.
    pub repr: Repr,
    /// The local that a compiler must use in its stead. Unless they have been [merged](stoker_module::Module::merge_locals), that is itself.
    pub owner: u16,
    /// The offset of its owner's slot.
    pub offset: i32,
}

impl FrameImage {
    /// The offset of the spare word.
    pub const SPARE_WORD: i32 = -8;

    /// Lays out a function's locals in place of any others, and returns a decoder for its instructions.
    #[inline]
    pub fn begin<'m>(&mut self, job: Job<'m>, scratch: &mut Scratch) -> Result<Decoder<'m>> {
        let Job { module, function, .. } = job;
        self.locals.clear();
        self.top_of_locals = if job.distant_base().is_some() { Self::SPARE_WORD } else { 0 };
        self.bottom_of_locals = self.top_of_locals;
        let decoder = Decoder::new(module, function, scratch, |count, repr| {
            for _ in 0..count {
                let offset = self.allocate(repr);
                self.locals.push(Local { repr, owner: self.locals.len() as u16, offset });
            }
        })?;
        if self.locals.len() > MANY_LOCALS {
            self.merge(&module.merge_locals(function)?);
        }
        Ok(decoder)
    }

    #[inline]
    fn allocate(&mut self, repr: Repr) -> i32 {
        let size = repr.size() as i32;
        self.bottom_of_locals = (self.bottom_of_locals - size) & -size.min(8);
        self.bottom_of_locals
    }

    fn merge(&mut self, owners: &[u16]) {
        self.bottom_of_locals = self.top_of_locals;
        for (index, &owner) in owners.iter().enumerate() {
            if usize::from(owner) == index {
                self.locals[index].offset = self.allocate(self.locals[index].repr);
            }
        }
        for (index, &owner) in owners.iter().enumerate() {
            self.locals[index] = self.locals[usize::from(owner)];
        }
    }

    /// Each local, parameters first.
    #[inline]
    pub fn locals(&self) -> &[Local] {
        &self.locals
    }

    /// The offset at which the first local ends.
    #[inline]
    pub fn top_of_locals(&self) -> i32 {
        self.top_of_locals
    }

    /// The lowest offset of any local.
    #[inline]
    pub fn bottom_of_locals(&self) -> i32 {
        self.bottom_of_locals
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
