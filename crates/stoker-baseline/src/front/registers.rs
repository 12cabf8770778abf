//! What each register holds.
//!
//! A register is **held** by an operand on the stack, **caches** a local, or is free. A local is always in
//! its slot as well, so the cache can forget anything at any time without emitting code. That is what
//! makes merges free: the cache at a label is whatever all the paths to it agree on.
//!
//! A [resident](super::residents) is the exception. The cache never forgets it, and its slot is left unwritten unless the function has
//! handlers.

use std::hint::select_unpredictable;
use std::ops::{BitAnd, BitOr, Sub};

use stoker_asm::x64::{R8, R9, R10, R11, R12, R13, R14, R15, RAX, RBX, RCX, RDI, RDX, RSI, Reg, xmm};
use stoker_module::Repr;

/// The context, and so the base of the first memory, unless that is imported or shared.
pub const CONTEXT: Reg = RBX;
/// The base of a first memory that is. A callee keeps it, so it holds across calls to other instances too.
pub const DISTANT_BASE: Reg = R14;
/// For use within one instruction.
pub const SCRATCH: Reg = R11;
/// For use within one instruction.
pub const VECTOR_SCRATCH: [Reg; 3] = [xmm(15), xmm(14), xmm(13)];

/// A set of registers. It iterates from the lowest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegSet(u32);

impl RegSet {
    pub const EMPTY: Self = Self(0);
    /// Only registers that a callee may overwrite are allocated, so a prologue has none to save.
    pub const GPRS: Self = Self::of(&[RAX, RCX, RDX, RSI, RDI, R8, R9, R10]);
    /// Those that a resident may have, unless they have another use.
    pub const RESIDENT: Self = Self::of(&[R12, R13, R14, R15]);
    pub const XMMS: Self = Self((1 << VECTOR_SCRATCH[2].0) - (1 << xmm(0).0));

    #[inline(always)]
    pub const fn of(regs: &[Reg]) -> Self {
        match regs {
            [] => Self::EMPTY,
            [first, rest @ ..] => Self(1 << first.index() | Self::of(rest).0),
        }
    }

    /// The registers that a value of this type may be given.
    #[inline(always)]
    pub const fn class(repr: Repr) -> Self {
        if repr.is_int() { Self::GPRS } else { Self::XMMS }
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub fn contains(self, reg: Reg) -> bool {
        self.0 >> reg.index() & 1 != 0
    }

    #[inline(always)]
    pub fn with(self, reg: Reg) -> Self {
        Self(self.0 | 1 << reg.index())
    }

    #[inline(always)]
    pub fn without(self, reg: Reg) -> Self {
        Self(self.0 & !(1 << reg.index()))
    }
}

impl Iterator for RegSet {
    type Item = Reg;

    #[inline(always)]
    fn next(&mut self) -> Option<Reg> {
        let lowest = (!self.is_empty()).then(|| Reg(self.0.trailing_zeros() as u8))?;
        self.0 &= self.0 - 1;
        Some(lowest)
    }
}

impl BitAnd for RegSet {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for RegSet {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Sub for RegSet {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// Which registers have a copy of which locals. No local is in two.
#[derive(Clone, Copy, Default)]
pub struct Cache {
    valid: RegSet,
    /// Validation allows a function 50,000 locals, so an index fits.
    locals: [u16; Reg::COUNT],
}

impl Cache {
    /// Keeps only what `other` agrees with.
    #[inline]
    pub fn meet(&mut self, other: &Self) {
        self.valid = self.valid & other.valid;
        for reg in self.valid {
            self.valid.0 ^= u32::from(self.locals[reg.index()] != other.locals[reg.index()]) << reg.index();
        }
    }

