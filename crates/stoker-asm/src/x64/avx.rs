//! The instructions that have a VEX prefix: AVX, AVX2 and BMI2.

use super::Width::W64;
use super::{Assembler, Operand, Piece, Reg, Width, modrm};

/// An opcode, with the fields of the prefix that belong to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Op {
    opcode: u8,
    map: u8,
    /// W, L and pp, placed as in the prefix's last byte.
    flags: u8,
}

/// What a float instruction works on. Its number is the `pp` field that selects it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Ps = 0,
    Pd = 1,
    Ss = 2,
    Sd = 3,
}

impl Format {
    pub const fn is_double(self) -> bool {
        matches!(self, Self::Pd | Self::Sd)
    }

    pub const fn is_scalar(self) -> bool {
        matches!(self, Self::Ss | Self::Sd)
    }
}

/// The immediate of `vcmpps` and its kin.
#[derive(Clone, Copy, Debug)]
pub enum Predicate {
    Eq = 0,
    Lt = 1,
    Le = 2,
    Unordered = 3,
    Ne = 4,
    Ge = 13,
    Gt = 14,
}

/// The immediate of `vroundps` and its kin.
#[derive(Clone, Copy, Debug)]
pub enum Rounding {
    Nearest = 8,
    Down = 9,
    Up = 10,
    ToZero = 11,
}

const W: u8 = 0x80;
const L: u8 = 0x04;

/// What an instruction with two operands has in place of a third.
const UNUSED: Reg = Reg(0);

impl Op {
    /// The same operation in another format.
    pub const fn of(self, format: Format) -> Self {
        Self { flags: self.flags & !3 | format as u8, ..self }
    }

    /// The same operation with a general-purpose operand of this width.
    pub const fn sized(self, width: Width) -> Self {
        Self { flags: self.flags | if matches!(width, W64) { W } else { 0 }, ..self }
    }

    /// The same operation on 256 bits.
    pub const fn on_ymm(self) -> Self {
        Self { flags: self.flags | L, ..self }
    }
}

impl Assembler {
    #[inline(always)]
    fn vex(&mut self, op: Op, reg: Reg, third: Reg, rm: impl Operand, immediate: Piece) {
        let last = op.flags | (!third.0 & 15) << 3;
        let opcode = Piece::byte(op.opcode);
        let prefixed = if op.map == M0F && op.flags & W == 0 && rm.extension() == 0 {
            opcode.after(!reg.high() << 7 | last).after(0xc5)
        } else {
            opcode.after(last).after(!(reg.high() << 2 | rm.extension()) << 5 | op.map).after(0xc4)
        };
        self.put(prefixed, modrm(reg, rm), immediate);
    }

    /// `op reg, rm`, or `op rm, reg` if that is its direction.
    pub fn avx2(&mut self, op: Op, reg: Reg, rm: impl Operand) {
        self.avx3(op, reg, UNUSED, rm);
    }

    #[inline(never)]
    pub fn avx3(&mut self, op: Op, to: Reg, left: Reg, right: impl Operand) {
        self.vex(op, to, left, right, Piece::NONE);
    }

    pub fn avx2_imm(&mut self, op: Op, reg: Reg, rm: impl Operand, immediate: u8) {
        self.avx3_imm(op, reg, UNUSED, rm, immediate);
    }

    #[inline(never)]
    pub fn avx3_imm(&mut self, op: Op, to: Reg, left: Reg, right: impl Operand, immediate: u8) {
        self.vex(op, to, left, right, Piece::byte(immediate));
    }

    /// Takes each lane from `set` if its sign bit in `mask` is set, and otherwise from `clear`.
    pub fn blend(&mut self, format: Format, to: Reg, clear: Reg, set: Reg, mask: Reg) {
        self.avx3_imm(if format.is_double() { VBLENDVPD } else { VBLENDVPS }, to, clear, set, mask.0 << 4);
    }

    /// The immediate form of `op`, which is one of the shifts from [`VPSLLW`] to [`VPSRAD`].
    pub fn shift_lanes(&mut self, op: Op, to: Reg, from: Reg, count: u8) {
        // Their opcodes are regular: the low digit gives the lane's size, and the high digit the operation.
        let operation = Reg(2 * ((op.opcode >> 4) - 0xc));
        self.avx3_imm(Op { opcode: 0x70 | op.opcode & 3, ..op }, operation, to, from, count);
    }
}

// The implied prefixes and the opcode maps, as Intel's manual names them.
const NP: u8 = 0;
const P66: u8 = 1;
const PF3: u8 = 2;
const PF2: u8 = 3;
const M0F: u8 = 1;
const M0F38: u8 = 2;
const M0F3A: u8 = 3;

