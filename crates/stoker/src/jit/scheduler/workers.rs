//! The threads that serve the policy's queue.

use std::sync::{Arc, PoisonError, Weak};
use std::thread;

use stoker_policy::{Expiry, Method, Options, Policy, Reaction};

use super::{Scheduler, State};
use crate::jit::Jit;
use crate::lock;

/// Each thread may hold the IR of a huge function, and few programs get hot fast enough to keep more of them busy.
const MAX_WORKERS: u32 = 4;
pub(crate) const STACK_SIZE: usize = 16 << 20;

/// Work that a guest's thread would otherwise do itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Chore {
    /// Loading and saving baseline code.
    Cache,
    /// Faulting in pages for more of it.
    Pages,
}

pub(super) struct Workers {
    has_spare_core: bool,
    max: u32,
    started: u32,
    idle: u32,
}

impl Workers {
    /// Counts the processors, and tells the policy. No thread is started yet.
    pub fn new(options: &Options, policy: &mut Policy) -> Self {
        let spare = thread::available_parallelism().map_or(0, |cores| cores.get() as u32 - 1);
        let max = options.threads().unwrap_or(spare.clamp(1, MAX_WORKERS));
        policy.set_spare_processors(spare.min(max));
        Self { has_spare_core: spare > 0, max, started: 0, idle: 0 }
    }
}

impl State {
    /// Cancels the requests of each module that only jobs still hold. Threads whose jobs overlap would otherwise keep it
    /// alive until they had served them all.
    fn cancel_abandoned(&mut self) {
        for &id in &self.in_hand {
            let jobs = self.in_hand.iter().filter(|&&other| other == id).count();
            if self.jits.get(&id).is_some_and(|jit| jit.strong_count() <= jobs) {
                self.policy.abandon(id);
            }
        }
    }
}

impl Scheduler {
    /// Tells the policy of an expiry. The first is the sign that a run is long enough to need threads.
    pub fn expired(self: &Arc<Self>, method: &impl Method, expiry: Expiry) -> Reaction {
        let mut state = lock(&self.state);
        self.warm_up(&mut state);
        let reaction = state.policy.expired(method, expiry, self.now());
        self.unlock(state);
        reaction
    }

    fn warm_up(self: &Arc<Self>, state: &mut State) {
        state.workers.get_or_insert_with(|| Workers::new(&self.options, &mut state.policy));
        if !std::mem::replace(&mut state.is_warm, true) && self.options.sampler() && !state.shut_down {
            self.start_sampler();
        }
    }

    /// Follows an expiry or a sample. Sees that the queue is served: in the background if a thread can be had, and
    /// otherwise now.
    pub fn dispatch(self: &Arc<Self>) {
        self.guest_is_starting();
        let mut state = lock(&self.state);
        if state.policy.waiting().is_empty() || state.shut_down {
            return;
        }
        if !self.rouse(&mut state) {
            drop(state);
            while self.serve_one() {}
        }
    }

    /// Gives a chore to a spare core, and says whether there is one.
    pub fn delegate(self: &Arc<Self>, module: u64, chore: Chore) -> bool {
        if !self.options.ahead() {
            return false;
        }
        let state = &mut *lock(&self.state);
        let workers = state.workers.get_or_insert_with(|| Workers::new(&self.options, &mut state.policy));
        let is_served = workers.has_spare_core && !state.shut_down && self.rouse(state);
        if is_served && !state.chores.contains(&(module, chore)) {
            state.chores.push((module, chore));
        }
        is_served
    }

    /// Says that there is optimised code, though no countdown may ever expire. The sampler must see whether it suits this run.
    pub fn watch_optimized_code(self: &Arc<Self>) {
        self.warm_up(&mut lock(&self.state));
    }

    /// Wakes or starts a thread, unless all are busy, and says whether there is any.
    fn rouse(self: &Arc<Self>, state: &mut State) -> bool {
        let workers = state.workers.get_or_insert_with(|| Workers::new(&self.options, &mut state.policy));
        if workers.idle > 0 {
            self.work_arrived.notify_one();
        } else if workers.started < workers.max {
            let this = self.clone();
            match thread::Builder::new().name("stoker-opt".into()).stack_size(STACK_SIZE).spawn(move || this.work()) {
                Ok(_) => workers.started += 1,
                Err(_) => workers.max = workers.started,
            }
        }
        workers.started > 0
    }

    fn work(&self) {
        loop {
            while self.serve_chore() || self.serve_one() {}
            let mut state = lock(&self.state);
            state.workers.iter_mut().for_each(|workers| workers.idle += 1);
            let is_idle =
                |state: &mut State| state.policy.waiting().is_empty() && state.chores.is_empty() && !state.shut_down;
            state = self.work_arrived.wait_while(state, is_idle).unwrap_or_else(PoisonError::into_inner);
            state.workers.iter_mut().for_each(|workers| workers.idle -= 1);
            if state.shut_down {
                return;
            }
        }
    }

    /// The guest will wait for this, and not for optimised code, so it comes first.
    fn serve_chore(&self) -> bool {
        let Some((id, chore)) = lock(&self.state).chores.pop() else { return false };
        self.work_on(id, |jit| match chore {
            Chore::Cache => jit.serve_cache(),
            Chore::Pages => jit.populate_code(),
        });
        true
    }

    /// Serves the best request, and says whether there was one.
    fn serve_one(&self) -> bool {
        let mut state = lock(&self.state);
        state.cancel_abandoned();
        let Some(request) = (if state.shut_down { None } else { state.policy.next_request() }) else { return false };
        self.unlock(state);
        // The policy has heard of a failure, and the function goes on in the code that it has.
        self.work_on(request.method.module, |jit| _ = jit.optimize(request));
        true
    }

    /// Does a job for a module, unless that has been dropped.
    fn work_on(&self, id: u64, job: impl FnOnce(&Jit)) {
        let mut state = lock(&self.state);
        let Some(jit) = state.jits.get(&id).and_then(Weak::upgrade) else { return };
        state.in_hand.push(id);
        drop(state);
        job(&jit);
        // The entry goes before the reference, or a module that is in use could seem abandoned.
        let mut state = lock(&self.state);
        let place = state.in_hand.iter().position(|&other| other == id).expect("this job's entry is there");
        state.in_hand.swap_remove(place);
        drop(state);
    }
}
