//! Stoker's single-pass compiler from WebAssembly to x86-64 and AArch64.
//!
//! It validates and compiles a function in one reading, and builds no intermediate form. `front` keeps track of operands,
//! registers and blocks. `codegen` says what each Wasm instruction does, in terms of the macro-assembler that `masm`
//! describes. Each processor's folder implements that, and alone names registers and machine instructions.
//!
//! Every target can be compiled for on any machine. A program that uses only [`Compiler`] is linked with only its own.
//!
//! This crate is internal to Stoker, and makes no promise of stability.

#![forbid(unsafe_code)]

pub mod aarch64;
mod codegen;
mod front;
mod masm;
pub mod x64;

#[cfg(target_arch = "aarch64")]
pub use self::aarch64::{Compiler, is_supported};
#[cfg(not(target_arch = "aarch64"))]
pub use self::x64::{Compiler, is_supported};
