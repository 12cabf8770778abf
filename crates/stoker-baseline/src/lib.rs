//! Stoker's single-pass compiler from WebAssembly to x86-64.
//!
//! It validates and compiles a function in one reading, and builds no intermediate form. `front` keeps track of
//! operands, registers and blocks, and `x64` turns each Wasm instruction into machine code.
//!
//! This crate is internal to Stoker, and makes no promise of stability.

#![forbid(unsafe_code)]

mod front;
mod x64;

use stoker_abi::{CompiledFunction, Job};
use stoker_module::Result;

pub use self::x64::is_supported;

/// The baseline compiler. It keeps its buffers from one function to the next, and nothing else.
#[derive(Default)]
pub struct Compiler {
    buffers: x64::Buffers,
}

impl Compiler {
    /// Validates and compiles a function.
    pub fn compile(&mut self, job: Job<'_>) -> Result<&CompiledFunction> {
        x64::compile(job, &mut self.buffers)
    }
}
