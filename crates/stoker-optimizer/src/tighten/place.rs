//! Gives each piece its length and its place, and writes them out.

use stoker_module::twin::fill_with_nops;

use super::{Kind, Pieces};

/// The size of the blocks that a jump should stay within. Optimised code is aligned to it.
const BLOCK: u32 = stoker_module::OPTIMIZED_ALIGNMENT;
const CONSTANT_ALIGNMENT: u32 = 16;
const SHORT: u32 = 2;
/// Jumps that grow can make others grow, one at a time. After this many rounds, all do.
const MAX_ROUNDS: usize = 12;

/// Whether this is one of the models in Intel's "Mitigations for Jump Conditional Code Erratum".
pub fn has_jump_erratum() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        let (vendor, signature) = (std::arch::x86_64::__cpuid(0).ebx, std::arch::x86_64::__cpuid(1).eax);
        let (family, model) = (signature >> 8 & 0xf, (signature >> 12 & 0xf0) | (signature >> 4 & 0xf));
        vendor.to_le_bytes() == *b"Genu" && family == 6 && [0x4e, 0x55, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6].contains(&model)
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Fails if a jump leads into the middle of a piece.
pub fn place(pieces: &mut Pieces, avoids_boundaries: bool) -> Option<()> {
    let jump = |index: usize| match pieces.0[index].kind {
        Kind::Jump(target, condition) => {
            Some(pieces.at(target).map(|to| (index, to, 5 + u32::from(condition.is_some()))))
        }
        _ => None,
    };
    let mut short: Vec<(usize, usize, u32)> = (0..pieces.0.len()).filter_map(jump).collect::<Option<_>>()?;
    for round in 0.. {
        assign_offsets(pieces, avoids_boundaries);
        let before = short.len();
        short.retain(|&(from, to, long)| {
            let distance = pieces.0[to].new.wrapping_sub(pieces.0[from].new + SHORT).cast_signed();
            let fits = round < MAX_ROUNDS && i8::try_from(distance).is_ok();
            pieces.0[from].len = if fits { SHORT } else { long };
            fits
        });
        if short.len() == before {
            break;
        }
    }
    Some(())
}

fn assign_offsets(Pieces(pieces): &mut Pieces, avoids_boundaries: bool) {
    let mut next = 0;
    for index in 0..pieces.len() {
        let piece = pieces[index];
        let fused = pieces.get(index + 1).filter(|jump| piece.fuses && matches!(jump.kind, Kind::Jump(_, Some(_))));
        let jumps = fused.is_some() || matches!(piece.kind, Kind::Jump(..) | Kind::Transfer);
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
pub fn write(pieces: &Pieces, old: &[u8]) -> Option<Vec<u8>> {
    let mut code = Vec::with_capacity(old.len());
    for piece in &pieces.0 {
        let (written, bytes) = (code.len(), &old[piece.old as usize..][..piece.old_len as usize]);
        code.resize(piece.new as usize, 0);
        fill_with_nops(&mut code[written..]);
        let distance = |target: u32| pieces.moved(target).wrapping_sub(piece.new + piece.len).to_le_bytes();
        match piece.kind {
            Kind::Plain | Kind::Transfer | Kind::Constants => code.extend(bytes),
            Kind::Jump(target, condition) if piece.len == SHORT => {
                code.extend([condition.map_or(0xeb, |condition| 0x70 + condition), distance(target)[0]]);
            }
            Kind::Jump(target, None) => code.extend([0xe9].into_iter().chain(distance(target))),
            Kind::Jump(target, Some(condition)) => {
                code.extend([0x0f, 0x80 + condition].into_iter().chain(distance(target)))
            }
            Kind::Refers(target, field) => {
                code.extend(bytes);
                code[piece.new as usize + usize::from(field)..][..4].copy_from_slice(&distance(target));
            }
            Kind::Narrowed(opcode) => {
                let (prefix, rest) = bytes.split_at(opcode.into());
                code.extend(prefix.iter().chain(&[0x83]));
                // The form for `eax` has the operation in its opcode, where the other has it in the byte that follows.
                code.extend((rest[0] != 0x81).then_some(0xc0 | rest[0] & 0x38));
                code.extend(&rest[1..rest.len() - 3]);
            }
            Kind::Leave => code.push(0xc9),
            Kind::Table => {
                for &entry in bytes.as_chunks().0 {
                    let target = pieces.at(piece.old.wrapping_add(u32::from_le_bytes(entry)))?;
                    code.extend(pieces.0[target].new.wrapping_sub(piece.new).to_le_bytes());
                }
            }
        }
    }
    Some(code)
}
