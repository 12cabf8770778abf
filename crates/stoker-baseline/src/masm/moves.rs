//! Moving values of any type between registers and memory.

use stoker_abi::Trap;
use stoker_module::Repr;
use stoker_module::instr::Access;

use crate::front::isa::Isa;
use crate::front::value::Slot;

/// Where a method takes a `trap`, that is what a fault means.
pub trait Moves<I: Isa> {
    /// Whether two loads or stores of neighbouring places become one, if nothing comes between them.
    const PAIRS_ACCESSES: bool;

    /// An `i32` is zero-extended, even if the registers are the same.
    fn move_reg(&mut self, repr: Repr, to: I::Reg, from: I::Reg);
    fn move_int(&mut self, to: I::Reg, value: u64);
    /// Copies the low bits of a vector register to an integer of type `repr`.
    fn move_low_bits(&mut self, repr: Repr, to: I::Reg, from: I::Reg);
    /// Puts a float or a vector in a register.
    fn load_constant(&mut self, repr: Repr, to: I::Reg, bits: u128);
    /// Clears an integer register. This may change the flags.
    fn zero(&mut self, reg: I::Reg);
    fn zero_vector(&mut self, reg: I::Reg);

    fn load(&mut self, repr: Repr, to: I::Reg, from: I::Address);
    fn store(&mut self, repr: Repr, to: I::Address, from: I::Reg);
    /// Loads 64 bits that another thread may be changing, in order with all atomic accesses.
    fn load_shared(&mut self, to: I::Reg, from: I::Address);

    fn load_access(&mut self, access: Access, to: I::Reg, from: I::Address, trap: Option<Trap>);
    fn store_access(&mut self, access: Access, to: I::Address, from: I::Reg, trap: Option<Trap>);
    /// Writes one, two, four or eight bytes of a sign-extended constant.
    fn store_constant(&mut self, bytes: u8, to: I::Address, value: i32, trap: Option<Trap>);

    fn slot_address(&mut self, slot: Slot) -> I::Address;
    fn load_slot(&mut self, repr: Repr, to: I::Reg, from: Slot);
    fn store_slot(&mut self, repr: Repr, to: Slot, from: I::Reg);
    fn store_constant_in_slot(&mut self, repr: Repr, to: Slot, value: i32);
    /// Repeats the first one, two, four or eight bytes of a slot across a vector register.
    fn splat_slot(&mut self, bytes: u8, to: I::Reg, from: Slot);
}
