//! Duplicates machine code for sampling (Arnold and Ryder 2001).
//!
//! A function is compiled once, with its probes. The code is then laid out twice: first with the probes blanked out, and
//! then, as its **twin**, with them in place. Both have the same frame and the same values in the same registers, so
//! execution can cross from one to the other by a plain jump, and neither compiler does any work twice.
//!
//! ```text
//!  plain:  nop; sub r15, 1; js ─┐  body: nop   nop   … ─▶ next checkpoint ◀─┐
//!  twin:                        └▶ body: probe probe … ─▶ jmp ──────────────┘
//! ```

use std::ops::Range;

use crate::{CompiledFunction, Relocation, Site};

/// How long a placeholder must be: it may become a jump.
pub const PLACEHOLDER_SIZE: u32 = 5;

const JMP: u8 = 0xe9;
const INT3: u8 = 0xcc;
/// `add qword [rdi + disp32], imm8`.
const ADD_AT_RDI: [u8; 3] = [0x48, 0x83, 0x87];
/// Keeps the alignment of loops and constants.
const ALIGNMENT: usize = 64;

/// One instruction of each length that does nothing, as Intel's manual recommends.
const NOPS: [&[u8]; 8] = [
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0x00],
    &[0x0f, 0x1f, 0x40, 0x00],
    &[0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00],
    &[0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
];

/// Makes some code do nothing, in few instructions.
pub fn fill_with_nops(code: &mut [u8]) {
    code.chunks_mut(NOPS.len()).for_each(|chunk| chunk.copy_from_slice(NOPS[chunk.len() - 1]));
}

/// What some bytes of code are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mark {
    /// A placeholder, where the plain code goes over to the twin. An `End` must come shortly before it.
    Begin,
    /// A placeholder, where the twin goes back.
    End,
    /// A placeholder, where the twin adds one to the counter at this offset from `rdi`. The flags are dead.
    Count(i32),
    /// Whole instructions that only the twin executes.
    Probe,
}

impl CompiledFunction {
    /// Appends the twin, if anything is marked. The marks may not overlap, and a placeholder may have no relocation.
    pub fn add_twin(&mut self, marks: &mut [(Range<u32>, Mark)]) {
        if marks.is_empty() {
            return;
        }
        self.code.resize(self.code.len().next_multiple_of(ALIGNMENT), INT3);
        self.twin = self.code.len() as u32;
        self.code.extend_from_within(..);
        let shift = self.twin;

        marks.sort_unstable_by_key(|mark| mark.0.start);
        for &(ref plain, mark) in &*marks {
            fill_with_nops(&mut self.code[plain.start as usize..plain.end as usize]);
            match mark {
                Mark::Begin => self.put_jump(plain.start, shift + plain.end),
                Mark::End => self.put_jump(shift + plain.start, plain.end),
                Mark::Count(offset) => {
                    self.put_jump(shift + plain.start, self.code.len() as u32);
                    self.code.extend(ADD_AT_RDI.into_iter().chain(offset.to_le_bytes()).chain([1]));
                    let back = self.code.len() as u32;
                    self.code.extend([INT3; PLACEHOLDER_SIZE as usize]);
                    self.put_jump(back, shift + plain.end);
                }
                Mark::Probe => {}
            }
        }

        let is_kept = |at| marks.get(marks.partition_point(|mark| mark.0.end <= at)).is_none_or(|it| at < it.0.start);
        let relocations: Vec<_> = self.relocations.iter().map(|&it| Relocation { at: shift + it.at, ..it }).collect();
        self.relocations.retain(|relocation| is_kept(relocation.at));
        self.relocations.extend(relocations);
        let sites: Vec<_> = self.sites.iter().map(|&it| Site { code: shift + it.code, ..it }).collect();
        self.sites.retain(|site| is_kept(site.code));
        self.sites.extend(sites);
    }

    fn put_jump(&mut self, at: u32, to: u32) {
        let [a, b, c, d] = to.wrapping_sub(at + PLACEHOLDER_SIZE).to_le_bytes();
        self.code[at as usize..][..PLACEHOLDER_SIZE as usize].copy_from_slice(&[JMP, a, b, c, d]);
    }
}
