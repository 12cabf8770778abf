//! Waiting for timers and descriptors.

use rustix::fs::FileType;

use crate::WasiCtx;
use crate::host::clocks::{ClockId, Clocks};
use crate::host::poll::Interest;
use crate::p1::abi::{Event, Rights, Subject, Subscription};
use crate::p1::error::{Errno, Result};
use crate::p1::memory::Memory;
use crate::p1::table::Table;

/// Bounds the host's copy of the subscriptions.
const MAX_SUBSCRIPTIONS: u32 = 1 << 20;

impl WasiCtx {
    pub(crate) fn poll_oneoff(
        &mut self,
        memory: Memory<'_>,
        subscriptions: u32,
        events_out: u32,
        count: u32,
        out: u32,
    ) -> Result {
        self.poll(memory, Subscription::decode, subscriptions, events_out, count, out)
    }

    /// `decode` reads a subscription, whose layout depends on the version of WASI.
    pub(in crate::p1) fn poll<const SIZE: usize>(
        &mut self,
        mut memory: Memory<'_>,
        decode: fn(&[u8; SIZE]) -> Result<Subscription, Errno>,
        subscriptions: u32,
        events_out: u32,
        count: u32,
        out: u32,
    ) -> Result {
        let records = memory.array_range(subscriptions, count, SIZE, Subscription::ALIGN)?;
        if count == 0 || count > MAX_SUBSCRIPTIONS {
            return Err(Errno::Inval.into());
        }
        // The events may overwrite the subscriptions, so read all of those first.
        let subscriptions = records.step_by(SIZE).map(|offset| decode(&memory.load(offset)));
        let subscriptions: Vec<_> = subscriptions.collect::<Result<_, _>>()?;
        let interests = subscriptions.iter().map(|it| interest(&it.subject, &self.fds, &self.host.clocks));
        let interests: Vec<_> = interests.collect::<Result<_>>()?;

        let ready = self.host.poll(&interests)?;
        let (events_out, out) = (memory.slots(events_out, ready.len() as u32)?, memory.slot(out)?);
        let events = ready.iter().map(|ready| {
            let Subscription { userdata, tag, .. } = subscriptions[ready.index];
            Event { userdata, tag, bytes: ready.bytes, hangup: ready.hangup.into() }
        });
        memory.store_all(events_out, events);
        memory.store(out, ready.len() as u32);
        Ok(())
    }
}

fn interest(subject: &Subject, table: &Table, clocks: &Clocks) -> Result<Interest> {
    match *subject {
        // A guest that waits uses no processor time.
        Subject::Timer { clock: ClockId::ProcessCPUTime | ClockId::ThreadCPUTime, .. } => Err(Errno::Inval.into()),
        Subject::Timer { clock, nanos, absolute: true } => Ok(Interest::Delay(nanos.saturating_sub(clocks.now(clock)))),
        Subject::Timer { nanos, absolute: false, .. } => Ok(Interest::Delay(nanos)),
        Subject::Descriptor(fd, direction) => {
            let descriptor = table.get(fd, Rights::POLL_FD_READWRITE)?;
            // As in POSIX, a file may be polled for a direction in which it is not open.
            if descriptor.file.is_stdio() {
                descriptor.require(direction.into())?;
            } else if descriptor.file.kind()? == FileType::Directory {
                return Err(Errno::BadF.into());
            }
            Ok(Interest::File(descriptor.file.clone(), direction))
        }
    }
}
