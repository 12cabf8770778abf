//! Where in a function a probe can go. What probes do is in `stoker-abi`.

/// A moment in the execution of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum When {
    /// Before it. For those that only mark structure, only when they are reached from the instruction above.
    /// At the offset of the body itself: on entering the function, after the stack check.
    Before,
    /// When a conditional branch is taken, or the condition of an `if` is not zero. In baseline code, likewise at a `select`
    /// of floats or vectors.
    Taken,
    /// Otherwise.
    NotTaken,
    /// When a `br_table` takes this arm. The default is the last.
    Arm(u32),
    /// At a `try_table`, when this one of its clauses has caught an exception. A `catch` or a `catch_all` is its own clause 0.
    Caught(u32),
    /// At a `loop`, when any branch has come back to it.
    BackEdge,
    /// At a call through a table or a reference, once the target has passed its checks.
    Calling,
    /// At a `return`, a tail call or the body's `end`, when nothing more can trap in this frame.
    Leaving,
}

/// A place for probes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Point {
    /// The instruction's offset in the module.
    pub offset: u32,
    /// The moment.
    pub when: When,
}
