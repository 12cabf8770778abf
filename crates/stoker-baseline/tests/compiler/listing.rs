//! A compiled function as text.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};
use stoker_abi::{Architecture, CompiledFunction};
use stoker_asm::aarch64;

/// Disassembles a function, and notes its relocations and sites. Positions are counted from `body`.
pub fn listing(target: Architecture, function: &CompiledFunction, body: u32) -> String {
    let instructions = match target {
        Architecture::X64 => decode_x64(&function.code),
        Architecture::Aarch64 => decode_aarch64(&function.code),
    };
    let mut lines = String::new();
    for (range, text) in instructions {
        let mut line = format!("{:3x}  {text:40}", range.start);
        for relocation in function.relocations.iter().filter(|relocation| range.contains(&relocation.at)) {
            let origin = if target == Architecture::X64 { range.end } else { range.start };
            assert_eq!(relocation.addend, relocation.at as i32 - origin as i32);
            line += &format!(" ; {:?}", relocation.target);
        }
        for site in function.sites.iter().filter(|site| range.contains(&site.code)) {
            assert_eq!(site.code, if site.trap.is_some() { range.start } else { range.end - 1 });
            let what = site.trap.map_or("call".into(), |trap| format!("{trap:?}"));
            line += &format!(" ; {what} at +{}", site.position - body);
        }
        lines += line.trim_end();
        lines.push('\n');
    }
    lines
}

fn decode_aarch64(code: &[u8]) -> Vec<(Range<u32>, String)> {
    let words = (0..).step_by(4).zip(code.as_chunks().0);
    words.map(|(at, &word)| (at..at + 4, aarch64::instruction_text(u32::from_le_bytes(word), at as usize))).collect()
}

fn decode_x64(code: &[u8]) -> Vec<(Range<u32>, String)> {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_space_after_operand_separator(true);

    let instructions = Decoder::new(64, code, DecoderOptions::NONE).into_iter().map(|instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        (instruction.ip() as u32..instruction.next_ip() as u32, text)
    });
    instructions.collect()
}
