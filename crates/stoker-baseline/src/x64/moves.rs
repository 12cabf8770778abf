//! Moving a value of any type between registers and memory.

use stoker_abi::Trap;
use stoker_asm::x64::Width::W64;
use stoker_asm::x64::avx::*;
use stoker_asm::x64::{self, Mem, Operand, RBP, Reg, Rip, Rm};
use stoker_module::Repr;
use stoker_module::instr::{Access, Sign};

use super::{Codegen, Source, Value, X64, width};
use crate::front::value::Slot;
use crate::masm::*;

impl Moves<X64> for Codegen<'_> {
    const PAIRS_ACCESSES: bool = false;

    #[inline(always)]
    fn move_reg(&mut self, repr: Repr, to: Reg, from: Reg) {
        if repr.is_int() { self.asm.mov(width(repr), to, from) } else { self.asm.avx2(VMOVAPS, to, from) }
    }

    #[inline(always)]
    fn move_int(&mut self, to: Reg, value: u64) {
        self.asm.mov_imm(to, value);
    }

    fn move_low_bits(&mut self, repr: Repr, to: Reg, from: Reg) {
        self.asm.avx2(if repr == Repr::I32 { VMOVD_OUT } else { VMOVQ_OUT }, from, to);
    }

    fn load_constant(&mut self, repr: Repr, to: Reg, bits: u128) {
        if bits == 0 {
            return self.asm.avx3(VXORPS, to, to, to);
        }
        self.read(repr, to, Rip);
        self.literal(bits, repr.size());
    }

    #[inline(always)]
    fn zero(&mut self, reg: Reg) {
        self.asm.zero(reg);
    }

    fn zero_vector(&mut self, reg: Reg) {
        self.asm.avx3(VPXOR, reg, reg, reg);
    }

    #[inline(always)]
    fn load(&mut self, repr: Repr, to: Reg, from: Mem) {
        self.read(repr, to, from);
    }

    #[inline(always)]
    fn store(&mut self, repr: Repr, to: Mem, from: Reg) {
        self.write(repr, to, from);
    }

    /// Any load is in order with the locked instructions.
    fn load_shared(&mut self, to: Reg, from: Mem) {
        self.asm.mov(W64, to, from);
    }

    #[inline(always)]
    fn load_access(&mut self, Access { repr, bytes, sign }: Access, to: Reg, from: Mem, trap: Option<Trap>) {
        self.may_trap_with(trap);
        match sign {
            _ if !repr.is_int() => self.read(repr, to, from),
            Sign::Signed => self.asm.movsx(width(repr), bytes, to, from),
            Sign::Unsigned => self.asm.movzx(bytes, to, from),
        }
    }

    #[inline(always)]
    fn store_access(&mut self, Access { repr, bytes, .. }: Access, to: Mem, from: Reg, trap: Option<Trap>) {
        self.may_trap_with(trap);
        if repr.is_int() { self.asm.store_low(bytes, to, from) } else { self.write(repr, to, from) }
    }

    #[inline(always)]
    fn store_constant(&mut self, bytes: u8, to: Mem, value: i32, trap: Option<Trap>) {
        self.may_trap_with(trap);
        self.asm.store_imm(bytes, to, value);
    }

    #[inline(always)]
    fn slot_address(&mut self, slot: Slot) -> Mem {
        Mem::at(RBP, slot.0)
    }

    #[inline(always)]
    fn load_slot(&mut self, repr: Repr, to: Reg, from: Slot) {
        self.read(repr, to, x64::Slot(from.0));
    }

    #[inline(always)]
    fn store_slot(&mut self, repr: Repr, to: Slot, from: Reg) {
        self.write(repr, x64::Slot(to.0), from);
    }

    #[inline(always)]
    fn store_constant_in_slot(&mut self, repr: Repr, to: Slot, value: i32) {
        self.asm.store_imm(repr.size() as u8, x64::Slot(to.0), value);
    }

    fn splat_slot(&mut self, bytes: u8, to: Reg, from: Slot) {
        let broadcast = [VPBROADCASTB, VPBROADCASTW, VPBROADCASTD, VPBROADCASTQ][bytes.ilog2() as usize];
        self.asm.avx2(broadcast, to, x64::Slot(from.0));
    }
}

impl Codegen<'_> {
    #[inline(always)]
    fn read(&mut self, repr: Repr, to: Reg, from: impl Operand) {
        if repr.is_int() {
            self.asm.mov(width(repr), to, from);
        } else {
            self.asm.avx2(by_size(repr, [VMOVSS, VMOVSD, VMOVUPS]), to, from);
        }
    }

    #[inline(always)]
    fn write(&mut self, repr: Repr, to: impl Operand, from: Reg) {
        if repr.is_int() {
            self.asm.store(width(repr), to, from);
        } else {
            self.asm.avx2(by_size(repr, [VMOVSS_OUT, VMOVSD_OUT, VMOVUPS_OUT]), from, to);
        }
    }

    #[inline(always)]
    pub(super) fn may_trap_with(&mut self, trap: Option<Trap>) {
        if let Some(trap) = trap {
            self.may_trap(trap);
        }
    }

    /// A popped value as an instruction's `r/m` operand.
    #[inline(always)]
    pub(super) fn reg_or_slot(&mut self, value: Value) -> Rm {
        match self.source(value) {
            Source::Reg(reg) => {
                self.regs.lock(reg);
                Rm::Reg(reg)
            }
            Source::Slot(slot) => Rm::Slot(x64::Slot(slot.0)),
            Source::Const(_) => Rm::Reg(self.copy(value)),
        }
    }
}

/// The one of three that is for values of 4, 8 or 16 bytes.
#[inline(always)]
fn by_size(repr: Repr, choices: [Op; 3]) -> Op {
    choices[repr.size() as usize / 8]
}
