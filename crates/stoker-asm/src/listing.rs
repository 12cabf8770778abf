//! What the listings of every processor's code have in common.

use std::fmt::Write;
use std::iter::Peekable;

use stoker_abi::{CodeSite, CompiledFunction, Inlined};

/// Adds to an instruction's line the Wasm instructions of the sites before its `end`.
pub fn note_sites(
    line: &mut String,
    compiled: &CompiledFunction,
    sites: &mut Peekable<impl Iterator<Item = CodeSite>>,
    end: u32,
) {
    while let Some(site) = sites.next_if(|site| site.code < end) {
        let offset = Inlined::expand(&compiled.inlined, site.position).next().expect("a position has a frame");
        let _ = write!(line, " ; at {offset:#x}");
    }
}

/// The size of an entry in a table of jumps.
pub const ENTRY: usize = 4;

/// Both compilers put a table of jumps among the instructions, just after those that take its address and use it. Each
/// entry is a distance within the function, which four bytes of instructions hardly ever are.
pub fn table_entries(code: &[u8], start: usize) -> usize {
    let is_entry = |bytes: &&[u8; ENTRY]| (i32::from_le_bytes(**bytes).unsigned_abs() as usize) < code.len();
    code[start..].as_chunks().0.iter().take_while(is_entry).count()
}
