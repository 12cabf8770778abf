//! The instructions on vectors.

use super::{Assembler, Reg, Width, rd, rm, rn};

/// How a register is divided: the size of a lane, and how many there are. Its number is the fields `size:Q`.
///
/// An instruction that widens or narrows takes the narrow side's. If that fills the register, it works on the upper half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lanes {
    B8 = 0,
    B16 = 1,
    H4 = 2,
    H8 = 3,
    S2 = 4,
    S4 = 5,
    D2 = 7,
}

impl Lanes {
    /// The lanes of so many bytes that fill a register.
    pub const fn of(bytes: u8) -> Self {
        [Self::B16, Self::H8, Self::S4, Self::D2][bytes.trailing_zeros() as usize]
    }

    /// Those that fill its low half.
    pub const fn low(bytes: u8) -> Self {
        [Self::B8, Self::H4, Self::S2][bytes.trailing_zeros() as usize]
    }

    pub const fn bytes(self) -> u8 {
        1 << self.size()
    }

    pub const fn bits(self) -> u8 {
        8 * self.bytes()
    }

    const fn size(self) -> u32 {
        self as u32 >> 1
    }

    const fn q(self) -> u32 {
        (self as u32 & 1) << 30
    }

    /// Where a lane starts, in bytes.
    fn start(self, lane: u8) -> u32 {
        let start = u32::from(lane) << self.size();
        assert!(start < 16, "the register has no such lane");
        start
    }

    /// The field `imm5`, which gives a lane's size and its number.
    fn element(self, lane: u8) -> u32 {
        (self.start(lane) << 1 | 1 << self.size()) << 16
    }
}

/// An operation on one or two vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Op {
    bits: u32,
    /// The bits of the `size` field that come from the lanes. The rest belong to the opcode.
    sized: u8,
}

impl Op {
    /// `u` is the bit that mostly makes it unsigned.
    const fn new(group: u32, u: u32, opcode: u32) -> Self {
        Self { bits: group | u << 29 | opcode, sized: 3 }
    }

    const fn float(self, high_bit_of_size: u32) -> Self {
        Self { bits: self.bits | high_bit_of_size << 23, sized: 1 }
    }

    const fn with_size(self, size: u32) -> Self {
        Self { bits: self.bits | size << 22, sized: 0 }
    }

    #[inline(always)]
    const fn on(self, lanes: Lanes) -> u32 {
        self.bits | lanes.q() | (lanes.size() & self.sized as u32) << 22
    }
}

// The manual's groups of encodings.

const fn three_same(u: u32, opcode: u32) -> Op {
    Op::new(0x0e20_0400, u, opcode << 11)
}

const fn three_different(u: u32, opcode: u32) -> Op {
    Op::new(0x0e20_0000, u, opcode << 12)
}

const fn miscellaneous(u: u32, opcode: u32) -> Op {
    Op::new(0x0e20_0800, u, opcode << 12)
}

const fn across_lanes(u: u32, opcode: u32) -> Op {
    Op::new(0x0e30_0800, u, opcode << 12)
}

const fn permute(opcode: u32) -> Op {
    Op::new(0x0e00_0800, 0, opcode << 12)
}

const fn table_lookup(len_and_op: u32) -> Op {
    Op::new(0x0e00_0000, 0, len_and_op << 12).with_size(0)
}

/// Declares each operation, and lists them with their names for the tests.
macro_rules! operations {
    ($($name:ident = $op:expr;)*) => {
        $(pub const $name: Op = $op;)*

        #[cfg(test)]
        pub(super) const ALL: &[(&str, Op)] = &[$((stringify!($name), $name)),*];
    };
}

