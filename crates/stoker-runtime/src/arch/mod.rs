//! All that names a register or an instruction. Another processor is another folder with the same names in it.

#[cfg(not(target_arch = "x86_64"))]
compile_error!("Stoker runs on x86-64 only");

mod x64;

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
