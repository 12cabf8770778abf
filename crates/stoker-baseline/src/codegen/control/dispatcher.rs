//! The `goto`s that a producer had to disguise.
//!
//! Go makes each function a loop that begins with a `br_table` on a local, and each jump a constant for that local and a
//! branch to the loop. If the arm for that constant is still ahead, the branch goes straight there.

use stoker_abi::probe::When;
use stoker_module::BlockKind;
use stoker_module::instr::{BrTable, arms};

use crate::codegen::Codegen;
use crate::front::blocks::Carried;
use crate::front::value::Location;
use crate::masm::*;

/// The size of a `local.set` of one of the first 128 locals.
const LOCAL_SET_SIZE: u32 = 2;

/// The latest loop to have begun with a `br_table` on a local.
#[derive(Default)]
pub struct Dispatcher {
    pub latest_loop: LatestLoop,
    pub latest_constant: ConstantSet,
    block: usize,
    selector: u16,
    /// The offset of the `br_table`.
    position: u32,
    /// The block that each arm leads to. One that has been ended and replaced is known by its lack of a mark.
    arms: Vec<usize>,
}

/// A loop of any kind.
#[derive(Clone, Copy, Default)]
pub struct LatestLoop {
    /// Where in the code its header is.
    pub header: u32,
    pub block: usize,
}

/// A `local.set` of a constant.
#[derive(Clone, Copy, Default)]
pub struct ConstantSet {
    pub position: u32,
    pub local: u16,
    pub constant: i32,
}

impl<I: Backend> Codegen<'_, I>
where
    Self: MacroAssembler<I>,
{
    /// Says whether the `br_table` in hand is all that its loop has done so far, and if so remembers it.
    pub fn note_dispatcher(&mut self, table: &BrTable<'_>) -> bool {
        let Location::Local(selector) = self.top().location() else { return false };
        let LatestLoop { header, block } = self.dispatcher.latest_loop;
        let is_plain = |index: usize| self.blocks[index].data.carried == Carried::Nothing;
        let is_loop = self.blocks.get(block).is_some_and(|block| block.kind == BlockKind::Loop);
        if header != self.asm.offset() || !is_loop || !is_plain(block) || !is_plain(self.blocks.target(table.default()))
        {
            return false;
        }
        let arms: Vec<usize> = arms(table).map(|depth| self.blocks.target(depth)).collect();
        arms.iter().chain([&block]).for_each(|&index| self.blocks[index].data.is_dispatched = true);
        self.dispatcher = Dispatcher { block, selector, position: self.position, arms, ..self.dispatcher };
        true
    }

    /// Where the `br` in hand to a marked block may go instead. The probes on the way there are emitted.
    #[inline(never)]
    pub fn dispatch(&mut self, target: usize) -> usize {
        let Dispatcher { latest_constant: set, block, selector, position, ref arms, .. } = self.dispatcher;
        let has_set_selector = set.local == selector && set.position + LOCAL_SET_SIZE == self.position;
        if target != block || self.blocks[target].kind != BlockKind::Loop || !has_set_selector {
            return target;
        }
        let arm = (set.constant.cast_unsigned() as usize).min(arms.len() - 1);
        let destination = arms[arm];
        if !self.blocks.get(destination).is_some_and(|block| block.data.is_dispatched) {
            return target;
        }
        self.probe(self.blocks[target].offset, When::BackEdge);
        self.probe(position, When::Arm(arm as u32));
        destination
    }
}
