//! What the compiler knows as it goes: where each operand is, what each register holds, and which blocks are open.
//!
//! Nothing here emits code. It still takes its registers from x86-64, which is the only target.

pub mod blocks;
pub mod lookahead;
pub mod registers;
pub mod residents;
pub mod stack_map;
pub mod value;
