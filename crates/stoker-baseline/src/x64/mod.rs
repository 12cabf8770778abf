//! The compiler for x86-64, with AVX2 and BMI2.

mod arithmetic;
mod atomic;
mod control;
mod frame;
mod isa;
mod literals;
mod moves;
mod numeric;
mod simd;

use stoker_abi::{CompiledFunction, Job};
use stoker_asm::x64::Width;
use stoker_module::{Repr, Result};

use self::isa::{CONTEXT, RESIDENT, SCRATCH, VECTOR_SCRATCH, X64};
use crate::codegen::{self, Buffers};
use crate::front::value;

type Codegen<'m> = codegen::Codegen<'m, X64>;
type Location = value::Location<X64>;
type Source = value::Source<X64>;
type Value = value::Value<X64>;

/// The baseline compiler. It keeps its buffers from one function to the next, and nothing else.
#[derive(Default)]
pub struct Compiler(Buffers<X64>);

impl Compiler {
    /// Validates and compiles a function.
    #[inline(never)]
    pub fn compile(&mut self, job: Job<'_>) -> Result<&CompiledFunction> {
        self.0.compile(job)
    }
}

/// Whether this processor can run what [`Compiler`] makes.
pub fn is_supported() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("popcnt");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

#[inline(always)]
fn width(repr: Repr) -> Width {
    if matches!(repr, Repr::I64 | Repr::Ref) { Width::W64 } else { Width::W32 }
}
