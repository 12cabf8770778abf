//! Placing code, and pointing calls at it.
//!
//! Baseline code, and every call through a reference, goes through the callee's cell. Optimised code calls directly. A
//! function's **thunk** serves both, and is made when something first refers to the function:
//!
//! ```text
//!  jmp [cell]          where optimised code calls a function that is not yet optimised
//!  mov eax, function   where the cell points while the function has no code
//!  jmp first_call
//! ```

use std::ops::Range;
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use stoker_abi::{Builtin, CompiledFunction, Routine, Target};

use super::region::Body;
use super::{CodeKind, FIRST_CALL, LoadedModule, NEWEST, OPTIMIZED, REGION_SIZE, State, THUNK};
use crate::mapping::Advice;
use crate::{Error, lock, stubs};

const HOP_SIZE: usize = 8;
/// The offset in a thunk of the way to the first call.
pub(super) const UNCOMPILED: usize = 6;

const JMP_INDIRECT: [u8; 2] = [0xff, 0x25];
const JMP: u8 = 0xe9;
const MOV_EAX: u8 = 0xb8;

impl LoadedModule {
    pub(super) fn write_hops(&self) -> Result<(), Error> {
        let start = self.allocate(&mut lock(&self.state), false, HOP_SIZE * (FIRST_CALL + 1))?;
        let targets = Builtin::ALL.iter().map(|&builtin| stubs::address(builtin)).chain([stubs::first_call()]);
        for (index, target) in targets.enumerate() {
            let (cell, hop) = (self.space.start() + 8 * index, start + HOP_SIZE * index);
            // SAFETY: the cell is in the writable part of `space`, and `self` is not yet shared.
            unsafe { (cell as *mut usize).write(target) };
            self.write(hop, &JMP_INDIRECT);
            self.write(hop + 2, &self.displacement(hop + 6, cell));
        }
        Ok(())
    }

    /// Places code, and returns its addresses. Later calls of the function go to it, unless it is for a loop, or is
    /// not optimised and the function is.
    ///
    /// # Safety
    /// `compiled` must be what the compiler that `kind` names made of this function of this module, for that purpose, with
    /// the settings and no more counter slots than those of every store that instantiates the module.
    pub unsafe fn install(
        &self,
        function: u32,
        compiled: &CompiledFunction,
        kind: CodeKind,
    ) -> Result<Range<usize>, Error> {
        let (state, defined) = (&mut *lock(&self.state), self.defined(function));
        let start = self.allocate(state, kind.is_optimized(), compiled.code.len())?;
        self.write(start, &compiled.code);
        // Code that counts its guards' misses may be replaced.
        let report = Target::Code(Routine::Builtin(Builtin::GuardMissed));
        let is_final = kind == CodeKind::Optimized && !compiled.relocations.iter().any(|it| it.target == report);
        for relocation in &compiled.relocations {
            let field = start + relocation.at as usize;
            let target = match relocation.target {
                Target::Code(Routine::Function(callee)) if callee == function && is_final => self.code_start + start,
                other => self.resolve(state, other, field)?,
            };
            self.write(field, &self.displacement(field, target.wrapping_add_signed(relocation.addend as isize)));
        }

        let is_baseline = matches!(kind, CodeKind::Baseline | CodeKind::Profiled);
        let body = Body {
            start: start as u32,
            len: compiled.code.len() as u32,
            kind,
            previous: std::mem::replace(&mut state.links[defined][NEWEST], start as u32),
            sites: compiled.sites.as_slice().into(),
            inlined: compiled.inlined.as_slice().into(),
            frames: (!compiled.frames.safepoints.is_empty()).then(|| Box::new(compiled.frames.clone())),
            loop_expiries: if is_baseline { compiled.loop_expiries().collect() } else { Box::default() },
        };
        let addresses = self.addresses(&body);
        state.region(body.start).add(body);
        if kind == CodeKind::Optimized {
            self.row(function).cell.store(addresses.start, Release);
            self.redirect_calls(state, function, start, is_final);
        } else if !kind.is_optimized() && state.links[defined][OPTIMIZED] == 0 {
            self.row(function).cell.store(addresses.start, Release);
        }
        Ok(addresses)
    }

    /// Sends calls of a function back to the code that it had before it was [profiled](CodeKind::Profiled).
    pub fn stop_profiling(&self, function: u32) {
        let (state, defined) = (lock(&self.state), self.defined(function));
        let plain = state.bodies(defined).find(|body| body.kind == CodeKind::Baseline);
        if let Some(plain) = plain.filter(|_| state.links[defined][OPTIMIZED] == 0) {
            self.row(function).cell.store(self.addresses(plain).start, Release);
        }
    }

    /// The address of a function's cell, which is ready to be called through.
    pub(crate) fn cell(&self, function: u32) -> Result<usize, Error> {
        let cell = &self.row(function).cell;
        if cell.load(Acquire) == 0 {
            self.thunk(&mut lock(&self.state), function)?;
        }
        Ok(cell.as_ptr() as usize)
    }

