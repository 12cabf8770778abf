//! The state of one Wasm function's translation: its blocks and its variables.

use cranelift_codegen::entity::packed_option::ReservedValue;
use cranelift_codegen::ir::{Block, Function, InstBuilder, StackSlot, StackSlotData, StackSlotKind, Value};

use stoker_module::Repr;

use super::context::Region;
use super::{POINTER, Translator, ir_type};
use crate::graph::{Graph, NodeId, Variable, VariableId};
use crate::ssa::Plan;

pub struct Frame<'a> {
    pub function: u32,
    pub graph: &'a Graph<'a>,
    /// Without one, every variable lives in memory: a reference in `resident`, and any other in the frame image.
    pub plan: Option<&'a Plan>,
    /// Each node's block, once a branch has named it.
    pub blocks: Vec<Option<Block>>,
    /// Room for a frame image, and its size, if one is ever needed.
    image: Option<(StackSlot, u32)>,
    /// A slot for references, and the variable in each of its words. The image would not do, since operands of other
    /// types share its places.
    resident: Option<(StackSlot, Vec<VariableId>)>,
    /// Each variable's value here. That of a dead variable means nothing.
    values: Vec<Value>,
    /// The values that the nodes on the way down the dominator tree have replaced.
    replaced: Vec<(VariableId, Value)>,
    /// How many there were on entering each of those nodes.
    marks: Vec<usize>,
}

impl<'a> Frame<'a> {
    pub fn new(
        ir: &mut Function,
        function: u32,
        graph: &'a Graph<'a>,
        plan: Option<&'a Plan>,
        has_osr_exits: bool,
    ) -> Self {
        let image = (plan.is_none() || (has_osr_exits && !graph.loops.is_empty())).then(|| {
            let at_loops = graph.loops.iter().map(|each| graph.image.size(each.height));
            let of_variables = graph.variables.iter().map(|variable| variable.image_offset.unsigned_abs());
            let size = at_loops.chain(of_variables).fold(graph.image.size(0), u32::max);
            (ir.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, size, 3)), size)
        });
        let resident = (plan.is_none() && graph.has_references()).then(|| {
            let ids: Vec<_> = (0..graph.variables.len()).filter(|&id| graph.variables[id].repr == Repr::Ref).collect();
            let size = POINTER.bytes() * ids.len() as u32;
            (ir.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, size, 3)), ids)
        });
        Self {
            resident,
            function,
            graph,
            plan,
            blocks: vec![None; graph.nodes.len()],
            image,
            values: vec![Value::reserved_value(); graph.variables.len()],
            replaced: Vec::new(),
            marks: Vec::new(),
        }
    }

    /// The slot of the references that live in memory, and how many they are.
    pub fn resident(&self) -> Option<(StackSlot, u32)> {
        self.resident.as_ref().map(|(slot, ids)| (*slot, ids.len() as u32))
    }

    fn residence(&self, variable: VariableId) -> Option<(StackSlot, i32)> {
        let (slot, ids) = self.resident.as_ref()?;
        Some((*slot, ids.binary_search(&variable).ok()? as i32 * POINTER.bytes() as i32))
    }

    /// Moves on to a node at this depth in the dominator tree: variables become as its parent left them.
    pub fn descend(&mut self, depth: usize) {
        if let Some(&mark) = self.marks.get(depth) {
            self.replaced.drain(mark..).rev().for_each(|(variable, value)| self.values[variable] = value);
            self.marks.truncate(depth);
        }
        self.marks.push(self.replaced.len());
    }

    /// The variables that a node's block takes as parameters.
    pub fn params(&self, node: NodeId) -> impl Iterator<Item = VariableId> + use<'a> {
        self.plan.into_iter().flat_map(move |plan| plan.params(node))
    }

    /// The variables that are live at the start of a node, and are not kept in the frame image.
    pub fn live_values(&self, node: NodeId) -> impl Iterator<Item = VariableId> + use<'a> {
        self.plan.into_iter().flat_map(move |plan| plan.live(node))
    }
}

impl Translator<'_> {
    pub fn get(&mut self, frame: &Frame<'_>, variable: VariableId) -> Value {
        if frame.plan.is_some() {
            return frame.values[variable];
        }
        if let Some((slot, offset)) = frame.residence(variable) {
            let reference = self.load_from_slot(slot, offset);
            self.references.add(reference);
            return reference;
        }
        let Variable { repr, image_offset, .. } = frame.graph.variables[variable];
        let (flags, address) = (self.flags(Region::Image), self.image_address(frame, image_offset));
        self.ins().load(ir_type(repr), flags, address, 0)
    }

    pub fn set(&mut self, frame: &mut Frame<'_>, variable: VariableId, value: Value) {
        if frame.plan.is_some() {
            frame.replaced.push((variable, std::mem::replace(&mut frame.values[variable], value)));
        } else if let Some((slot, offset)) = frame.residence(variable) {
            self.store_in_slot(value, slot, offset);
        } else {
            self.store_in_image(frame, variable, value);
        }
    }

    pub fn store_in_image(&mut self, frame: &Frame<'_>, variable: VariableId, value: Value) {
        let address = self.image_address(frame, frame.graph.variables[variable].image_offset);
        let flags = self.flags(Region::Image);
        self.ins().store(flags, value, address, 0);
    }

    /// The address at an offset from the top of the frame image.
    pub fn image_address(&mut self, frame: &Frame<'_>, offset: i32) -> Value {
        let (slot, size) = frame.image.expect("a frame that needs an image has one");
        self.ins().stack_addr(POINTER, slot, size as i32 + offset)
    }
}
