//! The part that each register plays, and the assembler's types as the front sees them.

use stoker_asm::x64::{
    ARGUMENT_GPRS, Cond, Label, METER, Mem, R8, R9, R10, R11, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX,
    RESULT_GPRS, RSI, RSP, Reg, xmm,
};

use crate::front::isa::{self, Isa};
use crate::front::reg_set::RegSet;

pub const CONTEXT: Reg = RBX;
pub const SCRATCH: Reg = R11;
pub const VECTOR_SCRATCH: [Reg; 3] = [xmm(15), xmm(14), xmm(13)];
pub const RESIDENT: RegSet<X64> = RegSet::from_bits(bits(&[R12, R13, R14, R15]));

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct X64;

const fn bits(regs: &[Reg]) -> u32 {
    match regs {
        [] => 0,
        [first, rest @ ..] => 1 << first.index() | bits(rest),
    }
}

impl Isa for X64 {
    type Reg = Reg;
    type Cond = Cond;
    type Label = Label;
    type Address = Mem;

    const CONTEXT: Reg = CONTEXT;
    const DISTANT_BASE: Reg = R14;
    const METER: Reg = METER;
    const FRAME_POINTER: Reg = RBP;
    const STACK_POINTER: Reg = RSP;
    const SCRATCH: Reg = SCRATCH;
    const VECTOR_SCRATCH: Reg = VECTOR_SCRATCH[0];
    const SPARE: Reg = RAX;

    const GPRS: RegSet<Self> = RegSet::from_bits(bits(&[RAX, RCX, RDX, RSI, RDI, R8, R9, R10]));
    const VECTORS: RegSet<Self> = RegSet::from_bits((1 << VECTOR_SCRATCH[2].index()) - (1 << xmm(0).index()));
    const RESIDENT: RegSet<Self> = RESIDENT;
    const KEPT: &[Reg] = &[CONTEXT, R12, R13, R14, R15];

    const CONTEXT_ARGUMENT: Reg = RDI;
    const ARGUMENTS: &[Reg] = &ARGUMENT_GPRS;
    const RESULTS: &[Reg] = &RESULT_GPRS;
    const BUILTIN_ARGUMENTS: [Reg; 6] = [RDI, RSI, RDX, RCX, R8, R9];
    const BUILTIN_RESULT: Reg = RAX;

    const HAS_INDEX_WITH_OFFSET: bool = true;
}

impl isa::Register for Reg {
    type Bits = u32;
    type Locals = [u16; Self::COUNT];
    const NO_LOCALS: Self::Locals = [0; Self::COUNT];

    #[inline(always)]
    fn index(self) -> usize {
        Reg::index(self)
    }

    #[inline(always)]
    fn from_index(index: u8) -> Self {
        Self(index)
    }

    #[inline(always)]
    fn vector(number: u8) -> Self {
        xmm(number)
    }

    #[inline(always)]
    fn is_gpr(self) -> bool {
        Reg::is_gpr(self)
    }
}

impl isa::Condition for Cond {
    const EQUAL: Self = Cond::EQUAL;
    const NOT_EQUAL: Self = Cond::NOT_EQUAL;
    const BELOW: Self = Cond::BELOW;
    const ABOVE: Self = Cond::ABOVE;
    const ABOVE_OR_EQUAL: Self = Cond::ABOVE_OR_EQUAL;
    const NEGATIVE: Self = Cond::SIGN;
    const ALWAYS: Self = Cond::ALWAYS;
}

impl isa::Label for Label {
    #[inline(always)]
    fn is_used(self) -> bool {
        Label::is_used(self)
    }
}

impl isa::Address<Reg> for Mem {
    #[inline(always)]
    fn at(base: Reg, offset: i32) -> Self {
        Mem::at(base, offset)
    }

    #[inline(always)]
    fn indexed(base: Reg, index: Reg, shift: u8, offset: i32) -> Self {
        Mem::indexed(base, index, shift, offset)
    }

    #[inline(always)]
    fn plus(self, bytes: i32) -> Self {
        Mem::plus(self, bytes)
    }

    #[inline(always)]
    fn base(self) -> Reg {
        self.base
    }
}
