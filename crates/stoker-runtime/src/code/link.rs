//! Placing code, and pointing calls at it.
//!
//! Code calls a function directly, and a reference leads through its cell. A function's [thunk](crate::arch::link) serves both
//! until it has code, and is made when something first refers to it. Its direct calls are then patched, and once more when it is
//! optimised. For any other change of code, a jump is written over the old code's first instruction.

use std::alloc::{Layout, handle_alloc_error};
use std::ops::Range;
use std::sync::atomic::Ordering::Release;
use std::{iter, ptr};

use stoker_abi::{CompiledFunction, Routine, Target};

use super::publish::synchronize;
use super::space::{Entry, FIRST_CALL, State};
use super::veneers::{Veneers, reaches};
use super::{Body, CodeKind, CodeSpace};
use crate::arch::link::{self, HOP_SIZE, THUNK_FIRST_CALL, THUNK_SIZE, THUNKS_AT_ONCE};
use crate::{Error, lock};

impl CodeSpace {
    pub(super) fn write_hops(&self) -> Result<(), Error> {
        lock(&self.state).thunks.allocate(HOP_SIZE * (FIRST_CALL + 1), |fresh| self.populate(fresh))?;
        for index in 0..=FIRST_CALL {
            // SAFETY: the hops are the first thing to be allocated, and the space is not yet shared.
            unsafe { self.write(HOP_SIZE * index, &link::hop(self.hop(index), self.builtin_cell(index))) };
        }
        // SAFETY: they have just been written.
        unsafe { synchronize(iter::once(self.hop(0)..self.hop(FIRST_CALL + 1))) };
        Ok(())
    }

    fn hop(&self, index: usize) -> usize {
        self.code_start() + HOP_SIZE * index
    }

    /// Places code, and returns its addresses. Later calls of the function go to it, unless it is for a loop, or is
    /// not optimised and the function is.
    ///
    /// # Safety
    /// `compiled` must be what the compiler that `kind` names made of this function of this module, for that purpose, with
    /// the settings that the [`Runtime`](crate::Runtime) was told of. Its counter slots must have been
    /// [committed](crate::LoadedModule::commit_slots).
    pub unsafe fn install(
        &self,
        function: u32,
        compiled: &CompiledFunction,
        kind: CodeKind,
    ) -> Result<Range<usize>, Error> {
        let (state, defined) = (&mut *lock(&self.state), self.defined(function));
        let veneers = Veneers::plan(state, function, compiled)?;
        let len = compiled.code.len() + veneers.as_ref().map_or(0, Veneers::size);
        let offset = self.allocate_body(state, kind, len)?;
        let start = self.code_start() + offset;
        // SAFETY: the room is new.
        unsafe {
            self.write(offset, &compiled.code);
            veneers.as_ref().inspect(|veneers| self.write_veneers(state, function, offset, veneers));
        }

        for relocation in &compiled.relocations {
            let (field, at) = (offset + relocation.at as usize, start + relocation.at as usize);
            let target = match relocation.target {
                Target::Code(Routine::Function(callee))
                    if callee == function && kind == CodeKind::Optimized && self.evictions.is_none() =>
                {
                    start
                }
                other => self.resolve(state, other, field),
            };
            let target = match (relocation.target, &veneers) {
                (Target::Code(routine), Some(veneers)) if !reaches(at, target) => start + veneers.offset(routine),
                (Target::Code(Routine::Function(callee)), None) if !reaches(at, target) => self.thunk(state, callee),
                _ => target.wrapping_add_signed(relocation.addend as isize),
            };
            let blank = compiled.code[relocation.at as usize..].first_chunk().expect("the field is in the code");
            // SAFETY: the field is in the new code.
            unsafe { self.write(field, &link::relocation(at, *blank, target)) };
        }

        let previous = std::mem::replace(&mut state.links[defined].newest, offset as u32);
        state.map.insert(Body::new(start..start + len, function, kind, previous, compiled));
        self.publish_soon(state, offset as u32);
        Ok(start..start + compiled.code.len())
    }

    /// Points a function's calls at its new body, if they belong there.
    pub(super) fn send_calls_to(&self, state: &mut State, offset: u32) {
        let &Body { start, function, kind, previous, .. } = state.body(offset);
        let defined = self.defined(function);
        if kind == CodeKind::Optimized {
            state.links[defined].optimized = offset;
            self.redirect_calls(state, function, start);
            state.links[defined].latest_call = 0;
        } else if !kind.is_optimized() && state.links[defined].optimized == 0 {
            if previous == 0 && kind == CodeKind::Baseline {
                state.links[defined].baseline = offset;
                self.redirect_calls(state, function, start);
            } else {
                self.redirect_entries(state, function, start);
            }
        }
    }

    /// Sends calls of a function back to the code that it had before it was [profiled](CodeKind::Profiled).
    pub fn stop_profiling(&self, function: u32) {
        let (state, defined) = (&*self.published(), self.defined(function));
        let plain = || state.bodies(defined).find(|body| body.kind == CodeKind::Baseline);
        if let Some(body) = state.map.get(state.links[defined].optimized).or_else(plain) {
            self.redirect_entries(state, function, body.start);
        }
    }

