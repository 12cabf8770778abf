//! What the compiler knows as it goes: where each operand is, what each register holds, and which blocks are open.
//!
//! Nothing here emits code.

pub mod blocks;
pub mod isa;
pub mod lookahead;
pub mod reg_set;
pub mod registers;
pub mod residents;
pub mod stack_map;
pub mod value;