operations! {
    ADD = three_same(0, 0b10000);
    SUB = three_same(1, 0b10000);
    MUL = three_same(0, 0b10011);
    SQADD = three_same(0, 0b00001);
    UQADD = three_same(1, 0b00001);
    SQSUB = three_same(0, 0b00101);
    UQSUB = three_same(1, 0b00101);
    URHADD = three_same(1, 0b00010);
    SQRDMULH = three_same(1, 0b10110);
    SMAX = three_same(0, 0b01100);
    UMAX = three_same(1, 0b01100);
    SMIN = three_same(0, 0b01101);
    UMIN = three_same(1, 0b01101);
    SSHL = three_same(0, 0b01000);
    USHL = three_same(1, 0b01000);
    CMEQ = three_same(1, 0b10001);
    CMGT = three_same(0, 0b00110);
    CMHI = three_same(1, 0b00110);
    CMGE = three_same(0, 0b00111);
    CMHS = three_same(1, 0b00111);
    ADDP = three_same(0, 0b10111);
    UMAXP = three_same(1, 0b10100);

    AND = three_same(0, 0b00011).with_size(0);
    BIC = three_same(0, 0b00011).with_size(1);
    ORR = three_same(0, 0b00011).with_size(2);
    EOR = three_same(1, 0b00011).with_size(0);
    BSL = three_same(1, 0b00011).with_size(1);
    BIT = three_same(1, 0b00011).with_size(2);
    BIF = three_same(1, 0b00011).with_size(3);

    FADD = three_same(0, 0b11010).float(0);
    FSUB = three_same(0, 0b11010).float(1);
    FMUL = three_same(1, 0b11011).float(0);
    FDIV = three_same(1, 0b11111).float(0);
    FMAX = three_same(0, 0b11110).float(0);
    FMIN = three_same(0, 0b11110).float(1);
    FMLA = three_same(0, 0b11001).float(0);
    FMLS = three_same(0, 0b11001).float(1);
    FCMEQ = three_same(0, 0b11100).float(0);
    FCMGE = three_same(1, 0b11100).float(0);
    FCMGT = three_same(1, 0b11100).float(1);

    SMULL = three_different(0, 0b1100);
    UMULL = three_different(1, 0b1100);
    UMLAL = three_different(1, 0b1000);

    UZP1 = permute(1);
    TRN1 = permute(2);
    ZIP1 = permute(3);
    UZP2 = permute(5);
    TRN2 = permute(6);
    ZIP2 = permute(7);
    TBL = table_lookup(0b000);
    TBL_PAIR = table_lookup(0b010);

    ABS = miscellaneous(0, 0b01011);
    NEG = miscellaneous(1, 0b01011);
    CNT = miscellaneous(0, 0b00101).with_size(0);
    MVN = miscellaneous(1, 0b00101).with_size(0);
    REV64 = miscellaneous(0, 0b00000);
    REV32 = miscellaneous(1, 0b00000);
    REV16 = miscellaneous(0, 0b00001);
    CMEQ_ZERO = miscellaneous(0, 0b01001);
    CMLT_ZERO = miscellaneous(0, 0b01010);
    SADDLP = miscellaneous(0, 0b00010);
    UADDLP = miscellaneous(1, 0b00010);
    SADALP = miscellaneous(0, 0b00110);
    XTN = miscellaneous(0, 0b10010);
    SQXTN = miscellaneous(0, 0b10100);
    UQXTN = miscellaneous(1, 0b10100);
    SQXTUN = miscellaneous(1, 0b10010);

    FABS = miscellaneous(0, 0b01111).float(1);
    FNEG = miscellaneous(1, 0b01111).float(1);
    FSQRT = miscellaneous(1, 0b11111).float(1);
    FRINTN = miscellaneous(0, 0b11000).float(0);
    FRINTP = miscellaneous(0, 0b11000).float(1);
    FRINTM = miscellaneous(0, 0b11001).float(0);
    FRINTZ = miscellaneous(0, 0b11001).float(1);
    SCVTF = miscellaneous(0, 0b11101).float(0);
    UCVTF = miscellaneous(1, 0b11101).float(0);
    FCVTZS = miscellaneous(0, 0b11011).float(1);
    FCVTZU = miscellaneous(1, 0b11011).float(1);
    FCVTN = miscellaneous(0, 0b10110).with_size(1);
    FCVTL = miscellaneous(0, 0b10111).with_size(1);

    ADDV = across_lanes(0, 0b11011);
}

/// A shift of each lane by a constant. Its number is the fields `U` and `opcode`, in their places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Shift {
    Sshr = 0x0000_0000,
    Ushr = 0x2000_0000,
    Shl = 0x0000_5000,
    /// Keeps the destination's bits below those that it shifts in.
    Sli = 0x2000_5000,
    Sshll = 0x0000_a000,
    Ushll = 0x2000_a000,
}

