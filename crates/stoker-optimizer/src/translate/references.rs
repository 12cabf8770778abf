//! Stack maps.
//!
//! A reference that is live across a safepoint gets a stack slot, where the collector can update it. It is stored there
//! when it is made, and loaded again for each use. Cranelift then removes the loads that have no call before them, so this
//! must come before its optimiser, which would also lose track of which values are references.
//!
//! Values share a slot if one is dead before, in the order of the blocks, the next is first live.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{
    Block, Function, Inst, InstBuilder, StackSlot, StackSlotData, StackSlotKind, UserStackMapEntry, Value, ValueDef,
};
use stoker_module::ValType;

use super::context::Region;
use super::{POINTER, Translator};

/// Which of a function's values are references, and which of its calls may move objects.
#[derive(Default)]
pub struct References {
    values: EntitySet<Value>,
    /// Whether any may be to an object. If none is, the function needs no maps.
    has_objects: bool,
    safepoints: EntitySet<Inst>,
    /// The latest object to be made, and the block that made it, unless a safepoint has followed.
    fresh: Option<(Value, Option<Block>)>,
}

impl References {
    /// Notes a value that may be an object.
    pub fn add(&mut self, value: Value) {
        self.values.insert(value);
        self.has_objects = true;
    }

    /// The same, if its type says that it may.
    pub fn add_typed(&mut self, ty: ValType, value: Value) {
        if ty.is_traced() {
            self.add(value);
        }
    }

    /// Notes a value that is one of several references.
    pub fn add_choice(&mut self, value: Value) {
        self.values.insert(value);
    }

    pub fn contains(&self, value: Value) -> bool {
        self.values.contains(value)
    }

    pub fn add_safepoint(&mut self, call: Inst) {
        self.safepoints.insert(call);
        self.fresh = None;
    }

    pub fn set_fresh(&mut self, object: Value, block: Option<Block>) {
        self.fresh = Some((object, block));
    }

    /// Whether the block in hand has made an object, with no safepoint since. A store to that needs no barrier.
    pub fn is_fresh(&self, object: Value, block: Option<Block>) -> bool {
        self.fresh == Some((object, block))
    }
}

/// Finds where values are live, one at a time, by walking back from their uses.
struct Liveness {
    cfg: ControlFlowGraph,
    /// Each instruction's place in the function, from one.
    places: SecondaryMap<Inst, u32>,
    safepoints: SecondaryMap<Block, Vec<Inst>>,
    /// The place in each block that the value in hand is live up to, or zero.
    live_until: SecondaryMap<Block, u32>,
}

/// Where one value is live.
struct Life {
    value: Value,
    uses: Vec<Inst>,
    /// The safepoints that it is live across.
    crossed: Vec<Inst>,
    /// It is live at no place outside these.
    first: u32,
    last: u32,
}

impl Liveness {
    fn life(&mut self, function: &Function, value: Value, uses: Vec<Inst>) -> Life {
        let block_of = |inst| function.layout.inst_block(inst).expect("it is in the function");
        let (defining_block, born) = match function.dfg.value_def(value) {
            ValueDef::Param(block, _) => (block, 0),
            result => (block_of(result.unwrap_inst()), self.places[result.unwrap_inst()]),
        };
        let mut pending: Vec<_> = uses.iter().map(|&inst| (block_of(inst), self.places[inst])).collect();
        let mut blocks = Vec::new();
        while let Some((block, place)) = pending.pop() {
            if self.live_until[block] == 0 {
                blocks.push(block);
                if block != defining_block {
                    pending.extend(self.cfg.pred_iter(block).map(|edge| (edge.block, u32::MAX)));
                }
            }
            self.live_until[block] = self.live_until[block].max(place);
        }

        let mut life = Life { value, uses, crossed: Vec::new(), first: u32::MAX, last: 0 };
        for block in blocks {
            let (from, until) =
                (if block == defining_block { born } else { 0 }, std::mem::take(&mut self.live_until[block]));
            let (all, place) = (&self.safepoints[block], |inst: &Inst| self.places[*inst]);
            let later = &all[all.partition_point(|inst| place(inst) <= from)..];
            life.crossed.extend(later.iter().take_while(|inst| place(inst) < until));
            let ends = [function.layout.first_inst(block), function.layout.last_inst(block)];
            let [start, end] = ends.map(|inst| place(&inst.expect("a block is not empty")));
            (life.first, life.last) = (life.first.min(start.max(from)), life.last.max(end.min(until)));
        }
        life
    }
}

