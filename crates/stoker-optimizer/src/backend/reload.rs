//! Keeps the **roots** of addresses from living across calls: the context pointer, and the base of a first memory that is
//! not at the context.
//!
//! Left as one value, the context is live everywhere, and every call both wants it in one register and destroys that
//! register. The allocator splits it to pieces, and reloads it on the edges between them, each of which then
//! needs a block and a jump. Here it is kept in a stack slot, and loaded when it is next used after a call.
//! That takes no callee-saved register, and leaves the allocator only short ranges.
//!
//! The base is loaded on entry, and is then treated alike. It has a slot of its own, so that code which needs it and not the
//! context costs what it would with the memory at the context. Left to the allocator, it would cost twice as much.
//!
//! The optimiser must see one value to know that two addresses are equal, so this comes afterwards.

use std::collections::BTreeMap;

use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    Block, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, StackSlot, StackSlotData, StackSlotKind,
    Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::loop_analysis::{Loop, LoopAnalysis};

use super::arguments;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Root {
    Context,
    Base,
}

/// Something for each [`Root`].
type ByRoot<T> = [Option<T>; 2];

struct Reloader<'a> {
    cursor: FuncCursor<'a>,
    /// The function's first parameter.
    original: Value,
    /// Where the context holds the base.
    base_offset: Option<i32>,
    /// The results of the optimiser's own loads of the base, which are removed.
    bases: EntitySet<Value>,
    /// The copies of the base that have been made in case they are needed, and have not been so far.
    unused: BTreeMap<Value, Inst>,
    /// The copy that is at hand, if no call has come since it was made.
    current: ByRoot<Value>,
    slots: ByRoot<StackSlot>,
    /// The sums of a root and an index. Each is made again beside its user, which will absorb it.
    sums: SecondaryMap<Value, Option<Sum>>,
}

#[derive(Clone, Copy)]
struct Sum {
    root: Root,
    index: Value,
    /// The copy of the root that it was last made from, in what block, and the result. An update of
    /// memory becomes one instruction only if its load and its store have the same value for an address.
    latest: Option<(Value, Block, Value)>,
}

