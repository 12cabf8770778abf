//! Branch relaxation: lays Cranelift's machine code out again, shorter and better placed.
//!
//! Cranelift gives every jump and most constants four bytes, where one would often do. And on Intel's Skylake family, a
//! jump that crosses or ends at a multiple of 32 bytes keeps those bytes out of the cache of decoded instructions, which can
//! halve the speed of a loop. An interpreter's handlers also get a [`dispatch`] each.
//!
//! No instruction changes its meaning here, and code that is not understood is left as it is.

mod dispatch;
mod place;
mod read;
#[cfg(test)]
mod tests;

use std::ops::Range;

use stoker_abi::x64::REPLACEABLE_ENTRY;
use stoker_abi::{CodeSite, CompiledFunction};
use stoker_asm::x64::{Cond, JumpSize};

/// Where the code needs padding.
#[derive(Clone, Copy, Default)]
pub struct Placement {
    /// The length of an instruction that does nothing, to come first.
    pub lead: u32,
    /// Whether jumps must keep off the boundaries of 32 bytes.
    pub avoids_boundaries: bool,
}

/// An instruction, or some data among them.
#[derive(Clone, Copy)]
struct Piece {
    /// Where it was.
    old: u32,
    old_len: u32,
    /// Where it will be.
    new: u32,
    len: u32,
    kind: Kind,
    /// Whether the processor may fuse it with a conditional jump that follows.
    fuses: bool,
    /// Whether it has a field for the runtime to fill.
    is_relocated: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Plain,
    /// A call, a return or an indirect jump, whose bytes stay the same.
    Transfer,
    /// A jump to an old offset. It begins short, and grows if it must.
    Jump {
        target: u32,
        cond: Cond,
        size: JumpSize,
    },
    /// An instruction with the distance from its end to an old offset, in a field that is so many bytes in.
    Refers {
        target: u32,
        field: u8,
    },
    /// An arithmetic instruction whose constant fits one byte.
    Narrowed,
    /// The instructions that tear a frame down, as one `leave`.
    Leave,
    /// The distances from its own start to some jumps' targets.
    Table,
    Constants,
    /// In place of a jump, a copy of the pieces that it led to.
    Copy {
        first: u32,
        end: u32,
    },
}

/// The pieces of one function, in order.
struct Pieces(Vec<Piece>);

impl Pieces {
    fn holding(&self, old: u32) -> usize {
        self.0.partition_point(|piece| piece.old <= old) - 1
    }

    /// The piece that begins at an old offset.
    fn at(&self, old: u32) -> Option<usize> {
        self.0.binary_search_by_key(&old, |piece| piece.old).ok()
    }

    /// Each piece of a copy, with its place there.
    fn copied(&self, copy: &Piece) -> impl Iterator<Item = Piece> {
        let (first, end) = if let Kind::Copy { first, end } = copy.kind { (first, end) } else { (0, 0) };
        self.0[first as usize..end as usize].iter().scan(copy.new, |next, piece| {
            let len = dispatch::copied_len(piece);
            let new = std::mem::replace(next, *next + len);
            let kind = match piece.kind {
                Kind::Jump { target, cond, .. } => Kind::Jump { target, cond, size: JumpSize::Near },
                other => other,
            };
            Some(Piece { new, len, kind, ..*piece })
        })
    }

    /// Where a byte goes, if it begins a piece or is in one that keeps its length.
    fn moved(&self, old: u32) -> u32 {
        let piece = self.0[self.holding(old)];
        piece.new + (old - piece.old)
    }

    /// The same for any byte. It stays within its piece.
    fn moved_within(&self, old: u32) -> u32 {
        let piece = self.0[self.holding(old)];
        piece.new + (old - piece.old).min(piece.len - 1)
    }
}

/// `spans` are the ranges of instructions that share a position.
pub fn relax_branches(compiled: &mut CompiledFunction, spans: &[Range<u32>], placement: Placement) -> Option<()> {
    let mut pieces = read::read(compiled, spans)?;
    dispatch::copy_dispatches(&mut pieces);
    lay_out(compiled, pieces, placement)
}

/// Gives room for a jump at its start to code that relaxation has not given any. It is moved whole, as its constants are.
pub fn make_replaceable(compiled: &mut CompiledFunction) {
    if !compiled.code.starts_with(&REPLACEABLE_ENTRY) {
        let (len, placement) =
            (compiled.code.len() as u32, Placement { lead: REPLACEABLE_ENTRY.len() as u32, ..Placement::default() });
        let whole =
            Piece { old: 0, old_len: len, new: 0, len, kind: Kind::Constants, fuses: false, is_relocated: false };
        lay_out(compiled, Pieces(vec![whole]), placement).expect("one piece has no jump to another");
    }
}

fn lay_out(compiled: &mut CompiledFunction, mut pieces: Pieces, placement: Placement) -> Option<()> {
    place::place(&mut pieces, placement)?;
    compiled.code = place::write(&pieces, &compiled.code, placement.lead)?;

    compiled.relocations.iter_mut().for_each(|relocation| relocation.at = pieces.moved(relocation.at));
    let mut sites: Vec<_> =
        compiled.sites.iter().map(|site| CodeSite { code: pieces.moved(site.code), ..site }).collect();
    for piece in pieces.0.iter().flat_map(|piece| pieces.copied(piece)) {
        sites.extend(compiled.sites.at(piece.old).map(|site| CodeSite { code: piece.new, ..site }));
    }
    sites.sort_by_key(|site| site.code);
    compiled.sites = sites.into_iter().collect();
    // The first is that of the prologue, and of any padding before it.
    let moved =
        |site: CodeSite| CodeSite { code: if site.code == 0 { 0 } else { pieces.moved_within(site.code) }, ..site };
    compiled.positions = compiled.positions.iter().map(moved).collect();
    for safepoint in &mut compiled.frames.safepoints {
        // Padding may come between a call and what follows it.
        safepoint.returns_to = pieces.moved(safepoint.returns_to - 1) + 1;
        safepoint.landing = pieces.moved(safepoint.landing);
    }
    Some(())
}
