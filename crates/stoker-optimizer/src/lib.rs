//! Stoker's translation of WebAssembly to Cranelift IR.
