//! Keeps the context pointer from living across calls.
//!
//! Left as one value, it is live everywhere, and every call both wants it in one register and destroys that
//! register. The allocator splits it to pieces, and reloads it on the edges between them, each of which then
//! needs a block and a jump. Here it is kept in a stack slot, and loaded when it is next used after a call.
//! That takes no callee-saved register, and leaves the allocator only short ranges.
//!
//! The optimiser must see one value to know that two addresses are equal, so this comes afterwards.

use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    Block, Function, Inst, InstBuilder, InstructionData, Opcode, StackSlot, StackSlotData, StackSlotKind, Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::loop_analysis::{Loop, LoopAnalysis};

use super::arguments;

struct Reloader<'a> {
    cursor: FuncCursor<'a>,
    /// The function's first parameter.
    original: Value,
    /// The copy that is at hand, if no call has come since it was made.
    current: Option<Value>,
    slot: Option<StackSlot>,
    /// The sums of the context and an index. Each is made again beside its user, which will absorb it.
    sums: SecondaryMap<Value, Option<Sum>>,
}

#[derive(Clone, Copy)]
struct Sum {
    index: Value,
    /// The copy of the context that it was last made from, in what block, and the result. An update of
    /// memory becomes one instruction only if its load and its store have the same value for an address.
    latest: Option<(Value, Block, Value)>,
}

pub fn reload_context(Context { func, cfg, domtree, loop_analysis: loops, .. }: &mut Context) {
    let Some(entry) = func.layout.entry_block() else { return };
    let mut blocks = func.layout.blocks();
    if !blocks.any(|block| func.layout.block_insts(block).any(|inst| destroys_registers(func, inst))) {
        return;
    }
    let calling = loops_with_calls(func, loops);
    let original = func.dfg.block_params(entry)[0];
    let cursor = FuncCursor::new(func);
    let mut reloader = Reloader { cursor, original, current: Some(original), slot: None, sums: SecondaryMap::new() };

    // A copy may be used wherever its definition dominates. All else here is only a matter of cost.
    let mut at_end: SecondaryMap<Block, Option<Value>> = SecondaryMap::new();
    for &block in domtree.cfg_rpo() {
        if let Some(parent) = domtree.idom(block) {
            reloader.current = at_end[parent];
            if loops.is_loop_header(block).is_some_and(|headed| !calling.contains(headed)) {
                reloader.cursor.goto_last_inst(parent);
                reloader.context();
            } else if cfg.pred_iter(block).any(|edge| at_end[edge.block] != at_end[parent]) {
                reloader.current = None;
            }
        }
        reloader.rewrite(block);
        at_end[block] = reloader.current;
    }

    if let Some(slot) = reloader.slot {
        reloader.cursor.goto_first_inst(entry);
        reloader.cursor.ins().stack_store(I64, original, slot, 0);
    }
}

fn destroys_registers(function: &Function, inst: Inst) -> bool {
    let dfg = &function.dfg;
    let opcode = dfg.insts[inst].opcode();
    matches!(opcode, Opcode::Call | Opcode::CallIndirect | Opcode::TryCall | Opcode::TryCallIndirect)
        && dfg
            .call_signature(inst)
            .is_some_and(|signature| dfg.signatures[signature].call_conv != CallConv::PreserveAll)
}

fn loops_with_calls(function: &Function, loops: &LoopAnalysis) -> EntitySet<Loop> {
    let mut calling = EntitySet::new();
    for block in function.layout.blocks() {
        if function.layout.block_insts(block).any(|inst| destroys_registers(function, inst)) {
            mark_loops_around(block, loops, &mut calling);
        }
    }
    calling
}

fn mark_loops_around(block: Block, loops: &LoopAnalysis, marked: &mut EntitySet<Loop>) {
    let mut around = loops.innermost_loop(block);
    while let Some(newly) = around.filter(|&each| marked.insert(each)) {
        around = loops.loop_parent(newly);
    }
}

impl Reloader<'_> {
    fn rewrite(&mut self, block: Block) {
        self.cursor.goto_top(block);
        while let Some(inst) = self.cursor.next_inst() {
            if let InstructionData::Binary { opcode: Opcode::Iadd, args: [a, b] } = self.cursor.func.dfg.insts[inst]
                && (a == self.original || b == self.original)
            {
                let index = if a == self.original { b } else { a };
                self.sums[self.cursor.func.dfg.first_result(inst)] = Some(Sum { index, latest: None });
                self.cursor.remove_inst_and_step_back();
                continue;
            }
            for place in 0..self.cursor.func.dfg.inst_args(inst).len() {
                let operand = self.cursor.func.dfg.inst_args(inst)[place];
                if let Some(new) = self.replacement(operand, block) {
                    self.cursor.func.dfg.inst_args_mut(inst)[place] = new;
                }
            }
            if destroys_registers(self.cursor.func, inst) {
                arguments::isolate(&mut self.cursor, inst);
                self.current = None;
            }
        }
    }

    fn replacement(&mut self, operand: Value, block: Block) -> Option<Value> {
        if operand == self.original {
            return Some(self.context());
        }
        let Sum { index, latest } = *self.sums.get(operand)?.as_ref()?;
        let context = self.context();
        let sum = match latest {
            Some((from, place, sum)) if (from, place) == (context, block) => sum,
            _ => self.cursor.ins().iadd(context, index),
        };
        self.sums[operand] = Some(Sum { index, latest: Some((context, block, sum)) });
        Some(sum)
    }

    fn context(&mut self) -> Value {
        *self.current.get_or_insert_with(|| {
            let data = StackSlotData::new(StackSlotKind::ExplicitSlot, I64.bytes(), 3);
            let slot = *self.slot.get_or_insert_with(|| self.cursor.func.create_sized_stack_slot(data));
            self.cursor.ins().stack_load(I64, I64, slot, 0)
        })
    }
}
