//! Blocking a guest until a descriptor, a timer or another thread has news.
//!
//! A wait goes in rounds. Each asks the pollables, and those that are not ready say what could change that. One `poll(2)` then
//! waits for all of it, and the next round has the result. So a wait on many sockets is one system call, and a wait that ends
//! in its first round is none.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd};

use crate::WasiCtx;
use crate::host::Host;
use crate::host::clocks::ClockId;
use crate::host::error::{Errno, Result};
use crate::host::wait::{Direction, PollSet};
use crate::p2::bind::fatal;

type SharedFd = Arc<dyn AsFd + Send + Sync>;

/// Collects what could make a [`Pollable`](crate::p2::Pollable) ready.
#[derive(Default)]
pub struct Wait {
    /// What this round has asked for. `poll` takes no more entries than the process may have files, so each is there once.
    wanted: BTreeMap<RawFd, (SharedFd, PollFlags)>,
    timeout: Option<Duration>,
    /// The earliest timer that is still to come, on the guest's monotonic clock.
    timer: Option<u64>,
    waker: Option<Waker>,
    /// What the last `poll` found, in the order of the descriptors. `None` in the first round.
    found: Option<Vec<(RawFd, PollFlags)>>,
    /// The guest's monotonic clock, at the start of this round.
    now: u64,
    is_deterministic: bool,
}

impl Wait {
    /// Wakes the guest, from any thread. Ask for it before looking at the state that the other thread changes.
    ///
    /// Waking costs a system call only if the guest is asleep.
    pub fn waker(&mut self) -> &Waker {
        self.waker.get_or_insert_with(|| ALARM.with(Alarm::arm))
    }

    /// Whether this wait has found `fd` readable, failed or hung up. If not, that will wake the guest.
    pub fn readable(&mut self, fd: &Arc<impl AsFd + Send + Sync + 'static>) -> bool {
        self.descriptor(fd.clone(), Direction::Read)
    }

    /// Whether this wait has found `fd` writable, failed or hung up. If not, that will wake the guest.
    pub fn writable(&mut self, fd: &Arc<impl AsFd + Send + Sync + 'static>) -> bool {
        self.descriptor(fd.clone(), Direction::Write)
    }

    /// Whether `deadline` has passed. If not, that will wake the guest.
    pub fn reached(&mut self, deadline: Instant) -> bool {
        let left = deadline.saturating_duration_since(Instant::now());
        if !left.is_zero() {
            self.end_within(left);
        }
        left.is_zero()
    }

    pub(super) fn descriptor(&mut self, fd: SharedFd, direction: Direction) -> bool {
        let raw = fd.as_fd().as_raw_fd();
        let found = self.found.as_deref().unwrap_or_default();
        let events = found.binary_search_by_key(&raw, |&(fd, _)| fd).map_or(PollFlags::empty(), |at| found[at].1);
        // Even one that is ready stays in the set, since the pollable may yet find that it has nothing.
        self.wanted.entry(raw).or_insert((fd, PollFlags::empty())).1 |= direction.into();
        events.intersects(PollFlags::HUP | PollFlags::ERR | PollFlags::NVAL | direction.into())
    }

    pub(super) fn timer(&mut self, instant: u64) -> bool {
        if instant > self.now {
            self.timer = Some(self.timer.map_or(instant, |earlier| earlier.min(instant)));
        }
        instant <= self.now
    }

    pub(super) fn is_deterministic(&self) -> bool {
        self.is_deterministic
    }

    /// For a caller that has no need to sleep: whether this round's answers are final. If descriptors are still to be looked at,
    /// the next round comes at once.
    pub(super) fn settle(&mut self) -> bool {
        self.end_within(Duration::ZERO);
        self.found.is_some() || self.wanted.is_empty()
    }

    fn end_within(&mut self, time: Duration) {
        self.timeout = Some(self.timeout.map_or(time, |earlier| earlier.min(time)));
    }