pub fn reload_roots(Context { func, cfg, domtree, loop_analysis: loops, .. }: &mut Context, base_offset: Option<i32>) {
    let Some(entry) = func.layout.entry_block() else { return };
    let mut blocks = func.layout.blocks();
    let has_calls = blocks.any(|block| func.layout.block_insts(block).any(|inst| destroys_registers(func, inst)));
    if !has_calls && base_offset.is_none() {
        return;
    }
    let calling = loops_with_calls(func, loops);
    let original = func.dfg.block_params(entry)[0];
    let mut reloader = Reloader {
        cursor: FuncCursor::new(func).at_first_inst(entry),
        original,
        base_offset,
        bases: EntitySet::new(),
        unused: BTreeMap::new(),
        current: [Some(original), None],
        slots: [None; 2],
        sums: SecondaryMap::new(),
    };
    let first = reloader.cursor.current_inst();
    let first_base = reloader.prepare_base();

    // A copy may be used wherever its definition dominates. All else here is only a matter of cost.
    let mut at_end: SecondaryMap<Block, ByRoot<Value>> = SecondaryMap::new();
    reloader.rewrite(entry, first);
    at_end[entry] = reloader.current;
    for &block in domtree.cfg_rpo().skip(1) {
        let parent = domtree.idom(block).expect("only the entry has no dominator");
        reloader.current = at_end[parent];
        if loops.is_loop_header(block).is_some_and(|headed| !calling.contains(headed)) {
            reloader.cursor.goto_last_inst(parent);
            reloader.copy(Root::Context);
            reloader.prepare_base();
        } else {
            for (root, current) in reloader.current.iter_mut().enumerate() {
                let differs = cfg.pred_iter(block).any(|edge| at_end[edge.block][root] != at_end[parent][root]);
                current.take_if(|_| differs && has_calls);
            }
        }
        reloader.rewrite(block, reloader.cursor.func.layout.first_inst(block));
        at_end[block] = reloader.current;
    }
    reloader.fill_slots(entry, first_base);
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
    /// Rewrites a block from its instruction `next`.
    fn rewrite(&mut self, block: Block, mut next: Option<Inst>) {
        while let Some(inst) = next {
            next = self.cursor.func.layout.next_inst(inst);
            self.cursor.goto_inst(inst);
            if self.absorb(inst) {
                self.cursor.func.layout.remove_inst(inst);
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
                self.current = [None; 2];
            }
        }
    }

    /// Says whether an instruction makes the base or a sum, and if so notes how to make that again.
    fn absorb(&mut self, inst: Inst) -> bool {
        let dfg = &self.cursor.func.dfg;
        match dfg.insts[inst] {
            InstructionData::Binary { opcode: Opcode::Iadd, args: [a, b] } => {
                let sum = |root, index| Some(Sum { root: self.root_of(root)?, index, latest: None });
                let Some(sum) = sum(a, b).or_else(|| sum(b, a)) else { return false };
                self.sums[dfg.first_result(inst)] = Some(sum);
                true
            }
            InstructionData::Load { arg, offset, .. }
                if arg == self.original && Some(offset.into()) == self.base_offset =>
            {
                self.bases.insert(dfg.first_result(inst));
                true
            }
            _ => false,
        }
    }

    fn root_of(&self, value: Value) -> Option<Root> {
        if value == self.original { Some(Root::Context) } else { self.bases.contains(value).then_some(Root::Base) }
    }

    fn replacement(&mut self, operand: Value, block: Block) -> Option<Value> {
        if let Some(root) = self.root_of(operand) {
            return Some(self.copy(root));
        }
        let noted @ Sum { root, index, latest } = *self.sums.get(operand)?.as_ref()?;
        let copy = self.copy(root);
        let sum = match latest {
            Some((from, place, sum)) if (from, place) == (copy, block) => sum,
            _ => self.cursor.ins().iadd(copy, index),
        };
        self.sums[operand] = Some(Sum { latest: Some((copy, block, sum)), ..noted });
        Some(sum)
    }

    /// A copy of a root, for the instruction at the cursor to use.
    fn copy(&mut self, root: Root) -> Value {
        let copy = self.current[root as usize].unwrap_or_else(|| self.load(root));
        if root == Root::Base {
            self.unused.remove(&copy);
        }
        copy
    }

    /// Has the base at hand for what follows, if there is one.
    fn prepare_base(&mut self) -> Option<Value> {
        self.base_offset?;
        if self.current[Root::Base as usize].is_none() {
            let copy = self.load(Root::Base);
            self.unused.insert(copy, self.cursor.func.dfg.value_def(copy).unwrap_inst());
        }
        self.current[Root::Base as usize]
    }

    fn load(&mut self, root: Root) -> Value {
        let copy = match (root, self.current[Root::Context as usize], self.base_offset) {
            (Root::Base, Some(context), Some(offset)) => {
                self.cursor.ins().load(I64, MemFlagsData::trusted(), context, offset)
            }
            _ => {
                let data = StackSlotData::new(StackSlotKind::ExplicitSlot, I64.bytes(), 3);
                let slot =
                    *self.slots[root as usize].get_or_insert_with(|| self.cursor.func.create_sized_stack_slot(data));
                self.cursor.ins().stack_load(I64, I64, slot, 0)
            }
        };
        *self.current[root as usize].insert(copy)
    }

    /// Stores the roots in the slots that have been made, and removes the copies that nothing uses.
    fn fill_slots(mut self, entry: Block, first_base: Option<Value>) {
        if let Some((slot, base)) = self.slots[Root::Base as usize].zip(first_base) {
            self.unused.remove(&base);
            self.cursor.goto_after_inst(self.cursor.func.dfg.value_def(base).unwrap_inst());
            self.cursor.ins().stack_store(I64, base, slot, 0);
        }
        if let Some(slot) = self.slots[Root::Context as usize] {
            self.cursor.goto_first_inst(entry);
            self.cursor.ins().stack_store(I64, self.original, slot, 0);
        }
        self.unused.into_values().for_each(|load| self.cursor.func.layout.remove_inst(load));
    }
}
