//! Gives each piece its length and its place, and writes them out.

use stoker_asm::x64::{Assembler, Cond, JumpSize, Narrowable};

use super::{Kind, Piece, Pieces, Placement};

/// The size of the blocks that a jump should stay within. Optimised code is aligned to it.
const BLOCK: u32 = stoker_abi::OPTIMIZED_ALIGNMENT;
const CONSTANT_ALIGNMENT: u32 = 16;
/// Jumps that grow can make others grow, one at a time. After this many rounds, all do.
const MAX_ROUNDS: usize = 12;

/// Fails if a jump leads into the middle of a piece.
pub fn place(pieces: &mut Pieces, placement: Placement) -> Option<()> {
    let mut short = Vec::new();
    for (from, piece) in pieces.0.iter().enumerate() {
        if let Kind::Jump { target, .. } = piece.kind {
            short.push((from, pieces.at(target)?));
        }
    }
    for round in 0.. {
        assign_offsets(pieces, placement);
        let before = short.len();
        short.retain(|&(from, to)| {
            let fits = round < MAX_ROUNDS && JumpSize::between(pieces.0[from].new, pieces.0[to].new) == JumpSize::Short;
            if !fits && let Piece { kind: Kind::Jump { cond, size, .. }, len, .. } = &mut pieces.0[from] {
                *size = JumpSize::Near;
                *len = size.len(*cond);
            }
            fits
        });
        if short.len() == before {
            break;
        }
    }
    Some(())
}

fn assign_offsets(Pieces(pieces): &mut Pieces, Placement { lead, avoids_boundaries }: Placement) {
    let mut next = lead;
    for index in 0..pieces.len() {
        let piece = pieces[index];
        let fused = pieces
            .get(index + 1)
            .filter(|jump| piece.fuses && matches!(jump.kind, Kind::Jump { cond, .. } if cond != Cond::ALWAYS));
        let jumps = fused.is_some() || matches!(piece.kind, Kind::Jump { .. } | Kind::Transfer);
        if piece.kind == Kind::Constants {
            next += piece.old.wrapping_sub(next) % CONSTANT_ALIGNMENT;
        } else if avoids_boundaries && jumps && next % BLOCK + piece.len + fused.map_or(0, |jump| jump.len) >= BLOCK {
            next = next.next_multiple_of(BLOCK);
        }
        pieces[index].new = next;
        next += piece.len;
    }
}

/// Fails if a table leads into the middle of a piece.
pub fn write(pieces: &Pieces, old: &[u8], lead: u32) -> Option<Vec<u8>> {
    let mut asm = Assembler::new(Vec::with_capacity(old.len()));
    asm.pad_to(lead);
    for piece in pieces.0.iter().flat_map(|piece| [*piece].into_iter().chain(pieces.copied(piece))) {
        let bytes = &old[piece.old as usize..][..piece.old_len as usize];
        asm.pad_to(piece.new);
        match piece.kind {
            Kind::Plain | Kind::Transfer | Kind::Constants => asm.copy(bytes),
            Kind::Jump { target, cond, size } => asm.jump_to(cond, pieces.moved(target), size),
            Kind::Refers { target, field } => {
                asm.copy(bytes);
                let distance = pieces.moved(target).wrapping_sub(asm.offset());
                asm.patch(piece.new + u32::from(field) + 4, distance.to_le_bytes());
            }
            Kind::Narrowed => asm.copy_narrowed(Narrowable::new(bytes)?),
            Kind::Leave => asm.leave(),
            Kind::Copy { .. } => {}
            Kind::Table => {
                for &entry in bytes.as_chunks().0 {
                    let target = pieces.at(piece.old.wrapping_add(u32::from_le_bytes(entry)))?;
                    asm.copy(&pieces.0[target].new.wrapping_sub(piece.new).to_le_bytes());
                }
            }
        }
    }
    Some(asm.finish())
}
