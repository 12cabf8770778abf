//! All that names a register or an instruction. Each processor has a folder with the same names in it.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod frame;
mod host_cells;
#[cfg(target_arch = "x86_64")]
mod x64;

#[cfg(target_arch = "aarch64")]
pub(crate) use self::aarch64::*;
use self::frame::FrameRecord;
pub(crate) use self::frame::MachineFrame;
pub(crate) use self::host_cells::{host_cell, is_host_cell, passes_floats};
#[cfg(target_arch = "x86_64")]
pub(crate) use self::x64::*;

/// Why generated code left for the runtime, if not to call the builtin with that number.
pub(crate) mod reason {
    pub const FIRST_CALL: u32 = 1001;
    pub const FAULT: u32 = 1002;
    pub const COUNTING_FAILED: u32 = 1003;
}

/// What Rust tells a stub to do next. Any other value is a stack pointer to unwind to.
pub(crate) mod next {
    /// Return from a host function, whose results are all that it has changed.
    pub const RETURN: usize = 0;
    /// Restore the registers, and go on.
    pub const RESTORE: usize = 1;
}

/// The Rust that the stubs call.
pub(crate) trait Dispatch {
    /// Serves an exit for a builtin or a [`reason`], and says what the stub should do [`next`].
    ///
    /// # Safety
    /// Only a stub may call this.
    unsafe extern "C" fn dispatch(registers: &mut Registers, reason: u32) -> usize;
}

/// Where a host function's context has the Rust that serves it. That takes the context and the [`Registers`], and says what
/// the stub should do [`next`].
pub(crate) const HOST_SERVER: usize = size_of::<stoker_abi::layout::FuncRef>();

/// The offset in a node of the address of the node to use for a callee that it has no child for. Zero asks for the runtime.
pub(crate) const SINK: usize = size_of::<stoker_abi::ContextNode>();

/// A builtin that is written in Rust and makes no exit, so that its frames cannot be walked.
pub(crate) trait Leaf {
    /// Its address.
    const CODE: *const ();

    /// Is told the stack pointer of the frame that calls it, and afterwards zero.
    extern "C" fn mark(sp: usize);
}

/// The size of an atomic access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Width {
    W32 = 4,
    W64 = 8,
}