impl Translator<'_> {
    /// Notes that the last instruction was a call in which objects may move.
    pub fn mark_safepoint(&mut self) {
        let block = self.cursor.current_block().expect("a block is open");
        self.references.add_safepoint(self.cursor.func.layout.last_inst(block).expect("the call is there"));
    }

    pub fn store_in_slot(&mut self, value: Value, slot: StackSlot, offset: i32) {
        let (flags, address) = (self.flags(Region::Image), self.ins().stack_addr(POINTER, slot, offset));
        self.ins().store(flags, value, address, 0);
    }

    pub fn load_from_slot(&mut self, slot: StackSlot, offset: i32) -> Value {
        let (flags, address) = (self.flags(Region::Image), self.ins().stack_addr(POINTER, slot, offset));
        self.ins().load(POINTER, flags, address, 0)
    }

    /// Gives the finished function its stack maps.
    pub fn map_references(&mut self) {
        if !self.references.has_objects || self.references.safepoints.is_empty() {
            return;
        }
        let function = &*self.cursor.func;
        let (cfg, mut place) = (ControlFlowGraph::with_function(function), 0);
        let mut liveness = Liveness {
            cfg,
            places: SecondaryMap::new(),
            safepoints: SecondaryMap::new(),
            live_until: SecondaryMap::new(),
        };
        let mut uses: BTreeMap<Value, Vec<Inst>> = BTreeMap::new();
        for block in function.layout.blocks() {
            for inst in function.layout.block_insts(block) {
                place += 1;
                liveness.places[inst] = place;
                if self.references.safepoints.contains(inst) {
                    liveness.safepoints[block].push(inst);
                }
                for value in function.dfg.inst_values(inst).filter(|&value| self.references.contains(value)) {
                    uses.entry(value).or_default().push(inst);
                }
            }
        }
        let lives = uses.into_iter().map(|(value, uses)| liveness.life(function, value, uses));
        let mut lives: Vec<Life> = lives.filter(|life| !life.crossed.is_empty()).collect();
        lives.sort_by_key(|life| life.first);

        let mut busy_until = BinaryHeap::new();
        for life in lives {
            let is_free = busy_until.peek().is_some_and(|&Reverse((last, _))| last < life.first);
            let data = StackSlotData::new(StackSlotKind::ExplicitSlot, POINTER.bytes(), 3);
            let reused = is_free.then(|| busy_until.pop()).flatten().map(|Reverse((_, slot))| slot);
            let slot = reused.unwrap_or_else(|| self.cursor.func.create_sized_stack_slot(data));
            busy_until.push(Reverse((life.last, slot)));
            self.keep_in_slot(life, slot);
        }
    }

    fn keep_in_slot(&mut self, Life { value, mut uses, crossed, .. }: Life, slot: StackSlot) {
        let function = &mut *self.cursor.func;
        for call in crossed {
            function.dfg.append_user_stack_map_entry(call, UserStackMapEntry { ty: POINTER, slot, offset: 0 });
        }
        uses.dedup();
        for user in uses {
            self.cursor.goto_inst(user);
            self.cursor.use_srcloc(user);
            let loaded = self.load_from_slot(slot, 0);
            self.cursor.func.dfg.map_inst_values(user, |operand| if operand == value { loaded } else { operand });
        }
        match self.cursor.func.dfg.value_def(value) {
            ValueDef::Param(block, _) => self.cursor.goto_first_inst(block),
            result => self.cursor.goto_after_inst(result.unwrap_inst()),
        }
        self.store_in_slot(value, slot, 0);
    }
}
