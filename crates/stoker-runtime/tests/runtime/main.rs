//! Tests of the runtime alone, with code that they compile and install themselves.

mod code_map;
mod linking;
mod misuse;
mod support;
mod wrong_map;
