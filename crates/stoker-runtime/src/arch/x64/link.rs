//! The code that joins functions, and changing it while it runs.
//!
//! Each function takes the address `at` which its result will be. A **hop** jumps through a builtin's cell. A function's
//! **thunk** is
//!
//! ```text
//!  jmp [cell]          where code calls a function that has none yet
//!  mov eax, function   where the cell points while the function has no code
//!  jmp first_call
//! ```

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use stoker_abi::x64::PATCHABLE_WORD as WORD;
pub(crate) use stoker_abi::x64::{BASELINE_ENTRY, Entry, REPLACEABLE_ENTRY};
use stoker_asm::x64::fixed::mov_eax;
pub(crate) use stoker_asm::x64::fixed::{displacement as call_field, jump, jump_through as hop};

/// The room for a hop or a thunk.
pub(crate) const THUNK_SIZE: usize = 16;
/// The offset in a thunk of the way to the first call.
pub(crate) const THUNK_FIRST_CALL: usize = 6;
const THUNK_LAST_JUMP: usize = 11;

pub(crate) fn thunk(at: usize, function: u32, cell: usize, first_call: usize) -> [u8; THUNK_SIZE] {
    let mut thunk = [0; THUNK_SIZE];
    thunk[..THUNK_FIRST_CALL].copy_from_slice(&hop(at, cell));
    thunk[THUNK_FIRST_CALL..THUNK_LAST_JUMP].copy_from_slice(&mov_eax(function));
    thunk[THUNK_LAST_JUMP..].copy_from_slice(&jump(at + THUNK_LAST_JUMP, first_call));
    thunk
}

/// What fills a [relocation](stoker_abi::Relocation), given its target with its addend.
pub(crate) fn relocation(at: usize, target: usize) -> [u8; 4] {
    (target.wrapping_sub(at) as u32).to_le_bytes()
}

/// Rewrites code that another thread may be running, if the bytes lie in one aligned word. A processor fetches such a word
/// whole, so it sees the old instruction or the new.
///
/// # Safety
/// `writable` must be the code's writable address, both instructions must be right, and nothing else may write the word.
pub(crate) unsafe fn patch(writable: usize, bytes: &[u8]) {
    let offset = writable % WORD;
    // SAFETY: the word is aligned, and the caller has promised the rest.
    let word = unsafe { AtomicU64::from_ptr((writable - offset) as *mut u64) };
    let mut patched = word.load(Relaxed).to_le_bytes();
    if let Some(part) = patched.get_mut(offset..offset + bytes.len()) {
        part.copy_from_slice(bytes);
        word.store(u64::from_le_bytes(patched), Release);
    }
}
