//! The stacks that guests run on. They are the runtime's own, so that a guest's depth does not depend on the embedder's
//! threads:
//!
//! ```text
//!  guard │ reserve │ guest frames … │
//!                  ▲ floor          ▲ top
//! ```
//!
//! The reserve takes the frames that pass their limit before they check it, and all the Rust that a guest calls.

use std::cell::RefCell;

use stoker_abi::convention::MAX_FRAME_SIZE;

use crate::mapping::{Mapping, NO_ACCESS, READ_WRITE};
use crate::{Error, activation, signals};

const GUARD: usize = 1 << 20;
/// Two of the largest frames, and as much for Rust as a main thread usually has.
const RESERVE: usize = 2 * MAX_FRAME_SIZE as usize + (8 << 20);

thread_local! {
    /// The stack of this thread's outermost activation, kept for the next.
    static KEPT: Kept = const { Kept(RefCell::new(None)) };
}

struct Kept(RefCell<Option<Mapping>>);

impl Drop for Kept {
    /// `exit` drops its thread's values, and a host function that calls it is running on this stack.
    fn drop(&mut self) {
        if !activation::current().is_null() {
            std::mem::forget(self.0.take());
        }
    }
}

/// The addresses of a stack.
#[derive(Clone, Copy)]
pub(crate) struct Stack {
    pub floor: usize,
    pub top: usize,
}

impl Stack {
    /// A new stack with `size` bytes for guest frames, and its owner.
    #[cold]
    pub fn new(size: usize) -> Result<(Self, Mapping), Error> {
        // No thread runs a guest before it has made a stack.
        signals::install();
        let map = || {
            let pages = Mapping::private((GUARD + RESERVE).saturating_add(size), READ_WRITE)?;
            pages.protect(pages.start()..pages.start() + GUARD, NO_ACCESS)?;
            Ok((Self::of(&pages), pages))
        };
        map().map_err(Error::allocating("a stack"))
    }

    #[inline]
    fn of(pages: &Mapping) -> Self {
        Self { floor: pages.start() + GUARD + RESERVE, top: pages.end() }
    }

    /// The stack that this thread has kept, if that is large enough.
    #[inline]
    pub fn kept(size: usize) -> Option<Self> {
        let stack = KEPT.try_with(|kept| kept.0.borrow().as_ref().map(Self::of)).ok()?;
        stack.filter(|stack| stack.top - stack.floor >= size)
    }

    /// Replaces that stack, which must not be in use. A thread that is being destroyed keeps none.
    #[cold]
    pub fn keep(pages: Mapping) {
        let _ = KEPT.try_with(|kept| kept.0.replace(Some(pages)));
    }

    pub fn contains(self, address: usize) -> bool {
        (self.floor - RESERVE..self.top).contains(&address)
    }
}