    /// Sends calls of an optimised function to its profiled code, if that is its newest.
    pub fn resume_profiling(&self, function: u32) {
        let state = self.published();
        if let Some(profiled) = state.bodies(self.defined(function)).next().filter(|it| it.kind == CodeKind::Profiled) {
            self.redirect_entries(&state, function, profiled.start);
        }
    }

    /// The address of a function's cell, which is ready to be called through.
    pub(crate) fn cell(&self, function: u32) -> usize {
        if self.entry(function) == Entry::Unlinked {
            self.thunk(&mut lock(&self.state), function);
        }
        self.row(function).cell.as_ptr() as usize
    }

    fn resolve(&self, state: &mut State, target: Target, field: usize) -> usize {
        match target {
            Target::Code(Routine::Function(callee)) => self.direct_target(state, callee, field),
            Target::Code(Routine::Builtin(builtin)) => self.hop(builtin as usize),
            Target::Cell(routine) => self.linked_cell(state, routine),
            Target::Countdown(owner, which) => ptr::from_ref(self.countdowns(owner)) as usize + which.offset(),
            Target::ProfileSlot(slot) => self.profile_slots(slot)[0].as_ptr() as usize,
        }
    }

    /// The same as [`cell`](Self::cell), for any routine.
    pub(super) fn linked_cell(&self, state: &mut State, routine: Routine) -> usize {
        match routine {
            Routine::Builtin(builtin) => self.builtin_cell(builtin as usize),
            Routine::Function(function) => {
                if self.entry(function) == Entry::Unlinked {
                    self.thunk(state, function);
                }
                self.row(function).cell.as_ptr() as usize
            }
        }
    }

    /// The address of a function's thunk, which is ready to be called.
    pub(super) fn thunk(&self, state: &mut State, function: u32) -> usize {
        let defined = self.defined(function);
        if state.links[defined].thunk == 0 {
            let first = self.functions.start + defined as u32 / THUNKS_AT_ONCE * THUNKS_AT_ONCE;
            self.write_thunks(state, first..self.functions.end.min(first + THUNKS_AT_ONCE));
        }
        let start = self.code_start() + state.links[defined].thunk as usize;
        if self.entry(function) == Entry::Unlinked {
            self.row(function).cell.store(start + THUNK_FIRST_CALL, Release);
        }
        start
    }

    /// There is room for all, and want of a page for one is met as for any small allocation.
    fn write_thunks(&self, state: &mut State, functions: Range<u32>) {
        let len = THUNK_SIZE * functions.len();
        let allocated = state.thunks.allocate(len, |fresh| self.populate(fresh));
        let first = allocated.unwrap_or_else(|_| handle_alloc_error(Layout::new::<[u8; THUNK_SIZE]>()));
        for (function, offset) in functions.zip((first..).step_by(THUNK_SIZE)) {
            let (start, cell) = (self.code_start() + offset, self.row(function).cell.as_ptr() as usize);
            // SAFETY: the room is new.
            unsafe { self.write(offset, &link::thunk(start, function, cell, self.hop(FIRST_CALL))) };
            state.links[self.defined(function)].thunk = offset as u32;
        }
        // SAFETY: they have just been written.
        unsafe { synchronize(iter::once(self.code_start() + first..self.code_start() + first + len)) };
    }

    fn direct_target(&self, state: &mut State, callee: u32, field: usize) -> usize {
        if self.evictions.is_some() {
            return self.thunk(state, callee);
        }
        let links = &mut state.links[self.defined(callee)];
        if links.optimized != 0 {
            return self.code_start() + links.optimized as usize;
        }
        state.calls.push((field as u32, links.latest_call));
        links.latest_call = state.calls.len() as u32;
        match links.baseline {
            0 => self.thunk(state, callee),
            baseline => self.code_start() + baseline as usize,
        }
    }

    /// Points all calls at a function's new code. Direct ones that cannot be patched take one more jump.
    fn redirect_calls(&self, state: &State, function: u32, start: usize) {
        self.redirect_entries(state, function, start);
        let mut next = state.links[self.defined(function)].latest_call;
        while let Some(&(field, earlier)) = next.checked_sub(1).map(|index| &state.calls[index as usize]) {
            let at = self.code_start() + field as usize;
            if reaches(at, start) {
                // SAFETY: the old target and the new both run the function, and whoever has the state is the only writer.
                unsafe { link::patch_call(self.writable_address(at), at, start) };
            }
            next = earlier;
        }
    }

    /// Points a function's cell at one of its bodies, and with it the start of each that can be replaced.
    fn redirect_entries(&self, state: &State, function: u32, start: usize) {
        self.row(function).cell.store(start, Release);
        if self.evictions.is_some() {
            return;
        }
        let bodies =
            |is_target| state.bodies(self.defined(function)).filter(move |body| (body.start == start) == is_target);
        // The target comes first, so that no jump leads to another that leads back. A core that still has an older jump
        // goes round such a circle only until it fetches again.
        for body in bodies(true).chain(bodies(false)) {
            if let Some(entry) = body.entry {
                let entry =
                    if body.start == start { entry } else { link::jump(body.start, self.way_from(state, body, start)) };
                // SAFETY: as above.
                unsafe { link::patch_entry(self.writable_address(body.start), body.start, entry) };
            }
        }
    }

    fn writable_address(&self, code: usize) -> usize {
        self.writable.start() + (code - self.code_start())
    }
}
