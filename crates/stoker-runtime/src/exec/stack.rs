//! The stacks that guests run on. They are the runtime's own, so that a guest's depth does not depend on the embedder's
//! threads:
//!
//! ```text
//!  guard │ reserved …  │ margin │ guest frames … │
//!                               ▲ granted        ▲ top
//! ```
//!
//! The margin takes the frames that pass their limit before they check it, and all the Rust that a guest calls. A frame that
//! passes `granted` calls the runtime, which commits more or traps.

use std::cell::{Cell, RefCell};
use std::{io, mem};

use stoker_abi::convention::MAX_FRAME_SIZE;

use crate::Error;
use crate::sys::{Advice, Mapping, page_size};

const MIB: usize = 1 << 20;
const GUARD: usize = MIB;
/// Two of the largest frames, and as much for Rust as a main thread usually has.
const MARGIN: usize = 2 * MAX_FRAME_SIZE as usize + 8 * MIB;
/// What a new stack grants.
const FIRST_GRANT: usize = MIB;
/// How much a stack keeps for its thread's next call. What is beyond is in huge pages, and is given back.
pub(super) const KEPT_GRANT: usize = 8 * MIB;

/// A return address and a frame pointer.
const SMALLEST_FRAME: usize = 16;
/// How many calls may nest while they take less than [`USUAL_SIZE`]. It is what 8 MiB holds of the smallest frames.
const USUAL_DEPTH: usize = 1 << 19;
const USUAL_SIZE: usize = 128 * MIB;
/// A frame that is larger would fill that before the depth was reached.
pub(super) const LARGE_FRAME: usize = USUAL_SIZE / USUAL_DEPTH;
/// How many may nest while they take less than [`MAX_SIZE`]. Wasmtime's 512 KiB hold half as many of the smallest frames.
const SURE_DEPTH: usize = 1 << 16;
const MAX_SIZE: usize = 4096 * MIB;

/// When a store's guests have run out of stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackLimit {
    /// At a number of calls, which is the same in every tier though their frames differ in size. It is lower once frames are so
    /// large that endless recursion would be slow to end.
    Depth,
    /// At this many bytes.
    Bytes(usize),
    /// Soon after a chosen number of calls, or else at a number of bytes.
    Calls {
        /// So many always fit, if the bytes allow.
        calls: u32,
        /// The most that their frames may take.
        bytes: usize,
    },
}

impl StackLimit {
    /// The most bytes that any limit on depth allows.
    pub const DEPTH_BYTES: usize = MAX_SIZE;

    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::Depth => MAX_SIZE,
            Self::Bytes(bytes) | Self::Calls { bytes, .. } => bytes,
        }
    }

    /// Calls are counted only when a grant runs out, so the first must not hold too many.
    fn first_grant(self) -> usize {
        let most = match self {
            Self::Calls { calls, .. } => FIRST_GRANT.min(calls as usize * SMALLEST_FRAME),
            Self::Depth | Self::Bytes(_) => FIRST_GRANT,
        };
        most.min(self.bytes())
    }
}

/// What is on a stack.
#[derive(Default)]
pub(super) struct Calls {
    /// How many, inlined ones included.
    pub depth: usize,
    /// What optimised frames take. They are no larger than another engine's, so they get no more than [`USUAL_SIZE`].
    pub optimized_bytes: usize,
}

/// How many bytes to grant to calls that have used up so many, under [`StackLimit::Depth`], unless they are too deep.
pub(super) fn grant_by_depth(used: usize, Calls { depth, optimized_bytes }: Calls) -> Option<usize> {
    let (allowed, size) = if used < USUAL_SIZE { (USUAL_DEPTH, USUAL_SIZE) } else { (SURE_DEPTH, MAX_SIZE) };
    grant_by_calls(used, depth, allowed, size).filter(|_| optimized_bytes < USUAL_SIZE)
}

