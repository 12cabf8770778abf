//! The blocks that a program has allocated, and the stacks that allocated them.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use super::stack_tree::{MachineStacks, StackTree, StackWriter};
use crate::Error;

/// Some blocks of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Blocks {
    /// The sum of their sizes.
    pub bytes: u64,
    /// How many they are.
    pub count: u64,
}

impl Blocks {
    fn add(&mut self, bytes: u64) {
        *self = Self { bytes: self.bytes.wrapping_add(bytes), count: self.count + 1 };
    }

    fn remove(&mut self, bytes: u64) {
        *self = Self { bytes: self.bytes.wrapping_sub(bytes), count: self.count - 1 };
    }
}

/// What has been allocated with one stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// All of it.
    pub total: Blocks,
    /// What was live when the whole program first had the most.
    pub at_peak: Blocks,
    /// What is live now.
    pub live: Blocks,
}

/// A new peak changes every stack's share of it. So that is copied only when the stack next changes, or is read.
#[derive(Default)]
struct Account {
    tally: Tally,
    /// Which peak its share is of.
    peak: u64,
}

impl Account {
    fn at(&mut self, peak: u64) -> &mut Tally {
        if self.peak != peak {
            (self.peak, self.tally.at_peak) = (peak, self.tally.live);
        }
        &mut self.tally
    }
}

/// One allocation.
#[derive(Clone, Copy)]
pub(crate) struct Block {
    /// Its node in the tree.
    pub stack: u32,
    pub size: u64,
}

/// Keeps the blocks of a page close together in the table, since an allocator tends to use neighbours one after another.
#[derive(Default)]
struct AddressHasher(u64);

impl Hasher for AddressHasher {
    fn write(&mut self, _: &[u8]) {
        unreachable!("only addresses are hashed")
    }

    #[inline]
    fn write_usize(&mut self, address: usize) {
        let mixed = |number: usize| (number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        // The low bits choose the place, and the high ones tell apart those that are near it.
        self.0 = ((mixed(address >> 12) >> 32) + (address as u64 >> 4 & 0xff)) | mixed(address) & !0 << 48;
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

/// The threads of a program share one, since each may free what another has allocated.
pub(crate) struct Ledger {
    stacks: StackTree<Account>,
    /// The live blocks in linear memories, by their addresses in this process.
    blocks: HashMap<usize, Block, BuildHasherDefault<AddressHasher>>,
    live_bytes: u64,
    peak_bytes: u64,
    /// How many peaks there have been.
    peaks: u64,
}

impl Ledger {
    pub fn new() -> Result<Self, Error> {
        Ok(Self { stacks: StackTree::new()?, blocks: HashMap::default(), live_bytes: 0, peak_bytes: 0, peaks: 0 })
    }

    /// Counts an allocation. It is not yet live.
    pub fn allocate(&mut self, size: u64, stack: impl FnOnce(&mut StackWriter<'_>)) -> Block {
        let stack = self.stacks.insert(stack);
        self.stacks.value(stack).tally.total.add(size);
        Block { stack, size }
    }

    pub fn make_live(&mut self, Block { stack, size }: Block) {
        self.stacks.value(stack).at(self.peaks).live.add(size);
        self.live_bytes = self.live_bytes.wrapping_add(size);
        if self.live_bytes > self.peak_bytes {
            (self.peak_bytes, self.peaks) = (self.live_bytes, self.peaks + 1);
        }
    }

    /// The block must be live.
    pub fn free(&mut self, Block { stack, size }: Block) {
        self.stacks.value(stack).at(self.peaks).live.remove(size);
        self.live_bytes = self.live_bytes.wrapping_sub(size);
    }

    /// Notes where a live block is. One that was there must have been freed in some way that was not seen, as an arena's are.
    pub fn place(&mut self, address: usize, block: Block) {
        if let Some(earlier) = self.blocks.insert(address, block) {
            self.free(earlier);
        }
    }

    /// Forgets where a block is. It is still live.
    pub fn take(&mut self, address: usize) -> Option<Block> {
        self.blocks.remove(&address)
    }

    /// Frees each live block whose address is among some that have gone.
    pub fn free_where(&mut self, is_gone: impl Fn(usize) -> bool) {
        let gone: Vec<_> = self.blocks.extract_if(|&address, _| is_gone(address)).collect();
        gone.into_iter().for_each(|(_, block)| self.free(block));
    }

    /// With `reset`, totals and the peak begin again, and what is live stays so.
    pub fn copy(&mut self, reset: bool) -> MachineStacks<Tally> {
        let copy = self.stacks.copy(|account| {
            let tally = *account.at(self.peaks);
            if reset {
                account.tally.total = Blocks::default();
            }
            tally
        });
        if reset {
            (self.peak_bytes, self.peaks) = (self.live_bytes, self.peaks + 1);
        }
        copy
    }
}
