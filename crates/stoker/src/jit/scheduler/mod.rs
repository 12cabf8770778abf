//! Joins the policy to a clock, to threads, and to the embedder's hooks.

mod sampled_stores;
mod sampler;
mod workers;

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use smallvec::SmallVec;
use stoker_counters::Counters;
use stoker_policy::{Event, Hooks, MethodId, Options, Policy, Subscriber, Topic};

use self::sampled_stores::SampledStores;
use self::workers::Workers;
pub(super) use self::workers::{Chore, STACK_SIZE};
use super::Jit;
use crate::lock;
use crate::log::Log;

/// An event, on its way to the embedder's hooks.
pub(crate) struct Announcement {
    /// Since the engine was made.
    pub time: Duration,
    pub event: Event,
    /// That of the module that it concerns, unless there is none or that has been dropped.
    pub jit: Option<Arc<Jit>>,
}

/// An engine's adaptive system. Its threads hold this and not the engine, so that they end when the engine does.
pub(crate) struct Scheduler {
    pub options: Arc<Options>,
    hooks: Hooks<Announcement>,
    counters: Counters,
    start: Instant,
    state: Mutex<State>,
    stores: Mutex<SampledStores>,
    work_arrived: Condvar,
    guest_arrived: Condvar,
    sampler_asleep: AtomicBool,
}

struct State {
    policy: Policy,
    /// By the id of their module.
    jits: HashMap<u64, Weak<Jit>>,
    /// `None` until something is hot, since counting the processors reads several files.
    workers: Option<Workers>,
    /// Whether anything has been hot, so that the sampler has been started if it is wanted.
    is_warm: bool,
    /// What a spare core is to do, with the id of the module.
    chores: Vec<(u64, Chore)>,
    /// The module of each job that is under way. Each job holds one reference to its module.
    in_hand: Vec<u64>,
    shut_down: bool,
}

impl Scheduler {
    pub fn new(options: Options, hooks: Hooks<Announcement>, counters: Counters) -> Self {
        let mut policy = Policy::new(options.clone());
        if options.early() {
            Workers::new(&options, &mut policy);
        }
        Self {
            options: Arc::new(options),
            hooks,
            counters,
            start: Instant::now(),
            state: Mutex::new(State {
                policy,
                jits: HashMap::new(),
                workers: None,
                is_warm: false,
                chores: Vec::new(),
                in_hand: Vec::new(),
                shut_down: false,
            }),
            stores: Mutex::default(),
            work_arrived: Condvar::new(),
            guest_arrived: Condvar::new(),
            sampler_asleep: AtomicBool::new(false),
        }
    }

    fn now(&self) -> Duration {
        self.start.elapsed()
    }

    /// Lets `ask` use the policy, then publishes what the policy has decided.
    pub fn consult<R>(&self, ask: impl FnOnce(&mut Policy, Duration) -> R) -> R {
        let mut state = lock(&self.state);
        let answer = ask(&mut state.policy, self.now());
        self.unlock(state);
        answer
    }

    /// Hooks run after the policy is unlocked, so that they may use the engine.
    fn unlock(&self, mut state: MutexGuard<'_, State>) {
        let events: SmallVec<[Event; 2]> = state.policy.take_events().collect();
        drop(state);
        events.into_iter().for_each(|event| self.publish(event));
    }

    /// Tells the policy, and the hooks, what the engine has done.
    pub fn emit(&self, event: Event) {
        let mut state = lock(&self.state);
        state.policy.notify(self.now(), &event);
        let events: SmallVec<[Event; 2]> = [event].into_iter().chain(state.policy.take_events()).collect();
        drop(state);
        events.into_iter().for_each(|event| self.publish(event));
    }

    /// Evicts functions of any module but the one that is `spared`, if `needed` more bytes of code would pass the limit.
    /// Returns how many.
    pub fn make_room(&self, spared: MethodId, needed: u64) -> usize {
        if self.consult(|policy, _| policy.fits(needed)) {
            return 0;
        }
        let jits = self.jits();
        let code = |method: MethodId| Some(jits.iter().find(|jit| jit.module.id == method.module)?.module.code());
        self.consult(|policy, _| {
            let victims = policy.evict(needed, |id| Some(code(id).filter(|_| id != spared)?.countdowns(id.index)));
            victims.iter().filter_map(|&id| code(id).inspect(|code| code.evict(id.index))).count()
        })
    }

    // Dropping the last reference to a `Jit` takes the lock, so none is dropped while that is held.

    fn jit(&self, module: u64) -> Option<Arc<Jit>> {
        let jit = lock(&self.state).jits.get(&module).cloned();
        jit?.upgrade()
    }

    pub fn jits(&self) -> Vec<Arc<Jit>> {
        let jits: Vec<_> = lock(&self.state).jits.values().cloned().collect();
        jits.iter().filter_map(Weak::upgrade).collect()
    }

    pub fn add(&self, jit: &Arc<Jit>) {
        lock(&self.state).jits.insert(jit.module.id, Arc::downgrade(jit));
        self.emit(Event::ModuleLoaded { module: jit.module.id });
    }

    pub fn remove(&self, module: u64) {
        lock(&self.state).jits.remove(&module);
        self.emit(Event::ModuleUnloaded { module });
    }

    /// Lets the threads end, and says whether this was the first such request. Nobody waits for them.
    pub fn shut_down(&self) -> bool {
        let was_running = !std::mem::replace(&mut lock(&self.state).shut_down, true);
        self.work_arrived.notify_all();
        self.guest_arrived.notify_all();
        was_running
    }
}

impl Log for Scheduler {
    fn wants(&self, topic: Topic) -> bool {
        self.hooks.wants(topic)
    }

    /// Tells the hooks, and not the policy.
    fn publish(&self, event: Event) {
        self.hooks.publish(event, |event| {
            let module = match event {
                Event::ModuleLoaded { module } => Some(module),
                _ => event.method().map(|method| method.module),
            };
            Announcement { time: self.now(), jit: module.and_then(|module| self.jit(module)), event }
        });
    }
}
