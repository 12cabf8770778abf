//! Barriers, cache maintenance, system registers and the instructions that raise exceptions.

use super::{Assembler, Reg, fixed, rd};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Barrier {
    DmbIsh = 0xd503_3bbf,
    DmbIshLd = 0xd503_39bf,
    DmbIshSt = 0xd503_3abf,
    DsbIsh = 0xd503_3b9f,
    Isb = 0xd503_3fdf,
    /// Keeps later instructions from using a conditional select's result that rests on predicted flags.
    Csdb = 0xd503_229f,
}

/// An operation on the cache line of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Cache {
    /// Cleans the data cache as far as where instructions are fetched from.
    DcCvau = 0xd50b_7b20,
    /// Invalidates the instruction cache.
    IcIvau = 0xd50b_7520,
}

/// Its number is the fields `o0:op1:CRn:CRm:op2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SystemRegister {
    CtrEl0 = 0x5801,
    Nzcv = 0x5a10,
    Fpcr = 0x5a20,
    Fpsr = 0x5a21,
    TpidrEl0 = 0x5e82,
}

impl Assembler {
    #[inline]
    pub fn barrier(&mut self, barrier: Barrier) {
        self.word(barrier as u32);
    }

    pub fn cache(&mut self, op: Cache, address: Reg) {
        self.word(op as u32 | rd(address));
    }

    pub fn mrs(&mut self, to: Reg, from: SystemRegister) {
        self.word(0xd530_0000 | (from as u32) << 5 | rd(to));
    }

    pub fn msr(&mut self, to: SystemRegister, from: Reg) {
        self.word(0xd510_0000 | (to as u32) << 5 | rd(from));
    }

    #[inline]
    pub fn nop(&mut self) {
        self.word(fixed::NOP);
    }

    /// Raises `SIGILL`.
    #[inline]
    pub fn udf(&mut self, code: u16) {
        self.word(fixed::udf(code));
    }

    /// Raises `SIGTRAP`.
    pub fn brk(&mut self, code: u16) {
        self.word(0xd420_0000 | u32::from(code) << 5);
    }

    pub fn svc(&mut self, code: u16) {
        self.word(0xd400_0001 | u32::from(code) << 5);
    }
}
