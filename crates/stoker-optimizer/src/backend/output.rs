//! Turns what Cranelift emits into a [`CompiledFunction`].

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{ExternalName, Function, LibCall};
use cranelift_codegen::{CompiledCode, FinalizedMachReloc, FinalizedRelocTarget};
use stoker_abi::convention::MAX_FRAME_SIZE;
use stoker_abi::{Builtin, CodeSite, CodeSites, CompiledFunction, FrameTables, Relocation, Routine, Target};

use super::trap_codes;
use crate::Refusal;

/// `body` is the position of code that has none nearer.
pub fn convert(
    code: &CompiledCode,
    function: &Function,
    targets: &[Target],
    frames: FrameTables,
    body: u32,
) -> Result<CompiledFunction, Refusal> {
    let layout = code.buffer.frame_layout().ok_or(Refusal::BackEndFailed)?;
    if layout.frame_to_fp_offset > MAX_FRAME_SIZE {
        return Err(Refusal::FrameTooLarge);
    }
    let mut relocations = Vec::new();
    for reloc in code.buffer.relocs() {
        let target = target_of(reloc, function, targets).ok_or(Refusal::BackEndFailed)?;
        let addend = reloc.addend.try_into().map_err(|_| Refusal::BackEndFailed)?;
        relocations.push(Relocation { at: reloc.offset, addend, target });
    }
    let sites = sites(code, body).into_iter().collect();
    Ok(CompiledFunction {
        code: code.buffer.data().to_vec(),
        relocations,
        sites,
        frames,
        ..CompiledFunction::default()
    })
}

fn target_of(reloc: &FinalizedMachReloc, function: &Function, targets: &[Target]) -> Option<Target> {
    use Reloc::{Aarch64AddAbsLo12Nc, Aarch64AdrPrelPgHi21, Arm64Call, X86CallPCRel4};
    let is_known = matches!(reloc.kind, X86CallPCRel4 | Arm64Call | Aarch64AdrPrelPgHi21 | Aarch64AddAbsLo12Nc);
    let (true, FinalizedRelocTarget::ExternalName(name)) = (is_known, &reloc.target) else { return None };
    match *name {
        ExternalName::LibCall(call) => Some(Target::Code(Routine::Builtin(stand_in(call)?))),
        ExternalName::User(name) => Some(targets[function.params.user_named_funcs()[name].index as usize]),
        _ => None,
    }
}

/// The builtin for what Cranelift calls when the processor lacks an instruction.
fn stand_in(call: LibCall) -> Option<Builtin> {
    Some(match call {
        LibCall::CeilF32 => Builtin::CeilF32,
        LibCall::CeilF64 => Builtin::CeilF64,
        LibCall::FloorF32 => Builtin::FloorF32,
        LibCall::FloorF64 => Builtin::FloorF64,
        LibCall::TruncF32 => Builtin::TruncF32,
        LibCall::TruncF64 => Builtin::TruncF64,
        LibCall::NearestF32 => Builtin::NearestF32,
        LibCall::NearestF64 => Builtin::NearestF64,
        LibCall::X86Pshufb => Builtin::ShuffleBytes,
        _ => return None,
    })
}

/// Where the code of each instruction that has a position begins. The prologue has that of the `body`.
pub fn positions(code: &CompiledCode, body: u32) -> CodeSites {
    let ranges = code.buffer.get_srclocs_sorted().iter().filter(|range| !range.loc.is_default());
    let starts = [(0, body)].into_iter().chain(ranges.map(|range| (range.start, range.loc.bits())));
    starts.map(|(code, position)| CodeSite { code, position, trap: None }).collect()
}

fn sites(code: &CompiledCode, body: u32) -> Vec<CodeSite> {
    let traps = code.buffer.traps().iter().map(|trap| (trap.offset, Some(trap_codes::decode(trap.code))));
    let calls = code.buffer.call_sites().map(|call| (call.ret_addr - 1, None));
    let mut sites: Vec<_> = traps.chain(calls).map(|(code, trap)| CodeSite { code, position: body, trap }).collect();
    sites.sort_by_key(|site| site.code);

    // An instruction that Cranelift's optimiser made has no position, and takes that of the code before it.
    let mut ranges = code.buffer.get_srclocs_sorted().iter().filter(|range| !range.loc.is_default()).peekable();
    let mut position = body;
    for site in &mut sites {
        while let Some(range) = ranges.next_if(|range| range.start <= site.code) {
            position = range.loc.bits();
        }
        site.position = position;
    }
    sites
}
