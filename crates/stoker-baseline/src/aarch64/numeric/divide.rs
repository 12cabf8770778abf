//! Integer division.
//!
//! The instruction never faults, so each trap has a test, unless a constant divisor rules it out. A constant is not turned
//! into a reciprocal: that takes up to four instructions to load, and the divider stops early on small quotients.

use stoker_abi::Trap;
use stoker_asm::aarch64::{Alu, Binary, Cond, MultiplyAdd, Reg, Shift, Test};
use stoker_module::Repr;
use stoker_module::instr::Division::{self, Quotient, Remainder};
use stoker_module::instr::Sign::{self, Signed, Unsigned};

use crate::aarch64::{Codegen, SCRATCH, Value, width};
use crate::masm::*;

impl Divisions for Codegen<'_> {
    fn divide(&mut self, repr: Repr, division: Division, sign: Sign) {
        let (divisor, dividend) = (self.pop(), self.pop_reg());
        let result = match divisor.constant() {
            Some(divisor @ 2..) if divisor.count_ones() == 1 => {
                self.by_power_of_two(repr, dividend, divisor, division, sign)
            }
            _ => self.by_hardware(repr, dividend, divisor, division, sign),
        };
        self.push_reg(repr, result);
    }
}

impl Codegen<'_> {
    fn by_power_of_two(&mut self, repr: Repr, dividend: Reg, divisor: i32, division: Division, sign: Sign) -> Reg {
        let (to, width, bits) = (self.destination(repr), width(repr), divisor.ilog2() as u8);
        if sign == Signed {
            // A shift rounds down, so a negative dividend is first raised by just less than the divisor.
            self.asm.shift_imm(Shift::Asr, width, SCRATCH, dividend, width.bits() - 1);
            self.asm.alu_shifted(Alu::Add, width, SCRATCH, dividend, SCRATCH, Shift::Lsr, width.bits() - bits);
        }
        match (division, sign) {
            (Quotient, Unsigned) => self.asm.shift_imm(Shift::Lsr, width, to, dividend, bits),
            (Remainder, Unsigned) => self.asm.ubfx(width, to, dividend, 0, bits),
            (Quotient, Signed) => self.asm.shift_imm(Shift::Asr, width, to, SCRATCH, bits),
            (Remainder, Signed) => {
                self.asm.shift_imm(Shift::Asr, width, SCRATCH, SCRATCH, bits);
                self.asm.alu_shifted(Alu::Sub, width, to, dividend, SCRATCH, Shift::Lsl, bits);
            }
        }
        to
    }

    fn by_hardware(&mut self, repr: Repr, dividend: Reg, divisor: Value, division: Division, sign: Sign) -> Reg {
        let (known, divisor, width) = (divisor.constant(), self.readable(divisor), width(repr));
        let may_be = |value| known.is_none_or(|known| known == value);
        if may_be(0) {
            self.trap_if(Test::Zero(width, divisor), Trap::DivisionByZero);
        }
        if (division, sign) == (Quotient, Signed) && may_be(-1) {
            // Only the lowest integer overflows when one is taken from it.
            self.asm.cmp_imm(width, divisor, -1, SCRATCH);
            self.asm.ccmp_imm(width, dividend, 1, 0, Cond::EQ);
            self.trap_if(Cond::VS.into(), Trap::IntegerOverflow);
        }
        let to = self.destination(repr);
        let op = if sign == Signed { Binary::Sdiv } else { Binary::Udiv };
        if division == Quotient {
            self.asm.binary(op, width, to, dividend, divisor);
        } else {
            self.asm.binary(op, width, SCRATCH, dividend, divisor);
            self.asm.multiply_add(MultiplyAdd::Msub, width, to, SCRATCH, divisor, dividend);
        }
        to
    }
}
