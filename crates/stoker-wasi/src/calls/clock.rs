//! Reading the clocks.

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

use crate::abi::{Clock, timestamp};
use crate::ctx::WasiCtx;
use crate::deterministic::CLOCK_STEP;
use crate::error::Result;
use crate::memory::Memory;

impl WasiCtx {
    pub(crate) fn clock_res_get(&mut self, mut memory: Memory<'_>, id: u32, out: u32) -> Result {
        let (clock, out) = (Clock::from_id(id)?, memory.slot(out)?);
        let resolution = if self.virtual_host.is_some() { CLOCK_STEP } else { nanos(clock_getres(clock.into())) };
        memory.store(out, resolution);
        Ok(())
    }

    pub(crate) fn clock_time_get(&mut self, mut memory: Memory<'_>, id: u32, _precision: u64, out: u32) -> Result {
        let (clock, out) = (Clock::from_id(id)?, memory.slot(out)?);
        let time = match &mut self.virtual_host {
            Some(host) => host.read_clock(clock),
            None => {
                self.observed.clock = true;
                self.now(clock)
            }
        };
        memory.store(out, time);
        Ok(())
    }

    /// The guest's time, for our own use: this neither advances a virtual clock nor counts as an observation.
    pub(super) fn now(&self, clock: Clock) -> u64 {
        match &self.virtual_host {
            Some(host) => host.now(clock),
            None => nanos(clock_gettime(clock.into())),
        }
    }
}

fn nanos(time: Timespec) -> u64 {
    timestamp(time.tv_sec, time.tv_nsec)
}

impl From<Clock> for ClockId {
    fn from(clock: Clock) -> Self {
        match clock {
            Clock::Realtime => Self::Realtime,
            Clock::Monotonic => Self::Monotonic,
            Clock::ProcessCpu => Self::ProcessCPUTime,
            Clock::ThreadCpu => Self::ThreadCPUTime,
        }
    }
}
