//! What is known of one compilation of a function.

use std::ops::Range;

use stoker_abi::{CodeSite, CodeSites, CompiledFunction, FrameTables, Inlined, Safepoint};

use crate::arch::link::{BASELINE_ENTRY, Entry, REPLACEABLE_ENTRY};

/// What a piece of code is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CodeKind {
    /// A function's first code, from the baseline compiler.
    Baseline,
    /// The same with more probes. A frame can move between the two at any loop.
    Profiled,
    /// A function's first code, from Cranelift.
    Portable,
    /// Its best code, which other optimised code may call directly.
    Optimized,
    /// Optimised code for on-stack replacement, which is entered at the loop with this offset.
    Osr(u32),
}

impl CodeKind {
    /// Whether it came from the optimiser.
    pub fn is_optimized(self) -> bool {
        matches!(self, Self::Optimized | Self::Osr(_))
    }

    pub(super) fn is_baseline(self) -> bool {
        matches!(self, Self::Baseline | Self::Profiled)
    }
}

/// It never changes once it is in the code map.
pub(crate) struct Body {
    pub start: usize,
    /// That of its code, and then that with its [veneers](super::veneers).
    code_len: u32,
    len: u32,
    pub function: u32,
    pub kind: CodeKind,
    /// Its first instruction, if it is for calls and a jump to other code may be written over that.
    pub(super) entry: Option<Entry>,
    /// The offset in the code of the function's next older body, or zero.
    pub(super) previous: u32,
    sites: CodeSites,
    /// Absent unless its compiler has mapped them.
    positions: Option<Box<CodeSites>>,
    inlined: Box<[Inlined]>,
    /// Absent if there are no safepoints.
    frames: Option<Box<FrameTables>>,
    /// For baseline code, what [`CompiledFunction::loop_expiries`] gives.
    loop_expiries: Box<[(u32, u32)]>,
}

impl Body {
    pub(super) fn new(
        addresses: Range<usize>,
        function: u32,
        kind: CodeKind,
        previous: u32,
        compiled: &CompiledFunction,
    ) -> Self {
        Self {
            start: addresses.start,
            code_len: compiled.code.len() as u32,
            len: addresses.len() as u32,
            function,
            kind,
            entry: compiled.code.first_chunk().copied().filter(|&entry| match kind {
                CodeKind::Baseline | CodeKind::Profiled => entry == BASELINE_ENTRY,
                CodeKind::Optimized => entry == REPLACEABLE_ENTRY,
                CodeKind::Portable | CodeKind::Osr(_) => false,
            }),
            previous,
            sites: compiled.sites.clone(),
            positions: (!compiled.positions.is_empty()).then(|| Box::new(compiled.positions.clone())),
            inlined: compiled.inlined.as_slice().into(),
            frames: (!compiled.frames.safepoints.is_empty()).then(|| Box::new(compiled.frames.clone())),
            loop_expiries: if kind.is_baseline() { compiled.loop_expiries().collect() } else { Box::default() },
        }
    }

    pub fn addresses(&self) -> Range<usize> {
        self.start..self.start + self.len as usize
    }

    /// Those of them that follow its code.
    pub fn veneers(&self) -> Range<usize> {
        self.start + self.code_len as usize..self.addresses().end
    }

    /// The call that returns to an address, or the instruction that has trapped a byte before it.
    ///
    /// Going on from an address that no compiler declared would be a guess, so that ends the process.
    pub fn site(&self, return_address: usize) -> CodeSite {
        let offset = (return_address - 1 - self.start) as u32;
        self.sites.at(offset).unwrap_or_else(|| {
            eprintln!("stoker: generated code stopped at {return_address:#x}, where it never should; this is a bug");
            std::process::abort()
        })
    }

    /// The offset of the instruction under way in each function that is inlined there, and lastly in the outer one.
    pub fn positions(&self, return_address: usize) -> impl Iterator<Item = u32> {
        Inlined::expand(&self.inlined, self.site(return_address).position)
    }

    /// The same for any address in it, by the last instruction at or before that whose position is known.
    pub(super) fn positions_near(&self, address: usize) -> Option<impl Iterator<Item = u32>> {
        let offset = (address - self.start) as u32;
        let known =
            [self.sites.at(offset), self.positions.as_ref().and_then(|positions| positions.at_or_before(offset))];
        Some(Inlined::expand(&self.inlined, known.into_iter().flatten().next()?.position))
    }

    /// The safepoint that a call returns to, if it is one, and the tables that its lists are in.
    pub fn safepoint(&self, return_address: usize) -> Option<(&FrameTables, Safepoint)> {
        let tables = self.frames.as_deref()?;
        Some((tables, tables.safepoint((return_address - self.start) as u32)?))
    }

    /// Where the call for the expiry of the loop at an offset returns to.
    pub(super) fn loop_expiry(&self, offset: u32) -> Option<usize> {
        let (_, code) = self.loop_expiries.iter().find(|expiry| expiry.0 == offset)?;
        Some(self.start + *code as usize)
    }
}