/// The same, where `allowed` calls may nest within `size` bytes.
///
/// Counting them takes a walk. So it is done again only when frames like these would reach the limit, though not so much
/// later that smaller ones, once the function is optimised, could go far past it.
pub(super) fn grant_by_calls(used: usize, depth: usize, allowed: usize, size: usize) -> Option<usize> {
    let just_past_limit = used.saturating_mul(allowed) / depth.max(1) + used / 256;
    let least = used + used / 16;
    (depth <= allowed).then(|| just_past_limit.min(size).clamp(least, least + used.min(KEPT_GRANT)))
}

thread_local! {
    /// The stack of this thread's last call, which it lends to the next.
    static SPARE: Spare = const { Spare(RefCell::new(None)) };
}

struct Spare(RefCell<Option<Stack>>);

impl Drop for Spare {
    /// `exit` drops its thread's values, and a host function that calls it is running on the stack that has been lent.
    fn drop(&mut self) {
        if self.0.try_borrow_mut().is_err() {
            mem::forget(self.0.get_mut().take());
        }
    }
}

pub(crate) struct Stack {
    pages: Mapping,
    granted: Cell<usize>,
}

impl Stack {
    /// A new stack that is as large as a limit allows.
    #[cold]
    pub fn new(limit: StackLimit) -> Result<Self, Error> {
        let reserve = || {
            let pages = Mapping::reserve(GUARD + MARGIN + limit.bytes().next_multiple_of(page_size()))?;
            let stack = Self { granted: Cell::new(pages.end()), pages };
            stack.grant(stack.top() - limit.first_grant())?;
            Ok(stack)
        };
        reserve().map_err(Error::allocating("a stack"))
    }

    /// Lends `call` the thread's spare stack, if that is free and large enough.
    #[inline(always)]
    pub fn lend_spare<R>(size: usize, call: impl FnOnce(&Self) -> R) -> Option<R> {
        let lend = |Spare(spare): &Spare| {
            let mut spare = spare.try_borrow_mut().ok()?;
            let stack = spare.as_ref().filter(|stack| stack.holds(size))?;
            let result = call(stack);
            if !stack.make_small() {
                *spare = None;
            }
            Some(result)
        };
        SPARE.try_with(lend).ok().flatten()
    }

    /// Takes it, on the same terms.
    pub fn take_spare(size: usize) -> Option<Self> {
        SPARE.try_with(|Spare(spare)| spare.try_borrow_mut().ok()?.take_if(|stack| stack.holds(size))).ok().flatten()
    }

    /// Makes this the thread's spare, unless that is lent. A thread that is being destroyed keeps none.
    pub fn give_back(self) {
        if self.make_small() {
            let _ = SPARE.try_with(|Spare(spare)| spare.try_borrow_mut().map(|mut spare| *spare = Some(self)));
        }
    }

    #[inline]
    fn holds(&self, size: usize) -> bool {
        self.top() - self.pages.start() - (GUARD + MARGIN) >= size
    }

    /// Gives back what a spare may not keep, and says whether it could.
    #[inline]
    fn make_small(&self) -> bool {
        self.top() - self.granted() <= KEPT_GRANT || self.shrink().is_ok()
    }

    #[cold]
    fn shrink(&self) -> io::Result<()> {
        let kept = self.top() - KEPT_GRANT;
        // SAFETY: a stack is given back only when nothing runs on it.
        unsafe { self.pages.decommit(self.pages.start()..kept) }?;
        self.grant(kept)
    }

    #[inline]
    pub fn top(&self) -> usize {
        self.pages.end()
    }

    #[inline]
    pub fn granted(&self) -> usize {
        self.granted.get()
    }

    /// Lets guest frames go down to an address.
    pub(super) fn grant(&self, address: usize) -> io::Result<()> {
        self.pages.commit(address - MARGIN..self.top())?;
        if address < self.top() - KEPT_GRANT {
            self.pages
                .advise((address - MARGIN) / page_size() * page_size()..self.top() - KEPT_GRANT, Advice::HugePages);
        }
        self.granted.set(address);
        Ok(())
    }

    #[inline]
    pub(super) fn contains(&self, address: usize) -> bool {
        (self.pages.start()..self.top()).contains(&address)
    }
}
