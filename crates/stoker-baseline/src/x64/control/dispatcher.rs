//! The `goto`s that a producer had to disguise.
//!
//! Go makes each function a loop that begins with a `br_table` on a local, and each jump a constant for that local and a
//! branch to the loop. If the arm for that constant is still ahead, the branch goes straight there.

use stoker_abi::probe::When;
use stoker_module::instr::{BrTable, arms};

use crate::front::blocks::{Carried, Kind};
use crate::front::value::Home;
use crate::x64::Codegen;

/// The size of a `local.set` of one of the first 128 locals.
const LOCAL_SET_SIZE: u32 = 2;

/// The latest loop to have begun with a `br_table` on a local.
#[derive(Default)]
pub struct Dispatcher {
    /// Where in the code the header of the latest loop of any kind is, and which block that is.
    pub latest_loop: (u32, usize),
    /// The offset of the latest `local.set` of a constant, its local, and the constant.
    pub latest_constant: (u32, u16, i32),
    block: usize,
    selector: u16,
    /// The offset of the `br_table`.
    position: u32,
    /// The block that each arm leads to. One that has been ended and replaced is known by its lack of a mark.
    arms: Vec<usize>,
}

impl Codegen<'_> {
    /// Says whether the `br_table` in hand is all that its loop has done so far, and if so remembers it.
    pub fn note_dispatcher(&mut self, table: &BrTable<'_>) -> bool {
        let ((header, block), Home::Local(selector)) = (self.dispatcher.latest_loop, self.top().home()) else {
            return false;
        };
        let is_plain = |index: usize| self.blocks[index].carried == Carried::Nothing;
        let is_loop = self.blocks.get(block).is_some_and(|block| matches!(block.kind, Kind::Loop { .. }));
        if header != self.asm.offset() || !is_loop || !is_plain(block) || !is_plain(self.target(table.default())) {
            return false;
        }
        let arms: Vec<usize> = arms(table).map(|depth| self.target(depth)).collect();
        arms.iter().chain([&block]).for_each(|&index| self.blocks[index].is_dispatched = true);
        self.dispatcher = Dispatcher { block, selector, position: self.position, arms, ..self.dispatcher };
        true
    }

    /// Where the `br` in hand to a marked block may go instead. The probes on the way there are emitted.
    #[inline(never)]
    pub fn dispatch(&mut self, target: usize) -> usize {
        let Dispatcher { latest_constant: (set_at, local, constant), block, selector, position, ref arms, .. } =
            self.dispatcher;
        let Kind::Loop { position: loop_position, .. } = self.blocks[target].kind else { return target };
        if (target, local, set_at + LOCAL_SET_SIZE) != (block, selector, self.position) {
            return target;
        }
        let arm = (constant.cast_unsigned() as usize).min(arms.len() - 1);
        let destination = arms[arm];
        if !self.blocks.get(destination).is_some_and(|block| block.is_dispatched) {
            return target;
        }
        self.probe(loop_position, When::BackEdge);
        self.probe(position, When::Arm(arm as u32));
        destination
    }
}
