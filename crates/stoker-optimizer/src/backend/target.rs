//! What Cranelift is asked to make code for.

use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable, Flags};
use stoker_abi::Architecture;

/// How hard to try.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Level {
    /// Stand in for the baseline compiler: optimise nothing, and keep the countdowns.
    Portable,
    /// Make the best code.
    Optimized,
}

/// What the code must run on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Processor {
    /// This machine, with every extension that it has.
    #[default]
    Host,
    /// The first of this machine's kind: x86-64 with SSE2 and nothing later, or Armv8.0.
    Oldest,
}

impl Processor {
    /// Whether code for it may multiply and add with one rounding.
    pub fn has_fused_multiply_add(self) -> bool {
        self == Self::Host && (Architecture::HOST == Architecture::Aarch64 || super::x64::has_fused_multiply_add())
    }

    /// The extensions that code for it may use, in an encoding that belongs to this build.
    pub fn features(self) -> Vec<u8> {
        let builder = cranelift_native::builder_with_options(self == Self::Host).ok();
        let isa = builder.and_then(|builder| builder.finish(Flags::new(settings::builder())).ok());
        isa.map(|isa| isa.isa_flags().iter().map(|flag| flag.as_bool().unwrap_or_default().into()).collect())
            .unwrap_or_default()
    }
}

/// The choices for which Cranelift needs settings of their own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Variant {
    pub level: Level,
    pub metered: bool,
}

pub fn new_isa(processor: Processor, Variant { level, metered }: Variant) -> Option<OwnedTargetIsa> {
    let flag = |on| if on { "true" } else { "false" };
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", if level == Level::Optimized { "speed" } else { "none" }),
        // Even for portable code. The single-pass allocator saves a third of the time, but makes code nearly
        // twice as large, and is quadratic in the number of loops.
        ("regalloc_algorithm", "backtracking"),
        ("enable_verifier", flag(cfg!(debug_assertions))),
        ("enable_pinned_reg", flag(metered)),
        ("preserve_frame_pointers", "true"),
        ("use_colocated_libcalls", "true"),
        ("unwind_info", "false"),
        // The runtime keeps room for the largest frame beyond the stack's limit.
        ("enable_probestack", "false"),
    ] {
        flags.set(name, value).ok()?;
    }
    let builder: isa::Builder = cranelift_native::builder_with_options(processor == Processor::Host).ok()?;
    builder.finish(Flags::new(flags)).ok()
}
