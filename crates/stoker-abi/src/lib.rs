//! What Stoker's generated code and its runtime agree on.
//!
//! Both compilers are pure functions from a [`Job`] to a [`CompiledFunction`], which holds no address. The code follows the
//! calling [`convention`], finds its instance by the [`layout`], carries out its [`probe`]s, and calls [`Builtin`]s.
//!
//! This crate is internal to Stoker, and makes no promise of stability.

#![forbid(unsafe_code)]

pub mod aarch64;
pub mod allocator;
mod architecture;
mod builtin;
mod compiled;
mod contexts;
pub mod convention;
mod frames;
mod handlers;
mod image;
mod inlined;
mod job;
pub mod layout;
pub mod probe;
mod sites;
mod stored;
mod trap;
pub mod x64;

pub use architecture::Architecture;
pub use builtin::Builtin;
pub use compiled::{CompiledFunction, OPTIMIZED_ALIGNMENT, Relocation, Routine, Target};
pub use contexts::ContextNode;
pub use frames::{ANY_TAG, FrameTables, List, Safepoint};
pub use handlers::{Handler, Handlers};
pub use image::{FrameImage, Local};
pub use inlined::Inlined;
pub use job::{Job, Settings, back_edge_weight};
pub use sites::{CodeSite, CodeSites};
pub use stoker_profile::Countdown;
pub use trap::Trap;
