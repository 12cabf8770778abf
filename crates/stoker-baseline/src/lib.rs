//! Stoker's single-pass compiler from WebAssembly to x86-64.
