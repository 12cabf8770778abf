//! The store, and all that needs more than one of its parts: instantiating, calls in and out, throws and collections.

mod access;
mod budget;
mod call;
mod collect;
mod exits;
mod goroutines;
mod host;
mod host_call;
mod instantiate;
mod instructions;
mod marshal;
mod runtime;
mod traces;
mod unwind;
mod wait;

use std::any::TypeId;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use self::budget::Budget;
pub use self::call::Typed;
pub use self::collect::{Census, StackWord};
pub use self::host::{Activity, Host, Resume};
pub use self::host_call::{HostCall, typed_host_func, untyped_host_func};
pub use self::marshal::{Locations, Marshal, Values};
pub use self::runtime::{Runtime, StoreOptions};
pub use self::traces::SharedTraces;
use self::traces::Traces;
pub use self::traces::sampling::SampleSum;
pub use self::unwind::BACKTRACE_FRAMES;
use crate::Interrupts;
use crate::exec::Execution;
use crate::gc::Heap;
use crate::measure::Measurements;
use crate::objects::Objects;
use crate::shared::SharedRef;

/// Instances, and all that they own and have counted. Only the heap's objects are freed before the store is.
///
/// A host function is lent the store that is running it, and must not move that. So the type has no size:
///
/// ```compile_fail,E0277
/// fn steal(call: stoker_runtime::HostCall<'_, ()>, other: &mut stoker_runtime::Store) {
///     std::mem::swap(call.store, other);
/// }
/// ```
pub struct Store<Tail: ?Sized = [()]> {
    /// This is dropped first, since other threads reach the instances' contexts through it.
    exec: Execution,
    objects: Objects,
    heap: Heap,
    measurements: Measurements,
    traces: Traces,
    shared: SharedRef,
    options: StoreOptions,
    id: u64,
    /// The type of the [`Host`] that each call lends it.
    host_type: TypeId,
    _no_size: Tail,
}

impl Store {
    /// An empty store, for the modules that `runtime` has loaded, and for calls that lend it an `H`.
    pub fn new<H: Host>(runtime: &Runtime) -> Box<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);

        let (shared, options) = (SharedRef::new(), runtime.options);
        shared.depth_left.set(options.max_depth.unwrap_or(0).into());
        shared.open_roots.set((!options.counts_part).into());
        Box::new(Store {
            exec: Execution::new(options.stack),
            objects: Objects::default(),
            heap: Heap::new(&runtime.types, options.heap, shared.clone()),
            measurements: Measurements::new(&shared),
            traces: Traces::default(),
            shared,
            options,
            id: NEXT_ID.fetch_add(1, Relaxed),
            host_type: TypeId::of::<H>(),
            _no_size: [(); 0],
        })
    }

    /// A number that no other store in this process has had.
    #[inline]
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The handle by which other threads get this store's attention.
    pub fn interrupts(&self) -> &Arc<Interrupts> {
        &self.exec.interrupts
    }

    /// How many instructions its guests have executed, if their code keeps the meter.
    #[inline]
    pub fn instructions_executed(&self) -> u64 {
        self.exec.meter_origin.wrapping_sub(self.exec.meter) as u64
    }

    /// Makes a change to the meter that no instruction has made.
    fn set_meter(&mut self, meter: i64) {
        let change = meter.wrapping_sub(self.exec.meter);
        if let Some(contexts) = &mut self.measurements.contexts {
            contexts.rebase(change);
        }
        self.exec.meter_origin = self.exec.meter_origin.wrapping_add(change);
        self.exec.meter = meter;
    }
}
