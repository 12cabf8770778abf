//! Positions in code that has had calls inlined.
//!
//! A position is normally an offset in the module. Each inlined copy of a function is given a range of **virtual**
//! positions beyond any module's end, one for each byte of its body, so that one number names a whole chain of frames.

use std::iter;

use serde::{Deserialize, Serialize};

/// One inlined copy of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inlined {
    /// The offset of its body.
    pub body: u32,
    /// The virtual position that stands for that offset.
    pub first: u32,
    /// The position of the call that it replaces, which is virtual if that is inlined too.
    pub call: u32,
}

impl Inlined {
    /// The lowest virtual position.
    pub const FIRST: u32 = 1 << 31;

    /// Which of a function's copies, listed in order of position, holds a position.
    pub fn find(copies: &[Self], position: u32) -> Option<usize> {
        copies.partition_point(|copy| copy.first <= position).checked_sub(1)
    }

    /// The offset of the instruction under way in each frame that a position stands for, from the inside out.
    pub fn expand(copies: &[Self], position: u32) -> impl Iterator<Item = u32> {
        let mut next = Some(position);
        iter::from_fn(move || {
            let position = next?;
            let copy = Self::find(copies, position).map(|index| copies[index]);
            next = copy.map(|copy| copy.call);
            Some(copy.map_or(position, |copy| copy.body + (position - copy.first)))
        })
    }
}
