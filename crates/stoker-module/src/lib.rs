//! Stoker's view of a WebAssembly module, and the layouts that its compilers and runtime share.
