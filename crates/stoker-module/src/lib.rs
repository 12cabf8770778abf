//! Stoker's view of a WebAssembly module, and the layouts that its compilers and runtime share.
//!
//! This crate is internal to Stoker, and makes no promise of stability.

#![forbid(unsafe_code)]

pub mod abi;
mod cast;
mod compiled;
mod constant;
mod decode;
mod definition;
pub mod dwarf;
mod elements;
mod error;
pub mod flow;
mod frames;
pub mod hints;
mod image;
mod inlined;
pub mod instr;
pub mod layout;
mod module;
mod names;
mod opcode;
mod opcodes;
mod parse;
pub mod probe;
mod stored;
mod type_section;
mod types;

pub use cast::{Cast, Test, TypeTest};
pub use compiled::{
    Builtin, CompiledFunction, Job, OPTIMIZED_ALIGNMENT, Relocation, Routine, Settings, Site, Target, Trap,
    back_edge_weight,
};
pub use constant::{ConstExpr, ConstOp, Contents};
pub use decode::{Decoder, MAX_OPERANDS, Scratch, Sink};
pub use definition::{Definition, Field, Kind, Storage};
pub use error::{Error, Result};
pub use frames::{ANY_TAG, FrameTables, List, Safepoint};
pub use image::FrameImage;
pub use inlined::Inlined;
pub use module::{Bytes, COUNTER_MODULE, Entity, Export, Import, Imported, Module, Segment};
pub use names::demangled;
pub use opcode::Opcode;
pub use parse::MAX_MODULE_SIZE;
pub use stoker_profile::Countdown;
pub use types::{ExternType, FuncType, GlobalType, HeapType, Limits, PAGE_SIZE, RefType, Repr, TableType, ValType};
