//! Where the program's things and the runtime's go in the module that joins them.
//!
//! The runtime's types, globals and memory follow the program's, which so keep their indices. Functions cannot, because
//! imports come first:
//!
//! | The program's imports | The runtime's | The program's functions | The runtime's | Wrappers |

use std::collections::BTreeMap;
use std::convert::Infallible;

use stoker_module::Module;
use wasm_encoder as we;
use wasm_encoder::reencode::{self, Reencode};

pub(super) type Result<T> = std::result::Result<T, reencode::Error>;

#[derive(Clone, Copy)]
pub(super) enum CounterSlots {
    /// The index of the first.
    Globals(u32),
    Memory(u32),
}

/// Where things are in the new module.
pub(super) struct Indices {
    pub slots: CounterSlots,
    pub site: u32,
    pub count_arm: u32,
    pub record_target: u32,
    pub imported: u32,
    pub added_imports: u32,
    /// The imports that have wrappers, which take their place wherever they are referred to.
    pub wrappers: BTreeMap<u32, u32>,
}

impl Indices {
    /// What stands for one of the program's functions.
    pub fn function(&self, function: u32) -> u32 {
        self.wrappers.get(&function).copied().unwrap_or_else(|| self.moved(function))
    }

    fn moved(&self, function: u32) -> u32 {
        if function < self.imported { function } else { function.saturating_add(self.added_imports) }
    }

    /// The prologue of a function that may be called indirectly.
    pub fn record_target(&self, code: &mut we::InstructionSink<'_>, function: u32) {
        code.global_get(self.site)
            .if_(we::BlockType::Empty)
            .i32_const(function.cast_signed())
            .call(self.record_target)
            .end();
    }
}

impl Reencode for &Indices {
    type Error = Infallible;

    fn function_index(&mut self, function: u32) -> Result<u32> {
        Ok(self.function(function))
    }
}

/// The same for names, which stay with an import that is wrapped.
pub(super) struct Renamer<'a>(pub &'a Indices);

impl Reencode for Renamer<'_> {
    type Error = Infallible;

    fn function_index(&mut self, function: u32) -> Result<u32> {
        Ok(self.0.moved(function))
    }
}

/// Where the runtime's own things go.
pub(super) struct Relocator<'a> {
    pub module: &'a Module,
    pub imports: u32,
    /// The program's memory that stands for the runtime's first, if that has one for WASI.
    pub wasi_memory: Option<u32>,
}

impl Reencode for Relocator<'_> {
    type Error = Infallible;

    fn function_index(&mut self, function: u32) -> Result<u32> {
        Ok(function
            + if function < self.imports { self.module.imported.functions } else { self.module.functions.len() as u32 })
    }

    fn type_index(&mut self, ty: u32) -> Result<u32> {
        Ok(ty + self.module.types.len() as u32)
    }

    fn global_index(&mut self, global: u32) -> Result<u32> {
        Ok(global + self.module.globals.len() as u32)
    }

    fn memory_index(&mut self, memory: u32) -> Result<u32> {
        let of_program = self.module.memories.len() as u32;
        Ok(self.wasi_memory.map_or(of_program, |wasi| if memory == 0 { wasi } else { of_program.max(1) }))
    }
}
