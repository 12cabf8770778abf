//! What one function did.
//!
//! These types are the file's records, field for field, so none may change within a version. Most are the JSON's too.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::wire::{AtOffset, by_offset};

/// A function of one of a profile's modules. It may be an import.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FunctionId {
    /// The module's index in [`Profile::modules`](crate::Profile::modules).
    pub module: u32,
    /// The function's index there, imports included.
    pub index: u32,
}

/// The counts of a function that ran.
///
/// Each list is in order of offset within the module's file. It covers all reachable code, run or not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FunctionProfile {
    /// Which function it is.
    pub id: FunctionId,
    /// Its demangled name. The text is the module's, so it may hold any character.
    pub name: String,
    /// How often it was called. Go also enters a function to resume it, which only its first block counts.
    pub calls: u64,
    /// How many instructions it executed, without those of its callees.
    pub instructions: u64,
    /// Executions of each opcode that ran. A profile renumbers the opcodes to match its table of mnemonics.
    pub(crate) opcodes: Vec<(u16, u64)>,
    /// Its basic blocks.
    #[serde(with = "by_offset")]
    pub blocks: Vec<Block>,
    /// Where its frames stood when the run ended, or when they were abandoned.
    #[serde(with = "by_offset")]
    pub stops: Vec<Stop>,
    /// Its two-way branches.
    #[serde(with = "by_offset")]
    pub branches: Vec<Branch>,
    /// Its `br_table`s.
    #[serde(with = "by_offset")]
    pub switches: Vec<Switch>,
    /// Its loops.
    #[serde(with = "by_offset")]
    pub loops: Vec<Loop>,
    /// Its calls, tail calls included.
    #[serde(with = "by_offset")]
    pub call_sites: Vec<CallSite>,
}

/// A basic block. Calls do not end one.
///
/// Each of its instructions ran `count` times, less the frames of the [`Stop`]s before it in the block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Block {
    /// Where it begins. An empty block may share this with the next.
    pub offset: u32,
    /// How many instructions that count it holds.
    pub length: u32,
    /// How often it was entered.
    pub count: u64,
}

/// Frames that entered a block and never left it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stop {
    /// The instruction under way. It counts, and those after it do not.
    pub offset: u32,
    /// How many frames stopped there.
    pub frames: u64,
}

/// An `if`, `br_if`, `br_on_null`, `br_on_non_null`, `br_on_cast` or `br_on_cast_fail`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Branch {
    /// Where it is.
    pub offset: u32,
    /// How often its condition held: an `if` entered its first arm, or any other went to its label.
    /// So for `br_on_null` the reference was null, and for `br_on_non_null` it was not.
    pub taken: u64,
    /// How often it did not hold.
    pub not_taken: u64,
}

/// A `br_table`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Switch {
    /// Where it is.
    pub offset: u32,
    /// How often each arm was taken. The default is the last.
    pub arms: Vec<u64>,
}

/// A `loop`. Its body is taken to end with the last block that can lead back to its header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Loop {
    /// Where it is.
    pub offset: u32,
    /// How many loops' bodies it lies in.
    pub depth: u32,
    /// How often it was entered from above.
    pub entries: u64,
    /// How often its body began: once for each entry, and once for each branch back.
    pub iterations: u64,
    /// How many instructions its body executed, without those of inner loops and callees.
    pub instructions: u64,
}

/// An instruction that calls.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallSite {
    /// Where it is.
    pub offset: u32,
    /// Whether it calls through a table or a reference.
    pub indirect: bool,
    /// Every function that it called, in order of id. A call that failed its checks has no target.
    #[serde(with = "crate::profile::wire::small_list")]
    pub targets: SmallVec<[Target; 1]>,
}

/// A function that a site called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    /// The callee.
    pub function: FunctionId,
    /// How often the site called it.
    pub count: u64,
}

impl FunctionProfile {
    /// The two-way branch at an offset.
    pub fn branch(&self, offset: u32) -> Option<&Branch> {
        find(&self.branches, offset)
    }

    /// The `br_table` at an offset.
    pub fn switch(&self, offset: u32) -> Option<&Switch> {
        find(&self.switches, offset)
    }

    /// The call at an offset.
    pub fn call_site(&self, offset: u32) -> Option<&CallSite> {
        find(&self.call_sites, offset)
    }
}

impl CallSite {
    /// How many calls it made.
    pub fn calls(&self) -> u64 {
        crate::total(self.targets.iter().map(|target| target.count))
    }
}

fn find<T: AtOffset>(records: &[T], offset: u32) -> Option<&T> {
    records.binary_search_by_key(&offset, T::offset).ok().map(|found| &records[found])
}
