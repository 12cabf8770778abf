//! Blocks, loops and `if`.

use stoker_abi::probe::When;
use stoker_abi::{Countdown, Trap, back_edge_weight};
use stoker_asm::x64::Cond;
use stoker_module::instr::BlockType;

use crate::front::blocks::{Arrivals, Block, Carried, Kind, Otherwise, carried_to_end};
use crate::x64::Codegen;
use crate::x64::cold::Cold;

impl Codegen<'_> {
    pub fn unreachable(&mut self) {
        self.trap(Trap::Unreachable);
        self.reachable = false;
    }

    pub fn begin_body(&mut self) {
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
    pub fn open_block(&mut self, kind: Kind, ty: BlockType) {
        self.open(kind, ty, carried_to_end(ty.results(self.module)));
    }

    pub fn begin_block(&mut self, ty: BlockType) {
        self.settle_all();
        self.open_block(Kind::Plain, ty);
    }

    /// What every back edge must do is emitted once, just before the header, and the way in jumps over it.
    /// A branch back is then a single jump, and falls into the next turn.
    pub fn begin_loop(&mut self, ty: BlockType) {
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

    pub fn begin_if(&mut self, ty: BlockType) {
        let cond = self.pop_condition();
        self.settle_all();
        let arrivals = Arrivals { label: self.detour(!cond), cache: self.regs.cache };
        self.otherwise.push(Otherwise { arrivals, position: self.position });
        self.open_block(Kind::Then, ty);
        self.probe(self.position, When::Taken);
    }

    pub fn begin_else(&mut self) {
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

    pub fn end(&mut self) {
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
