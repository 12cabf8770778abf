//! x86-64: the stubs, the registers that they save, the shape of a frame, and the few instructions that the linker writes.

pub mod atomics;
pub(crate) mod counting;
mod frame;
pub(crate) mod libcalls;
pub(crate) mod link;
mod registers;
pub(crate) mod stubs;

pub(crate) use self::frame::MachineFrame;
pub(crate) use self::registers::Registers;
