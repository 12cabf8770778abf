//! Instructions of a fixed length, for code whose address is known: the runtime's thunks and its patches.
//!
//! Each takes the address `at` which it will run. A target must be within 2 GiB of that. Nothing here allocates.

use super::jump::JMP_NEAR;

/// A 32-bit field that ends its instruction, and leads to `target`.
#[inline]
pub fn displacement(at: usize, target: usize) -> [u8; 4] {
    (target.wrapping_sub(at + size_of::<u32>()) as u32).to_le_bytes()
}

/// `jmp target`.
#[inline]
pub fn jump(at: usize, target: usize) -> [u8; 5] {
    let [a, b, c, d] = displacement(at + 1, target);
    [JMP_NEAR, a, b, c, d]
}

/// `jmp [cell]`.
#[inline]
pub fn jump_through(at: usize, cell: usize) -> [u8; 6] {
    let [a, b, c, d] = displacement(at + 2, cell);
    [0xff, 0x25, a, b, c, d]
}

/// `mov eax, value`.
#[inline]
pub fn mov_eax(value: u32) -> [u8; 5] {
    let [a, b, c, d] = value.to_le_bytes();
    [0xb8, a, b, c, d]
}
