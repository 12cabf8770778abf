//! Integer division.

use stoker_abi::Trap;
use stoker_asm::x64::Width::{W32, W64};
use stoker_asm::x64::{Alu, Cond, Mem, MulDiv, RAX, RDX, Reg, Rotate};
use stoker_module::Repr;
use stoker_module::instr::Division::{self, Quotient, Remainder};
use stoker_module::instr::Sign::{self, Signed, Unsigned};

use crate::masm::*;
use crate::x64::{Codegen, SCRATCH, Value, width};

impl Divisions for Codegen<'_> {
    fn divide(&mut self, repr: Repr, division: Division, sign: Sign) {
        let (divisor, dividend) = (self.pop(), self.pop());
        let result = match divisor.constant() {
            Some(divisor @ 1..) if divisor.count_ones() == 1 => self.by_power_of_two(dividend, divisor, division, sign),
            Some(divisor @ 3..) if repr == Repr::I32 => self.by_reciprocal(dividend, divisor, division, sign),
            _ => self.by_hardware(dividend, divisor, division, sign),
        };
        self.push_reg(repr, result);
    }
}

impl Codegen<'_> {
    fn by_power_of_two(&mut self, dividend: Value, divisor: i32, division: Division, sign: Sign) -> Reg {
        let (width, bits) = (width(dividend.repr()), divisor.ilog2() as u8);
        let reg = self.writable(dividend);
        if sign == Signed {
            // A shift rounds down, so a negative dividend is first raised by just less than the divisor.
            self.asm.lea(width, SCRATCH, Mem::at(reg, divisor - 1));
            self.asm.test(width, reg, reg);
        }
        match (division, sign) {
            (Quotient, Unsigned) => self.asm.rotate_imm(Rotate::Shr, width, reg, bits),
            (Remainder, Unsigned) => self.asm.alu_imm(Alu::And, width, reg, divisor - 1),
            (Quotient, Signed) => {
                self.asm.cmov(Cond::SIGN, width, reg, SCRATCH);
                self.asm.rotate_imm(Rotate::Sar, width, reg, bits);
            }
            (Remainder, Signed) => {
                self.asm.cmov(!Cond::SIGN, width, SCRATCH, reg);
                self.asm.alu_imm(Alu::And, width, SCRATCH, -divisor);
                self.asm.alu(Alu::Sub, width, reg, SCRATCH);
            }
        }
        reg
    }

    /// Divides 32 bits by taking the high half of their product with `2^64 / divisor`, rounded up.
    ///
    /// The rounding moves the exact quotient away from zero by less than `2^-32`, which is less than its
    /// distance to the next whole number. So the high half is the quotient if the dividend is positive,
    /// and one less if it is negative. With a divisor of three or more, the multiplier fits an `i64`.
    fn by_reciprocal(&mut self, dividend: Value, divisor: i32, division: Division, sign: Sign) -> Reg {
        let dividend = self.source(dividend);
        self.vacate(RAX);
        self.vacate(RDX);
        self.move_to_reg(Repr::I32, SCRATCH, dividend);
        self.asm.mov_imm(RAX, u64::MAX / divisor as u64 + 1);
        if sign == Signed {
            self.asm.movsx(W64, 4, SCRATCH, SCRATCH);
            self.asm.mul_div(MulDiv::Imul, W64, SCRATCH);
            self.asm.mov(W32, RAX, SCRATCH);
            self.asm.rotate_imm(Rotate::Shr, W32, RAX, 31);
            self.asm.alu(Alu::Add, W32, RDX, RAX);
        } else {
            self.asm.mul_div(MulDiv::Mul, W64, SCRATCH);
        }
        if division == Remainder {
            self.asm.imul_imm(W32, RDX, RDX, -divisor);
            self.asm.alu(Alu::Add, W32, RDX, SCRATCH);
        }
        RDX
    }

    /// The instruction faults both on a zero divisor and on overflow. Dividing by -1, the only way to
    /// overflow, is done without it, so that a fault has one meaning.
    fn by_hardware(&mut self, dividend: Value, divisor: Value, division: Division, sign: Sign) -> Reg {
        let (repr, width) = (dividend.repr(), width(dividend.repr()));
        let may_overflow = sign == Signed && divisor.constant().is_none_or(|divisor| divisor == -1);
        let (dividend, divisor) = (self.source(dividend), self.source(divisor));
        self.vacate(RAX);
        self.vacate(RDX);
        self.move_to_reg(repr, SCRATCH, divisor);
        self.move_to_reg(repr, RAX, dividend);

        let done = may_overflow.then(|| {
            self.asm.alu_imm(Alu::Cmp, width, SCRATCH, -1);
            let ordinary = self.asm.skip(Cond::NOT_EQUAL);
            if division == Quotient {
                self.asm.mul_div(MulDiv::Neg, width, RAX);
                self.trap_if(Cond::OVERFLOW, Trap::IntegerOverflow);
            } else {
                self.asm.zero(RDX);
            }
            let done = self.asm.skip(Cond::ALWAYS);
            self.asm.land(ordinary);
            done
        });
        match sign {
            Signed => self.asm.spread_sign(width),
            Unsigned => self.asm.zero(RDX),
        }
        self.may_trap(Trap::DivisionByZero);
        self.asm.mul_div(if sign == Signed { MulDiv::Idiv } else { MulDiv::Div }, width, SCRATCH);
        if let Some(done) = done {
            self.asm.land(done);
        }
        if division == Quotient { RAX } else { RDX }
    }
}
