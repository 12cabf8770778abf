//! Waiting for timers and descriptors.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{FileType, tell};
use rustix::io::ioctl_fionread;

use crate::abi::{Clock, Direction, Event, Interest, Rights, Subscription};
use crate::ctx::WasiCtx;
use crate::descriptor::Descriptor;
use crate::error::{Errno, Result};
use crate::memory::Memory;
use crate::wait::PollSet;

/// Bounds the host's copy of the subscriptions. Go's poller, the keenest user, stops one short of this.
const MAX_SUBSCRIPTIONS: u32 = 1 << 16;

/// What an event says of a descriptor whose exact count is unknown: it can move a byte, at least.
const SOME_BYTES: u64 = 1;

/// A subscription that has been checked.
struct Request {
    event: Event,
    awaits: Awaited,
}

enum Awaited {
    /// Nanoseconds from the start of the call.
    Delay(u64),
    Descriptor(u32, Direction),
}

/// How a wait ended.
struct Outcome {
    waited: u64,
    /// The state of each descriptor.
    states: BTreeMap<u32, PollFlags>,
}

impl WasiCtx {
    pub(crate) fn poll_oneoff(
        &mut self,
        mut memory: Memory<'_>,
        subscriptions: u32,
        events_out: u32,
        count: u32,
        out: u32,
    ) -> Result {
        let subscriptions = memory.array(subscriptions, count, Subscription::ALIGN)?;
        let (events_out, out) = (memory.slots(events_out, count)?, memory.slot(out)?);
        if count == 0 || count > MAX_SUBSCRIPTIONS {
            return Err(Errno::Inval.into());
        }
        // The events may overwrite the subscriptions, so read all of those first.
        let requests: Vec<_> =
            subscriptions.iter().map(|bytes| self.request(Subscription::decode(bytes)?)).collect::<Result<_, _>>()?;

        let outcome = self.await_any(&requests)?;
        let mut events = Vec::new();
        for Request { event, awaits } in requests {
            match awaits {
                Awaited::Delay(delay) => events.extend((delay <= outcome.waited).then_some(event)),
                Awaited::Descriptor(fd, direction) => {
                    let state = outcome.states[&fd];
                    let hangup = state.intersects(PollFlags::HUP | PollFlags::ERR | PollFlags::NVAL);
                    if hangup || state.contains(direction.into()) {
                        let bytes = self.available(self.table.get(fd, Rights::empty())?, direction)?;
                        events.push(Event { bytes, hangup: hangup.into(), ..event });
                    }
                }
            }
        }
        memory.store(out, events.len() as u32);
        memory.store_all(events_out, events);
        Ok(())
    }

    fn request(&self, Subscription { userdata, tag, interest }: Subscription) -> Result<Request, Errno> {
        let awaits = match interest {
            // A guest that waits uses no processor time.
            Interest::Timer { clock: Clock::ProcessCpu | Clock::ThreadCpu, .. } => return Err(Errno::Inval),
            Interest::Timer { clock, nanos, absolute: true } => Awaited::Delay(nanos.saturating_sub(self.now(clock))),
            Interest::Timer { nanos, absolute: false, .. } => Awaited::Delay(nanos),
            Interest::Descriptor(fd, direction) => {
                self.table.get(fd, Rights::POLL_FD_READWRITE | direction.into())?;
                Awaited::Descriptor(fd, direction)
            }
        };
        Ok(Request { event: Event { userdata, tag, ..Event::default() }, awaits })
    }

    /// Returns when at least one request is met.
    fn await_any(&mut self, requests: &[Request]) -> Result<Outcome> {
        // One entry per descriptor, since `poll` takes no more entries than the process may have files.
        let mut states = BTreeMap::new();
        let mut timeout: Option<u64> = None;
        for request in requests {
            match request.awaits {
                Awaited::Delay(delay) => timeout = Some(timeout.map_or(delay, |timeout| timeout.min(delay))),
                Awaited::Descriptor(fd, direction) => {
                    *states.entry(fd).or_insert(PollFlags::empty()) |= direction.into();
                }
            }
        }

        // Every descriptor is ready at once: the read or write will wait instead, which takes no virtual time.
        if let Some(host) = &mut self.virtual_host {
            let waited = timeout.filter(|_| states.is_empty()).unwrap_or(0);
            host.sleep(waited);
            return Ok(Outcome { waited, states });
        }

        // A stream in memory is ready for all that is wanted of it, so then the rest are only looked at.
        let (mut set, mut polled_states) = (PollSet::new(), Vec::new());
        for (&fd, state) in &mut states {
            match self.table.get(fd, Rights::empty())?.fd() {
                Ok(file) => {
                    set.push(PollFd::from_borrowed_fd(file, *state));
                    polled_states.push(state);
                }
                Err(_) => timeout = Some(0),
            }
        }
        let start = Instant::now();
        let woken = self.waiter.wait(&mut set, timeout.map(Duration::from_nanos))?;
        let elapsed = start.elapsed().as_nanos() as u64;
        for (state, polled) in polled_states.into_iter().zip(&set) {
            *state = polled.revents();
        }
        Ok(Outcome { waited: if woken { elapsed } else { elapsed.max(timeout.unwrap_or(0)) }, states })
    }

    /// How many bytes a ready descriptor can move.
    fn available(&self, descriptor: &Descriptor, direction: Direction) -> Result<u64, Errno> {
        let Ok(fd) = descriptor.fd() else { return Ok(SOME_BYTES) };
        if direction == Direction::Write || (self.virtual_host.is_some() && descriptor.is_stdio()) {
            Ok(SOME_BYTES)
        } else if descriptor.node()?.kind == FileType::RegularFile {
            Ok((descriptor.stat()?.st_size as u64).saturating_sub(tell(fd)?))
        } else if self.virtual_host.is_some() {
            Ok(SOME_BYTES)
        } else {
            Ok(ioctl_fionread(fd).unwrap_or(SOME_BYTES))
        }
    }
}
