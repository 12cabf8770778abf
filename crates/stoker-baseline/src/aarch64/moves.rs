//! Moving a value of any type between registers and memory.
//!
//! A load or a store that cannot fault is merged with the instruction before it, if that is its neighbour. So saves, arguments
//! and locals all go in pairs, whichever instructions they are for.

use stoker_abi::Trap;
use stoker_asm::aarch64::neon::Lanes;
use stoker_asm::aarch64::{Access, Mem, Reg, ZR};
use stoker_module::Repr;
use stoker_module::instr::{self, Sign};

use super::{Aarch64, Address, Codegen, SECOND_SCRATCH, Value, width};
use crate::front::value::Slot;
use crate::masm::*;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Load,
    Store,
}

/// A load or a store of a whole register.
#[derive(Clone, Copy)]
pub struct Transfer {
    direction: Direction,
    access: Access,
    reg: Reg,
    base: Reg,
    offset: i32,
}

impl Transfer {
    /// This and the one that follows it, from the lower address, if one instruction does the same as the two.
    #[inline(always)]
    fn paired_with(self, next: Self) -> Option<(Self, Self)> {
        let (low, high) = if self.offset < next.offset { (self, next) } else { (next, self) };
        let is_alike = (self.direction, self.access, self.base) == (next.direction, next.access, next.base);
        let is_adjacent = high.offset - low.offset == self.access.bytes().into();
        let is_independent = self.direction == Direction::Store || self.reg != next.reg && self.reg != next.base;
        (is_alike && is_adjacent && is_independent && self.access.pair_reaches(low.offset.into()))
            .then_some((low, high))
    }
}

#[inline(always)]
fn whole(repr: Repr) -> Access {
    let bytes = repr.size() as u8;
    if repr.is_int() { Access::unsigned(bytes) } else { Access::vector(bytes) }
}

#[inline(always)]
fn truncating(instr::Access { repr, bytes, .. }: instr::Access) -> Access {
    if repr.is_int() { Access::unsigned(bytes) } else { whole(repr) }
}

#[inline(always)]
fn extending(access: instr::Access) -> Access {
    match (access.sign, access.repr, access.bytes) {
        (Sign::Signed, Repr::I32, 1) => Access::I8ToW,
        (Sign::Signed, Repr::I32, 2) => Access::I16ToW,
        (Sign::Signed, Repr::I64, 1) => Access::I8ToX,
        (Sign::Signed, Repr::I64, 2) => Access::I16ToX,
        (Sign::Signed, Repr::I64, 4) => Access::I32ToX,
        _ => truncating(access),
    }
}

