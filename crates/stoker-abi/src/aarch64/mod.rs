//! The registers of AArch64, and their parts in the [calling convention](crate::convention).
//!
//! | | Integers and references | Floats and vectors |
//! |---|---|---|
//! | Arguments | `x2` (the context), `x3` to `x7` | `v0` to `v7` |
//! | Results | `x2` to `x5` | `v0` to `v7` |
//! | Arguments of a builtin | `x0` to `x5` | none |
//! | Its result | `x0` | none |
//! | Kept by the callee | `x19` to `x29` | none |
//! | Changed by any call, even of a preserving builtin | `x16`, `x17`, `x30` and the flags | none |
//! | Left to the platform | `x18` | none |
//!
//! [`Builtin::Throw`](crate::Builtin::Throw) alone is called as a function is. C keeps the low halves of `v8` to `v15`, but no
//! generated code counts on that, so they are saved once, on the way in from Rust.
//!
//! The stack pointer is always a multiple of 16, and a signal may overwrite anything below it. A frame begins with
//! [`PUSH_FRAME`] and `mov x29, sp`. It ends with [`POP_FRAME`], and the very next instruction leaves the function. So a sampler
//! can tell from any instruction whether there is a frame.
//!
//! A [relocation](crate::Relocation) is at an instruction, which itself says what it wants:
//!
//! | Instruction | Takes |
//! |---|---|
//! | `b`, `bl` | The distance to the target's code. Beyond [`BRANCH_REACH`], the linker leads it through the target's cell |
//! | `adrp` | The distance to the target's 4 KiB page, whatever the size of the kernel's pages |
//! | `add`, or a load or a store with an unsigned offset | The target's offset in that page |

#![allow(missing_docs)]

/// A register: 0 to 31 are the general-purpose ones, and 32 to 63 the vector ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reg(pub u8);

pub const fn x(number: u8) -> Reg {
    Reg(number)
}

pub const fn v(number: u8) -> Reg {
    Reg(32 + number)
}

/// The two registers that the linker and the stubs may change on the way to any callee.
pub const IP0: Reg = x(16);
pub const IP1: Reg = x(17);
pub const FP: Reg = x(29);
pub const LR: Reg = x(30);
/// The stack pointer and the zero register share a number. The instruction says which it is.
pub const SP: Reg = x(31);
pub const ZR: Reg = x(31);

impl Reg {
    pub const COUNT: usize = 64;

    #[inline(always)]
    pub const fn index(self) -> usize {
        self.0 as usize % Self::COUNT
    }

    #[inline(always)]
    pub const fn is_gpr(self) -> bool {
        self.0 < 32
    }

    /// The five bits that go in an instruction.
    #[inline(always)]
    pub const fn number(self) -> u32 {
        self.0 as u32 & 31
    }
}

/// Where a function is passed its context.
pub const CONTEXT_ARGUMENT: Reg = x(2);
/// The integer arguments that follow the context.
pub const ARGUMENT_GPRS: [Reg; crate::convention::ARGUMENT_GPRS] = [x(3), x(4), x(5), x(6), x(7)];
pub const RESULT_GPRS: [Reg; crate::convention::RESULT_GPRS] = [x(2), x(3), x(4), x(5)];
/// All the arguments of a builtin, be it preserving or not. The first is also its result.
pub const BUILTIN_GPRS: [Reg; 6] = [x(0), x(1), x(2), x(3), x(4), x(5)];
/// The meter, while a store meters instructions. It is the register that Cranelift can pin.
pub const METER: Reg = x(21);

/// The first instruction of code that may be replaced.
pub type Entry = [u8; 4];

/// That of optimised code is `nop`. Besides `b` and `bl`, it is the only useful one that may change while a thread runs it.
pub const REPLACEABLE_ENTRY: Entry = 0xd503_201f_u32.to_le_bytes();

/// So that of all baseline code is the same.
pub const BASELINE_ENTRY: Entry = REPLACEABLE_ENTRY;

/// `stp x29, x30, [sp, #-16]!`.
pub const PUSH_FRAME: u32 = 0xa9bf_7bfd;
/// `ldp x29, x30, [sp], #16`.
pub const POP_FRAME: u32 = 0xa8c1_7bfd;

/// A `b` or a `bl` reaches any instruction that is less far away than this.
pub const BRANCH_REACH: usize = 128 << 20;
