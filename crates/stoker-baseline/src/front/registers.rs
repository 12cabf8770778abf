//! What each register holds.
//!
//! A register is **held** by an operand on the stack, **caches** a local, or is free. A local is always in
//! its slot as well, so the cache can forget anything at any time without emitting code. That is what
//! makes merges free: the cache at a label is whatever all the paths to it agree on.
//!
//! A [resident](super::residents) is the exception. The cache never forgets it, and its slot is left unwritten unless the function has
//! handlers.
//!
//! Where a load cannot add both an index and an offset, a local's **pointer** is cached too: its sum with the first memory's
//! base. That goes by the name of one more local, so the fields of a structure share one addition.

use std::hint::select_unpredictable;

use super::isa::{Isa, Register};
use super::reg_set::RegSet;

/// Which registers have a copy of which locals. No local is in two.
#[derive(Clone, Copy)]
pub struct Cache<I: Isa> {
    valid: RegSet<I>,
    /// Validation allows a function 50,000 locals, so an index fits.
    locals: <I::Reg as Register>::Locals,
}

impl<I: Isa> Default for Cache<I> {
    #[inline(always)]
    fn default() -> Self {
        Self { valid: RegSet::EMPTY, locals: I::Reg::NO_LOCALS }
    }
}

impl<I: Isa> Cache<I> {
    /// Keeps only what `other` agrees with.
    #[inline]
    pub fn meet(&mut self, other: &Self) {
        self.valid = self.valid & other.valid;
        for reg in self.valid {
            self.valid = self.valid.without_if(self.locals[reg.index()] != other.locals[reg.index()], reg);
        }
    }

    #[inline(always)]
    pub fn evict(&mut self, reg: I::Reg) {
        self.valid = self.valid.without(reg);
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.valid = self.valid & I::RESIDENT;
    }
}

/// The state of the registers at one point in the code.
pub struct Registers<I: Isa> {
    pub cache: Cache<I>,
    /// For each local, the register that last cached it. Only `cache` says whether it still does.
    hints: Vec<I::Reg>,
    /// The name of the first local's pointer.
    first_pointer: u16,
    held: RegSet<I>,
    /// For each held register, its operand's height on the stack.
    heights: [u32; 64],
    /// Those that the instruction under way is using.
    locked: RegSet<I>,
    /// Those above the one last allocated. Eviction takes turns, which comes close to oldest first.
    next_victims: RegSet<I>,
}

impl<I: Isa> Default for Registers<I> {
    fn default() -> Self {
        let none = RegSet::EMPTY;
        Self {
            cache: Cache::default(),
            hints: Vec::new(),
            first_pointer: 0,
            held: none,
            heights: [0; 64],
            locked: none,
            next_victims: none,
        }
    }
}

impl<I: Isa> Registers<I> {
    /// Starts on a function with this many locals.
    pub fn reset(&mut self, locals: usize) {
        self.cache.valid = RegSet::EMPTY;
        (self.held, self.locked, self.next_victims) = Default::default();
        self.first_pointer = locals as u16;
        let names = if I::HAS_INDEX_WITH_OFFSET { locals } else { 2 * locals };
        if self.hints.len() < names {
            self.hints.resize(names, I::Reg::default());
        }
    }

    /// Locks a register that is neither held nor locked, a free one if possible.
    #[inline(always)]
    pub fn allocate(&mut self, class: RegSet<I>) -> Option<I::Reg> {
        let available = class - self.held - self.locked;
        let (free, in_turn) = (available - self.cache.valid, available & self.next_victims);
        let victims = select_unpredictable(in_turn.is_empty(), available, in_turn);
        let reg = select_unpredictable(free.is_empty(), victims, free).next()?;
        self.next_victims = select_unpredictable(free.is_empty(), RegSet::above(reg), self.next_victims);
        self.cache.evict(reg);
        self.lock(reg);
        Some(reg)
    }

    #[inline(always)]
    pub fn lock(&mut self, reg: I::Reg) {
        self.locked = self.locked.with(reg);
    }

    #[inline(always)]
    pub fn unlock_all(&mut self) {
        self.locked = RegSet::EMPTY;
    }

    /// Gives a register that caches nothing to the operand at `height`.
    #[inline(always)]
    pub fn hold(&mut self, reg: I::Reg, height: usize) {
        self.held = self.held.with(reg);
        self.heights[reg.index()] = height as u32;
    }

    #[inline(always)]
    pub fn release(&mut self, reg: I::Reg) {
        self.held = self.held.without(reg);
    }

    #[inline(always)]
    pub fn release_all(&mut self) {
        self.held = RegSet::EMPTY;
    }

    #[inline(always)]
    pub fn held(&self) -> RegSet<I> {
        self.held
    }

    /// The height of the operand that holds a register.
    #[inline(always)]
    pub fn height(&self, reg: I::Reg) -> usize {
        self.heights[reg.index()] as usize
    }

    /// The register that the deepest operand of a class holds: the one that will be needed last.
    pub fn deepest(&self, class: RegSet<I>) -> Option<I::Reg> {
        ((self.held & class) - self.locked).min_by_key(|&reg| self.height(reg))
    }

    /// The register that caches a local.
    #[inline(always)]
    pub fn find(&self, local: u16) -> Option<I::Reg> {
        let reg = self.hints[usize::from(local)];
        (self.cache.valid.contains(reg) & (self.cache.locals[reg.index()] == local)).then_some(reg)
    }

    /// The name that a local's pointer is cached by, if the target needs pointers and there are names enough.
    #[inline(always)]
    pub fn pointer_of(&self, local: u16) -> Option<u16> {
        if I::HAS_INDEX_WITH_OFFSET { None } else { self.first_pointer.checked_add(local) }
    }

    /// The register of a local that is a resident.
    #[inline(always)]
    pub fn home(&self, local: u16) -> Option<I::Reg> {
        self.find(local).filter(|&reg| I::RESIDENT.contains(reg))
    }

    /// Each resident and its register.
    pub fn residents(&self) -> impl Iterator<Item = (u16, I::Reg)> + use<I> {
        let cache = self.cache;
        (cache.valid & I::RESIDENT).map(move |reg| (cache.locals[reg.index()], reg))
    }

    #[inline(always)]
    pub fn is_locked(&self, reg: I::Reg) -> bool {
        self.locked.contains(reg)
    }

    /// Notes that a register which is not held has the value of a local which is not cached.
    #[inline(always)]
    pub fn remember(&mut self, local: u16, reg: I::Reg) {
        self.hints[usize::from(local)] = reg;
        self.cache.locals[reg.index()] = local;
        self.cache.valid = self.cache.valid.with(reg);
    }

    /// Notes that a local has changed.
    #[inline(always)]
    pub fn forget(&mut self, local: u16) {
        let reg = self.hints[usize::from(local)];
        self.cache.valid = self.cache.valid.without_if(self.cache.locals[reg.index()] == local, reg);
    }

    /// Goes back to the cache of an earlier point.
    pub fn restore(&mut self, cache: &Cache<I>) {
        self.cache = *cache;
        for reg in cache.valid {
            self.hints[usize::from(cache.locals[reg.index()])] = reg;
        }
    }
}
