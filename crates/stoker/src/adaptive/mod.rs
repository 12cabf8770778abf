//! Joins the policy to a clock, to threads, and to the embedder's hooks.

mod roster;
mod sampler;
mod workers;

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use smallvec::SmallVec;
use stoker_counters::Counters;
use stoker_policy::{Event, Hooks, MethodId, Options, Policy, Subscriber, Topic};

use self::roster::Roster;
pub(crate) use self::workers::STACK_SIZE;
use self::workers::Workers;
use crate::module::ModuleInner;
use crate::{Module, Notice, lock};

/// An engine's adaptive system. Its threads hold this and not the engine, so that they end when the engine does.
pub(crate) struct Adaptive {
    pub options: Options,
    hooks: Hooks<Notice>,
    counters: Counters,
    start: Instant,
    state: Mutex<State>,
    stores: Mutex<Roster>,
    work_arrived: Condvar,
    guest_arrived: Condvar,
    sampler_asleep: AtomicBool,
}

struct State {
    policy: Policy,
    modules: HashMap<u64, Weak<ModuleInner>>,
    /// `None` until something is hot, since counting the processors reads several files.
    workers: Option<Workers>,
    /// The modules that have baseline code to be compiled ahead.
    ahead: Vec<u64>,
    /// The module of each job that is under way. Each job holds one reference to its module.
    in_hand: Vec<u64>,
    shut_down: bool,
}

impl Adaptive {
    pub fn new(options: Options, hooks: Hooks<Notice>, counters: Counters) -> Self {
        let mut policy = Policy::new(options.clone());
        if options.early() {
            Workers::new(&options, &mut policy);
        }
        Self {
            options,
            hooks,
            counters,
            start: Instant::now(),
            state: Mutex::new(State {
                policy,
                modules: HashMap::new(),
                workers: None,
                ahead: Vec::new(),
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

    /// Whether any hook wants a topic.
    pub fn wants(&self, topic: Topic) -> bool {
        self.hooks.wants(topic)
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

    /// Tells only the hooks.
    pub fn publish(&self, event: Event) {
        self.hooks.publish(event, |event| {
            let id = if let Event::ModuleLoaded { module } = event {
                Some(module)
            } else {
                event.method().map(|it| it.module)
            };
            Notice { time: self.now(), module: id.and_then(|id| self.module(id)), event }
        });
    }

    /// Publishes a line of text, which is made only if some hook wants it.
    pub fn note(&self, topic: Topic, method: Option<MethodId>, text: impl FnOnce() -> String) {
        if self.wants(topic) {
            self.publish(Event::Note { topic, method, text: text() });
        }
    }

    // Dropping the last reference to a module takes the lock, so none is dropped while that is held.

    fn module(&self, id: u64) -> Option<Module> {
        let module = lock(&self.state).modules.get(&id).cloned();
        module?.upgrade().map(Module)
    }

    pub fn modules(&self) -> Vec<Module> {
        let modules: Vec<_> = lock(&self.state).modules.values().cloned().collect();
        modules.iter().filter_map(Weak::upgrade).map(Module).collect()
    }

    pub fn add_module(&self, module: &Module) {
        lock(&self.state).modules.insert(module.0.id, Arc::downgrade(&module.0));
        self.emit(Event::ModuleLoaded { module: module.0.id });
    }

    pub fn remove_module(&self, id: u64) {
        lock(&self.state).modules.remove(&id);
        self.emit(Event::ModuleUnloaded { module: id });
    }

    /// Lets the threads end, and says whether this was the first such request. Nobody waits for them.
    pub fn shut_down(&self) -> bool {
        let was_running = !std::mem::replace(&mut lock(&self.state).shut_down, true);
        self.work_arrived.notify_all();
        self.guest_arrived.notify_all();
        was_running
    }
}
