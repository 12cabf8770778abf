//! Function bodies: the opcode table, the decoder, control structure and the flow graph.

mod cast;
mod control;
mod decode;
pub mod flow;
mod goroutines;
pub mod instr;
mod locals;
mod opcode;
mod opcodes;
pub mod probe;

pub use self::cast::{Cast, Test, TypeTest};
pub use self::control::{Block, BlockKind, ControlStack};
pub use self::decode::{Decoder, MAX_CAUGHT, MAX_OPERANDS, Scratch, Sink};
pub use self::goroutines::{GoFrameKind, GoResumeSite, GoStackFrame};
pub use self::opcode::Opcode;
