//! Counts the instructions that the optimiser has left.

use std::collections::BTreeMap;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, Function, Inst, InstBuilder, MemFlagsData};
use stoker_abi::{Inlined, Job};

use crate::Advisor;

/// Offers the advisor each straight run of instructions, and counts the executions of those that it gives a slot.
///
/// A run ends with its block or with a call, so what follows a call that never returns is not counted.
pub fn count_instructions(function: &mut Function, job: Job<'_>, inlined: &[Inlined], advisor: &mut dyn Advisor) {
    let blocks: Vec<Block> = function.layout.blocks().collect();
    let mut position = job.module.body(job.function).start;
    for block in blocks {
        let insts: Vec<Inst> = function.layout.block_insts(block).collect();
        let runs: Vec<_> = insts.split_inclusive(|&inst| function.dfg.insts[inst].opcode().is_call()).collect();
        for run in runs {
            let mut opcodes = BTreeMap::new();
            for &inst in run {
                *opcodes.entry(function.dfg.insts[inst].opcode().to_string()).or_insert(0) += 1;
            }
            let located = run.iter().map(|&inst| function.srcloc(inst)).find(|loc| !loc.is_default());
            position = located.map_or(position, |loc| loc.bits());
            let offset = Inlined::expand(inlined, position).next().expect("a position has a frame");
            if let Some(slot) = advisor.count_ir(offset, &Vec::from_iter(opcodes)) {
                count_before(function, run[0], job.layout.slot(slot));
            }
        }
    }
}

/// Adds one, before an instruction, to the counter at an offset from the context.
fn count_before(function: &mut Function, inst: Inst, counter: i32) {
    let context = function.dfg.block_params(function.layout.entry_block().expect("it has an instruction"))[0];
    let (flags, mut cursor) = (MemFlagsData::trusted(), FuncCursor::new(function).at_inst(inst));
    let before = cursor.ins().load(I64, flags, context, counter);
    let after = cursor.ins().iadd_imm_u(before, 1);
    cursor.ins().store(flags, after, context, counter);
}
