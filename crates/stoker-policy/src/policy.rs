//! From expired countdowns to a queue of compilations.

use std::collections::HashMap;
use std::hash::Hash;

use stoker_profile::{Countdown, Countdowns};

use crate::Options;

/// For how many back edges a frame looks out for a loop that has code, before it goes back to counting.
const LOOKOUT: u32 = 200;

/// A countdown that has run out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    /// On entering the method.
    Entry,
    /// On a back edge.
    Loop {
        /// Which loop, in the VM's own terms.
        offset: u32,
        /// Any number that differs between frames that exist at once, such as an address.
        frame: usize,
    },
}

/// Something for the optimiser to compile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request<M> {
    /// The method.
    pub method: M,
    /// The loop at which the code is to be entered, or `None` for ordinary code.
    pub entry: Option<u32>,
}

/// The state of adaptive compilation, for methods named by `M` whose compiled loops are entered through a `C`.
#[derive(Debug)]
pub struct Policy<M, C> {
    options: Options,
    methods: HashMap<M, Method<C>>,
    queue: Vec<Request<M>>,
}

#[derive(Debug)]
struct Method<C> {
    /// How often a countdown has expired: the gain that is expected from compiling, as a multiple of the cost.
    heat: u32,
    requested: bool,
    loops: Vec<(u32, Transfer<C>)>,
    /// The frame of the last loop expiry, and what was left of the entry countdown.
    last_seen: Option<(usize, u32)>,
    /// For how many loop expiries in a row that has stayed the same.
    streak: u32,
    lookout: u32,
}

#[derive(Clone, Copy, Debug)]
enum Transfer<C> {
    Pending,
    Ready(C),
    Failed,
}

impl<M: Copy + Eq + Hash, C: Copy> Policy<M, C> {
    /// A policy that has seen nothing yet.
    pub fn new(options: Options) -> Self {
        Self { options, methods: HashMap::new(), queue: Vec::new() }
    }

    /// Handles an expiry in a method of `size` bytes, and rewinds the countdown. If the frame should move into optimised
    /// code now, returns that.
    pub fn expired(&mut self, key: M, size: u32, countdowns: &Countdowns, expiry: Expiry) -> Option<C> {
        let new = || Method { heat: 0, requested: false, loops: Vec::new(), last_seen: None, streak: 0, lookout: 0 };
        let method = self.methods.entry(key).or_insert_with(new);
        match expiry {
            Expiry::Entry => {
                countdowns.wind(Countdown::Entries, self.options.budget(Countdown::Entries, size));
                method.last_seen = None;
            }
            Expiry::Loop { offset, frame } => {
                let code = method.code(offset);
                if code.is_none() && method.lookout > 1 {
                    method.lookout -= 1;
                    return None;
                }
                countdowns.wind(Countdown::Loops, self.options.budget(Countdown::Loops, size));
                if code.is_some() {
                    method.lookout = 0;
                    return code;
                }
                // An expiry falls on any one of a method's loops, so the frame may well be near one that has code.
                let has_code = method.loops.iter().any(|known| matches!(known.1, Transfer::Ready(_)));
                if has_code && method.lookout == 0 && !self.options.eager_transfer {
                    method.lookout = LOOKOUT;
                    countdowns.wind(Countdown::Loops, 0);
                    return None;
                }
                method.lookout = 0;
                method.observe(frame, countdowns.remaining(Countdown::Entries));
                if method.wants_transfer(offset, self.options.eager_transfer) {
                    method.loops.push((offset, Transfer::Pending));
                    self.queue.push(Request { method: key, entry: Some(offset) });
                }
            }
        }
        method.heat = method.heat.saturating_add(1);
        if !std::mem::replace(&mut method.requested, true) {
            self.queue.push(Request { method: key, entry: None });
        }
        None
    }

    /// Whether any request is waiting.
    pub fn has_requests(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Takes the request with the most to gain. Methods go on heating while they wait, so the order is found afresh.
    pub fn next_request(&mut self) -> Option<Request<M>> {
        let rank = |(_, request): &(usize, &Request<M>)| (self.methods[&request.method].heat, request.entry.is_some());
        let (best, _) = self.queue.iter().enumerate().max_by_key(rank)?;
        Some(self.queue.remove(best))
    }

    /// Records how a request ended. A method whose compilation failed stays in its present tier.
    pub fn finished(&mut self, request: Request<M>, countdowns: &Countdowns, code: Option<C>) {
        let Some(method) = self.methods.get_mut(&request.method) else { return };
        if let Some(known) = method.loops.iter_mut().find(|known| Some(known.0) == request.entry) {
            known.1 = code.map_or(Transfer::Failed, Transfer::Ready);
            method.streak = 0;
            countdowns.wind(Countdown::Loops, 0);
        }
    }

    /// Drops all knowledge of some methods, and their requests.
    pub fn forget(&mut self, mut gone: impl FnMut(&M) -> bool) {
        self.methods.retain(|method, _| !gone(method));
        self.queue.retain(|request| !gone(&request.method));
    }
}

impl<C: Copy> Method<C> {
    fn code(&self, offset: u32) -> Option<C> {
        self.loops.iter().find_map(|known| match *known {
            (at, Transfer::Ready(code)) if at == offset => Some(code),
            _ => None,
        })
    }

    /// While a method is still being entered, ordinary code will serve it. Once that code is installed the entry
    /// countdown stands still, and an old frame that keeps expiring is found to be stuck.
    fn observe(&mut self, frame: usize, entries: u32) {
        let same = self.last_seen.replace((frame, entries)) == Some((frame, entries));
        self.streak = if same { self.streak + 1 } else { 0 };
    }

    /// Each transfer compiles the method again, so each must be earned by twice as long a wait as the last.
    fn wants_transfer(&self, offset: u32, eager: bool) -> bool {
        let in_the_way = |known: &(u32, Transfer<C>)| known.0 == offset || matches!(known.1, Transfer::Pending);
        (eager || self.streak >> self.loops.len().min(31) > 0) && !self.loops.iter().any(in_the_way)
    }
}
