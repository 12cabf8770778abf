//! The instruction sets that there are compilers for.

/// An instruction set. The compilers make code for either on any machine, and the runtime runs that of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Architecture {
    /// x86-64.
    X64,
    /// AArch64.
    Aarch64,
}

impl Architecture {
    /// That of this build. The runtime refuses to be built for a third.
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X64 };
}