    /// Waits for what this round has asked for, and gives the next round.
    fn sleep(self, host: &mut Host) -> Result<Self> {
        let delay = self.timer.map(|instant| Duration::from_nanos(instant - self.now));
        let mut timeout = self.timeout.into_iter().chain(delay).min().unwrap_or(Duration::MAX);
        let has_only_timers = self.wanted.is_empty() && self.waker.is_none() && self.timeout.is_none();
        if self.is_deterministic && has_only_timers && delay.is_some() {
            host.clocks.skip(timeout.as_nanos() as u64);
            return Ok(Self::default());
        }

        let alarm = (self.waker.is_some() && !timeout.is_zero()).then(|| ALARM.with(Arc::clone));
        let event = alarm.as_deref().map(Alarm::event).transpose()?;
        if alarm.as_ref().is_some_and(|alarm| !alarm.fall_asleep()) {
            timeout = Duration::ZERO;
        }
        let mut set: PollSet<'_> =
            self.wanted.values().map(|(fd, it)| PollFd::from_borrowed_fd(fd.as_fd(), *it)).collect();
        set.extend(event.map(|event| PollFd::new(event, PollFlags::IN)));
        let woken = host.waiter().wait(&mut set, timeout);
        if let Some(alarm) = &alarm {
            alarm.get_up(set.last().is_some_and(|event| !event.revents().is_empty()));
        }
        let timed_out = !woken?;
        let found = self.wanted.keys().copied().zip(set.iter().map(PollFd::revents)).collect();
        drop(set);

        // The news of an embedder's pollable comes in real time, so a virtual timer beside it must take real time too.
        if timed_out && delay == Some(timeout) {
            host.clocks.skip(timeout.as_nanos() as u64);
        }
        Ok(Self { found: Some(found), ..Self::default() })
    }
}

/// Runs rounds until `round` has a result.
pub(in crate::p2) fn until<R>(host: &mut Host, mut round: impl FnMut(&mut Wait) -> Option<R>) -> stoker::Result<R> {
    let mut wait = Wait::default();
    loop {
        wait.now = host.clocks.now(ClockId::Monotonic);
        wait.is_deterministic = host.is_deterministic();
        if let Some(result) = round(&mut wait) {
            return Ok(result);
        }
        wait = wait.sleep(host).map_err(fatal)?;
    }
}

impl WasiCtx {
    /// Blocks the guest's thread until `ready` gives `true`. It is asked as a [`Pollable`](crate::p2::Pollable) is.
    ///
    /// # Errors
    ///
    /// The trap `Interrupted`, if the context is [cancelled](crate::Cancellation).
    pub fn block_on(&mut self, mut ready: impl FnMut(&mut Wait) -> bool) -> stoker::Result<()> {
        until(&mut self.host, |wait| ready(wait).then_some(()))
    }
}

thread_local! {
    /// One for each thread, so that a server makes no descriptor for each request. A stale waker only causes one more round.
    static ALARM: Arc<Alarm> = Arc::default();
}

/// What is behind a waker.
#[derive(Default)]
struct Alarm {
    state: AtomicU8,
    /// Made when the thread first sleeps.
    event: OnceLock<OwnedFd>,
}

impl Alarm {
    const AWAKE: u8 = 0;
    const ASLEEP: u8 = 1;
    const RUNG: u8 = 2;

    /// Forgets earlier rings, whose news the pollables are about to see.
    fn arm(self: &Arc<Self>) -> Waker {
        self.state.swap(Self::AWAKE, SeqCst);
        self.clone().into()
    }

    fn event(&self) -> Result<&OwnedFd, Errno> {
        if let Some(event) = self.event.get() {
            return Ok(event);
        }
        let event = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(self.event.get_or_init(|| event))
    }

    /// Fails if it has rung since it was armed.
    fn fall_asleep(&self) -> bool {
        self.state.compare_exchange(Self::AWAKE, Self::ASLEEP, SeqCst, SeqCst).is_ok()
    }

    fn get_up(&self, is_event_set: bool) {
        self.state.swap(Self::AWAKE, SeqCst);
        if let Some(event) = self.event.get().filter(|_| is_event_set) {
            // This fails only if the counter is zero already.
            let _ = rustix::io::read(event, &mut [0; 8]);
        }
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(Self::RUNG, SeqCst) == Self::ASLEEP
            && let Some(event) = self.event.get()
        {
            // This fails only if the counter is full, which wakes the thread as well.
            let _ = rustix::io::write(event, &1u64.to_ne_bytes());
        }
    }
}
