//! Gives variables to the locals, and to the operands that pass from one node to another.

use std::collections::HashMap;

use stoker_abi::{FrameImage, Local};
use stoker_module::{Repr, ValType};

use super::{Op, Variable, VariableId};

/// The operand stack as the graph's builder sees it.
///
/// The part below `floor` is in variables. The rest has been pushed or fetched by the open node, and will
/// be on the translator's own stack. So a node costs time only for the operands that it touches.
#[derive(Default)]
pub(super) struct Operands {
    pub image: FrameImage,
    /// In order of first mention, so that locals which are never used take no room in any set.
    pub variables: Vec<Variable>,
    of_local: Vec<Option<VariableId>>,
    of_operand: HashMap<(usize, Repr), VariableId>,
    types: Vec<Repr>,
    floor: usize,
    /// What the open node must fetch before it starts, from the top down.
    fetched: Vec<VariableId>,
}

impl Operands {
    pub fn new(image: FrameImage) -> Self {
        Self { of_local: vec![None; image.locals().len()], image, ..Self::default() }
    }

    pub fn height(&self) -> usize {
        self.types.len()
    }

    pub fn local(&mut self, index: usize) -> VariableId {
        let index = self.image.locals().get(index).map_or(index, |outer| outer.owner.into());
        *self.of_local[index].get_or_insert_with(|| {
            let Local { repr, offset: image_offset, .. } = self.image.locals()[index];
            self.variables.push(Variable { repr, local: Some(index as u32), image_offset });
            self.variables.len() - 1
        })
    }

    /// Adds the locals of an inlined function after all others, and returns the index of the first.
    pub fn declare_inlined(&mut self, locals: &[Repr]) -> usize {
        let (first, next) = (self.of_local.len(), self.variables.len());
        self.of_local.extend((next..next + locals.len()).map(Some));
        self.variables.extend(locals.iter().map(|&repr| Variable { repr, local: None, image_offset: 0 }));
        first
    }

    pub fn operand(&mut self, height: usize, repr: Repr) -> VariableId {
        *self.of_operand.entry((height, repr)).or_insert_with(|| {
            self.variables.push(Variable { repr, local: None, image_offset: self.image.operand(height) });
            self.variables.len() - 1
        })
    }

    /// Makes sure that the open node has the top `count` operands at hand.
    pub fn fetch(&mut self, count: usize) {
        while self.floor + count > self.height() && self.floor > 0 {
            self.floor -= 1;
            let variable = self.operand(self.floor, self.types[self.floor]);
            self.fetched.push(variable);
        }
    }

    /// Notes that an instruction takes every operand from `base` up, and leaves `results`.
    pub fn replace(&mut self, base: usize, results: impl IntoIterator<Item = Repr>) {
        self.fetch(self.height() - base);
        self.types.truncate(base);
        self.types.extend(results);
    }

    /// Between nodes: forgets the operands from `base` up, and puts values of these types in their place.
    pub fn reset(&mut self, base: usize, types: &[ValType]) {
        self.types.truncate(base);
        self.types.extend(types.iter().map(|ty| ty.repr()));
    }

    /// Between nodes: puts back the reference that a branch has tested.
    pub fn push_reference(&mut self) {
        self.types.push(Repr::Ref);
    }

    /// Between nodes: forgets the operands from `base` up, and puts back the one that a guard has tested there.
    pub fn restore(&mut self, base: usize, tested: Repr) {
        self.types.truncate(base);
        self.types.push(tested);
    }

    /// Starts a node.
    pub fn open(&mut self) {
        self.floor = self.height();
    }

    /// The ops that must begin the open node.
    pub fn prologue<'m>(&mut self) -> impl Iterator<Item = Op<'m>> {
        self.fetched.drain(..).rev().map(Op::Get)
    }

    /// Passes `emit` the ops that must end it, if what follows needs the operands below `base`, and on
    /// those the top `carried`.
    pub fn epilogue<'m>(&mut self, base: usize, carried: usize, mut emit: impl FnMut(Op<'m>)) {
        let dropped = self.height() - carried - base;
        if dropped > 0 {
            self.fetch(carried);
        }
        for to in self.floor.min(base)..base + carried {
            let from = if to < base { to } else { to + dropped };
            if from >= self.floor {
                emit(Op::Keep { depth: self.height() - 1 - from, variable: self.operand(to, self.types[from]) });
            }
        }
    }
}
