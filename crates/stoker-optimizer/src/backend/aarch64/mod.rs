//! Passes over the machine code that Cranelift makes for AArch64.

use stoker_abi::aarch64::REPLACEABLE_ENTRY;
use stoker_abi::{CodeSite, CompiledFunction};

/// Puts room for a jump before the code. All that refers to its own instructions and constants does so by a distance.
pub fn make_replaceable(compiled: &mut CompiledFunction) {
    const LEAD: u32 = REPLACEABLE_ENTRY.len() as u32;
    let moved = |site: CodeSite| CodeSite { code: site.code + LEAD, ..site };
    compiled.code.splice(..0, REPLACEABLE_ENTRY);
    compiled.relocations.iter_mut().for_each(|relocation| relocation.at += LEAD);
    compiled.sites = compiled.sites.iter().map(moved).collect();
    // The first is that of the prologue, and of the room before it.
    compiled.positions =
        compiled.positions.iter().map(|site| if site.code == 0 { site } else { moved(site) }).collect();
    for safepoint in &mut compiled.frames.safepoints {
        safepoint.returns_to += LEAD;
        safepoint.landing += LEAD;
    }
}
