//! Machine code as text.

use std::fmt::Write;

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter, Mnemonic};
use stoker_abi::{CompiledFunction, Target};

use crate::listing::{ENTRY, note_sites, table_entries};

/// Each instruction with its offset, what it refers to, and the Wasm instruction that it calls or may trap for.
pub fn disassemble(compiled: &CompiledFunction, describe: &dyn Fn(Target) -> String) -> String {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_space_after_operand_separator(true);

    let mut relocations = compiled.relocations.clone();
    relocations.sort_by_key(|relocation| relocation.at);
    let (mut relocations, mut sites) = (relocations.iter().peekable(), compiled.sites.iter().peekable());
    let mut table = None;
    let (mut decoder, mut listing) = (Decoder::new(64, &compiled.code, DecoderOptions::NONE), String::new());
    while decoder.can_decode() {
        let (start, mut text) = (decoder.position(), String::new());
        if table.take_if(|table| *table == start).is_some() {
            let entries = table_entries(&compiled.code, start);
            let end = start + ENTRY * entries;
            let _ = writeln!(listing, "{start:6x}  a table of {entries} jumps");
            decoder.set_position(end).expect("the table is within the code");
            decoder.set_ip(end as u64);
            continue;
        }
        let instruction = decoder.decode();
        let end = decoder.position() as u32;
        formatter.format(&instruction, &mut text);
        let mut line = format!("{start:6x}  {text:44}");
        match relocations.next_if(|relocation| relocation.at < end) {
            Some(relocation) => line += &format!(" ; {}", describe(relocation.target)),
            None if instruction.mnemonic() == Mnemonic::Lea && instruction.is_ip_rel_memory_operand() => {
                table = Some(instruction.ip_rel_memory_address() as usize);
            }
            None => {}
        }
        note_sites(&mut line, compiled, &mut sites, end);
        let _ = writeln!(listing, "{}", line.trim_end());
    }
    listing
}
