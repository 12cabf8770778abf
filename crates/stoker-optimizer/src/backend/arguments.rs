//! Keeps what a call demands of its arguments from spreading to the code around it.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Inst, InstBuilder, InstructionData, Value};

/// Gives the call at the cursor its own copies of some arguments.
///
/// A constant that is passed to several calls would live across them, so it is made again. And the allocator
/// takes no notice of cold blocks: a value that is passed to a panic would be moved into its argument
/// register, and out again, on the hot path. Adding zero makes a copy that it cannot merge with the value.
pub fn isolate(cursor: &mut FuncCursor<'_>, call: Inst) {
    let cold = cursor.current_block().is_some_and(|block| cursor.func.layout.is_cold(block));
    for place in 0..cursor.func.dfg.inst_args(call).len() {
        let dfg = &cursor.func.dfg;
        let argument = dfg.inst_args(call)[place];
        let ty = dfg.value_type(argument);
        cursor.func.dfg.inst_args_mut(call)[place] = match dfg.value_def(argument).inst().map(|inst| dfg.insts[inst]) {
            Some(InstructionData::UnaryImm { imm, .. }) => cursor.ins().iconst(ty, imm),
            _ if cold && ty.is_int() && !is_made_here(cursor, argument) => cursor.ins().iadd_imm_u(argument, 0),
            _ => argument,
        };
    }
}

fn is_made_here(cursor: &FuncCursor<'_>, value: Value) -> bool {
    let definition = cursor.func.dfg.value_def(value).inst();
    definition.is_some_and(|inst| cursor.func.layout.inst_block(inst) == cursor.current_block())
}
