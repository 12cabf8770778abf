//! What a WebAssembly module says. How generated code holds it is the business of `stoker-abi`.
//!
//! A [`Module`] is made of what `types` defines. `parse` fills it in, `code` reads its function bodies, and `debug` its names and lines.
//!
//! This crate is internal to Stoker, and makes no promise of stability.

#![forbid(unsafe_code)]

mod code;
mod constant;
mod debug;
mod elements;
mod error;
pub mod hints;
mod leb;
mod module;
mod parse;
mod types;

pub use code::{
    Block, BlockKind, Cast, ControlStack, Decoder, MAX_CAUGHT, MAX_OPERANDS, Opcode, Scratch, Sink, Test, TypeTest,
    flow, instr, probe,
};
pub use code::{GoFrameKind, GoResumeSite, GoStackFrame};
pub use constant::{ConstExpr, ConstOp, Contents};
pub use debug::{Embedding, Producer, Relay, demangled, dwarf, dwarf_sections, go, side};
pub use error::{Error, FEATURES, Result, WASI_0_3};
pub use module::{Bytes, COUNTER_MODULE, Data, DataPlace, Entity, Export, Import, Imported, Module, Segment};
pub use parse::MAX_MODULE_SIZE;
pub use types::{
    Definition, ExternType, Field, FuncType, GlobalType, HeapType, Kind, Limits, PAGE_SIZE, RefType, Repr, Storage,
    TableType, ValType,
};
