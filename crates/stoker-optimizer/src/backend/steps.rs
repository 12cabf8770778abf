//! Makes a loop's test read its counter after the step, not before.
//!
//! Cranelift turns `i + 1 != n` into `i != n - 1`. Both values of `i` then live at once, so each turn ends with a move, in
//! a block of its own, and a second jump.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, InstBuilder, InstructionData, Opcode, Value};

pub fn test_after_step(function: &mut Function) {
    let mut cursor = FuncCursor::new(function);
    while let Some(block) = cursor.next_block() {
        let branch = cursor.func.layout.last_inst(block).expect("a block is not empty");
        if let Some((condition, stepped, bound)) = better_test(&cursor.func.dfg, branch) {
            cursor.goto_inst(branch);
            let ty = cursor.func.dfg.value_type(stepped);
            let bound = cursor.ins().iconst(ty, bound & (u64::MAX >> (64 - ty.bits())) as i64);
            cursor.func.dfg.inst_args_mut(branch)[0] = cursor.ins().icmp(condition, stepped, bound);
        }
    }
}

/// If a branch compares a value with a constant, and passes on that value plus another: the same test of the sum.
fn better_test(dfg: &DataFlowGraph, branch: Inst) -> Option<(IntCC, Value, i64)> {
    let definition = |value| Some(dfg.insts[dfg.value_def(value).inst()?]);
    let constant = |value| match definition(value)? {
        InstructionData::UnaryImm { imm, .. } => Some(imm.bits()),
        _ => None,
    };
    let InstructionData::Brif { arg, .. } = dfg.insts[branch] else { return None };
    let InstructionData::IntCompare { cond: cond @ (IntCC::Equal | IntCC::NotEqual), args: [counter, bound], .. } =
        definition(arg)?
    else {
        return None;
    };
    let bound = constant(bound)?;
    dfg.inst_values(branch).find_map(|passed| {
        let step = match definition(passed)? {
            InstructionData::Binary { opcode: Opcode::Iadd, args: [a, b] } if a == counter => constant(b)?,
            InstructionData::Binary { opcode: Opcode::Isub, args: [a, b] } if a == counter => {
                constant(b)?.wrapping_neg()
            }
            _ => return None,
        };
        Some((cond, passed, bound.wrapping_add(step)))
    })
}
