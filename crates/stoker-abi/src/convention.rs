//! The calling convention of every tier: Cranelift's `Tail`, with nothing passed on the stack.
//!
//! Each processor has as many registers for it, which [`x64`](crate::x64) and [`aarch64`](crate::aarch64) list. What does not
//! fit in them goes through a buffer in the store, so a tail call never has to resize a frame. The receiver empties the buffer
//! before it runs any other guest or host code. The upper half of a register that holds an `i32` is undefined.

use stoker_module::{Repr, ValType};

/// How many integer registers pass the arguments that follow the context.
pub const ARGUMENT_GPRS: usize = 5;
/// How many pass results.
pub const RESULT_GPRS: usize = 4;
/// How many vector registers pass arguments, or results.
pub const PASSING_VECTORS: u8 = 8;

/// The most parameters, or results, that a function may have.
pub const MAX_ARITY: usize = 1000;

/// The size of the store's buffer.
pub const BUFFER_SIZE: usize = MAX_ARITY * 16;

/// The largest frame that a compiler may make. A function checks the stack only once it has its frame,
/// and a leaf never does, so the runtime keeps room for two of these beyond the limit.
pub const MAX_FRAME_SIZE: u32 = 4 << 20;

/// What the builtins that fill and copy arrays return. One comparison with `Null` tells the three apart.
#[derive(Clone, Copy, Debug)]
#[repr(u64)]
pub enum ArrayStatus {
    /// The work is done.
    Done,
    /// An array was null.
    Null,
    /// A range was out of bounds.
    OutOfBounds,
}

/// Where an argument or a result travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passed {
    /// In this one of the integer registers for arguments, or for results.
    Integer(u8),
    /// In this vector register.
    Vector(u8),
    /// At this offset in the store's buffer.
    Buffer(i32),
}

/// Where each argument travels.
#[inline]
pub fn arguments(types: &[ValType]) -> impl Iterator<Item = (Repr, Passed)> {
    assign(types, ARGUMENT_GPRS as u8)
}

/// Where each result travels.
#[inline]
pub fn results(types: &[ValType]) -> impl Iterator<Item = (Repr, Passed)> {
    assign(types, RESULT_GPRS as u8)
}

#[inline]
fn assign(types: &[ValType], gpr_limit: u8) -> impl Iterator<Item = (Repr, Passed)> {
    let (mut gprs, mut vectors, mut buffered) = (0, 0, 0);
    types.iter().map(move |ty| {
        let repr = ty.repr();
        let passed = if repr.is_int() && gprs < gpr_limit {
            gprs += 1;
            Passed::Integer(gprs - 1)
        } else if !repr.is_int() && vectors < PASSING_VECTORS {
            vectors += 1;
            Passed::Vector(vectors - 1)
        } else {
            buffered += 16;
            Passed::Buffer(buffered - 16)
        };
        (repr, passed)
    })
}
