//! Gives each handler of an interpreter a dispatch of its own.
//!
//! Wasm can only say "go back to the top of the loop, and switch again". So all handlers share one indirect jump, which costs
//! each a second jump and leaves the processor less to predict from. Here a jump to the short run of instructions that ends
//! in it becomes a copy of that run. The registers have been allocated by now, so that costs no time and spoils nothing.

use std::collections::BTreeMap;

use stoker_asm::x64::{Cond, JumpSize};

use super::{Kind, Piece, Pieces};

/// The longest run to be copied, in bytes.
const MAX_LEN: u32 = 96;
/// With fewer jumps to it, a switch is no interpreter's.
const MIN_HANDLERS: usize = 8;

/// How long a piece is in a copy. Its jumps are all long, so that the copy has one length wherever it is.
pub fn copied_len(piece: &Piece) -> u32 {
    if let Kind::Jump { cond, .. } = piece.kind { JumpSize::Near.len(cond) } else { piece.len }
}

/// The end and the length of the run from a piece to a jump through a table, if it is short and may be copied.
fn run_from(pieces: &[Piece], first: usize) -> Option<(usize, u32)> {
    let mut len = 0;
    for (index, piece) in pieces.iter().enumerate().skip(first) {
        len += copied_len(piece);
        match piece.kind {
            _ if len > MAX_LEN || piece.is_relocated => return None,
            Kind::Transfer if pieces.get(index + 1)?.kind == Kind::Table => return Some((index + 1, len)),
            Kind::Jump { cond, .. } if cond != Cond::ALWAYS => {}
            Kind::Plain | Kind::Refers { .. } | Kind::Narrowed => {}
            Kind::Transfer | Kind::Jump { .. } | Kind::Leave | Kind::Table | Kind::Constants | Kind::Copy { .. } => {
                return None;
            }
        }
    }
    None
}

pub fn copy_dispatches(pieces: &mut Pieces) {
    if !pieces.0.iter().any(|piece| piece.kind == Kind::Table) {
        return;
    }
    // By the end of the run, since handlers may enter it at different points.
    let mut jumps = BTreeMap::<usize, Vec<(usize, usize, u32)>>::new();
    for (from, piece) in pieces.0.iter().enumerate() {
        if let Kind::Jump { target, cond: Cond::ALWAYS, .. } = piece.kind
            && let Some(first) = pieces.at(target).filter(|&first| first < from)
            && let Some((end, len)) = run_from(&pieces.0, first)
        {
            jumps.entry(end).or_default().push((from, first, len));
        }
    }
    for (end, jumps) in jumps.into_iter().filter(|(_, jumps)| jumps.len() >= MIN_HANDLERS) {
        for (from, first, len) in jumps {
            pieces.0[from] = Piece { kind: Kind::Copy { first: first as u32, end: end as u32 }, len, ..pieces.0[from] };
        }
    }
}
