//! The one way by which the runtime calls up.

use std::any::Any;
use std::time::Duration;

use stoker_module::Module;

use crate::{BoxError, Requests, Store, TagId};

/// The engine's side of a store, which is lent to it for the length of each call. It supplies the code, and hears what that
/// code reports. A `module` is a number in the store.
///
/// Wherever a method is given the store, generated code may have references in registers, and so the store cannot be changed:
///
/// ```compile_fail,E0596
/// use stoker_runtime::{BoxError, Host, Requests, Store};
///
/// struct Careless;
///
/// impl Host for Careless {
///     fn first_call(&mut self, _: usize, _: u32) -> Result<(), BoxError> {
///         Ok(())
///     }
///
///     fn attend(&mut self, store: &Store, _: Requests) {
///         store.collect(self);
///     }
/// }
/// ```
pub trait Host: Any {
    /// Installs a function's first code.
    fn first_call(&mut self, module: usize, function: u32) -> Result<(), BoxError>;

    /// A function's entry countdown has expired.
    fn entry_expired(&mut self, _module: usize, _function: u32) {}

    /// A function's loop countdown has expired at the `loop` at `offset`. `frame` tells apart the frames that exist at
    /// one time.
    fn loop_expired(&mut self, _module: usize, _function: u32, _offset: u32, _frame: usize) -> Resume {
        Resume::Here
    }

    /// A frame is about to move into optimised code.
    fn osr_entered(&mut self, _module: usize, _function: u32, _offset: u32) {}

    /// The guards of the call at `offset` have missed, in `function`'s code, and a report was due. `target` is
    /// what is called, if it is of the same instance. Returns how many more misses may pass.
    fn guard_missed(&mut self, _module: usize, _function: u32, _offset: u32, _target: Option<u32>) -> u32 {
        u32::MAX
    }

    /// A function's unoptimised frames are filling a deep stack. Optimised ones would be far smaller.
    fn frames_are_large(&mut self, _module: usize, _function: u32) {}

    /// A probe has observed a value.
    fn observe(&mut self, _module: usize, _id: u32, _value: u64) {}

    /// The counter slot in the [`CountTarget`](stoker_abi::probe::Action::CountTarget) of the call at `offset`.
    fn target_slot(&self, _module: usize, _offset: u32) -> Option<u32> {
        None
    }

    /// How many instructions a frame that stands at `position` has begun and not yet taken from the meter.
    fn uncharged(&mut self, _module: usize, _position: u32) -> i64 {
        0
    }

    /// Whether a frame that stands at `position` has called [`EnterPart`](stoker_abi::Builtin::EnterPart).
    fn has_entered_part(&self, _module: usize, _position: u32) -> bool {
        false
    }

    /// Whether the function at `position` calls [`EnterAllocator`](stoker_abi::Builtin::EnterAllocator), and has yet to leave.
    fn is_allocator(&self, _module: usize, _position: u32) -> bool {
        false
    }

    /// Runs at a yieldpoint, after [`attend`](crate::Interrupts::attend) or
    /// [`ask_for_sample`](crate::Interrupts::ask_for_sample). A guest that waits serves the first too.
    fn attend(&mut self, _: &Store, _: Requests) {}

    /// Runs after each host function, if [`reports_host_calls`](crate::StoreOptions::reports_host_calls).
    fn after_host_call(&mut self, _: &Store) {}

    /// Runs after each `memory.atomic.wait`, however that ends.
    fn after_wait(&mut self, _: &Store) {}

    /// The runtime has done something for a guest.
    fn report(&mut self, _: &Store, _: Activity<'_>) {}
}

/// Where a frame should go on after its loop countdown has expired. If there is no such code, it stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resume {
    /// Where it is.
    Here,
    /// In the baseline code that calls of its function go to now.
    InBaseline,
    /// In the optimised code for its loop.
    Optimized,
}

/// Something that the runtime has done for a guest, and that can be counted.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Activity<'a> {
    /// An exception has been thrown, and a guest's handler has been found for it or not.
    Thrown { tag: TagId, is_caught: bool },
    /// An object of one of a module's types is being made. This is reported only if [`observed`](crate::HeapOptions::observed).
    Allocated { module: &'a Module, ty: u32, bytes: u64 },
    /// An instance has been made. Its data may be mapped rather than copied, and its address space may be an earlier one's.
    Instantiated { is_mapped: bool, is_reused: bool },
    /// The young objects have been collected, or all of them. The sizes are in bytes, and are of those objects.
    Collected { is_major: bool, live: u64, freed: u64, took: Duration },
}
