//! Cuts machine code into pieces.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use stoker_abi::CompiledFunction;
use stoker_asm::x64::{Cond, JumpSize, Narrowable};

use super::{Kind, Piece, Pieces};

/// `mov rsp, rbp; pop rbp`.
const TEAR_DOWN: [u8; 4] = [0x48, 0x89, 0xec, 0x5d];
/// No constant is aligned to more.
const MAX_PADDING: usize = 16;

/// Cranelift puts a table of jumps within the span of its `br_table`, and its constants after all of its instructions.
pub fn read(compiled: &CompiledFunction, spans: &[Range<u32>]) -> Option<Pieces> {
    let code = &compiled.code;
    let mut relocated: Vec<u32> = compiled.relocations.iter().map(|relocation| relocation.at).collect();
    relocated.sort_unstable();
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    let (mut pieces, mut data) = (Vec::with_capacity(code.len() / 4), BinaryHeap::new());
    while decoder.can_decode() {
        let (at, old) = (decoder.position(), decoder.position() as u32);
        let next_data = data.peek().map(|&Reverse(next)| next as usize);
        let is_data = |next: usize| next - at < MAX_PADDING && code[at..next].iter().all(|&byte| byte == 0);
        let mut is_relocated = false;
        let (kind, end, fuses) = if next_data.is_some_and(|next| next < at) {
            return None;
        } else if next_data.is_some_and(is_data) {
            let span = spans.get(spans.partition_point(|span| span.end <= old)).filter(|span| span.start < old);
            let (kind, end) = span.map_or((Kind::Constants, code.len() as u32), |span| (Kind::Table, span.end));
            data.retain(|&Reverse(next)| next >= end);
            (kind, end, false)
        } else {
            let instruction = decoder.decode();
            if instruction.is_invalid() {
                return None;
            }
            let end = decoder.position() as u32;
            let next_field = relocated.get(relocated.partition_point(|&field| field < old));
            is_relocated = next_field.is_some_and(|&field| field < end);
            match tear_down_len(&instruction, &code[at..]) {
                Some(len) => (Kind::Leave, old + len, false),
                None => (classify(&decoder, &instruction, &code[at..], is_relocated), end, fuses(&instruction)),
            }
        };
        if let Kind::Refers { target, .. } = kind {
            data.push(Reverse(target));
        }
        let old_len = end.checked_sub(old).filter(|&len| len > 0)?;
        pieces.push(Piece {
            old,
            old_len,
            new: 0,
            len: length(kind, &code[at..end as usize])?,
            kind,
            fuses,
            is_relocated,
        });
        decoder.set_position(end as usize).ok()?;
        decoder.set_ip(end.into());
    }
    Some(Pieces(pieces))
}

/// An `add` to the stack pointer just before is of no effect, since the flags are dead at a function's end.
fn tear_down_len(instruction: &Instruction, code: &[u8]) -> Option<u32> {
    let frees_frame = instruction.mnemonic() == Mnemonic::Add && instruction.op0_register() == Register::RSP;
    let len = instruction.len() + TEAR_DOWN.len();
    (frees_frame && code[instruction.len()..].starts_with(&TEAR_DOWN)).then_some(len as u32)
}

fn classify(decoder: &Decoder<'_>, instruction: &Instruction, code: &[u8], is_relocated: bool) -> Kind {
    let (mnemonic, is_direct) = (instruction.mnemonic(), instruction.op0_kind() == OpKind::NearBranch64);
    let jump = |cond| Kind::Jump { target: instruction.near_branch64() as u32, cond, size: JumpSize::Short };
    match mnemonic {
        Mnemonic::Jmp if is_direct && !is_relocated => jump(Cond::ALWAYS),
        Mnemonic::Call | Mnemonic::Jmp | Mnemonic::Ret => Kind::Transfer,
        _ if is_direct => jump(Cond::of_jump(code)),
        _ if is_relocated => Kind::Plain,
        _ if instruction.is_ip_rel_memory_operand() => {
            let field = decoder.get_constant_offsets(instruction).displacement_offset();
            Kind::Refers { target: instruction.ip_rel_memory_address() as u32, field: field as u8 }
        }
        _ if Narrowable::new(&code[..instruction.len()]).is_some() => Kind::Narrowed,
        _ => Kind::Plain,
    }
}

fn fuses(instruction: &Instruction) -> bool {
    use Mnemonic::{Add, And, Cmp, Sub, Test};
    matches!(instruction.mnemonic(), Add | And | Cmp | Sub | Test)
}

fn length(kind: Kind, old: &[u8]) -> Option<u32> {
    Some(match kind {
        Kind::Jump { cond, size, .. } => size.len(cond),
        Kind::Leave => 1,
        Kind::Narrowed => Narrowable::new(old)?.narrowed_len(),
        Kind::Plain | Kind::Transfer | Kind::Refers { .. } | Kind::Table | Kind::Constants | Kind::Copy { .. } => {
            old.len() as u32
        }
    })
}
