//! Choosing the **residents**: the locals that live in callee-saved registers.
//!
//! Any choice is right, so the body is not decoded for this. Each pair of bytes that looks like a mention of a local counts.

use std::cmp::Reverse;

use stoker_abi::Local;
use stoker_module::Repr;

/// `local.get`, which `local.set` and `local.tee` follow.
const LOCAL_GET: u8 = 0x20;
const TRY: u8 = 0x06;
const TRY_TABLE: u8 = 0x1f;
const EMPTY_BLOCK: u8 = 0x40;

/// How much of a body is looked at.
const SAMPLE: usize = 4096;
/// Only a local whose index is one byte may be chosen.
const CANDIDATES: usize = 128;
/// A register must be saved and restored, which one or two mentions do not repay.
const MIN_MENTIONS: u16 = 3;
/// No target has registers for more.
const MAX_RESIDENTS: usize = 9;

/// At most `limit` of the integer locals that seem to be mentioned most, the busiest first.
#[inline]
pub fn busiest(body: &[u8], locals: &[Local], limit: usize) -> impl Iterator<Item = u16> + use<> {
    let mut mentions = [0_u16; 256];
    for pair in body[..body.len().min(SAMPLE)].windows(2) {
        mentions[usize::from(pair[1])] += u16::from(pair[0].wrapping_sub(LOCAL_GET) < 3);
    }
    let mut best = [(0, 0); MAX_RESIDENTS];
    for ((index, local), count) in (0..).zip(locals).zip(mentions).take(CANDIDATES) {
        let is_candidate = matches!(local.repr, Repr::I32 | Repr::I64) && local.owner == index;
        if is_candidate && count >= MIN_MENTIONS && count > best[limit - 1].0 {
            best[limit - 1] = (count, index);
            best[..limit].sort_by_key(|&(count, _)| Reverse(count));
        }
    }
    best.into_iter().take_while(|&(count, _)| count > 0).map(|(_, index)| index)
}

/// A guess, which is nearly always right if the module has tags.
pub fn seems_to_have_handlers(body: &[u8]) -> bool {
    body.len() > SAMPLE || body.windows(2).any(|pair| matches!(pair, [TRY | TRY_TABLE, EMPTY_BLOCK]))
}
