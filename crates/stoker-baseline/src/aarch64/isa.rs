//! The part that each register plays, and the assembler's types as the front sees them.
//!
//! | Registers | Use |
//! |---|---|
//! | `x0`, `x1` | Only the arguments of builtins, so a probe that calls one has nothing to save |
//! | `x2` to `x14`, `v0` to `v28` | Operands, and the cache of locals |
//! | `x15` to `x17`, `v29` to `v31` | Scratch |
//! | `x19` | The context |
//! | `x20` to `x28` | Residents, but for a distant memory's base and the meter |

use stoker_asm::aarch64::{
    ARGUMENT_GPRS, BUILTIN_GPRS, CONTEXT_ARGUMENT, Cond, FP, IP0, IP1, Label, METER, RESULT_GPRS, Reg, SP, Test, v, x,
};

use super::Address;
use crate::front::isa::{self, Isa};
use crate::front::reg_set::RegSet;

pub const CONTEXT: Reg = x(19);
pub const SCRATCH: Reg = IP0;
/// For a constant, or a word from memory, that an instruction cannot take as it is. A preserving builtin keeps it.
pub const SECOND_SCRATCH: Reg = x(15);
/// For an address that an instruction cannot take as it is. Any load or store may change it.
pub const ADDRESS_SCRATCH: Reg = IP1;
pub const VECTOR_SCRATCH: [Reg; 3] = [v(31), v(30), v(29)];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Aarch64;

const fn from_to(first: Reg, last: Reg) -> RegSet<Aarch64> {
    RegSet::from_bits((2 << last.index()) - (1 << first.index()))
}

impl Isa for Aarch64 {
    type Reg = Reg;
    type Cond = Test;
    type Label = Label;
    type Address = Address;

    const CONTEXT: Reg = CONTEXT;
    const DISTANT_BASE: Reg = x(20);
    const METER: Reg = METER;
    const FRAME_POINTER: Reg = FP;
    const STACK_POINTER: Reg = SP;
    const SCRATCH: Reg = SCRATCH;
    const VECTOR_SCRATCH: Reg = VECTOR_SCRATCH[0];
    const SPARE: Reg = x(8);

    const GPRS: RegSet<Self> = from_to(x(2), x(14));
    const VECTORS: RegSet<Self> = from_to(v(0), v(28));
    const RESIDENT: RegSet<Self> = from_to(x(20), x(28));
    const KEPT: &[Reg] = &[CONTEXT, x(20), x(21), x(22), x(23), x(24), x(25), x(26), x(27), x(28)];

    const CONTEXT_ARGUMENT: Reg = CONTEXT_ARGUMENT;
    const ARGUMENTS: &[Reg] = &ARGUMENT_GPRS;
    const RESULTS: &[Reg] = &RESULT_GPRS;
    const BUILTIN_ARGUMENTS: [Reg; 6] = BUILTIN_GPRS;
    const BUILTIN_RESULT: Reg = BUILTIN_GPRS[0];

    const HAS_INDEX_WITH_OFFSET: bool = false;
}

impl isa::Register for Reg {
    type Bits = u64;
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
        v(number)
    }

    #[inline(always)]
    fn is_gpr(self) -> bool {
        Reg::is_gpr(self)
    }
}

impl isa::Condition for Test {
    const EQUAL: Self = Self::Flags(Cond::EQ);
    const NOT_EQUAL: Self = Self::Flags(Cond::NE);
    const BELOW: Self = Self::Flags(Cond::LO);
    const ABOVE: Self = Self::Flags(Cond::HI);
    const ABOVE_OR_EQUAL: Self = Self::Flags(Cond::HS);
    const NEGATIVE: Self = Self::Flags(Cond::MI);
    const ALWAYS: Self = Self::Flags(Cond::ALWAYS);
}

impl isa::Label for Label {
    #[inline(always)]
    fn is_used(self) -> bool {
        Label::is_used(self)
    }
}