impl Assembler {
    #[inline]
    pub fn neon2(&mut self, op: Op, lanes: Lanes, to: Reg, from: Reg) {
        self.word(op.on(lanes) | rn(from) | rd(to));
    }

    #[inline]
    pub fn neon3(&mut self, op: Op, lanes: Lanes, to: Reg, left: Reg, right: Reg) {
        self.word(op.on(lanes) | rm(right) | rn(left) | rd(to));
    }

    #[inline]
    pub fn mov_vector(&mut self, to: Reg, from: Reg) {
        self.neon3(ORR, Lanes::B16, to, from, from);
    }

    /// A shift to the right is by 1 to all of a lane's bits, and one to the left by 0 to one fewer.
    pub fn shift_lanes(&mut self, op: Shift, lanes: Lanes, to: Reg, from: Reg, amount: u8) {
        let (bits, amount) = (u32::from(lanes.bits()), u32::from(amount));
        let field = if matches!(op, Shift::Sshr | Shift::Ushr) { 2 * bits - amount } else { bits + amount };
        assert!((bits..2 * bits).contains(&field), "the lanes cannot be shifted so far");
        self.word(0x0f00_0400 | op as u32 | lanes.q() | field << 16 | rn(from) | rd(to));
    }

    /// Takes 16 bytes from `high:low`, beginning with the one at `start`.
    pub fn ext(&mut self, to: Reg, low: Reg, high: Reg, start: u8) {
        self.word(0x6e00_0000 | rm(high) | Lanes::B16.start(start) << 11 | rn(low) | rd(to));
    }

    /// Fills the lanes from a general-purpose register.
    pub fn dup(&mut self, lanes: Lanes, to: Reg, from: Reg) {
        self.word(0x0e00_0c00 | lanes.q() | lanes.element(0) | rn(from) | rd(to));
    }

    pub fn dup_lane(&mut self, lanes: Lanes, to: Reg, from: Reg, lane: u8) {
        self.word(0x0e00_0400 | lanes.q() | lanes.element(lane) | rn(from) | rd(to));
    }

    /// Sets a lane from a general-purpose register.
    pub fn ins(&mut self, lanes: Lanes, to: Reg, lane: u8, from: Reg) {
        self.word(0x4e00_1c00 | lanes.element(lane) | rn(from) | rd(to));
    }

    pub fn ins_lane(&mut self, lanes: Lanes, to: Reg, to_lane: u8, from: Reg, from_lane: u8) {
        self.word(0x6e00_0400 | lanes.element(to_lane) | lanes.start(from_lane) << 11 | rn(from) | rd(to));
    }

    pub fn umov(&mut self, lanes: Lanes, to: Reg, from: Reg, lane: u8) {
        self.word(0x0e00_3c00 | u32::from(lanes == Lanes::D2) << 30 | lanes.element(lane) | rn(from) | rd(to));
    }

    pub fn smov(&mut self, width: Width, lanes: Lanes, to: Reg, from: Reg, lane: u8) {
        assert!(lanes.bits() < width.bits());
        self.word(0x0e00_2c00 | (width as u32) << 30 | lanes.element(lane) | rn(from) | rd(to));
    }

    /// `ld1r`.
    pub fn load_splat(&mut self, lanes: Lanes, to: Reg, address: Reg) {
        self.word(0x0d40_c000 | lanes.q() | lanes.size() << 10 | rn(address) | rd(to));
    }

    /// `ld1`.
    pub fn load_lane(&mut self, lanes: Lanes, to: Reg, lane: u8, address: Reg) {
        self.word(0x0d40_0000 | lane_in_memory(lanes, lane) | rn(address) | rd(to));
    }

    /// `st1`.
    pub fn store_lane(&mut self, lanes: Lanes, from: Reg, lane: u8, address: Reg) {
        self.word(0x0d00_0000 | lane_in_memory(lanes, lane) | rn(address) | rd(from));
    }
}

/// The fields `Q`, `opcode`, `S` and `size` of a load or a store of one lane.
fn lane_in_memory(lanes: Lanes, lane: u8) -> u32 {
    let start = lanes.start(lane);
    let size = [0x0000, 0x4000, 0x8000, 0x8400][lanes.size() as usize];
    (start >> 3) << 30 | size | (start & 7) << 10
}
