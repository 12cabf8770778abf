//! A store's execution: the stacks that its guests run on, the calls that are under way, their frames, fuel and interrupts.

mod activation;
mod frames;
mod fuel;
mod interrupt;
mod stack;

pub(crate) use self::activation::{Activation, Ending, Execution, Placement};
pub(crate) use self::frames::{StackFrame, walk};
pub(crate) use self::fuel::SharedFuel;
pub use self::interrupt::{ColdCalls, Interrupts, Requests};
pub(crate) use self::stack::Stack;
pub use self::stack::StackLimit;
