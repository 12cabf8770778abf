//! How calls reach across a code space that is wider than a branch's reach.
//!
//! The thunks, and all the code of nearly any module, lie within [`BRANCH_REACH`] of the space's start. Such code calls a function
//! that is too far away through its thunk. A body that may lie beyond is followed by **veneers**: a hop through the cell of each
//! routine that it calls, and first one through its own, for its entry to be sent to.

use foldhash::HashMap;
use stoker_abi::{CompiledFunction, Routine, Target};

use super::space::{CodeSpace, State};
use super::{Body, CODE_SIZE};
use crate::Error;
use crate::arch::link::{self, BRANCH_REACH, HOP_SIZE};

/// Whether every branch reaches all of a space.
const IS_ALL_NEAR: bool = BRANCH_REACH >= CODE_SIZE;

#[inline]
pub(super) fn reaches(at: usize, target: usize) -> bool {
    IS_ALL_NEAR || at.abs_diff(target) < BRANCH_REACH
}

/// The offset in a body of each routine's veneer.
pub(super) struct Veneers(HashMap<Routine, usize>);

impl Veneers {
    /// Those that some code needs, if the next body may end beyond the reach of the thunks.
    #[inline]
    pub fn plan(state: &State, function: u32, compiled: &CompiledFunction) -> Result<Option<Self>, Error> {
        let len = compiled.code.len();
        if reaches(0, state.optimized.extent().end + len) {
            return Ok(None);
        }
        let mut offsets = HashMap::from_iter([(Routine::Function(function), len)]);
        for relocation in &compiled.relocations {
            if let Target::Code(routine) = relocation.target {
                let next = len + HOP_SIZE * offsets.len();
                offsets.entry(routine).or_insert(next);
            }
        }
        let veneers = Self(offsets);
        if reaches(0, len + veneers.size()) { Ok(Some(veneers)) } else { Err(Error::CodeSpaceFull) }
    }

    pub fn size(&self) -> usize {
        HOP_SIZE * self.0.len()
    }

    pub fn offset(&self, routine: Routine) -> usize {
        self.0[&routine]
    }
}

impl CodeSpace {
    /// # Safety
    /// The room for them must be the caller's, in the new body of `function` at an offset.
    pub(super) unsafe fn write_veneers(&self, state: &mut State, function: u32, body: usize, veneers: &Veneers) {
        // Its older code may have no other way here.
        self.thunk(state, function);
        for (&routine, &offset) in &veneers.0 {
            let hop = link::hop(self.code_start() + body + offset, self.linked_cell(state, routine));
            // SAFETY: promised by the caller.
            unsafe { self.write(body + offset, &hop) };
        }
    }

    /// Where a body's entry should jump to, so as to come to the code in its function's cell, which is at `start`.
    pub(super) fn way_from(&self, state: &State, body: &Body, start: usize) -> usize {
        if reaches(body.start, start) {
            return start;
        }
        let thunk = || self.code_start() + state.links[self.defined(body.function)].thunk as usize;
        Some(body.veneers()).filter(|veneers| !veneers.is_empty()).map_or_else(thunk, |veneers| veneers.start)
    }
}
