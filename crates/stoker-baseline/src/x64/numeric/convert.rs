//! Conversions between scalar types.

use stoker_abi::Trap;
use stoker_asm::x64::Width::{W32, W64};
use stoker_asm::x64::avx::*;
use stoker_asm::x64::{Alu, Cond, Reg, Rip, Rotate};
use stoker_module::Repr;
use stoker_module::instr::Sign::{self, Signed, Unsigned};

use super::float::{float_bits, scalar, ucomis};
use crate::masm::*;
use crate::x64::{Codegen, SCRATCH, VECTOR_SCRATCH, width};

const TWO_TO_THE_63: f64 = (1u64 << 63) as f64;

/// The floats of type `from` that are just too low and just too high to truncate to `to`.
fn bounds(to: Repr, from: Repr, sign: Sign) -> (f64, f64) {
    let half = (1u64 << (width(to).bits() - 1)) as f64;
    match (sign, from) {
        (Unsigned, _) => (-1.0, 2.0 * half),
        (Signed, Repr::F32) => ((-half as f32).next_down().into(), half),
        (Signed, _) => ((-half).next_down().floor(), half),
    }
}

impl Conversions for Codegen<'_> {
    fn keep_low_half(&mut self) {
        let value = self.pop();
        let from = self.reg_or_slot(value);
        let to = self.result(Repr::I32);
        self.asm.mov(W32, to, from);
        self.push_reg(Repr::I32, to);
    }

    fn truncate_or_trap(&mut self, to: Repr, from: Repr, sign: Sign) {
        let float = self.pop_reg();
        let (low, high) = bounds(to, from, sign);
        self.compare_with_number(from, float, low);
        self.trap_if(Cond::PARITY, Trap::InvalidConversion);
        self.trap_if(Cond::BELOW_OR_EQUAL, Trap::IntegerOverflow);
        self.compare_with_number(from, float, high);
        self.trap_if(Cond::ABOVE_OR_EQUAL, Trap::IntegerOverflow);
        let int = self.truncate_unchecked(to, from, sign, float);
        self.push_reg(to, int);
    }

    fn truncate_saturating(&mut self, to: Repr, from: Repr, sign: Sign) {
        let float = self.pop_reg();
        let (low, high) = bounds(to, from, sign);
        let int = self.truncate_unchecked(to, from, sign, float);
        self.compare_with_number(from, float, high);
        self.asm.mov_imm(SCRATCH, u64::MAX >> (64 - width(to).bits() + u8::from(sign == Signed)));
        self.asm.cmov(Cond::ABOVE_OR_EQUAL, width(to), int, SCRATCH);
        if sign == Signed {
            self.zero_if(Cond::PARITY, int);
        } else {
            self.compare_with_number(from, float, low);
            self.zero_if(Cond::BELOW_OR_EQUAL, int);
        }
        self.push_reg(to, int);
    }

    fn int_to_float(&mut self, to: Repr, from: Repr, sign: Sign) {
        let op = if to == Repr::F64 { VCVTSI2SD } else { VCVTSI2SS };
        let op = op.sized(if sign == Signed { width(from) } else { W64 });
        let int = self.pop_reg();
        let float = self.allocate(to);
        // The instruction keeps the upper lanes, and would wait for whatever last wrote them.
        self.asm.avx3(VXORPS, float, float, float);
        self.asm.avx3(op, float, float, int);
        if sign == Unsigned && from == Repr::I64 {
            // From 2^63 up, convert half and double it. The lost bit is kept for the sake of rounding.
            self.asm.test(W64, int, int);
            let fits = self.asm.skip(!Cond::SIGN);
            self.asm.mov(W32, SCRATCH, int);
            self.asm.alu_imm(Alu::And, W32, SCRATCH, 1);
            self.asm.alu(Alu::Add, W32, SCRATCH, SCRATCH);
            self.asm.alu(Alu::Or, W64, SCRATCH, int);
            self.asm.rotate_imm(Rotate::Shr, W64, SCRATCH, 1);
            self.asm.avx3(op, float, float, SCRATCH);
            self.asm.avx3(VADDPS.of(scalar(to)), float, float, float);
            self.asm.land(fits);
        }
        self.push_reg(to, float);
    }

    fn resize(&mut self, to: Repr, from: Repr) {
        let float = self.pop_reg();
        let resized = self.result(to);
        self.unary(VCVTPS2PD, scalar(from), resized, float);
        self.push_arithmetic(scalar(to), resized);
    }

    fn reinterpret(&mut self, to: Repr, from: Repr) {
        let old = self.pop_reg();
        let new = self.result(to);
        if to.is_int() {
            self.asm.avx2(VMOVD_OUT.sized(width(to)), old, new);
        } else {
            self.asm.avx2(VMOVD.sized(width(from)), new, old);
        }
        self.push_reg(to, new);
    }
}

impl Codegen<'_> {
    fn compare_with_number(&mut self, repr: Repr, float: Reg, number: f64) {
        self.asm.avx2(ucomis(scalar(repr)), float, Rip);
        self.literal(float_bits(scalar(repr), number), repr.size());
    }

    /// Truncates a float that is in range. A signed result that is not is the lowest integer.
    fn truncate_unchecked(&mut self, to: Repr, from: Repr, sign: Sign, float: Reg) -> Reg {
        let op = if from == Repr::F64 { VCVTTSD2SI } else { VCVTTSS2SI };
        let int = self.allocate(to);
        self.asm.avx2(op.sized(if sign == Signed { width(to) } else { W64 }), int, float);
        if sign == Unsigned && to == Repr::I64 {
            // From 2^63 up, that gave the top bit alone. The other bits are those of the excess.
            self.asm.test(W64, int, int);
            let fits = self.asm.skip(!Cond::SIGN);
            self.with_number(VSUBPS, scalar(from), VECTOR_SCRATCH[0], float, TWO_TO_THE_63);
            self.asm.avx2(op.sized(W64), SCRATCH, VECTOR_SCRATCH[0]);
            self.asm.alu(Alu::Or, W64, int, SCRATCH);
            self.asm.land(fits);
        }
        int
    }
}
