//! A body's instructions as they are encoded, for holding a line table against them.

use wasmparser::{BinaryReader, FunctionBody, Operator};

use crate::Module;

impl Module {
    /// Each instruction of a defined function and its offset, as far as the body can be read. Nothing is validated.
    pub(super) fn operators(&self, function: u32) -> impl Iterator<Item = (Operator<'_>, u32)> {
        let body = FunctionBody::new(BinaryReader::new(self.body_bytes(function), self.body(function).start.into()));
        let operators = body.get_operators_reader().into_iter().flat_map(|reader| reader.into_iter_with_offsets());
        operators.map_while(Result::ok).map(|(operator, offset)| (operator, offset as u32))
    }

    /// The offset of every instruction of a defined function, in order, whether or not it counts or can be reached.
    pub fn instruction_offsets(&self, function: u32) -> Vec<u32> {
        self.operators(function).map(|(_, offset)| offset).collect()
    }
}
