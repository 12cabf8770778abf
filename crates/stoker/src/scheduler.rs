//! Joins the policy to the optimiser, and to the threads that run it.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;

use stoker_policy::{Expiry, Options, Policy};
use stoker_runtime::Entry;

use crate::module::ModuleInner;
use crate::{Tier, lock};

/// Each thread may hold the IR of a huge function, and few programs get hot fast enough to keep more of them busy.
const MAX_WORKERS: usize = 4;
const WORKER_STACK_SIZE: usize = 16 << 20;

pub(crate) struct Scheduler {
    pub options: Options,
    /// Whether a guest waits for the compilations that it asks for.
    synchronous: bool,
    state: Mutex<State>,
    wake: Condvar,
}

struct State {
    /// A method is a module's id and a function's index.
    policy: Policy<(u64, u32), Entry>,
    modules: HashMap<u64, Weak<ModuleInner>>,
    workers: usize,
    idle: usize,
    /// Found when the first worker is needed, since that reads several files.
    max_workers: Option<usize>,
    shut_down: bool,
}

impl Scheduler {
    pub fn new(tier: Tier) -> Self {
        let options = if tier == Tier::Stress { Options::STRESS } else { Options::default() };
        let policy = Policy::new(options);
        let state = State { policy, modules: HashMap::new(), workers: 0, idle: 0, max_workers: None, shut_down: false };
        Self { options, synchronous: tier == Tier::Stress, state: Mutex::new(state), wake: Condvar::new() }
    }

    /// Tells the policy of an expiry, and returns the code that the frame should move to, if any.
    pub fn expired(self: &Arc<Self>, module: &ModuleInner, function: u32, expiry: Expiry) -> Option<Entry> {
        let mut state = lock(&self.state);
        state.modules.entry(module.id).or_insert_with(|| module.this.clone());
        let countdowns = module.code.countdowns(function);
        let code = state.policy.expired((module.id, function), module.size(function), countdowns, expiry);
        if state.policy.has_requests() && (self.synchronous || !self.find_worker(&mut state)) {
            drop(self.drain(state));
        }
        code
    }

    /// Makes sure that some thread will serve the queue, and says whether one will.
    fn find_worker(self: &Arc<Self>, state: &mut State) -> bool {
        let spare_cores = || thread::available_parallelism().map_or(1, |cores| cores.get() - 1).clamp(1, MAX_WORKERS);
        if state.idle > 0 {
            self.wake.notify_one();
        } else if state.workers < *state.max_workers.get_or_insert_with(spare_cores) {
            let this = self.clone();
            let builder = thread::Builder::new().name("stoker-opt".into()).stack_size(WORKER_STACK_SIZE);
            match builder.spawn(move || this.work()) {
                Ok(_) => state.workers += 1,
                Err(_) => state.max_workers = Some(state.workers),
            }
        }
        state.workers > 0
    }

    fn work(&self) {
        let mut state = self.drain(lock(&self.state));
        while !state.shut_down {
            state.idle += 1;
            state = self.wake.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.idle -= 1;
            state = self.drain(state);
        }
    }

    /// Serves requests until none is left. The lock is not held while compiling.
    fn drain<'a>(&'a self, mut state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        while let Some(request) = state.policy.next_request() {
            let (id, function) = request.method;
            let module = state.modules[&id].clone();
            drop(state);
            // If this turns out to be the last reference, dropping it takes the lock.
            if let Some(module) = module.upgrade() {
                let code = module.optimize(function, request.entry);
                lock(&self.state).policy.finished(request, module.code.countdowns(function), code);
            }
            state = lock(&self.state);
        }
        state
    }

    /// Cancels what is queued for a module that has gone.
    pub fn forget(&self, id: u64) {
        let mut state = lock(&self.state);
        if state.modules.remove(&id).is_some() {
            state.policy.forget(|method| method.0 == id);
        }
    }

    /// Lets the workers end. Nobody waits for them.
    pub fn shut_down(&self) {
        lock(&self.state).shut_down = true;
        self.wake.notify_all();
    }
}
