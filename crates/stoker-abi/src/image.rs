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

use std::ops::Range;

use stoker_module::{Decoder, Repr, Result, Scratch};

use crate::Job;

/// A function with more locals than this is read twice, first to merge them. Its frame would else be many times the size of
/// optimised code's, and the same program would overflow the stack in one tier and not in another.
const MANY_LOCALS: usize = 512;

/// The offsets within one function's frame image. All are negative, from its top.
#[derive(Clone, Debug, Default)]
pub struct FrameImage {
    locals: Vec<Local>,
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
    /// Lays out a function's locals in place of any others, and returns a decoder for its instructions.
    #[inline]
    pub fn begin<'m>(&mut self, job: Job<'m>, scratch: &mut Scratch) -> Result<Decoder<'m>> {
        let Job { module, function, .. } = job;
        self.locals.clear();
        self.bottom_of_locals = 0;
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
        self.bottom_of_locals = 0;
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

    /// The least range of offsets that has the slots of the `wanted` locals, from the `first` on.
    #[inline]
    pub fn slots_of(&self, first: usize, wanted: impl Fn(u16) -> bool) -> Range<i32> {
        let owns_slot = |(index, local): &(usize, &Local)| usize::from(local.owner) == *index && wanted(local.owner);
        let owners = self.locals.iter().enumerate().skip(first).filter(owns_slot);
        let ends = owners.clone().next().zip(owners.clone().next_back());
        ends.map_or(0..0, |((_, highest), (_, lowest))| lowest.offset..highest.offset + highest.repr.size() as i32)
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
