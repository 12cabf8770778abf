//! Which numbers each kind of immediate can stand for, and how.

use super::{Precision, Width};

/// The fields `sh:imm12` of an addition or a subtraction.
#[inline(always)]
pub fn arithmetic(value: u64) -> Option<u32> {
    if value < 1 << 12 {
        Some(value as u32)
    } else if value & !(0xfff << 12) == 0 {
        Some(1 << 12 | (value >> 12) as u32)
    } else {
        None
    }
}

/// The fields `N:immr:imms` of a logical instruction. They describe a run of ones, rotated within an element of 2 to 64 bits
/// that repeats.
#[inline]
pub fn logical(width: Width, value: u64) -> Option<u32> {
    let value = if width == Width::W32 { repeat(value, 32) } else { value };
    if value == 0 || value == u64::MAX {
        return None;
    }
    // Bring the start of a run to bit 0. One that is there already may have wrapped round, so it is passed over.
    let rotation = (value & (value + 1)).trailing_zeros() % 64;
    let aligned = value.rotate_right(rotation);
    let ones = aligned.trailing_ones();
    let element = ones + aligned.leading_zeros();
    if value.rotate_right(element) != value {
        return None;
    }
    let immr = rotation.wrapping_neg() % element;
    let imms = ((2 * element).wrapping_neg() | (ones - 1)) % 64;
    Some((element / 64) << 12 | immr << 6 | imms)
}

/// The low `bits` of a number, over and over.
#[inline(always)]
fn repeat(value: u64, bits: u32) -> u64 {
    let mask = u64::MAX >> (64 - bits);
    (value & mask) * (u64::MAX / mask)
}

/// The field `imm8` of `fmov`: a sign, an exponent from -3 to 4, and four bits of fraction.
#[inline]
pub fn float(precision: Precision, bits: u64) -> Option<u32> {
    let (sign, zeros) = match precision {
        Precision::Single => (31, 19),
        Precision::Double => (63, 48),
    };
    // The top of the exponent is 100...0 or 011...1.
    let top_bits = sign - zeros - 6;
    let top = bits >> (zeros + 6) & ((1 << top_bits) - 1);
    let half = 1 << (top_bits - 1);
    let fits = bits.trailing_zeros() >= zeros && (top == half || top == half - 1);
    fits.then_some(((bits >> sign & 1) << 7 | bits >> zeros & 0x7f) as u32)
}

/// The operand of `movi`, `mvni` or the vector form of `fmov`.
#[derive(Clone, Copy)]
pub struct Vector {
    pub op: u32,
    pub cmode: u32,
    pub imm8: u32,
}

/// The ways to place a byte in a lane: `cmode`, the lane's size, the byte's position, and the ones below it.
const PLACED_BYTES: [(u32, u32, u32, u64); 8] = [
    (0b0000, 32, 0, 0),
    (0b0010, 32, 8, 0),
    (0b0100, 32, 16, 0),
    (0b0110, 32, 24, 0),
    (0b1000, 16, 0, 0),
    (0b1010, 16, 8, 0),
    (0b1100, 32, 8, 0xff),
    (0b1101, 32, 16, 0xffff),
];

/// What puts `half` in the low half of a vector, or in both. Doubles are left out, since they can only go in both.
pub fn vector(half: u64) -> Option<Vector> {
    let bytes = half.to_le_bytes();
    if bytes.iter().all(|&byte| byte == 0 || byte == 0xff) {
        let imm8 = bytes.iter().rev().fold(0, |mask, &byte| mask << 1 | u32::from(byte & 1));
        return Some(Vector { op: 1, cmode: 0b1110, imm8 });
    }
    if half != repeat(half, 32) {
        return None;
    }
    if half == repeat(half, 8) {
        return Some(Vector { op: 0, cmode: 0b1110, imm8: bytes[0].into() });
    }
    for (op, wanted) in [(0, half), (1, !half)] {
        for (cmode, lane, position, ones) in PLACED_BYTES {
            let byte = wanted >> position & 0xff;
            if repeat(byte << position | ones, lane) == wanted {
                return Some(Vector { op, cmode, imm8: byte as u32 });
            }
        }
    }
    float(Precision::Single, half >> 32).map(|imm8| Vector { op: 0, cmode: 0b1111, imm8 })
}
