//! Stoker's single-pass compiler from WebAssembly to x86-64.
//!
//! It validates and compiles a function in one reading, and builds no intermediate form:
//!
//! | Module | Job |
//! |---|---|
//! | `value` | Says where an operand is |
//! | `registers` | Tracks what each register holds. Emits nothing |
//! | `codegen` | Turns each Wasm instruction into machine code, using the two above |
//!
//! This crate is internal to Stoker, and makes no promise of stability.

#![forbid(unsafe_code)]

mod codegen;
mod registers;
mod value;

use stoker_abi::{CompiledFunction, Job};
use stoker_module::Result;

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

/// The baseline compiler. It keeps its buffers from one function to the next, and nothing else.
#[derive(Default)]
pub struct Compiler {
    buffers: codegen::Buffers,
}

impl Compiler {
    /// Validates and compiles a function.
    pub fn compile(&mut self, job: Job<'_>) -> Result<&CompiledFunction> {
        codegen::compile(job, &mut self.buffers)
    }
}
