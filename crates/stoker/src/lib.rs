//! A WebAssembly runtime that starts at once, tiers up, and counts exactly what ran.
