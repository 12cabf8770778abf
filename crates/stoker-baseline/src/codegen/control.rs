//! Blocks, loops and `if`.
//!
//! Every operand is put in its slot when a block begins, so the paths that meet at its label can differ only
//! in the values that they carry there, and in what they have cached. A single result arrives in the register
//! that a function would return it in. Several results, and a loop's parameters, arrive in their slots.

use stoker_abi::probe::When;
use stoker_abi::{Countdown, Trap, back_edge_weight};
use stoker_asm::x64::{Cond, Label, RAX, Reg, xmm};
use stoker_module::instr::BlockType;
use stoker_module::{Repr, ValType};

use super::Codegen;
use super::cold::Cold;
use crate::registers::Cache;

/// The jumps to one place ahead.
#[derive(Clone, Copy, Default)]
pub(super) struct Arrivals {
    label: Label,
    /// What is cached on every one of them.
    cache: Cache,
}

impl Arrivals {
    /// Notes one more, from a point with this cache, and returns the label for it to jump to.
    #[inline(always)]
    pub fn add(&mut self, cache: &Cache) -> &mut Label {
        if self.label.is_used() {
            self.cache.meet(cache);
        } else {
            self.cache = *cache;
        }
        &mut self.label
    }
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Plain,
    /// An `if` whose `else` has not come yet.
    Then,
    Try,
    Loop {
        /// The offset of the `loop` in the module.
        position: u32,
        /// Where in the code a branch to it goes.
        back_edge: u32,
        /// The end of the instruction that subtracts its weight from the countdown, if there is one.
        weight_field: u32,
    },
}

/// Where a branch leaves the values that it carries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Carried {
    Nothing,
    InReg(Repr, Reg),
    InSlots(u16),
}

pub(super) struct Block {
    pub kind: Kind,
    ty: BlockType,
    pub carried: Carried,
    /// The height of the stack below its parameters.
    pub height: u32,
    pub end: Arrivals,
    /// Whether it is the loop of a [`Dispatcher`](super::Dispatcher), or a target of its table.
    pub is_dispatched: bool,
}

/// The jump that an `if` takes when its condition is zero.
pub(super) struct Otherwise {
    arrivals: Arrivals,
    /// The offset of the `if` in the module.
    position: u32,
}

#[inline(always)]
fn carried_to_end(results: &[ValType]) -> Carried {
    match results {
        [] => Carried::Nothing,
        [only] => Carried::InReg(only.repr(), if only.repr().is_int() { RAX } else { xmm(0) }),
        _ => Carried::InSlots(results.len() as u16),
    }
}

