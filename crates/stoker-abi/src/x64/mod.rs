//! The registers of x86-64, and their parts in the [calling convention](crate::convention).
//!
//! | | Integers and references | Floats and vectors |
//! |---|---|---|
//! | Arguments | `rdi` (the context), `rsi`, `rdx`, `rcx`, `r8`, `r9` | `xmm0` to `xmm7` |
//! | Results | `rax`, `rcx`, `rdx`, `rsi` | `xmm0` to `xmm7` |
//! | Kept by the callee | `rbx`, `rbp`, `r12` to `r15` | none |

#![allow(missing_docs)]

/// A register: 0 to 15 are the general-purpose ones, and 16 to 31 the vector ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reg(pub u8);

pub const RAX: Reg = Reg(0);
pub const RCX: Reg = Reg(1);
pub const RDX: Reg = Reg(2);
pub const RBX: Reg = Reg(3);
pub const RSP: Reg = Reg(4);
pub const RBP: Reg = Reg(5);
pub const RSI: Reg = Reg(6);
pub const RDI: Reg = Reg(7);
pub const R8: Reg = Reg(8);
pub const R9: Reg = Reg(9);
pub const R10: Reg = Reg(10);
pub const R11: Reg = Reg(11);
pub const R12: Reg = Reg(12);
pub const R13: Reg = Reg(13);
pub const R14: Reg = Reg(14);
pub const R15: Reg = Reg(15);

pub const fn xmm(number: u8) -> Reg {
    Reg(16 + number)
}

impl Reg {
    pub const COUNT: usize = 32;

    #[inline(always)]
    pub const fn index(self) -> usize {
        self.0 as usize % Self::COUNT
    }

    #[inline(always)]
    pub const fn is_gpr(self) -> bool {
        self.0 < 16
    }

    /// The three bits of its number that go in an opcode, ModRM or SIB byte.
    #[inline(always)]
    pub const fn low(self) -> u8 {
        self.0 & 7
    }

    /// The bit that goes in a prefix.
    #[inline(always)]
    pub const fn high(self) -> u8 {
        self.0 >> 3 & 1
    }
}

/// The integer arguments that follow the context.
pub const ARGUMENT_GPRS: [Reg; crate::convention::ARGUMENT_GPRS] = [RSI, RDX, RCX, R8, R9];
pub const RESULT_GPRS: [Reg; crate::convention::RESULT_GPRS] = [RAX, RCX, RDX, RSI];
/// The meter, while a store meters instructions. It is the register that Cranelift can pin.
pub const METER: Reg = R15;

/// The first instruction of code that may be replaced. It is as long as a jump, so a thread is never in the middle of that.
pub type Entry = [u8; 5];

/// That of optimised code does nothing.
pub const REPLACEABLE_ENTRY: Entry = [0x0f, 0x1f, 0x44, 0x00, 0x00];

/// That of all baseline code, `mov [rsp - 16], rbx`.
pub const BASELINE_ENTRY: Entry = [0x48, 0x89, 0x5c, 0x24, 0xf0];

/// The field of a call can be changed while it runs if it lies within one aligned word of this size.
pub const PATCHABLE_WORD: usize = 8;
