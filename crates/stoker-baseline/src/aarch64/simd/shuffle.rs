//! Shuffles. Most that compilers make are one instruction, and the rest are looked up in a table.

use stoker_asm::aarch64::neon::{Lanes, Op, REV16, REV32, REV64, TBL, TBL_PAIR, TRN1, TRN2, UZP1, UZP2, ZIP1, ZIP2};
use stoker_module::Repr;

use crate::aarch64::{Codegen, VECTOR_SCRATCH};

/// Which lane of the two operands, side by side, goes to a lane of the result, given how many each has.
type Source = fn(u8, u8) -> u8;

const PERMUTATIONS: [(Op, Source); 6] = [
    (UZP1, |lane, _| 2 * lane),
    (UZP2, |lane, _| 2 * lane + 1),
    (ZIP1, |lane, count| lane % 2 * count + lane / 2),
    (ZIP2, |lane, count| lane % 2 * count + (count + lane) / 2),
    (TRN1, |lane, count| lane % 2 * count + (lane & !1)),
    (TRN2, |lane, count| lane % 2 * count + (lane | 1)),
];

/// Each reverses the lanes within groups of so many bytes.
const REVERSALS: [(Op, u8); 3] = [(REV16, 2), (REV32, 4), (REV64, 8)];

/// A shuffle that is one instruction.
enum Pattern {
    /// The bytes from this one on.
    Window(u8),
    Broadcast(Lanes, u8),
    Permutation(Op, Lanes),
    Reversal(Op, Lanes),
}

/// The first pick is of the left operand, and `reach` is the number of bytes that differ in the two.
fn recognize(picks: [u8; 16], reach: u8) -> Option<Pattern> {
    let follows = |size: u8, source: &dyn Fn(u8) -> u8| {
        (0..16).zip(picks).all(|(byte, pick)| pick == (source(byte / size) * size + byte % size) % reach)
    };
    if follows(1, &|byte| picks[0] + byte) {
        return Some(Pattern::Window(picks[0]));
    }
    [8, 4, 2, 1].into_iter().find_map(|size| {
        let (lanes, first) = (Lanes::of(size), picks[0] / size);
        if follows(size, &|_| first) {
            return Some(Pattern::Broadcast(lanes, first));
        }
        if let Some(&(op, _)) = PERMUTATIONS.iter().find(|(_, source)| follows(size, &|lane| source(lane, 16 / size))) {
            return Some(Pattern::Permutation(op, lanes));
        }
        let is_reversed = |group: u8| group > size && follows(size, &|lane| lane ^ (group / size - 1));
        REVERSALS.iter().find(|&&(_, group)| is_reversed(group)).map(|&(op, _)| Pattern::Reversal(op, lanes))
    })
}

impl Codegen<'_> {
    pub(super) fn shuffle(&mut self, mut picks: [u8; 16]) {
        let (mut right, mut left) = (self.pop(), self.pop());
        if picks[0] >= 16 {
            (left, right, picks) = (right, left, picks.map(|pick| pick ^ 16));
        }
        let left = self.readable(left);
        let right = if picks.iter().all(|&pick| pick < 16) { left } else { self.readable(right) };
        let to = self.result(Repr::V128);
        let reach = if left == right { 16 } else { 32 };
        let picks = picks.map(|pick| pick % reach);
        match recognize(picks, reach) {
            Some(Pattern::Window(0)) => self.move_vector(to, left),
            Some(Pattern::Window(start)) => self.asm.ext(to, left, right, start),
            Some(Pattern::Broadcast(lanes, lane)) => self.asm.dup_lane(lanes, to, left, lane),
            Some(Pattern::Permutation(op, lanes)) => self.asm.neon3(op, lanes, to, left, right),
            Some(Pattern::Reversal(op, lanes)) => self.asm.neon2(op, lanes, to, left),
            None => {
                let [indices, second, first] = VECTOR_SCRATCH;
                self.asm.vector_constant(indices, u128::from_le_bytes(picks), 16);
                // A table of two is in consecutive registers.
                let (op, table) = if left == right {
                    (TBL, left)
                } else if left.number() + 1 == right.number() {
                    (TBL_PAIR, left)
                } else {
                    self.asm.mov_vector(first, left);
                    self.asm.mov_vector(second, right);
                    (TBL_PAIR, first)
                };
                self.asm.neon3(op, Lanes::B16, to, table, indices);
            }
        }
        self.push_reg(Repr::V128, to);
    }
}
