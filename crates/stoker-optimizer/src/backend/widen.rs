//! Makes the values that serve as addresses 64 bits wide from birth.
//!
//! An index must be zero-extended before it is added to a memory's base. Every x86-64 instruction that writes
//! 32 bits has already done so, but Cranelift knows it only of arithmetic. For a pointer that was loaded,
//! or carried round a loop, it spends a move, and then a second register for as long as both forms live.
//! Here the wide form becomes the only one, and the narrow form is its low half, which costs nothing.
//!
//! The optimiser would not see through this, so it comes afterwards.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Block, BlockArg, Function, Inst, InstBuilder, InstructionData, Opcode, Value, ValueDef};
use cranelift_codegen::packed_option::PackedOption;

struct Widener<'a> {
    cursor: FuncCursor<'a>,
    cfg: &'a ControlFlowGraph,
    /// The extensions that have yet to be looked at, each with its operand.
    pending: Vec<(Inst, Value)>,
    /// The wide form of each value that has one.
    wide: SecondaryMap<Value, PackedOption<Value>>,
}

pub fn widen_indices(function: &mut Function, cfg: &ControlFlowGraph) {
    let (dfg, layout) = (&function.dfg, &function.layout);
    let extension = |inst| match dfg.insts[inst] {
        InstructionData::Unary { opcode: Opcode::Uextend, arg } => {
            (dfg.value_type(arg) == I32 && dfg.ctrl_typevar(inst) == I64).then_some((inst, arg))
        }
        _ => None,
    };
    let pending = layout.blocks().flat_map(|block| layout.block_insts(block)).filter_map(extension).collect();
    let mut widener = Widener { cursor: FuncCursor::new(function), cfg, pending, wide: SecondaryMap::new() };
    while let Some((extension, narrow)) = widener.pending.pop() {
        let dfg = &mut widener.cursor.func.dfg;
        if let Some(InstructionData::UnaryImm { imm, .. }) = dfg.value_def(narrow).inst().map(|inst| dfg.insts[inst]) {
            widener.cursor.func.replace(extension).iconst(I64, imm);
        } else if let Some(wide) = widener.wide[narrow].expand().or_else(|| widener.widen(narrow)) {
            widener.wide[narrow] = wide.into();
            let function = &mut *widener.cursor.func;
            let extended = function.dfg.first_result(extension);
            function.dfg.clear_results(extension);
            function.dfg.change_to_alias(extended, wide);
            function.layout.remove_inst(extension);
        }
    }
    function.dfg.resolve_all_aliases();
}

impl Widener<'_> {
    /// Redefines a value as the low half of a new one, if that is worth while.
    fn widen(&mut self, narrow: Value) -> Option<Value> {
        let wide = match self.cursor.func.dfg.value_def(narrow) {
            ValueDef::Result(inst, _) => self.widen_result(inst, narrow)?,
            ValueDef::Param(block, _) if self.follows_call(block) => return None,
            ValueDef::Param(block, index) => self.widen_param(block, index, narrow),
            ValueDef::Union(..) => return None,
        };
        self.cursor.ins().with_result(narrow).ireduce(I32, wide);
        Some(wide)
    }

    /// Whether a block's parameters are the results of a protected call.
    fn follows_call(&self, block: Block) -> bool {
        self.cfg.pred_iter(block).next().is_some_and(|edge| self.cursor.func.dfg.insts[edge.inst].opcode().is_call())
    }

    /// Detaches the narrow value, and leaves the cursor just after the wide one.
    fn widen_result(&mut self, inst: Inst, narrow: Value) -> Option<Value> {
        let dfg = &mut self.cursor.func.dfg;
        let wide = match &mut dfg.insts[inst] {
            InstructionData::Load { opcode: opcode @ Opcode::Load, .. } => {
                *opcode = Opcode::Uload32;
                Some(dfg.replace_result(narrow, I64))
            }
            InstructionData::Load { opcode: Opcode::Uload8 | Opcode::Uload16, .. } => {
                Some(dfg.replace_result(narrow, I64))
            }
            InstructionData::Call { .. } | InstructionData::CallIndirect { .. } => None,
            _ => return None,
        };
        self.cursor.goto_after_inst(inst);
        Some(wide.unwrap_or_else(|| {
            let result = self.cursor.func.dfg.replace_result(narrow, I32);
            self.cursor.ins().uextend(I64, result)
        }))
    }

    /// The same for a parameter. The arguments for it are extended in its place, which is nearly always free.
    fn widen_param(&mut self, block: Block, index: usize, narrow: Value) -> Value {
        if self.cursor.func.layout.entry_block() == Some(block) {
            let argument = self.cursor.func.dfg.replace_block_param(narrow, I32);
            self.cursor.goto_first_inst(block);
            return self.cursor.ins().uextend(I64, argument);
        }
        for predecessor in self.cfg.pred_iter(block) {
            self.extend_arguments(predecessor.inst, block, index);
        }
        self.cursor.goto_first_inst(block);
        self.cursor.func.dfg.replace_block_param(narrow, I64)
    }

    fn extend_arguments(&mut self, branch: Inst, to: Block, index: usize) {
        self.cursor.goto_inst(branch);
        for edge in 0.. {
            let dfg = &self.cursor.func.dfg;
            let edges = dfg.insts[branch].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
            let Some(mut call) = edges.get(edge).copied() else { break };
            let argument = call.args(&dfg.value_lists).nth(index).filter(|_| call.block(&dfg.value_lists) == to);
            if let Some(BlockArg::Value(narrow)) = argument {
                let wide = self.cursor.ins().uextend(I64, narrow);
                let dfg = &mut self.cursor.func.dfg;
                self.pending.push((dfg.value_def(wide).unwrap_inst(), narrow));
                let mut places = 0..;
                call.update_args(
                    &mut dfg.value_lists,
                    |old| if places.next() == Some(index) { wide.into() } else { old },
                );
            }
        }
    }
}
