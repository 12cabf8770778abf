//! Looking up names.
//!
//! Nothing can interrupt `getaddrinfo`, so it runs on other threads, and a guest that is cancelled leaves it behind. A thread
//! lives only while there are names to look up.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, Weak};
use std::task::Waker;
use std::{io, thread};

use dns_lookup::{AddrInfoHints, LookupErrorKind, SockType, getaddrinfo};

use crate::lock;

/// How many names are looked up at once. The rest wait their turn.
const MAX_THREADS: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(crate) enum LookupError {
    NoSuchName,
    Temporary,
    Permanent,
}

pub(crate) type Answer = Result<VecDeque<IpAddr>, LookupError>;

/// Clones share their threads.
#[derive(Clone, Default)]
pub(crate) struct Resolver(Arc<Mutex<Queue>>);

#[derive(Default)]
struct Queue {
    /// A lookup that its guest has dropped is never made.
    waiting: VecDeque<Weak<Lookup>>,
    threads: usize,
}

pub(crate) struct Lookup {
    name: String,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    answer: Option<Answer>,
    waker: Option<Waker>,
}

impl Resolver {
    pub(crate) fn start(&self, name: String) -> io::Result<Arc<Lookup>> {
        let lookup = Arc::new(Lookup { name, progress: Mutex::default() });
        let mut queue = lock(&self.0);
        if queue.threads < MAX_THREADS {
            let resolver = self.clone();
            thread::Builder::new().name("stoker-resolver".into()).spawn(move || resolver.work())?;
            queue.threads += 1;
        }
        // Dropped lookups must not pile up while every thread is stuck. Sweeping only when full keeps this linear.
        if queue.waiting.len() == queue.waiting.capacity() {
            queue.waiting.retain(|earlier| earlier.strong_count() > 0);
            let live = queue.waiting.len();
            queue.waiting.reserve(live);
        }
        queue.waiting.push_back(Arc::downgrade(&lookup));
        Ok(lookup)
    }

    fn work(&self) {
        while let Some(next) = self.next_or_retire() {
            if let Some(lookup) = next.upgrade() {
                lookup.finish(resolve(&lookup.name));
            }
        }
    }

    fn next_or_retire(&self) -> Option<Weak<Lookup>> {
        let mut queue = lock(&self.0);
        let next = queue.waiting.pop_front();
        if next.is_none() {
            queue.threads -= 1;
        }
        next
    }
}

impl Lookup {
    /// Takes the answer if it has come. If not, `waker` will hear when it does.
    pub(crate) fn take_answer(&self, waker: &Waker) -> Option<Answer> {
        let mut progress = lock(&self.progress);
        progress.waker = Some(waker.clone());
        progress.answer.take()
    }

    fn finish(&self, answer: Answer) {
        let mut progress = lock(&self.progress);
        progress.answer = Some(answer);
        if let Some(waker) = progress.waker.take() {
            waker.wake();
        }
    }
}

fn resolve(name: &str) -> Answer {
    // With no type of socket, each address would come once for every type.
    let hints = AddrInfoHints { socktype: SockType::Stream.into(), ..AddrInfoHints::default() };
    match getaddrinfo(Some(name), None, Some(hints)) {
        Ok(found) => Ok(found.flatten().map(|info| info.sockaddr.ip().to_canonical()).collect()),
        Err(error) => Err(match error.kind() {
            LookupErrorKind::Again | LookupErrorKind::Memory | LookupErrorKind::System => LookupError::Temporary,
            LookupErrorKind::Fail => LookupError::Permanent,
            _ => LookupError::NoSuchName,
        }),
    }
}