const fn op(prefix: u8, map: u8, opcode: u8) -> Op {
    Op { opcode, map, flags: prefix }
}

macro_rules! ops {
    ($($name:ident = $op:expr;)*) => {
        $(pub const $name: Op = $op;)*

        #[cfg(test)]
        pub(super) const ALL: &[(&str, Op)] = &[$((stringify!($name), $name),)*];
    };
}

ops! {
    // Moves
    VMOVUPS = op(NP, M0F, 0x10);
    VMOVAPS = op(NP, M0F, 0x28);
    VMOVSS = op(PF3, M0F, 0x10);
    VMOVSD = op(PF2, M0F, 0x10);
    VMOVD = op(P66, M0F, 0x6e);

    // Moves from the register operand to the `r/m` one
    VMOVUPS_OUT = op(NP, M0F, 0x11);
    VMOVSS_OUT = op(PF3, M0F, 0x11);
    VMOVSD_OUT = op(PF2, M0F, 0x11);
    VMOVD_OUT = op(P66, M0F, 0x7e);
    VMOVQ_OUT = op(P66, M0F, 0x7e).sized(W64);
    VPEXTRB = op(P66, M0F3A, 0x14);
    VPEXTRW = op(P66, M0F3A, 0x15);
    VPEXTRD = op(P66, M0F3A, 0x16);
    VPEXTRQ = op(P66, M0F3A, 0x16).sized(W64);

    // Lanes
    VPINSRB = op(P66, M0F3A, 0x20);
    VPINSRW = op(P66, M0F, 0xc4);
    VPINSRD = op(P66, M0F3A, 0x22);
    VPINSRQ = op(P66, M0F3A, 0x22).sized(W64);
    VINSERTPS = op(P66, M0F3A, 0x21);
    VPBROADCASTB = op(P66, M0F38, 0x78);
    VPBROADCASTW = op(P66, M0F38, 0x79);
    VPBROADCASTD = op(P66, M0F38, 0x58);
    VPBROADCASTQ = op(P66, M0F38, 0x59);
    VPSHUFB = op(P66, M0F38, 0x00);
    VPSHUFD = op(P66, M0F, 0x70);
    VSHUFPS = op(NP, M0F, 0xc6);
    VBLENDPD = op(P66, M0F3A, 0x0d);
    VBLENDVPS = op(P66, M0F3A, 0x4a);
    VBLENDVPD = op(P66, M0F3A, 0x4b);
    VPUNPCKLBW = op(P66, M0F, 0x60);
    VPUNPCKHBW = op(P66, M0F, 0x68);
    VPUNPCKLQDQ = op(P66, M0F, 0x6c);
    VPUNPCKHQDQ = op(P66, M0F, 0x6d);
    VPACKSSWB = op(P66, M0F, 0x63);
    VPACKUSWB = op(P66, M0F, 0x67);
    VPACKSSDW = op(P66, M0F, 0x6b);
    VPACKUSDW = op(P66, M0F38, 0x2b);
    VPMOVSXBW = op(P66, M0F38, 0x20);
    VPMOVSXWD = op(P66, M0F38, 0x23);
    VPMOVSXDQ = op(P66, M0F38, 0x25);
    VPMOVZXBW = op(P66, M0F38, 0x30);
    VPMOVZXWD = op(P66, M0F38, 0x33);
    VPMOVZXDQ = op(P66, M0F38, 0x35);
    VPMOVMSKB = op(P66, M0F, 0xd7);
    VMOVMSKPS = op(NP, M0F, 0x50);
    VMOVMSKPD = op(P66, M0F, 0x50);

    // Bits
    VPAND = op(P66, M0F, 0xdb);
    VPANDN = op(P66, M0F, 0xdf);
    VPOR = op(P66, M0F, 0xeb);
    VPXOR = op(P66, M0F, 0xef);
    VANDPS = op(NP, M0F, 0x54);
    VORPS = op(NP, M0F, 0x56);
    VXORPS = op(NP, M0F, 0x57);
    VPTEST = op(P66, M0F38, 0x17);
    VPSLLW = op(P66, M0F, 0xf1);
    VPSLLD = op(P66, M0F, 0xf2);
    VPSLLQ = op(P66, M0F, 0xf3);
    VPSRLW = op(P66, M0F, 0xd1);
    VPSRLD = op(P66, M0F, 0xd2);
    VPSRLQ = op(P66, M0F, 0xd3);
    VPSRAW = op(P66, M0F, 0xe1);
    VPSRAD = op(P66, M0F, 0xe2);

    // Integer arithmetic
    VPADDB = op(P66, M0F, 0xfc);
    VPADDW = op(P66, M0F, 0xfd);
    VPADDD = op(P66, M0F, 0xfe);
    VPADDQ = op(P66, M0F, 0xd4);
    VPSUBB = op(P66, M0F, 0xf8);
    VPSUBW = op(P66, M0F, 0xf9);
    VPSUBD = op(P66, M0F, 0xfa);
    VPSUBQ = op(P66, M0F, 0xfb);
    VPADDSB = op(P66, M0F, 0xec);
    VPADDSW = op(P66, M0F, 0xed);
    VPADDUSB = op(P66, M0F, 0xdc);
    VPADDUSW = op(P66, M0F, 0xdd);
    VPSUBSB = op(P66, M0F, 0xe8);
    VPSUBSW = op(P66, M0F, 0xe9);
    VPSUBUSB = op(P66, M0F, 0xd8);
    VPSUBUSW = op(P66, M0F, 0xd9);
    VPMULLW = op(P66, M0F, 0xd5);
    VPMULLD = op(P66, M0F38, 0x40);
    VPMULDQ = op(P66, M0F38, 0x28);
    VPMULUDQ = op(P66, M0F, 0xf4);
    VPMULHRSW = op(P66, M0F38, 0x0b);
    VPMADDWD = op(P66, M0F, 0xf5);
    VPMADDUBSW = op(P66, M0F38, 0x04);
    VPAVGB = op(P66, M0F, 0xe0);
    VPAVGW = op(P66, M0F, 0xe3);
    VPABSB = op(P66, M0F38, 0x1c);
    VPABSW = op(P66, M0F38, 0x1d);
    VPABSD = op(P66, M0F38, 0x1e);
    VPMINSB = op(P66, M0F38, 0x38);
    VPMINSW = op(P66, M0F, 0xea);
    VPMINSD = op(P66, M0F38, 0x39);
    VPMINUB = op(P66, M0F, 0xda);
    VPMINUW = op(P66, M0F38, 0x3a);
    VPMINUD = op(P66, M0F38, 0x3b);
    VPMAXSB = op(P66, M0F38, 0x3c);
    VPMAXSW = op(P66, M0F, 0xee);
    VPMAXSD = op(P66, M0F38, 0x3d);
    VPMAXUB = op(P66, M0F, 0xde);
    VPMAXUW = op(P66, M0F38, 0x3e);
    VPMAXUD = op(P66, M0F38, 0x3f);
    VPCMPEQB = op(P66, M0F, 0x74);
    VPCMPEQW = op(P66, M0F, 0x75);
    VPCMPEQD = op(P66, M0F, 0x76);
    VPCMPEQQ = op(P66, M0F38, 0x29);
    VPCMPGTB = op(P66, M0F, 0x64);
    VPCMPGTW = op(P66, M0F, 0x65);
    VPCMPGTD = op(P66, M0F, 0x66);
    VPCMPGTQ = op(P66, M0F38, 0x37);

    // Floats. `Op::of` gives the first nine in their other formats
    VADDPS = op(NP, M0F, 0x58);
    VSUBPS = op(NP, M0F, 0x5c);
    VMULPS = op(NP, M0F, 0x59);
    VFMADD231PS = op(P66, M0F38, 0xb8);
    VFNMADD231PS = op(P66, M0F38, 0xbc);
    VDIVPS = op(NP, M0F, 0x5e);
    VMINPS = op(NP, M0F, 0x5d);
    VMAXPS = op(NP, M0F, 0x5f);
    VSQRTPS = op(NP, M0F, 0x51);
    VCMPPS = op(NP, M0F, 0xc2);
    VCVTPS2PD = op(NP, M0F, 0x5a);
    VROUNDPS = op(P66, M0F3A, 0x08);
    VROUNDPD = op(P66, M0F3A, 0x09);
    VROUNDSS = op(P66, M0F3A, 0x0a);
    VROUNDSD = op(P66, M0F3A, 0x0b);
    VUCOMISS = op(NP, M0F, 0x2e);
    VUCOMISD = op(P66, M0F, 0x2e);
    VCVTSI2SS = op(PF3, M0F, 0x2a);
    VCVTSI2SD = op(PF2, M0F, 0x2a);
    VCVTTSS2SI = op(PF3, M0F, 0x2c);
    VCVTTSD2SI = op(PF2, M0F, 0x2c);
    VCVTDQ2PS = op(NP, M0F, 0x5b);
    VCVTDQ2PD = op(PF3, M0F, 0xe6);
    VCVTTPS2DQ = op(PF3, M0F, 0x5b);
    VCVTTPD2DQ = op(P66, M0F, 0xe6);

    // BMI2, on general-purpose registers
    SHLX = op(P66, M0F38, 0xf7);
    SHRX = op(PF2, M0F38, 0xf7);
    SARX = op(PF3, M0F38, 0xf7);
    RORX = op(PF2, M0F3A, 0xf0);
}
