//! WebAssembly's types: those of values and entities, and those that a module defines. Nothing here reads a module.

mod definition;
mod value;

pub use self::definition::{Definition, Field, Kind, Storage};
pub use self::value::{
    Access, ExternType, FuncType, GlobalType, HeapType, Limits, PAGE_SIZE, RefType, Repr, Sign, TableType, ValType,
};
