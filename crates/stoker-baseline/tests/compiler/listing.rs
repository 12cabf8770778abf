//! A compiled function as text.

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};
use stoker_abi::CompiledFunction;

/// Disassembles a function, and notes its relocations and sites. Positions are counted from `body`.
pub fn listing(function: &CompiledFunction, body: u32) -> String {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_space_after_operand_separator(true);

    let mut lines = String::new();
    let mut decoder = Decoder::new(64, &function.code, DecoderOptions::NONE);
    while decoder.can_decode() {
        let instruction = decoder.decode();
        let range = instruction.ip() as u32..instruction.next_ip() as u32;
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        let mut line = format!("{:3x}  {text:40}", range.start);
        for relocation in function.relocations.iter().filter(|relocation| range.contains(&relocation.at)) {
            assert_eq!(relocation.addend, relocation.at as i32 - range.end as i32);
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