impl Codegen<'_> {
    pub(super) fn unreachable(&mut self) {
        self.trap(Trap::Unreachable);
        self.reachable = false;
    }

    pub(super) fn begin_body(&mut self) {
        let ty = BlockType::Func(self.module.functions[self.function as usize]);
        let carried = carried_to_end(ty.results(self.module));
        self.blocks.push(Block {
            kind: Kind::Plain,
            ty,
            carried,
            height: 0,
            end: Arrivals::default(),
            is_dispatched: false,
        });
    }

    #[inline(always)]
    fn open(&mut self, kind: Kind, ty: BlockType, carried: Carried) {
        let height = (self.stack.len() - ty.params(self.module).len()) as u32;
        self.blocks.push(Block { kind, ty, carried, height, end: Arrivals::default(), is_dispatched: false });
    }

    /// Opens a block whose label is at its end.
    #[inline(always)]
    pub(super) fn open_block(&mut self, kind: Kind, ty: BlockType) {
        self.open(kind, ty, carried_to_end(ty.results(self.module)));
    }

    pub(super) fn begin_block(&mut self, ty: BlockType) {
        self.settle_all();
        self.open_block(Kind::Plain, ty);
    }

    /// What every back edge must do is emitted once, just before the header, and the way in jumps over it.
    /// A branch back is then a single jump, and falls into the next turn.
    pub(super) fn begin_loop(&mut self, ty: BlockType) {
        self.settle_all();
        self.regs.cache.clear();
        let position = self.position;
        let is_probed = self.has_probes(position, When::BackEdge);
        let far_entry = is_probed.then(|| self.detour(Cond::ALWAYS));
        let has_checks = self.settings.yieldpoints || self.settings.countdowns;
        let near_entry = (has_checks && !is_probed).then(|| self.asm.skip(Cond::ALWAYS));

        let (back_edge, mut weight_field) = (self.asm.offset(), 0);
        self.probe(position, When::BackEdge);
        if self.settings.yieldpoints {
            self.check_stack();
        }
        if self.settings.countdowns {
            self.count_down(Countdown::Loops);
            weight_field = self.asm.offset();
            let expired = self.detour(Cond::SIGN);
            self.defer(expired, Cold::LoopExpired(self.stack.len() as u32));
        }

        self.asm.bind(far_entry.unwrap_or_default());
        if let Some(entry) = near_entry {
            self.asm.land(entry);
        }
        let carried = match ty.params(self.module).len() {
            0 => Carried::Nothing,
            count => Carried::InSlots(count as u16),
        };
        self.dispatcher.latest_loop = (self.asm.offset(), self.blocks.len());
        self.open(Kind::Loop { position, back_edge, weight_field }, ty, carried);
    }

    pub(super) fn begin_if(&mut self, ty: BlockType) {
        let cond = self.pop_condition();
        self.settle_all();
        let arrivals = Arrivals { label: self.detour(!cond), cache: self.regs.cache };
        self.otherwise.push(Otherwise { arrivals, position: self.position });
        self.open_block(Kind::Then, ty);
        self.probe(self.position, When::Taken);
    }

    pub(super) fn begin_else(&mut self) {
        if self.reachable {
            self.branch(self.target(0));
        }
        let block = self.blocks.last_mut().expect("the `if` was validated");
        block.kind = Kind::Plain;
        let (height, params) = (block.height, block.ty.params(self.module));
        self.truncate(height as usize);
        params.iter().for_each(|param| self.push_slot(param.repr()));
        self.take_otherwise();
    }

    /// Lands the jump past the first arm of the innermost `if`.
    #[inline]
    fn take_otherwise(&mut self) {
        let Otherwise { arrivals, position } = self.otherwise.pop().expect("each `if` has one");
        self.arrive(&arrivals);
        self.probe(position, When::NotTaken);
    }

    #[inline(always)]
    fn arrive(&mut self, arrivals: &Arrivals) {
        self.asm.bind(arrivals.label);
        if self.reachable {
            self.regs.cache.meet(&arrivals.cache);
        } else {
            self.regs.restore(&arrivals.cache);
            self.reachable = true;
        }
    }

    pub(super) fn end(&mut self) {
        let innermost = self.blocks.len() - 1;
        let block = &self.blocks[innermost];
        match block.kind {
            Kind::Plain => {}
            Kind::Try => drop(self.tries.pop()),
            Kind::Then => self.end_then(block.carried, block.height),
            Kind::Loop { position, weight_field, .. } => {
                if self.settings.countdowns {
                    self.asm.patch(weight_field, back_edge_weight(self.position - position).to_le_bytes());
                }
            }
        }
        // With no branch to the end there is nothing to agree on, and the operands stay where they are.
        if self.blocks[innermost].end.label.is_used() {
            self.merge(innermost);
        }
        self.blocks.pop();
        if innermost == 0 && self.reachable {
            self.return_();
        }
    }

    /// An `if` with no `else` needs an empty one only if there is work to do in it.
    #[inline]
    fn end_then(&mut self, carried: Carried, height: u32) {
        let is_probed = self.otherwise.last().is_some_and(|way| self.has_probes(way.position, When::NotTaken));
        if carried != Carried::Nothing || is_probed {
            return self.begin_else();
        }
        self.truncate(height as usize);
        self.take_otherwise();
    }

    /// Joins the branches to a block's end with the way in from above.
    #[inline]
    fn merge(&mut self, index: usize) {
        let Block { ty, carried, height, end, .. } = self.blocks[index];
        if self.reachable && carried != Carried::Nothing {
            self.prepare_branch(index);
            self.carry(index);
        }
        self.truncate(height as usize);
        self.arrive(&end);
        match carried {
            Carried::Nothing => {}
            Carried::InReg(repr, reg) => {
                self.regs.cache.evict(reg);
                self.push_reg(repr, reg);
            }
            Carried::InSlots(_) => ty.results(self.module).iter().for_each(|result| self.push_slot(result.repr())),
        }
    }
}
