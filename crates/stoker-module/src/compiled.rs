//! What a compiler is given, and what it gives back.
//!
//! Both compilers are pure functions from a [`Job`] to a [`CompiledFunction`], which holds no address.

use std::fmt;

use stoker_profile::Countdown;

use crate::instr::RuntimeOp;
use crate::probe::Probes;
use crate::{FrameTables, Inlined, Module};

/// A function to compile.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// Its module.
    pub module: &'a Module,
    /// Its index there.
    pub function: u32,
    /// What to do besides running it.
    pub probes: &'a Probes,
    /// What else shapes the code.
    pub settings: Settings,
}

/// The choices that affect generated code. All code of one engine is made with the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    /// Unoptimised code keeps its countdowns, and can transfer a loop.
    pub countdowns: bool,
    /// Entries and back edges are yieldpoints.
    pub yieldpoints: bool,
    /// Entries are yieldpoints even if back edges are not, since a sampler may raise the stack's limit.
    pub sampled: bool,
    /// `r15` is the meter.
    pub metered: bool,
    /// Every trap is attributed to its own instruction, even where that costs speed.
    pub exact_traps: bool,
    /// Arithmetic that yields a NaN yields the canonical one.
    pub canonical_nans: bool,
}

/// How much a back edge takes from the loop countdown, given the loop's size in bytes.
///
/// A large loop is mostly branches, of which one turn runs few, so size counts only up to a point.
pub fn back_edge_weight(loop_size: u32) -> i8 {
    (loop_size / 8).clamp(1, 32) as i8
}

/// What the start of optimised code is aligned to.
pub const OPTIMIZED_ALIGNMENT: u32 = 32;

/// Machine code, and what the runtime needs to place it and to make sense of its frames.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CompiledFunction {
    /// The code. It is entered at its first byte, which must be aligned to 16.
    pub code: Vec<u8>,
    /// The fields to fill in once the code has an address.
    pub relocations: Vec<Relocation>,
    /// Its calls and the instructions that may trap, in order of address.
    pub sites: Vec<Site>,
    /// Its stack maps and handlers.
    pub frames: FrameTables,
    /// The calls that have been inlined, in order of virtual position.
    pub inlined: Vec<Inlined>,
}

impl CompiledFunction {
    /// For each loop of unoptimised code that keeps its countdowns: its offset, and where its call of
    /// [`Builtin::LoopExpired`] returns to.
    pub fn loop_expiries(&self) -> impl Iterator<Item = (u32, u32)> {
        let expiry = Routine::Builtin(Builtin::LoopExpired);
        let calls = self
            .relocations
            .iter()
            .filter(move |it| matches!(it.target, Target::Cell(to) | Target::Code(to) if to == expiry));
        calls.map(|call| (self.sites[self.sites.partition_point(|site| site.code < call.at)].position, call.at + 4))
    }
}

/// A 32-bit field that takes `target + addend - the field's address`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    /// The field's offset in the code.
    pub at: u32,
    /// Usually minus the distance from the field to the end of its instruction.
    pub addend: i32,
    /// What it refers to.
    pub target: Target,
}

/// Something whose address only the runtime knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// Code that runs a routine.
    Code(Routine),
    /// The word that holds the address of a routine's best code.
    Cell(Routine),
    /// One of a function's countdowns.
    Countdown(u32, Countdown),
    /// One of the module's 32-bit slots for method profiles.
    ProfileSlot(u32),
}

/// Something that generated code calls by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    /// A function that the module defines.
    Function(u32),
    /// A part of the runtime.
    Builtin(Builtin),
}

