//! Passes over the machine code that Cranelift makes for x86-64.

mod relax;

pub use self::relax::relax_branches;

/// Whether this is one of the models in Intel's "Mitigations for Jump Conditional Code Erratum".
pub fn has_jump_erratum() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        let (vendor, signature) = (std::arch::x86_64::__cpuid(0).ebx, std::arch::x86_64::__cpuid(1).eax);
        let (family, model) = (signature >> 8 & 0xf, (signature >> 12 & 0xf0) | (signature >> 4 & 0xf));
        vendor.to_le_bytes() == *b"Genu" && family == 6 && [0x4e, 0x55, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6].contains(&model)
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}
