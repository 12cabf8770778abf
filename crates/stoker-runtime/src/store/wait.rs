//! `memory.atomic.wait32`, `wait64` and `notify`, and waiting in a spin loop.

use std::time::Duration;
use std::{hint, thread};

use stoker_abi::Trap;

use super::Store;
use crate::objects::{Memory, atomic_offset};
use crate::{Error, Host, MemoryId, Requests, WaitResult, Width};

/// So many turns of a spin loop take about as long as the system call that gives the core away.
const SPINS_PER_YIELD: u32 = 32;

/// The word that one of these instructions is for.
#[derive(Clone, Copy)]
pub(super) struct WaitTarget {
    pub memory: MemoryId,
    pub address: u64,
    pub offset: u64,
    pub width: Width,
}

impl WaitTarget {
    fn checked_offset(self, memory: &Memory) -> Result<u64, Trap> {
        let offset = self.address.checked_add(self.offset).ok_or(Trap::MemoryOutOfBounds)?;
        let size = memory.shared().map_or_else(|| memory.bytes().len() as u64, |shared| shared.size());
        atomic_offset(offset, self.width, size).map(|_| offset)
    }
}

impl Store {
    /// The sum of the timeouts that have run out in its guests' waits.
    pub fn time_waited(&self) -> Duration {
        self.exec.time_waited
    }

    pub(super) fn notify(&self, target: WaitTarget, count: u32) -> Result<u32, Trap> {
        let memory = &self.objects.memories[target.memory];
        let offset = target.checked_offset(memory)?;
        // Nothing can wait on a memory that is not shared.
        memory.shared().map_or(Ok(0), |memory| Ok(memory.word(offset, target.width)?.notify(count)))
    }

    /// Waits for at most some nanoseconds, or for ever if they are negative. Meanwhile the guest is as if at a yieldpoint.
    pub(super) fn wait(
        &mut self,
        host: &mut dyn Host,
        target: WaitTarget,
        expected: u64,
        nanoseconds: i64,
    ) -> Result<WaitResult, Error> {
        let memory = &self.objects.memories[target.memory];
        let offset = target.checked_offset(memory)?;
        let memory = memory.shared().ok_or(Trap::UnsharedWait)?.clone();
        let timeout = u64::try_from(nanoseconds).ok().map(Duration::from_nanos);

        let word = memory.word(offset, target.width)?;
        let is_alone = self.exec.shared_fuel.is_none() && !memory.is_known_to_host();
        if self.options.has_fuel && is_alone && word.load() == expected {
            self.pay_for_sleep(nanoseconds)?;
        }
        self.return_lease();
        let interrupts = self.exec.interrupts.clone();
        let waiting = interrupts.begin_wait();
        let result = word.wait_attending(expected, timeout, interrupts.clone(), || {
            // A sample that was asked for just before the wait would be of a function that is doing nothing.
            self.serve_requests(host, Requests { sample: false, ..interrupts.take() })
        });
        drop(waiting);
        host.after_wait(self);

        if let (Ok(WaitResult::TimedOut), Some(timeout)) = (&result, timeout) {
            self.exec.time_waited = self.exec.time_waited.saturating_add(timeout);
        }
        result
    }

    /// Lets another thread have the core now and then, since it may be the one that the guest waits for.
    pub(super) fn spin(&mut self) {
        self.exec.spins = (self.exec.spins + 1) % SPINS_PER_YIELD;
        if self.exec.spins == 0 { thread::yield_now() } else { hint::spin_loop() }
    }

    /// A wait that nothing can notify is a sleep. Fuel must bound a guest that has no imports, so that costs a unit for each
    /// nanosecond.
    fn pay_for_sleep(&mut self, nanoseconds: i64) -> Result<(), Trap> {
        let is_affordable = (0..=self.exec.meter).contains(&nanoseconds);
        self.set_meter(if is_affordable { self.exec.meter - nanoseconds } else { -1 });
        if is_affordable { Ok(()) } else { Err(Trap::OutOfFuel) }
    }
}