macro_rules! builtins {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// A part of the runtime that generated code calls.
        ///
        /// A **hook** takes the context and up to two more integers, returns nothing, and keeps every
        /// register (Cranelift's `PreserveAll`). The others follow the C convention.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Builtin {
            $($(#[$doc])* $name,)*
        }

        impl Builtin {
            /// Every builtin, each at the index that is its number.
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

builtins! {
    /// `memory.grow`. Like the next twelve, it takes the context, both immediates in one word, and its operands.
    MemoryGrow,
    /// `memory.init`.
    MemoryInit,
    /// `data.drop`.
    DataDrop,
    /// `table.grow`.
    TableGrow,
    /// `table.fill`.
    TableFill,
    /// `table.copy`.
    TableCopy,
    /// `table.init`.
    TableInit,
    /// `elem.drop`.
    ElemDrop,
    /// `ref.func`.
    RefFunc,
    /// `array.new_data`.
    ArrayNewData,
    /// `array.new_elem`.
    ArrayNewElem,
    /// `array.init_data`.
    ArrayInitData,
    /// `array.init_elem`.
    ArrayInitElem,
    /// `(array, start, length, logarithm of an element's size, address of a value)`. Like the next, it returns an
    /// [`ArrayStatus`](crate::abi::ArrayStatus).
    FillArray,
    /// The operands of `array.copy`, and then the logarithm of an element's size.
    CopyArray,
    /// `(context, exception)`: throws it, or traps if it is null.
    Throw,
    /// A hook, `(type, size)`: makes room for an object at the top of the heap. Others may move.
    Reserve,
    /// C's `memmove`.
    MemMove,
    /// C's `memset`.
    MemSet,
    /// `(context, loop's offset, top of the frame image, its size)`: a loop countdown has expired. Returns
    /// zero, or code to tail-call with the context; the buffer's first word then leads to a copy of the image.
    LoopExpired,
    /// A hook, `(function)`: an entry countdown has expired.
    EntryExpired,
    /// A hook: the stack pointer is below the limit at a yieldpoint.
    Yield,
    /// A hook, `(function)`: descends in the calling-context tree.
    EnterContext,
    /// A hook: climbs back.
    LeaveContext,
    /// A hook: counts one more level of calls, and traps past the limit.
    EnterDepth,
    /// A hook: counts one less.
    LeaveDepth,
    /// A hook, `(call's offset, function reference)`: counts a call's target.
    CountTarget,
    /// A hook, `(cast's offset, reference)`: counts the type that a cast is given.
    CountType,
    /// A hook, `(profile slot, function reference)`: counts a call's target in a method profile.
    ProfileTarget,
    /// A hook, `(profile slot, reference)`: counts the type that a cast is given in a method profile.
    ProfileType,
    /// A hook, `(slot)`: adds one to a counter slot if this frame and its caller's are in different tiers.
    CountCrossing,
    /// A hook, `(id, value)`: shows the engine a value.
    Observe,
    /// A hook, `(call's offset, and above it the function; function reference)`: a countdown of misses has expired.
    GuardMissed,
    /// `f32.ceil`. This and the rest stand in for instructions that the oldest processors lack.
    CeilF32,
    /// `f64.ceil`.
    CeilF64,
    /// `f32.floor`.
    FloorF32,
    /// `f64.floor`.
    FloorF64,
    /// `f32.trunc`.
    TruncF32,
    /// `f64.trunc`.
    TruncF64,
    /// `f32.nearest`.
    NearestF32,
    /// `f64.nearest`.
    NearestF64,
    /// `pshufb`.
    ShuffleBytes,
}

impl From<RuntimeOp> for Builtin {
    fn from(op: RuntimeOp) -> Self {
        match op {
            RuntimeOp::MemoryGrow => Self::MemoryGrow,
            RuntimeOp::MemoryInit => Self::MemoryInit,
            RuntimeOp::DataDrop => Self::DataDrop,
            RuntimeOp::TableGrow => Self::TableGrow,
            RuntimeOp::TableFill => Self::TableFill,
            RuntimeOp::TableCopy => Self::TableCopy,
            RuntimeOp::TableInit => Self::TableInit,
            RuntimeOp::ElemDrop => Self::ElemDrop,
            RuntimeOp::RefFunc => Self::RefFunc,
            RuntimeOp::ArrayNewData => Self::ArrayNewData,
            RuntimeOp::ArrayNewElem => Self::ArrayNewElem,
            RuntimeOp::ArrayInitData => Self::ArrayInitData,
            RuntimeOp::ArrayInitElem => Self::ArrayInitElem,
        }
    }
}

/// A place in machine code where a frame can be seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// The offset of the first byte of an instruction that traps, or of the last byte of a call.
    pub code: u32,
    /// The offset in the module of the instruction under way. In a prologue it is that of the body,
    /// and on a back edge that of the `loop`. In inlined code it is [virtual](Inlined).
    pub position: u32,
    /// What a fault here means, or `None` for a call.
    pub trap: Option<Trap>,
}

macro_rules! traps {
    ($($name:ident = $message:literal,)*) => {
        /// Why a guest was stopped.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Trap {
            $(#[doc = $message] $name,)*
        }

        impl Trap {
            /// Every trap, each at the index that is its number.
            #[doc(hidden)]
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }

        impl fmt::Display for Trap {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$name => $message,)*
                })
            }
        }
    };
}

traps! {
    Unreachable = "unreachable instruction executed",
    MemoryOutOfBounds = "out of bounds memory access",
    TableOutOfBounds = "out of bounds table access",
    UndefinedElement = "undefined element: out of bounds table access",
    UninitializedElement = "uninitialized element",
    SignatureMismatch = "indirect call type mismatch",
    NullReference = "null reference",
    NullFunction = "null function reference",
    NullStruct = "null structure reference",
    NullArray = "null array reference",
    NullI31 = "null i31 reference",
    NullException = "null exception reference",
    CastFailure = "cast failure",
    ArrayOutOfBounds = "out of bounds array access",
    HeapExhausted = "out of memory: the heap has reached its limit",
    DivisionByZero = "integer divide by zero",
    IntegerOverflow = "integer overflow",
    InvalidConversion = "invalid conversion to integer",
    StackOverflow = "call stack exhausted",
    OutOfFuel = "all fuel consumed",
    Interrupted = "interrupted",
}

impl std::error::Error for Trap {}