    #[inline(always)]
    pub fn evict(&mut self, reg: Reg) {
        self.valid = self.valid.without(reg);
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.valid = self.valid & RegSet::RESIDENT;
    }
}

/// The state of the registers at one point in the code.
#[derive(Default)]
pub struct Registers {
    pub cache: Cache,
    /// For each local, the register that last cached it. Only `cache` says whether it still does.
    hints: Vec<Reg>,
    held: RegSet,
    /// For each held register, its operand's height on the stack.
    heights: [u32; Reg::COUNT],
    /// Those that the instruction under way is using.
    locked: RegSet,
    /// Those above the one last allocated. Eviction takes turns, which comes close to oldest first.
    next_victims: RegSet,
}

impl Registers {
    /// Starts on a function with this many locals.
    pub fn reset(&mut self, locals: usize) {
        self.cache.valid = RegSet::EMPTY;
        (self.held, self.locked, self.next_victims) = Default::default();
        if self.hints.len() < locals {
            self.hints.resize(locals, RAX);
        }
    }

    /// Locks a register that is neither held nor locked, a free one if possible.
    #[inline(always)]
    pub fn allocate(&mut self, class: RegSet) -> Option<Reg> {
        let available = class - self.held - self.locked;
        let (free, in_turn) = (available - self.cache.valid, available & self.next_victims);
        let victims = select_unpredictable(in_turn.is_empty(), available, in_turn);
        let reg = select_unpredictable(free.is_empty(), victims, free).next()?;
        self.next_victims = select_unpredictable(free.is_empty(), RegSet(!1 << reg.index()), self.next_victims);
        self.cache.evict(reg);
        self.lock(reg);
        Some(reg)
    }

    #[inline(always)]
    pub fn lock(&mut self, reg: Reg) {
        self.locked = self.locked.with(reg);
    }

    #[inline(always)]
    pub fn unlock_all(&mut self) {
        self.locked = RegSet::EMPTY;
    }

    /// Gives a register that caches nothing to the operand at `height`.
    #[inline(always)]
    pub fn hold(&mut self, reg: Reg, height: usize) {
        self.held = self.held.with(reg);
        self.heights[reg.index()] = height as u32;
    }

    #[inline(always)]
    pub fn release(&mut self, reg: Reg) {
        self.held = self.held.without(reg);
    }

    #[inline(always)]
    pub fn release_all(&mut self) {
        self.held = RegSet::EMPTY;
    }

    #[inline(always)]
    pub fn held(&self) -> RegSet {
        self.held
    }

    /// The height of the operand that holds a register.
    #[inline(always)]
    pub fn height(&self, reg: Reg) -> usize {
        self.heights[reg.index()] as usize
    }

    /// The register that the deepest operand of a class holds: the one that will be needed last.
    pub fn deepest(&self, class: RegSet) -> Option<Reg> {
        ((self.held & class) - self.locked).min_by_key(|&reg| self.height(reg))
    }

    /// The register that caches a local.
    #[inline(always)]
    pub fn find(&self, local: u16) -> Option<Reg> {
        let reg = self.hints[usize::from(local)];
        (self.cache.valid.contains(reg) & (self.cache.locals[reg.index()] == local)).then_some(reg)
    }

    /// The register of a local that is a resident.
    #[inline(always)]
    pub fn home(&self, local: u16) -> Option<Reg> {
        self.find(local).filter(|&reg| RegSet::RESIDENT.contains(reg))
    }

    /// Each resident and its register.
    pub fn residents(&self) -> impl Iterator<Item = (u16, Reg)> + use<> {
        let cache = self.cache;
        (cache.valid & RegSet::RESIDENT).map(move |reg| (cache.locals[reg.index()], reg))
    }

    #[inline(always)]
    pub fn is_locked(&self, reg: Reg) -> bool {
        self.locked.contains(reg)
    }

    /// Notes that a register which is not held has the value of a local which is not cached.
    #[inline(always)]
    pub fn remember(&mut self, local: u16, reg: Reg) {
        self.hints[usize::from(local)] = reg;
        self.cache.locals[reg.index()] = local;
        self.cache.valid = self.cache.valid.with(reg);
    }

    /// Notes that a local has changed.
    #[inline(always)]
    pub fn forget(&mut self, local: u16) {
        let reg = self.hints[usize::from(local)];
        self.cache.valid.0 &= !(u32::from(self.cache.locals[reg.index()] == local) << reg.index());
    }

    /// Goes back to the cache of an earlier point.
    pub fn restore(&mut self, cache: &Cache) {
        self.cache = *cache;
        for reg in cache.valid {
            self.hints[usize::from(cache.locals[reg.index()])] = reg;
        }
    }
}
