//! Placing code, and pointing calls at it.
//!
//! Code calls a function directly, and a reference leads through its cell. A function's [thunk](crate::arch::link) serves both
//! until it has code, and is made when something first refers to it. Its direct calls are then patched, and once more when it is
//! optimised. For any other change of code, a jump is written over the old code's first instruction.

use std::alloc::{Layout, handle_alloc_error};
use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering::Release;

use stoker_abi::{CompiledFunction, Routine, Target};

use super::space::{Entry, FIRST_CALL, State};
use super::{Body, CodeKind, CodeSpace};
use crate::arch::link::{self, THUNK_FIRST_CALL, THUNK_SIZE};
use crate::sys::PAGE;
use crate::{Error, lock};

impl CodeSpace {
    pub(super) fn write_hops(&self) -> Result<(), Error> {
        lock(&self.state).thunks.allocate(THUNK_SIZE * (FIRST_CALL + 1), |fresh| self.populate(fresh))?;
        for index in 0..=FIRST_CALL {
            // SAFETY: the hops are the first thing to be allocated, and the space is not yet shared.
            unsafe { self.write(THUNK_SIZE * index, &link::hop(self.hop(index), self.builtin_cell(index))) };
        }
        Ok(())
    }

    fn hop(&self, index: usize) -> usize {
        self.code_start() + THUNK_SIZE * index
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
        let offset = self.allocate_body(state, kind, compiled.code.len())?;
        let start = self.code_start() + offset;
        // SAFETY: the room is new.
        unsafe { self.write(offset, &compiled.code) };

        for relocation in &compiled.relocations {
            let field = offset + relocation.at as usize;
            let target = match relocation.target {
                Target::Code(Routine::Function(callee))
                    if callee == function && kind == CodeKind::Optimized && self.evictions.is_none() =>
                {
                    start
                }
                other => self.resolve(state, other, field),
            };
            let target = target.wrapping_add_signed(relocation.addend as isize);
            // SAFETY: the field is in the new code.
            unsafe { self.write(field, &link::relocation(self.code_start() + field, target)) };
        }

        let previous = std::mem::replace(&mut state.links[defined].newest, offset as u32);
        state.map.insert(Body::new(start, function, kind, previous, compiled));
        if kind == CodeKind::Optimized {
            state.links[defined].optimized = offset as u32;
            self.redirect_calls(state, function, start);
            state.links[defined].latest_call = 0;
        } else if !kind.is_optimized() && state.links[defined].optimized == 0 {
            if previous == 0 && kind == CodeKind::Baseline {
                state.links[defined].baseline = offset as u32;
                self.redirect_calls(state, function, start);
            } else {
                self.redirect_entries(state, function, start);
            }
        }
        Ok(start..start + compiled.code.len())
    }

    /// Sends calls of a function back to the code that it had before it was [profiled](CodeKind::Profiled).
    pub fn stop_profiling(&self, function: u32) {
        let (state, defined) = (&*lock(&self.state), self.defined(function));
        let plain = || state.bodies(defined).find(|body| body.kind == CodeKind::Baseline);
        if let Some(body) = state.map.get(state.links[defined].optimized).or_else(plain) {
            self.redirect_entries(state, function, body.start);
        }
    }

    /// Sends calls of an optimised function to its profiled code, if that is its newest.
    pub fn resume_profiling(&self, function: u32) {
        let state = lock(&self.state);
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
            Target::Cell(Routine::Function(callee)) => {
                if self.entry(callee) == Entry::Unlinked {
                    self.thunk(state, callee);
                }
                self.row(callee).cell.as_ptr() as usize
            }
            Target::Cell(Routine::Builtin(builtin)) => self.builtin_cell(builtin as usize),
            Target::Countdown(owner, which) => ptr::from_ref(self.countdowns(owner)) as usize + which.offset(),
            Target::ProfileSlot(slot) => self.profile_slots(slot)[0].as_ptr() as usize,
        }
    }

    /// The address of a function's thunk. There is room for all, and want of a page for one is met as for any small allocation.
    pub(super) fn thunk(&self, state: &mut State, function: u32) -> usize {
        let links = &mut state.links[self.defined(function)];
        if links.thunk == 0 {
            let allocated = state.thunks.allocate(THUNK_SIZE, |fresh| self.populate(fresh));
            let offset = allocated.unwrap_or_else(|_| handle_alloc_error(Layout::new::<[u8; PAGE]>()));
            let (start, cell) = (self.code_start() + offset, &self.row(function).cell);
            // SAFETY: the room is new.
            unsafe { self.write(offset, &link::thunk(start, function, cell.as_ptr() as usize, self.hop(FIRST_CALL))) };
            if self.entry(function) == Entry::Unlinked {
                cell.store(start + THUNK_FIRST_CALL, Release);
            }
            links.thunk = offset as u32;
        }
        self.code_start() + links.thunk as usize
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
            self.patch(state, field as usize, &link::call_field(self.code_start() + field as usize, start));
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
        // The target comes first, so that no jump leads to another that leads back.
        for body in bodies(true).chain(bodies(false)) {
            if let Some(entry) = body.entry {
                let entry = if body.start == start { entry } else { link::jump(body.start, start) };
                self.patch(state, body.start - self.code_start(), &entry);
            }
        }
    }

    /// Changes one way to a function for another. Whoever has the state is the only writer.
    fn patch(&self, _: &State, offset: usize, bytes: &[u8]) {
        // SAFETY: the old target and the new both run the function.
        unsafe { link::patch(self.writable.start() + offset, bytes) };
    }
}
