//! Conversions between scalar types.

use stoker_abi::Trap;
use stoker_asm::aarch64::Width::{W32, W64};
use stoker_asm::aarch64::float::Convert;
use stoker_asm::aarch64::{Alu, Cond, Extend, Reg, ZR};
use stoker_module::Repr;
use stoker_module::instr::Sign::{self, Signed};

use super::float::precision;
use crate::aarch64::{Codegen, SCRATCH, VECTOR_SCRATCH, width};
use crate::masm::*;

/// It saturates, just as Wasm's `trunc_sat` does.
fn truncation(sign: Sign) -> Convert {
    if sign == Signed { Convert::Fcvtzs } else { Convert::Fcvtzu }
}

impl Conversions for Codegen<'_> {
    fn keep_low_half(&mut self) {
        let from = self.pop_reg();
        let to = self.destination(Repr::I32);
        self.asm.mov(W32, to, from);
        self.push_reg(Repr::I32, to);
    }

    fn truncate_or_trap(&mut self, to: Repr, from: Repr, sign: Sign) {
        let float = self.pop_reg();
        let int = self.result(to);
        if to == Repr::I32 {
            self.truncate_to_i32(from, sign, int, float);
        } else {
            self.truncate_to_i64(from, sign, int, float);
        }
        self.push_reg(to, int);
    }

    fn truncate_saturating(&mut self, to: Repr, from: Repr, sign: Sign) {
        let float = self.pop_reg();
        let int = self.result(to);
        self.asm.convert(truncation(sign), width(to), precision(from), int, float);
        self.push_reg(to, int);
    }

    fn int_to_float(&mut self, to: Repr, from: Repr, sign: Sign) {
        let int = self.pop_reg();
        let float = self.result(to);
        let op = if sign == Signed { Convert::Scvtf } else { Convert::Ucvtf };
        self.asm.convert(op, width(from), precision(to), float, int);
        self.push_reg(to, float);
    }

    fn resize(&mut self, to: Repr, from: Repr) {
        let float = self.pop_reg();
        let resized = self.result(to);
        self.asm.fcvt(precision(from), resized, float);
        self.push_arithmetic(to, resized);
    }

    fn reinterpret(&mut self, to: Repr, from: Repr) {
        let old = self.pop_reg();
        let new = self.destination(to);
        if to.is_int() {
            self.asm.fmov_from_vector(width(to), new, old);
        } else {
            self.asm.fmov_to_vector(width(from), new, old);
        }
        self.push_reg(to, new);
    }
}

impl Codegen<'_> {
    /// Truncates to 64 bits, and checks that 32 of them hold the result.
    fn truncate_to_i32(&mut self, from: Repr, sign: Sign, int: Reg, float: Reg) {
        self.asm.fcmp(precision(from), float, float);
        self.trap_if(Cond::VS.into(), Trap::InvalidConversion);
        self.asm.convert(Convert::Fcvtzs, W64, precision(from), int, float);
        let extend = if sign == Signed { Extend::Sxtw } else { Extend::Uxtw };
        self.asm.alu_extended(Alu::Subs, W64, ZR, int, int, extend, 0);
        self.trap_if(Cond::NE.into(), Trap::IntegerOverflow);
        if sign == Signed {
            self.asm.mov(W32, int, int);
        }
    }

    /// No float is equal to the highest integer, so that result means that it has saturated. The lowest is also a true one.
    fn truncate_to_i64(&mut self, from: Repr, sign: Sign, int: Reg, float: Reg) {
        let (bound, too_low, is_highest) =
            if sign == Signed { (i64::MIN as f64, Cond::MI, Cond::VS) } else { (-1.0, Cond::LS, Cond::EQ) };
        let bound = if from == Repr::F64 { bound.to_bits() } else { (bound as f32).to_bits().into() };
        self.load_constant(from, VECTOR_SCRATCH[0], bound.into());
        self.asm.fcmp(precision(from), float, VECTOR_SCRATCH[0]);
        self.trap_if(Cond::VS.into(), Trap::InvalidConversion);
        self.trap_if(too_low.into(), Trap::IntegerOverflow);
        self.asm.convert(truncation(sign), W64, precision(from), int, float);
        self.asm.cmp_imm(W64, int, -1, SCRATCH);
        self.trap_if(is_highest.into(), Trap::IntegerOverflow);
    }
}
