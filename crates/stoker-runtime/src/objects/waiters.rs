//! The threads that wait at addresses of one shared memory.
//!
//! A waiter compares the memory's value and joins the queue under one lock, which a notifier takes too. So a thread that
//! stores and then notifies either changes what the waiter sees, or finds it in the queue. A waiter has been notified if and
//! only if another thread has taken it out, which makes the notifier's count exact even against a timeout.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use crate::lock;
use crate::sys::Bell;

/// How a wait ended. The numbers are those that a guest gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitResult {
    /// Another thread notified it.
    Ok = 0,
    /// The memory did not hold the expected value, so it never began.
    Mismatch = 1,
    /// Its time ran out.
    TimedOut = 2,
}

/// Whatever has the bell that a waiting thread sleeps on.
pub(crate) type Sleeper = Arc<dyn AsRef<Bell> + Send + Sync>;

/// An address, and a number that gives the order of arrival.
type Ticket = (usize, u64);

#[derive(Default)]
pub(super) struct Waiters(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    waiting: BTreeMap<Ticket, Sleeper>,
    arrivals: u64,
}

/// A place in the queue, which is given up however the wait ends.
struct Waiter<'a>(&'a Waiters, Ticket);

impl Waiter<'_> {
    fn is_notified(&self) -> bool {
        !lock(&self.0.0).waiting.contains_key(&self.1)
    }

    /// Says whether it was still waiting.
    fn leave(&self) -> bool {
        lock(&self.0.0).waiting.remove(&self.1).is_some()
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.leave();
    }
}

impl Waiters {
    /// Waits at an address, if it `holds_expected`. `attend` runs before each sleep, and its error ends the wait.
    pub fn wait<E>(
        &self,
        address: usize,
        holds_expected: impl FnOnce() -> bool,
        timeout: Option<Duration>,
        sleeper: Sleeper,
        mut attend: impl FnMut() -> Result<(), E>,
    ) -> Result<WaitResult, E> {
        let waiter = {
            let mut queue = lock(&self.0);
            if !holds_expected() {
                return Ok(WaitResult::Mismatch);
            }
            queue.arrivals += 1;
            let ticket = (address, queue.arrivals);
            queue.waiting.insert(ticket, sleeper.clone());
            Waiter(self, ticket)
        };
        let (bell, deadline) = ((*sleeper).as_ref(), timeout.and_then(|timeout| Instant::now().checked_add(timeout)));
        loop {
            let rings = bell.rings();
            if waiter.is_notified() {
                return Ok(WaitResult::Ok);
            }
            attend()?;
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                return Ok(if waiter.leave() { WaitResult::TimedOut } else { WaitResult::Ok });
            }
            bell.sleep(rings, left);
        }
    }

    /// Wakes at most `count` of those that wait at an address, the earliest first. Returns how many.
    pub fn notify(&self, address: usize, count: u32) -> u32 {
        let at_address = (address, 0)..=(address, u64::MAX);
        let woken: SmallVec<[_; 4]> =
            lock(&self.0).waiting.extract_if(at_address, |_, _| true).take(count as usize).collect();
        woken.iter().for_each(|(_, sleeper)| (**sleeper).as_ref().ring());
        woken.len() as u32
    }
}
