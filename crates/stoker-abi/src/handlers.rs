//! The handlers that are open as a compiler reads a function, and the tags that they catch.
//!
//! This is where the two forms become one. A legacy `try` is a `try_table` whose clauses are read after its body, so the list of
//! its tags is declared first, and defined a clause at a time. A compiler only tests a clause, and jumps.

use stoker_module::instr::Catch;

use crate::{ANY_TAG, FrameTables, List};

/// A clause's entry in [`Safepoint::tags`](crate::Safepoint::tags).
fn tag_entry(catch: Catch) -> i32 {
    catch.tag.map_or(ANY_TAG, u32::cast_signed)
}

/// A `try_table`, or the body of a `try`.
#[derive(Clone, Copy)]
pub struct Handler<L> {
    /// The compiler's name for where its clauses are tried.
    pub landing: L,
    /// What it and those around it catch.
    pub tags: List,
    /// The index of its block.
    block: usize,
}

/// From the outermost. `U` is the compiler's name for the way to a clause that has yet to be read.
pub struct Handlers<L, U> {
    open: Vec<Handler<L>>,
    /// For each open `try`, the way to its next clause, and the list of what that and all after it catch.
    tries: Vec<(U, List)>,
}

impl<L, U> Default for Handlers<L, U> {
    fn default() -> Self {
        Self { open: Vec::new(), tries: Vec::new() }
    }
}

impl<L: Copy, U: Copy> Handlers<L, U> {
    /// The one that an exception here comes to first.
    #[inline]
    pub fn innermost(&self) -> Option<Handler<L>> {
        self.open.last().copied()
    }

    /// The innermost of those of the blocks up to an index.
    pub fn around(&self, block: usize) -> Option<Handler<L>> {
        self.open[..self.open.partition_point(|handler| handler.block <= block)].last().copied()
    }

    fn tags_around(&self, block: usize) -> List {
        self.around(block).map_or(List::default(), |handler| handler.tags)
    }

    /// Begins a `try_table`.
    pub fn open_table(&mut self, block: usize, landing: L, clauses: &[Catch], frames: &mut FrameTables) {
        let tags = clauses.iter().fold(self.tags_around(block), |tags, &catch| frames.prepend(tag_entry(catch), tags));
        self.open.push(Handler { landing, tags, block });
    }

    /// Begins a `try`.
    pub fn open_try(&mut self, block: usize, landing: L, first_clause: U, frames: &mut FrameTables) {
        let tags = frames.declare();
        self.open.push(Handler { landing, tags, block });
        self.tries.push((first_clause, tags));
    }

    /// Ends the code that a block protects, unless that has ended already.
    pub fn leave(&mut self, block: usize) {
        self.open.pop_if(|handler| handler.block == block);
    }

    /// The way to the next clause of the innermost `try`.
    pub fn next_clause(&self) -> U {
        self.tries.last().expect("the `try` was validated").0
    }

    /// Gives the innermost `try` a clause, with the way on from it.
    pub fn add_clause(&mut self, catch: Catch, next_clause: U, frames: &mut FrameTables) {
        let rest = frames.declare();
        let tags = frames.prepend(tag_entry(catch), rest);
        self.define_rest(tags, frames);
        self.tries.push((next_clause, rest));
    }

    /// Ends the innermost `try`. What it does not catch goes to the handlers of the blocks up to `outer`.
    pub fn close_try(&mut self, outer: usize, frames: &mut FrameTables) {
        self.define_rest(self.tags_around(outer), frames);
    }

    fn define_rest(&mut self, tags: List, frames: &mut FrameTables) {
        frames.define(self.tries.pop().expect("the `try` was validated").1, tags);
    }
}
