//! WASI preview 1 for Stoker.