impl Moves<Aarch64> for Codegen<'_> {
    const PAIRS_ACCESSES: bool = true;

    #[inline(always)]
    fn move_reg(&mut self, repr: Repr, to: Reg, from: Reg) {
        if repr.is_int() { self.asm.mov(width(repr), to, from) } else { self.asm.mov_vector(to, from) }
    }

    #[inline(always)]
    fn move_int(&mut self, to: Reg, value: u64) {
        self.asm.mov_imm(to, value);
    }

    fn move_low_bits(&mut self, repr: Repr, to: Reg, from: Reg) {
        self.asm.fmov_from_vector(width(repr), to, from);
    }

    fn load_constant(&mut self, repr: Repr, to: Reg, bits: u128) {
        self.asm.vector_constant(to, bits, repr.size() as u8);
    }

    #[inline(always)]
    fn zero(&mut self, reg: Reg) {
        self.asm.mov_imm(reg, 0);
    }

    fn zero_vector(&mut self, reg: Reg) {
        self.load_constant(Repr::V128, reg, 0);
    }

    #[inline(always)]
    fn load(&mut self, repr: Repr, to: Reg, from: Address) {
        self.transfer(Direction::Load, whole(repr), to, from, None);
    }

    #[inline(always)]
    fn store(&mut self, repr: Repr, to: Address, from: Reg) {
        self.transfer(Direction::Store, whole(repr), from, to, None);
    }

    fn load_shared(&mut self, to: Reg, from: Address) {
        let pointer = self.pointer(from);
        self.asm.load_acquire(8, to, pointer);
    }

    #[inline(always)]
    fn load_access(&mut self, access: instr::Access, to: Reg, from: Address, trap: Option<Trap>) {
        self.transfer(Direction::Load, extending(access), to, from, trap);
    }

    #[inline(always)]
    fn store_access(&mut self, access: instr::Access, to: Address, from: Reg, trap: Option<Trap>) {
        self.transfer(Direction::Store, truncating(access), from, to, trap);
    }

    fn store_constant(&mut self, bytes: u8, to: Address, value: i32, trap: Option<Trap>) {
        let bits = i64::from(value).cast_unsigned() & u64::MAX >> (64 - 8 * bytes);
        let from = if bits == 0 { ZR } else { SECOND_SCRATCH };
        if bits != 0 {
            self.asm.mov_imm(from, bits);
        }
        self.transfer(Direction::Store, Access::unsigned(bytes), from, to, trap);
    }

    #[inline(always)]
    fn slot_address(&mut self, slot: Slot) -> Address {
        self.state.frame.address(slot)
    }

    fn load_slot(&mut self, repr: Repr, to: Reg, from: Slot) {
        let from = self.slot_address(from);
        self.load(repr, to, from);
    }

    fn store_slot(&mut self, repr: Repr, to: Slot, from: Reg) {
        let to = self.slot_address(to);
        self.store(repr, to, from);
    }

    fn store_constant_in_slot(&mut self, repr: Repr, to: Slot, value: i32) {
        let to = self.slot_address(to);
        self.store_constant(repr.size() as u8, to, value, None);
    }

    fn splat_slot(&mut self, bytes: u8, to: Reg, from: Slot) {
        let from = self.slot_address(from);
        self.transfer(Direction::Load, Access::vector(bytes), to, from, None);
        self.asm.dup_lane(Lanes::of(bytes), to, to, 0);
    }
}

impl Codegen<'_> {
    /// A popped value in a register that must not be overwritten, which may be the zero register.
    #[inline(always)]
    pub(super) fn readable_or_zero(&mut self, value: Value) -> Reg {
        if value.constant() == Some(0) { ZR } else { self.readable(value) }
    }

    #[inline(always)]
    fn transfer(&mut self, direction: Direction, access: Access, reg: Reg, address: Address, trap: Option<Trap>) {
        let operand = self.encodable(access, address);
        match (trap, operand, access) {
            (Some(trap), ..) => self.may_trap(trap),
            (None, Mem::Offset(base, offset), Access::W | Access::X | Access::S | Access::D | Access::Q) => {
                return self.transfer_or_pair(Transfer { direction, access, reg, base, offset });
            }
            (None, ..) => {}
        }
        self.transfer_one(direction, access, reg, operand);
    }

    #[inline(always)]
    fn transfer_one(&mut self, direction: Direction, access: Access, reg: Reg, operand: Mem) {
        match direction {
            Direction::Load => self.asm.load(access, reg, operand),
            Direction::Store => self.asm.store(access, reg, operand),
        }
    }

    fn transfer_or_pair(&mut self, next: Transfer) {
        let Transfer { direction, access, reg, base, offset } = next;
        let last = self.state.last_transfer.take().filter(|&(end, _)| end == self.asm.offset());
        let Some((low, high)) = last.and_then(|(_, last)| last.paired_with(next)) else {
            self.transfer_one(direction, access, reg, Mem::at(base, offset));
            self.state.last_transfer = Some((self.asm.offset(), next));
            return;
        };
        self.asm.take_back();
        match direction {
            Direction::Load => self.asm.load_pair(access, low.reg, high.reg, Mem::at(base, low.offset)),
            Direction::Store => self.asm.store_pair(access, low.reg, high.reg, Mem::at(base, low.offset)),
        }
    }
}
