//! What a [`Store`] and the [`Caller`] of a host function have in common.

use std::time::Duration;

use stoker_runtime::InstanceId;

use super::store::State;
use crate::{Backtrace, Engine, Error, Extern, Instance, InterruptHandle, Profile, Result, Store, ThreadGroup};

/// Access to a store: the [`Store`] itself, or the [`Caller`] that a host function is given.
pub trait AsContext {
    /// The embedder's data.
    type Data: 'static;

    #[doc(hidden)]
    fn lend(&self) -> Lent<&stoker_runtime::Store, &State<Self::Data>>;

    #[doc(hidden)]
    fn lend_mut(&mut self) -> Lent<&mut stoker_runtime::Store, &mut State<Self::Data>>;
}

/// The two halves of a store. No other crate can make one of these, or open it.
pub struct Lent<Core, State>(pub(crate) Core, pub(crate) State);

/// Opens what a context lends.
pub(crate) trait Parts: AsContext {
    #[inline]
    fn parts(&self) -> (&stoker_runtime::Store, &State<Self::Data>) {
        let Lent(core, state) = self.lend();
        (core, state)
    }

    #[inline]
    fn parts_mut(&mut self) -> (&mut stoker_runtime::Store, &mut State<Self::Data>) {
        let Lent(core, state) = self.lend_mut();
        (core, state)
    }
}

impl<C: AsContext> Parts for C {}

impl<C: AsContext> AsContext for &mut C {
    type Data = C::Data;

    fn lend(&self) -> Lent<&stoker_runtime::Store, &State<C::Data>> {
        C::lend(self)
    }

    fn lend_mut(&mut self) -> Lent<&mut stoker_runtime::Store, &mut State<C::Data>> {
        C::lend_mut(self)
    }
}

/// What a host function gets of the store that called it. It can do all that the store can, calls included.
pub struct Caller<'a, T> {
    pub(crate) core: &'a mut stoker_runtime::Store,
    pub(crate) state: &'a mut State<T>,
    pub(crate) instance: Option<InstanceId>,
}

impl<T: 'static> AsContext for Caller<'_, T> {
    type Data = T;

    fn lend(&self) -> Lent<&stoker_runtime::Store, &State<T>> {
        Lent(self.core, self.state)
    }

    fn lend_mut(&mut self) -> Lent<&mut stoker_runtime::Store, &mut State<T>> {
        Lent(self.core, self.state)
    }
}

impl<T: 'static> Caller<'_, T> {
    /// The instance that imported this function, unless it was reached in another way.
    pub fn instance(&self) -> Option<Instance> {
        Some(Instance(self.state.common.id.tag(self.instance?)))
    }

    /// An export of that [`instance`](Self::instance).
    pub fn get_export(&mut self, name: &str) -> Option<Extern> {
        self.instance()?.get_export(self, name)
    }

    /// The guest frames that wait for this function, if there are any.
    pub fn backtrace(&self) -> Option<Backtrace> {
        Backtrace::live(self.core, &self.state.common.modules)
    }
}

macro_rules! shared_methods {
    ($($context:ty),*) => {$(
        impl<T: 'static> $context {
            /// The store's engine.
            pub fn engine(&self) -> &Engine {
                &self.parts().1.common.engine
            }

            /// The embedder's data.
            pub fn data(&self) -> &T {
                self.parts().1.data()
            }

            /// The embedder's data.
            pub fn data_mut(&mut self) -> &mut T {
                self.parts_mut().1.data_mut()
            }

            /// Lets guests execute this many more instructions. More than `i64::MAX` is taken as that.
            ///
            /// A guest that needs more traps at its next checkpoint: a function's entry, a back edge, a call to the host,
            /// or the end of the call. That is the same place in every tier.
            ///
            /// Waiting is free, unless nothing could notify the guest: that is, the store is in no [`ThreadGroup`], and you have
            /// never had the [`SharedMemory`](crate::SharedMemory). Then each nanosecond of the timeout costs a unit.
            pub fn set_fuel(&mut self, fuel: u64) -> Result<()> {
                self.fuel()?;
                self.parts_mut().0.set_fuel(i64::try_from(fuel).unwrap_or(i64::MAX));
                Ok(())
            }

            /// How much fuel is left.
            pub fn fuel(&self) -> Result<u64> {
                match self.engine().0.config.fuel {
                    true => Ok(u64::try_from(self.parts().0.fuel()).unwrap_or(0)),
                    false => Err(Error::usage("the engine was not configured to consume fuel")),
                }
            }

            /// Replaces the engine's [`max_memory`](crate::Config::max_memory) for this store. Nothing shrinks.
            pub fn set_max_memory(&mut self, bytes: u64) {
                self.parts_mut().0.set_max_memory(bytes);
            }

            /// The size of all of the store's linear memories, in bytes.
            pub fn memory_size(&self) -> u64 {
                self.parts().0.memory_size()
            }

            /// How many instructions the store's guests have executed, for a host whose clock is not the real one. It is `None`
            /// unless the engine is [deterministic](crate::Config::deterministic).
            ///
            /// It is exact in every tier, and includes a call to the host that is under way. Nothing resets it.
            pub fn instructions_executed(&self) -> Option<u64> {
                self.engine().0.config.deterministic.then(|| self.parts().0.instructions_executed())
            }

            /// The sum of the timeouts that have run out while the store's guests were in `memory.atomic.wait`, for a host whose
            /// clock is not the real one.
            pub fn time_waited(&self) -> Duration {
                self.parts().0.time_waited()
            }

            /// How many bytes of the heap are in use, by objects that are alive or have yet to be collected.
            pub fn heap_size(&self) -> usize {
                self.parts().0.heap_size()
            }

            /// Frees every object that neither a guest nor a handle can reach. This also happens whenever the heap fills up.
            pub fn collect_garbage(&mut self) {
                let (core, state) = self.parts_mut();
                core.collect(state);
            }

            /// A handle by which any thread can stop the store's guest, or look at it.
            pub fn interrupt_handle(&self) -> Result<InterruptHandle> {
                let (core, state) = self.parts();
                match self.engine().0.config.interruptible {
                    true => Ok(InterruptHandle::new(core, &state.common)),
                    false => Err(Error::usage("the engine was not configured to be interruptible")),
                }
            }

            /// The group in which this store and those of the program's other threads are one run. The first call makes it.
            pub fn thread_group(&mut self) -> ThreadGroup {
                let (core, state) = self.parts_mut();
                ThreadGroup::of(core, &mut state.common)
            }

            /// Exactly what the store's guests have executed since it was made, or since the last
            /// [`reset_profile`](Self::reset_profile). Modules are listed in order of first instantiation. In a
            /// [`ThreadGroup`], it is of all the stores.
            pub fn profile(&self) -> Result<Profile> {
                let (core, state) = self.parts();
                state.common.profile(core)
            }

            /// Makes later profiles count from now. Fuel and debug counters are left alone.
            ///
            /// Of a function that is under way, they will have the instructions that are still to come, but not its call.
            pub fn reset_profile(&mut self) -> Result<()> {
                let (core, state) = self.parts_mut();
                state.common.reset_profile(core)
            }

            /// Brings the engine's `opcode/` counters, and the profile of its [`ThreadGroup`], up to date with the store, as
            /// dropping it also does. Every other counter is always up to date.
            pub fn harvest(&mut self) {
                let (core, state) = self.parts_mut();
                state.common.harvest(core);
            }
        }
    )*};
}

shared_methods!(Store<T>, Caller<'_, T>);