    fn resolve(&self, state: &mut State, target: Target, field: usize) -> Result<usize, Error> {
        Ok(match target {
            Target::Code(Routine::Function(callee)) => self.code_start + self.direct_target(state, callee, field)?,
            Target::Code(Routine::Builtin(builtin)) => self.code_start + HOP_SIZE * builtin as usize,
            Target::Cell(Routine::Function(callee)) => {
                let cell = &self.row(callee).cell;
                if cell.load(Relaxed) == 0 {
                    self.thunk(state, callee)?;
                }
                cell.as_ptr() as usize
            }
            Target::Cell(Routine::Builtin(builtin)) => self.space.start() + 8 * builtin as usize,
            Target::Countdown(owner, which) => ptr::from_ref(self.countdowns(owner)) as usize + which.offset(),
            Target::ProfileSlot(slot) => self.profile_slots(slot)[0].as_ptr() as usize,
        })
    }

    fn allocate(&self, state: &mut State, optimized: bool, len: usize) -> Result<usize, Error> {
        let (start, fresh) = state.regions[usize::from(optimized)].allocate(len).ok_or(Error::CodeSpaceFull)?;
        if !fresh.is_empty() {
            let pages = |base: usize| base + fresh.start..base + fresh.end;
            self.writable.advise(pages(self.writable.start()), Advice::PopulateForWriting);
            self.space.advise(pages(self.code_start), Advice::PopulateForReading);
        }
        Ok(start)
    }

    /// Writes code that nothing can reach yet.
    fn write(&self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= 2 * REGION_SIZE);
        // SAFETY: the range is within `writable`, and `allocate` gave it to this caller alone.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), (self.writable.start() + offset) as *mut u8, bytes.len()) };
    }

    /// Rewrites code that another thread may be running, if the bytes lie in one aligned word. A processor fetches such
    /// a word whole, and both the old and the new instruction are right, so it does not matter which it sees.
    fn patch(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: the word is aligned and within `writable`, and the caller holds the lock that all writers take.
        let word = unsafe { AtomicU64::from_ptr((self.writable.start() + (offset & !7)) as *mut u64) };
        let mut patched = word.load(Relaxed).to_le_bytes();
        if let Some(part) = patched.get_mut(offset % 8..offset % 8 + bytes.len()) {
            part.copy_from_slice(bytes);
            word.store(u64::from_le_bytes(patched), Release);
        }
    }

    fn displacement(&self, from_offset: usize, to_address: usize) -> [u8; 4] {
        (to_address.wrapping_sub(self.code_start + from_offset) as u32).to_le_bytes()
    }

    pub(super) fn thunk(&self, state: &mut State, function: u32) -> Result<usize, Error> {
        let defined = self.defined(function);
        if state.links[defined][THUNK] == 0 {
            let (start, cell) = (self.allocate(state, false, 16)?, &self.row(function).cell);
            let mut thunk = [0; 16];
            thunk[..2].copy_from_slice(&JMP_INDIRECT);
            thunk[2..6].copy_from_slice(&self.displacement(start + 6, cell.as_ptr() as usize));
            thunk[UNCOMPILED] = MOV_EAX;
            thunk[7..11].copy_from_slice(&function.to_le_bytes());
            thunk[11] = JMP;
            thunk[12..].copy_from_slice(&self.displacement(start + 16, self.code_start + HOP_SIZE * FIRST_CALL));
            self.write(start, &thunk);
            if cell.load(Relaxed) == 0 {
                cell.store(self.code_start + start + UNCOMPILED, Release);
            }
            state.links[defined][THUNK] = start as u32;
        }
        Ok(state.links[defined][THUNK] as usize)
    }

    fn direct_target(&self, state: &mut State, callee: u32, field: usize) -> Result<usize, Error> {
        let optimized = state.links[self.defined(callee)][OPTIMIZED] as usize;
        if self.evictions.is_some() {
            return self.thunk(state, callee);
        }
        if optimized != 0 && !state.detours.contains_key(&callee) {
            return Ok(optimized);
        }
        state.detours.entry(callee).or_default().push(field as u32);
        let can_be_patched = field % 8 + size_of::<u32>() <= 8;
        if optimized != 0 && can_be_patched { Ok(optimized) } else { self.thunk(state, callee) }
    }

    /// Points direct calls at a function's optimised code. Those that cannot be patched take one more jump.
    fn redirect_calls(&self, state: &mut State, function: u32, start: usize, is_final: bool) {
        let links = &mut state.links[self.defined(function)];
        links[OPTIMIZED] = start as u32;
        if self.evictions.is_some() {
            return;
        }
        let (thunk, fields) = (links[THUNK] as usize, state.detours.remove(&function).unwrap_or_default());
        if thunk != 0 {
            let [a, b, c, d] = self.displacement(thunk + 5, self.code_start + start);
            self.patch(thunk, &[JMP, a, b, c, d]);
        }
        for &field in &fields {
            self.patch(field as usize, &self.displacement(field as usize + 4, self.code_start + start));
        }
        if !is_final {
            state.detours.insert(function, fields);
        }
    }
}
