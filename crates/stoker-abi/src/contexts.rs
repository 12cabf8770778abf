//! What generated code knows of the calling-context tree.
//!
//! A store points to the node of the function that is running. A call finds its callee's node in that node's table of children,
//! usually at the first place that it looks, and a return goes back to the parent. The meter falls, so a node is charged its
//! reading on arrival less that on leaving.

use std::cell::Cell;
use std::mem::offset_of;

use crate::layout::HeapHead;

/// The start of a node.
#[derive(Default)]
#[repr(C)]
pub struct ContextNode {
    /// The instructions executed here and in its children, plus the meter's reading while it is under way.
    pub inclusive: Cell<u64>,
    /// How often it has been entered.
    pub calls: Cell<u64>,
    /// The address of its caller's node.
    pub parent: Cell<usize>,
    /// The address of a hash table of the addresses of its children. An empty entry leads to a node with the key
    /// [`NO_KEY`](Self::NO_KEY).
    pub table: Cell<usize>,
    /// Turns a [`hash`](Self::hash) into the byte offset of an entry.
    pub mask: Cell<u32>,
    /// Its function's index, plus its instance's [`first_function`](crate::layout::Header::first_function).
    pub key: u32,
}

impl ContextNode {
    /// The offset, in the runtime's record of the store, of the address of the current node.
    pub const CURRENT: i32 = HeapHead::START + size_of::<HeapHead>() as i32;
    /// The offset of [`inclusive`](Self::inclusive).
    pub const INCLUSIVE: i32 = offset_of!(Self, inclusive) as i32;
    /// The offset of [`calls`](Self::calls).
    pub const CALLS: i32 = offset_of!(Self, calls) as i32;
    /// The offset of [`parent`](Self::parent).
    pub const PARENT: i32 = offset_of!(Self, parent) as i32;
    /// The offset of [`table`](Self::table).
    pub const TABLE: i32 = offset_of!(Self, table) as i32;
    /// The offset of [`mask`](Self::mask).
    pub const MASK: i32 = offset_of!(Self, mask) as i32;
    /// The offset of [`key`](Self::key).
    pub const KEY: i32 = offset_of!(Self, key) as i32;
    /// The key of no function.
    pub const NO_KEY: u32 = u32::MAX;
    /// What [`hash`](Self::hash) multiplies by.
    pub const MULTIPLIER: u32 = 0x61c8_8647;
    /// How far it shifts the product.
    pub const SHIFT: u32 = 9;

    /// That of a function's index in its module.
    pub const fn hash(function: u32) -> u32 {
        function.wrapping_mul(Self::MULTIPLIER) >> Self::SHIFT
    }
}
