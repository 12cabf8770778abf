//! Control structure: which blocks are open, what a branch's depth names, and what unreachable code hides.
//!
//! Whatever walks a function body keeps a [`ControlStack`], with its own data in each block.

use std::ops::{Deref, DerefMut};

use super::instr::{BlockType, Control, Instr};
use crate::{Module, ValType};

/// What sort of block is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockKind {
    /// A `block`, a function's body, or the second arm of an `if`.
    Plain,
    /// A `loop`, whose label is at its start. That of any other block is at its end.
    Loop,
    /// The first arm of an `if`.
    Then,
    /// A `try_table`.
    TryTable,
    /// The body of a `try`.
    Try,
    /// One of its arms.
    Catch,
}

/// A block that is open.
#[derive(Clone, Copy, Debug)]
pub struct Block<T> {
    /// Its sort.
    pub kind: BlockKind,
    /// Its type.
    pub ty: BlockType,
    /// The offset of the instruction that opened it.
    pub offset: u32,
    /// What the walker knows of it.
    pub data: T,
}

impl Control<'_> {
    /// The block that it opens, if it opens one.
    #[inline(always)]
    pub fn opens(&self) -> Option<(BlockKind, BlockType)> {
        use Control::*;
        match *self {
            Block(ty) => Some((BlockKind::Plain, ty)),
            Loop(ty) => Some((BlockKind::Loop, ty)),
            If(ty) => Some((BlockKind::Then, ty)),
            TryTable(ty) => Some((BlockKind::TryTable, ty)),
            Try(ty) => Some((BlockKind::Try, ty)),
            Else | End | Br(_) | BrIf(..) | BrTable(_) | Call(_) | ReturnCall(_) | Return => None,
            Catch { .. } | Delegate(_) | Throw { .. } | ThrowRef | Rethrow(_) | Unreachable => None,
        }
    }

    /// Whether it ends an arm of the innermost block, and begins another.
    #[inline(always)]
    pub fn divides(&self) -> bool {
        matches!(self, Self::Else | Self::Catch { .. })
    }

    /// Whether it ends the innermost block.
    #[inline(always)]
    pub fn closes(&self) -> bool {
        matches!(self, Self::End | Self::Delegate(_))
    }
}

impl BlockKind {
    /// The values that a branch to such a block carries.
    #[inline(always)]
    pub fn label_types(self, ty: BlockType, module: &Module) -> &[ValType] {
        if self == Self::Loop { ty.params(module) } else { ty.results(module) }
    }
}

/// The open blocks of a validated function, from the outermost.
#[derive(Debug)]
pub struct ControlStack<T> {
    blocks: Vec<Block<T>>,
    /// How many more have been [skipped](Self::skips), and are still open.
    skipped: u32,
}

impl<T> Default for ControlStack<T> {
    fn default() -> Self {
        Self { blocks: Vec::new(), skipped: 0 }
    }
}

impl<T> ControlStack<T> {
    /// Forgets every block, and keeps the allocation.
    pub fn clear(&mut self) {
        self.blocks.clear();
        self.skipped = 0;
    }

    /// Takes an instruction that cannot be reached from the one above, and says whether to ignore it. All that matters
    /// there is the next arm or the end of the innermost block, where other ways may lead in.
    #[inline(always)]
    pub fn skips(&mut self, instr: &Instr<'_>) -> bool {
        let Instr::Control(control) = instr else { return true };
        if self.skipped == 0 && (control.divides() || control.closes()) {
            return false;
        }
        if control.opens().is_some() {
            self.skipped += 1;
        } else if control.closes() {
            self.skipped -= 1;
        }
        true
    }

    /// Opens a block.
    #[inline(always)]
    pub fn open(&mut self, kind: BlockKind, ty: BlockType, offset: u32, data: T) {
        self.blocks.push(Block { kind, ty, offset, data });
    }

    /// Goes on to the second arm of the innermost block, which is an `if`.
    #[inline]
    pub fn enter_else(&mut self) -> &mut Block<T> {
        let block = self.label(0);
        block.kind = BlockKind::Plain;
        block
    }

    /// Goes on to another arm of the innermost block, which is a `try`, and says whether that ends its body.
    pub fn enter_catch(&mut self) -> bool {
        std::mem::replace(&mut self.label(0).kind, BlockKind::Catch) == BlockKind::Try
    }

    /// Closes the innermost block.
    #[inline(always)]
    pub fn close(&mut self) -> Block<T> {
        self.blocks.pop().expect("the `end` was validated")
    }

    /// The index of the block that a branch names.
    #[inline(always)]
    pub fn target(&self, depth: u32) -> usize {
        self.blocks.len() - 1 - depth as usize
    }

    /// That block.
    #[inline(always)]
    pub fn label(&mut self, depth: u32) -> &mut Block<T> {
        let index = self.target(depth);
        &mut self.blocks[index]
    }
}

impl<T> Deref for ControlStack<T> {
    type Target = [Block<T>];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.blocks
    }
}

impl<T> DerefMut for ControlStack<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.blocks
    }
}
