//! Blocks, loops and `if`.

use stoker_abi::probe::When;
use stoker_abi::{Countdown, Trap, back_edge_weight};
use stoker_module::instr::BlockType;
use stoker_module::{Block, BlockKind};

use super::dispatcher::LatestLoop;
use crate::codegen::Codegen;
use crate::codegen::cold::Cold;
use crate::front::blocks::{Arrivals, Carried, Join, carried_to_end};
use crate::front::isa::{Condition, Label};
use crate::masm::*;

impl<I: Backend> Codegen<'_, I>
where
    Self: MacroAssembler<I>,
{
    pub fn unreachable(&mut self) {
        self.trap(Trap::Unreachable);
        self.reachable = false;
    }

    pub fn begin_body(&mut self) {
        let ty = BlockType::Func(self.module.functions[self.function as usize]);
        let carried = carried_to_end(ty.results(self.module));
        self.blocks.open(BlockKind::Plain, ty, self.position, Join::new(carried, 0));
    }

    /// A block that begins here.
    #[inline(always)]
    fn join(&self, ty: BlockType, carried: Carried<I>) -> Join<I> {
        Join::new(carried, self.stack.len() - ty.params(self.module).len())
    }

    /// Opens a block whose label is at its end.
    #[inline(always)]
    pub fn open_block(&mut self, kind: BlockKind, ty: BlockType) {
        let join = self.join(ty, carried_to_end(ty.results(self.module)));
        self.blocks.open(kind, ty, self.position, join);
    }

    pub fn begin_block(&mut self, ty: BlockType) {
        self.settle_all();
        self.open_block(BlockKind::Plain, ty);
    }

    /// What every back edge must do is emitted once, just before the header, and the way in jumps over it.
    /// A branch back is then a single jump, and falls into the next turn.
    pub fn begin_loop(&mut self, ty: BlockType) {
        self.settle_all();
        self.regs.cache.clear();
        let position = self.position;
        let is_probed = self.has_probes(position, When::BackEdge);
        let far_entry = is_probed.then(|| self.detour(I::Cond::ALWAYS));
        let has_checks = self.settings.yieldpoints || self.settings.countdowns;
        let near_entry = (has_checks && !is_probed).then(|| self.asm.skip(I::Cond::ALWAYS));

        let (back_edge, mut weight_field) = (self.jump_target(), 0);
        self.probe(position, When::BackEdge);
        if self.settings.yieldpoints {
            self.check_stack();
        }
        if self.settings.countdowns {
            weight_field = self.count_down(Countdown::Loops);
            let expired = self.detour(I::Cond::NEGATIVE);
            self.defer(expired, Cold::LoopExpired(self.stack.len() as u32));
        }

        self.bind(far_entry.unwrap_or_default());
        if let Some(entry) = near_entry {
            self.land(entry);
        }
        let carried = match ty.params(self.module).len() {
            0 => Carried::Nothing,
            count => Carried::InSlots(count as u16),
        };
        self.dispatcher.latest_loop = LatestLoop { header: self.asm.offset(), block: self.blocks.len() };
        let join = Join { back_edge, weight_field, ..self.join(ty, carried) };
        self.blocks.open(BlockKind::Loop, ty, position, join);
    }

    pub fn begin_if(&mut self, ty: BlockType) {
        let cond = self.pop_condition();
        self.settle_all();
        let arrivals = Arrivals { label: self.detour(!cond), cache: self.regs.cache };
        self.otherwise.push(arrivals);
        self.open_block(BlockKind::Then, ty);
        self.probe(self.position, When::Taken);
    }

    pub fn begin_else(&mut self) {
        if self.reachable {
            self.branch(self.blocks.target(0));
        }
        let block = self.blocks.enter_else();
        let (height, params) = (block.data.height, block.ty.params(self.module));
        self.truncate(height as usize);
        params.iter().for_each(|param| self.push_slot(param.repr()));
        self.take_otherwise();
    }

    /// Lands the jump past the first arm of the innermost `if`.
    #[inline]
    fn take_otherwise(&mut self) {
        let arrivals = self.otherwise.pop().expect("each `if` has one");
        let position = self.blocks.label(0).offset;
        self.arrive(&arrivals);
        self.probe(position, When::NotTaken);
    }

    #[inline(always)]
    fn arrive(&mut self, arrivals: &Arrivals<I>) {
        self.bind(arrivals.label);
        if self.reachable {
            self.regs.cache.meet(&arrivals.cache);
        } else {
            self.regs.restore(&arrivals.cache);
            self.reachable = true;
        }
    }

    pub fn end(&mut self) {
        let innermost = self.blocks.target(0);
        let block = &self.blocks[innermost];
        match block.kind {
            BlockKind::Plain => {}
            BlockKind::TryTable => self.handlers.leave(innermost),
            BlockKind::Try | BlockKind::Catch => self.end_try(innermost),
            BlockKind::Then => self.end_then(block.offset, block.data.carried, block.data.height),
            BlockKind::Loop => {
                if self.settings.countdowns {
                    let weight = back_edge_weight(self.position - block.offset);
                    self.set_weight(block.data.weight_field, weight);
                }
            }
        }
        // With no branch to the end there is nothing to agree on, and the operands stay where they are.
        if self.blocks[innermost].data.end.label.is_used() {
            self.merge(innermost);
        }
        self.blocks.close();
        if innermost == 0 && self.reachable {
            self.return_();
        }
    }

    /// An `if` with no `else` needs an empty one only if there is work to do in it.
    #[inline]
    fn end_then(&mut self, position: u32, carried: Carried<I>, height: u32) {
        if carried != Carried::Nothing || self.has_probes(position, When::NotTaken) {
            return self.begin_else();
        }
        self.truncate(height as usize);
        self.take_otherwise();
    }

    /// Joins the branches to a block's end with the way in from above.
    #[inline]
    fn merge(&mut self, index: usize) {
        let Block { ty, data: Join { carried, height, end, .. }, .. } = self.blocks[index];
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
