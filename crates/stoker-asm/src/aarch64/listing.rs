//! Machine code as text.

use std::collections::BTreeMap;
use std::fmt::Write;

use stoker_abi::{CompiledFunction, Target};
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::InstDecoder;

use super::{Access, INSTRUCTION, fixed};
use crate::listing::{ENTRY, note_sites, table_entries};

/// An instruction in the manual's syntax, given its address. A target is shown as an address too.
pub fn instruction_text(word: u32, at: usize) -> String {
    let Ok(instruction) = InstDecoder::default().decode(&mut U8Reader::new(&word.to_le_bytes())) else {
        return format!(".word {word:#010x}");
    };
    let text = instruction.to_string();
    match (text.split_once('$'), fixed::target(word, at)) {
        (Some((operation, _)), Some(target)) => format!("{operation}{target:#x}"),
        _ => text,
    }
}

/// What lies among the instructions.
enum Data {
    Literal(usize),
    /// It may be a table of distances.
    Addressed,
}

/// Each instruction with its offset, what it refers to, and the Wasm instruction that it calls or may trap for.
pub fn disassemble(compiled: &CompiledFunction, describe: &dyn Fn(Target) -> String) -> String {
    let code = &compiled.code;
    let relocations: BTreeMap<_, _> = compiled.relocations.iter().map(|it| (it.at as usize, it.target)).collect();
    let mut sites = compiled.sites.iter().peekable();
    let (mut data, mut listing, mut at) = (BTreeMap::new(), String::new(), 0);
    while let Some(&bytes) = code[at..].first_chunk() {
        let mut line = format!("{at:6x}  ");
        at += match data.remove(&at) {
            Some(Data::Literal(size)) if at + size <= code.len() => {
                line += "0x";
                line.extend(code[at..at + size].iter().rev().map(|byte| format!("{byte:02x}")));
                size
            }
            Some(Data::Addressed) if table_entries(code, at) > 0 => {
                let entries = table_entries(code, at);
                let _ = write!(line, "a table of {entries} jumps");
                ENTRY * entries
            }
            _ => {
                let word = u32::from_le_bytes(bytes);
                let _ = write!(line, "{:44}", instruction_text(word, at));
                match relocations.get(&at) {
                    Some(&target) => line += &format!(" ; {}", describe(target)),
                    None => data.extend(data_used_by(word, at)),
                }
                note_sites(&mut line, compiled, &mut sites, at as u32 + INSTRUCTION);
                INSTRUCTION as usize
            }
        };
        let _ = writeln!(listing, "{}", line.trim_end());
    }
    listing
}

fn data_used_by(word: u32, at: usize) -> Option<(usize, Data)> {
    let target = fixed::target(word, at)?;
    match Access::of_literal_load(word) {
        Some(access) => Some((target, Data::Literal(access.bytes().into()))),
        None => (word & 0x9f00_0000 == fixed::ADR).then_some((target, Data::Addressed)),
    }
}
