//! The canonical ABI's rules for values, each written once. Typed calls, dynamic calls and calls between components all
//! walk their types with these parts.
//!
//! A range of a guest's memory is checked when its pointer is read, and memory never shrinks. So what is within it is then
//! reached by plain indexing. No slice is held across a call of `realloc`.

mod lift;
mod lower;
mod place;
mod scalar;
mod strings;
mod transfer;

use stoker_runtime::{Bits, MemoryId};

pub use self::lift::LiftContext;
pub use self::lower::LowerContext;
pub use self::place::{Fields, Place};
pub(super) use self::place::{MAX_FLAT_PARAMS, MAX_FLAT_RESULTS, Span};
pub(super) use self::scalar::Scalar;
pub(super) use self::strings::{StringSpan, Text};
pub(super) use self::transfer::Transfer;
use super::plan::Options;
use super::state::{Components, Embedder, Tree};
use crate::{AsContext, Parts, Result};

/// A store, and one tree of instances in it.
pub(super) struct Context<'a> {
    pub core: &'a mut stoker_runtime::Store,
    pub embedder: &'a mut dyn Embedder,
    pub tree: usize,
}

/// One side of a call.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub tree: usize,
    pub options: Options,
    pub memory: Option<MemoryId>,
}

impl<'a> Context<'a> {
    #[inline]
    pub fn new(store: &'a mut impl AsContext, tree: usize) -> Self {
        let (core, state) = store.parts_mut();
        Self { core, embedder: state, tree }
    }

    #[inline]
    pub fn components(&mut self) -> &mut Components {
        self.embedder.components()
    }

    #[inline]
    pub fn tree(&mut self) -> &mut Tree {
        &mut self.embedder.components().trees[self.tree]
    }

    #[inline]
    pub fn side(&mut self, options: Options) -> Side {
        let memory = options.memory.map(|index| self.embedder.components().trees[self.tree].memory(self.core, index));
        Side { tree: self.tree, options, memory }
    }

    #[inline]
    pub fn lifting<'b>(&'b mut self, side: Side, flat: &'b [Bits]) -> LiftContext<'b> {
        LiftContext::new(self.core, self.embedder.components(), side, flat)
    }

    #[inline]
    pub fn lowering<'b>(&'b mut self, side: Side, flat: &'b mut [Bits]) -> LowerContext<'b> {
        LowerContext { cx: Context { core: self.core, embedder: self.embedder, tree: self.tree }, side, flat }
    }

    #[inline]
    pub fn call(&mut self, func: u32, flat: &mut [Bits]) -> Result<()> {
        self.embedder.call(self.core, self.tree, func, flat)
    }

    /// Calls a `realloc` or a post-return function, which may not leave its instance.
    #[inline]
    pub fn call_confined(&mut self, instance: u32, func: u32, flat: &mut [Bits]) -> Result<()> {
        self.tree().instances[instance as usize].may_leave = false;
        self.call(func, flat)?;
        self.tree().instances[instance as usize].may_leave = true;
        Ok(())
    }
}
