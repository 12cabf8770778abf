//! Makes the positions of loads exact.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Function, InstBuilder, InstructionData, Opcode};

/// Keeps each load that may trap a machine instruction of its own.
///
/// A load that is folded into its user takes the user's position. Cranelift folds none across a sequence
/// point, for which it emits no code.
pub fn separate_loads(function: &mut Function) {
    let mut cursor = FuncCursor::new(function);
    while cursor.next_block().is_some() {
        while let Some(inst) = cursor.next_inst() {
            if let InstructionData::Load { opcode: Opcode::Load, flags, .. } = cursor.func.dfg.insts[inst]
                && !cursor.func.dfg.mem_flags[flags].notrap()
            {
                cursor.next_inst();
                cursor.ins().sequence_point();
                cursor.prev_inst();
            }
        }
    }
}
