//! Single instructions, for code whose address is known: the runtime's thunks, relocations and patches.
//!
//! One that has a target takes the address `at` which it will run, and panics if it does not reach. Nothing here allocates.

use super::constant::move_wide;
use super::relative::{Field, with_distance, with_fine_distance};
use super::{Access, MoveWide, Reg, Width, rd, rn};

pub(super) const B: u32 = 0x1400_0000;
pub(super) const BL: u32 = 0x9400_0000;
pub(super) const ADR: u32 = 0x1000_0000;
pub(super) const ADRP: u32 = 0x9000_0000;
pub const NOP: u32 = 0xd503_201f;
pub const RET: u32 = 0xd65f_03c0;

/// `adrp` counts in pages of 4 KiB, whatever the kernel's are.
const PAGE_BITS: u32 = 12;

/// The field of an `add`, a load or a store that takes the rest of the address.
const IN_PAGE: u32 = 0xfff << 10;

const fn distance(at: usize, target: usize) -> i64 {
    target.wrapping_sub(at).cast_signed() as i64
}

/// Whether `b` and `bl` reach.
#[inline]
pub const fn reaches(at: usize, target: usize) -> bool {
    Field::Unconditional.holds(distance(at, target))
}

/// `b target`.
#[inline]
pub const fn jump(at: usize, target: usize) -> u32 {
    with_distance(B, distance(at, target))
}

/// `bl target`.
#[inline]
pub const fn call(at: usize, target: usize) -> u32 {
    with_distance(BL, distance(at, target))
}

#[inline]
pub const fn br(target: Reg) -> u32 {
    0xd61f_0000 | rn(target)
}

#[inline]
pub const fn blr(target: Reg) -> u32 {
    0xd63f_0000 | rn(target)
}

#[inline]
pub const fn udf(code: u16) -> u32 {
    code as u32
}

pub const fn adr(to: Reg, at: usize, target: usize) -> u32 {
    relocate(ADR | rd(to), at, target)
}

pub const fn adrp(to: Reg, at: usize, target: usize) -> u32 {
    relocate(ADRP | rd(to), at, target)
}

/// `ldr to, cell`, of 64 bits.
pub const fn load_relative(to: Reg, at: usize, cell: usize) -> u32 {
    with_distance(Access::X.load_literal() | rd(to), distance(at, cell))
}

/// `ldr to, [page, :lo12:cell]`, of 64 bits.
pub const fn load_in_page(to: Reg, page: Reg, cell: usize) -> u32 {
    relocate(0xf940_0000 | rn(page) | rd(to), 0, cell)
}

/// `add to, page, :lo12:target`.
pub const fn add_in_page(to: Reg, page: Reg, target: usize) -> u32 {
    relocate(0x9100_0000 | rn(page) | rd(to), 0, target)
}

/// `movz to, value`, of 32 bits.
pub const fn movz(to: Reg, value: u16) -> u32 {
    move_wide(MoveWide::Movz, Width::W32, to, value, 0)
}

/// `movk to, value, lsl 16`, of 32 bits.
pub const fn movk_high(to: Reg, value: u16) -> u32 {
    move_wide(MoveWide::Movk, Width::W32, to, value, 16)
}

/// How an instruction holds an address.
enum Form {
    /// A branch, or the load of a literal.
    Instructions,
    Bytes,
    Pages,
    /// The offset in a page, shifted right by so much.
    InPage(u32),
}

#[inline]
const fn form(word: u32) -> Option<Form> {
    let is_branch = word & 0x5c00_0000 == 0x1400_0000 || word & 0xff00_0000 == 0x5400_0000;
    if is_branch || Access::of_literal_load(word).is_some() {
        Some(Form::Instructions)
    } else if word & 0x9f00_0000 == ADR {
        Some(Form::Bytes)
    } else if word & 0x9f00_0000 == ADRP {
        Some(Form::Pages)
    } else if word & 0x7fc0_0000 == 0x1100_0000 {
        Some(Form::InPage(0))
    } else if word & 0x3b00_0000 == 0x3900_0000 {
        Some(Form::InPage(Access::scale_of(word)))
    } else {
        None
    }
}

/// Makes an instruction refer to `target`. An `add`, or a load or store with a scaled offset, gets what `adrp` leaves out.
#[inline]
pub const fn relocate(word: u32, at: usize, target: usize) -> u32 {
    match form(word).expect("the instruction has a field for an address") {
        Form::Instructions => with_distance(word, distance(at, target)),
        Form::Bytes => with_fine_distance(word, distance(at, target)),
        Form::Pages => with_fine_distance(word, distance(at >> PAGE_BITS, target >> PAGE_BITS)),
        Form::InPage(scale) => {
            assert!(target.trailing_zeros() >= scale, "the target is not aligned for the access");
            word & !IN_PAGE | (target as u32 % (1 << PAGE_BITS)) >> scale << 10
        }
    }
}

/// Where an instruction leads, if it holds a distance from itself.
#[inline]
pub const fn target(word: u32, at: usize) -> Option<usize> {
    let distance = Field::of(word).read(word) as isize;
    let fine = distance | (word >> 29 & 3) as isize;
    match form(word) {
        Some(Form::Instructions) => Some(at.wrapping_add_signed(distance)),
        Some(Form::Bytes) => Some(at.wrapping_add_signed(fine)),
        Some(Form::Pages) => Some((at >> PAGE_BITS).wrapping_add_signed(fine) << PAGE_BITS),
        Some(Form::InPage(_)) | None => None,
    }
}
