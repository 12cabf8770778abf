//! The instructions that transfer control: blocks, branches, calls and exceptions.

mod blocks;
mod branch;
mod call;
mod dispatcher;
mod exception;

pub use self::dispatcher::{ConstantSet, Dispatcher};
pub use self::exception::Landing;
