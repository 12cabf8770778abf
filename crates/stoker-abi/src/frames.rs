//! What the collector and the unwinder need to know of a compiled function's frames.
//!
//! Neighbouring calls mostly have the same references beneath them and the same handlers around them. So both are kept
//! as lists that share their tails, and the tables stay linear in the size of the function.

use serde::{Deserialize, Serialize};

/// The entry in a list of tags that stands for every tag.
pub const ANY_TAG: i32 = -1;

/// The item of a link that only leads on to the rest of its list.
const NO_ITEM: i32 = i32::MIN;

/// A list of numbers in one [`FrameTables`]. The default is the empty list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct List(pub u32);

impl List {
    /// Whether it has no items.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

/// A call during which objects may move, or an exception may be thrown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Safepoint {
    /// The offset in the code that it returns to.
    pub returns_to: u32,
    /// The stack map: where the frame keeps references meanwhile, from its frame pointer.
    pub references: List,
    /// The indices of the tags that the frame catches here.
    pub tags: List,
    /// Where the frame goes on if it catches one. Every register but the frame's and the stack's pointers and the meter
    /// is then undefined, and the first word of the store's buffer is the exception.
    pub landing: u32,
}

/// One function's stack maps and handlers. Most functions have none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FrameTables {
    /// In order of address. A call with no references and no handlers is left out.
    pub safepoints: Vec<Safepoint>,
    /// How far the stack pointer is below the frame pointer, if the function has handlers.
    pub frame_size: u32,
    /// Where such a function keeps its context, from its frame pointer.
    pub context: i32,
    /// Each item, with the rest of its list.
    links: Vec<(i32, List)>,
}

impl FrameTables {
    /// The list of `item` and then `rest`.
    pub fn prepend(&mut self, item: i32, rest: List) -> List {
        self.links.push((item, rest));
        List(self.links.len() as u32)
    }

    /// A list that calls can be given before its items are known. It is empty until it is [defined](Self::define).
    pub fn declare(&mut self) -> List {
        self.prepend(NO_ITEM, List::default())
    }

    /// Makes a declared list have the items of another.
    pub fn define(&mut self, declared: List, items: List) {
        self.links[declared.0 as usize - 1].1 = items;
    }

    /// The items of a list.
    #[inline]
    pub fn items(&self, mut list: List) -> impl Iterator<Item = i32> {
        let links = std::iter::from_fn(move || {
            let (item, rest) = self.links[list.0.checked_sub(1)? as usize];
            list = rest;
            Some(item)
        });
        links.filter(|&item| item != NO_ITEM)
    }

    /// The call that returns to an offset in the code.
    #[inline]
    pub fn safepoint(&self, returns_to: u32) -> Option<Safepoint> {
        Some(self.safepoints[self.safepoints.binary_search_by_key(&returns_to, |it| it.returns_to).ok()?])
    }
}
