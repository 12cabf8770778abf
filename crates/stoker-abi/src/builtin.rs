//! The parts of the runtime that generated code calls.

use stoker_module::instr::RuntimeOp;

macro_rules! builtins {
    (instructions: $($op:ident)*; $($(#[$doc:meta])* $name:ident,)*) => {
        /// A part of the runtime that generated code calls.
        ///
        /// A **preserving** one takes the context and up to two more integers, returns nothing, and keeps every
        /// register (Cranelift's `PreserveAll`). The others follow the C convention.
        ///
        /// One for an instruction takes the context, both immediates in one word, and the operands. A wait or a notify takes
        /// its offset after those, and makes every check itself.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Builtin {
            $(#[doc = concat!("The instruction [`RuntimeOp::", stringify!($op), "`].")] $op,)*
            $($(#[$doc])* $name,)*
        }

        impl Builtin {
            /// Every builtin, each at the index that is its number.
            pub const ALL: &[Self] = &[$(Self::$op,)* $(Self::$name,)*];

            /// The instruction that it carries out, if it is for one.
            pub fn runtime_op(self) -> Option<RuntimeOp> {
                match self {
                    $(Self::$op => Some(RuntimeOp::$op),)*
                    $(Self::$name)|* => None,
                }
            }
        }

        impl From<RuntimeOp> for Builtin {
            fn from(op: RuntimeOp) -> Self {
                match op {
                    $(RuntimeOp::$op => Self::$op,)*
                }
            }
        }

        /// A pattern for every [`Builtin`] that has a [`runtime_op`](Builtin::runtime_op).
        #[macro_export]
        macro_rules! instruction_builtins {
            () => { $($crate::Builtin::$op)|* };
        }
    };
}

builtins! {
    instructions: MemoryGrow MemoryInit DataDrop TableGrow TableFill TableCopy TableInit ElemDrop
        ArrayNewData ArrayNewElem ArrayInitData ArrayInitElem MemoryWait32 MemoryWait64 MemoryNotify;

    /// `(array, start, length, logarithm of an element's size, address of a value)`. Like the next, it returns an
    /// [`ArrayStatus`](crate::convention::ArrayStatus).
    FillArray,
    /// The operands of `array.copy`, and then the logarithm of an element's size.
    CopyArray,
    /// As [`FillArray`](Self::FillArray) for elements that may be objects, with the store in place of the logarithm.
    FillReferences,
    /// The same for [`CopyArray`](Self::CopyArray).
    CopyReferences,
    /// Preserving, `(address)`: a young object has been stored in this field or element of an old one.
    Remember,
    /// `(context, exception)`: throws it, or traps if it is null.
    Throw,
    /// Preserving, `(type, size)`: takes the bytes for an object, and leaves their address in
    /// [`HeapHead::allocated`](crate::layout::HeapHead::allocated). Other objects may move.
    Allocate,
    /// Preserving, `(function)`: makes the instance's [`FuncRef`](crate::layout::FuncRef) for one of its own functions.
    MakeFuncRef,
    /// C's `memmove`.
    MemMove,
    /// C's `memset`.
    MemSet,
    /// `(context, loop's offset, top of the frame image, its size)`: a loop countdown has expired. Returns
    /// zero, or code to tail-call with the context; the buffer's first word then leads to a copy of the image.
    LoopExpired,
    /// Preserving, `(function)`: an entry countdown has expired.
    EntryExpired,
    /// Preserving: the stack pointer is below the limit at a yieldpoint.
    Yield,
    /// Preserving, `(function)`: descends in the calling-context tree.
    EnterContext,
    /// Preserving: climbs back.
    LeaveContext,
    /// Preserving: counts one more level of calls, and traps past the limit.
    EnterDepth,
    /// Preserving: counts one less.
    LeaveDepth,
    /// Preserving, `(call's offset, function reference)`: counts a call's target.
    CountTarget,
    /// Preserving, `(cast's offset, reference)`: counts the type that a cast is given.
    CountType,
    /// Preserving, `(profile slot, function reference)`: counts a call's target in a method profile.
    ProfileTarget,
    /// Preserving, `(profile slot, reference)`: counts the type that a cast is given in a method profile.
    ProfileType,
    /// Preserving, `(slot)`: adds one to a counter slot if this frame and its caller's are in different tiers.
    CountCrossing,
    /// Preserving, `(id, value)`: shows the engine a value.
    Observe,
    /// Preserving, `(call's offset, and above it the function; function reference)`: a countdown of misses has expired.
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
    /// Preserving, but for the meter, which is negative: draws more fuel from a budget that threads share, or traps.
    Refuel,
    /// Preserving: the guest is going round a loop that only another thread can end.
    Spin,
    /// Preserving: a root of the part that is counted has begun. In an engine that counts a part,
    /// [`CountTarget`](Self::CountTarget) and [`CountType`](Self::CountType) do nothing unless one is under way.
    EnterPart,
    /// Preserving: it has ended.
    LeavePart,
    /// Preserving, `(a counter slot's offset from the context)`: adds one to it, within the part.
    CountInPart,
    /// [`EnterContext`](Self::EnterContext), within the part.
    EnterContextInPart,
    /// [`LeaveContext`](Self::LeaveContext), within the part.
    LeaveContextInPart,
    /// Preserving, `(role, value)`: keeps an argument of an allocator, unless another is under way.
    AllocatorArgument,
    /// Preserving, `(kind)`: an allocator has begun.
    EnterAllocator,
    /// Preserving, `(kind, result)`: it is ending.
    LeaveAllocator,
    /// Preserving, `(call's offset)`: Go's resume loop is about to call a goroutine's innermost frame.
    ResumeFrame,
    /// Preserving, `(call's offset)`: that call has returned.
    EndResumption,
    /// Preserving, `(whether it is for a larger stack)`: the goroutine that is running is about to be suspended.
    SuspendGoroutine,
}
