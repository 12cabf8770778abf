//! Passes over the machine code that Cranelift makes for x86-64.

mod relax;

use std::ops::Range;
use std::sync::LazyLock;

use stoker_abi::CompiledFunction;
use stoker_abi::x64::REPLACEABLE_ENTRY;

use self::relax::Placement;
pub use self::relax::make_replaceable;

/// Lays code out again with its shortest encodings. Each span is the code of one instruction of the IR.
pub fn relax_branches(compiled: &mut CompiledFunction, spans: &[Range<u32>], is_replaceable: bool) -> Option<()> {
    // In a virtual machine, `cpuid` is slow.
    static AVOIDS_BOUNDARIES: LazyLock<bool> = LazyLock::new(has_jump_erratum);
    let lead = if is_replaceable { REPLACEABLE_ENTRY.len() as u32 } else { 0 };
    relax::relax_branches(compiled, spans, Placement { lead, avoids_boundaries: *AVOIDS_BOUNDARIES })
}

/// Cranelift uses those instructions only with AVX.
pub fn has_fused_multiply_add() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx") && is_x86_feature_detected!("fma");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Whether this is one of the models in Intel's "Mitigations for Jump Conditional Code Erratum".
fn has_jump_erratum() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        let (vendor, signature) = (std::arch::x86_64::__cpuid(0).ebx, std::arch::x86_64::__cpuid(1).eax);
        let (family, model) = (signature >> 8 & 0xf, (signature >> 12 & 0xf0) | (signature >> 4 & 0xf));
        vendor.to_le_bytes() == *b"Genu" && family == 6 && [0x4e, 0x55, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6].contains(&model)
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}
