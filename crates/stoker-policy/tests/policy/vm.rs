//! A toy VM: it runs scripts of named routines, against a clock of its own. It has an interpreter, a background compiler,
//! a sampler and a cache, and logs every event as `--verbose` would.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use stoker_policy::{
    CacheFacts, Event, Expiry, Facts, Method, MethodId, Options, Policy, Reaction, Request, Ring, Subscriber,
};
use stoker_profile::{Countdown, Countdowns};

/// Every option that a test depends on, so that none depends on a default. The rules that a test does not name are off.
const OPTIONS: &str = "base-count=200,base-bcount=300,loop-factor=10,no-weigh-size,overhead-size=100,typical-size=100,\
    small-size=0,unhinted-factor=1,no-spread,no-early,no-cold-run,hints,occupancy,high-occupancy=75,cached,scount=1,\
    startup-hints,startup-count=10,level=hot,no-dlt-level,dlt,no-dlt-countdown,dlt-patience=1,no-dlt-sampling,dlt-count=3,\
    by-benefit,no-cost-benefit,speed-up=200,retry,no-sampler,tick=0.002,idle-after=5,idle-tick=1,no-sample-cut,\
    no-profiler,profile-share=50,no-profiler-switch,profile-limit=1M";

/// The machine code of a routine is as large as its source, and so is its profile.
pub const SIZE: u32 = 100;

#[derive(Clone)]
pub enum Step {
    /// Takes so many microseconds.
    Work(u64),
    Call(&'static str),
    /// A loop: its label, how often it turns, and its body.
    Repeat(u32, u32, Vec<Step>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tier {
    #[default]
    None,
    Interpreted,
    Compiled,
}

#[derive(Default)]
pub struct Routine {
    pub name: &'static str,
    pub steps: Vec<Step>,
    pub size: u32,
    pub module: u64,
    pub hinted_hot: bool,
    pub cache: Option<CacheFacts>,
    /// How many more of its compilations will fail.
    pub failures: Cell<u32>,
    pub index: u32,
    pub countdowns: Countdowns,
    pub tier: Cell<Tier>,
}

impl Routine {
    pub fn new(name: &'static str, steps: impl Into<Vec<Step>>) -> Self {
        Self { name, steps: steps.into(), size: SIZE, ..Self::default() }
    }

    /// One with no loop, which takes no time.
    pub fn plain(name: &'static str) -> Self {
        Self::new(name, [])
    }

    /// One that has a loop, and never takes its back edge.
    pub fn loopy(name: &'static str) -> Self {
        Self::new(name, [Step::Repeat(0, 0, Vec::new())])
    }
}

impl Method for Routine {
    fn id(&self) -> MethodId {
        MethodId { module: self.module, index: self.index }
    }

    fn name(&self) -> String {
        self.name.into()
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn countdowns(&self) -> &Countdowns {
        &self.countdowns
    }
}

pub struct Vm {
    pub policy: Policy,
    pub now: Duration,
    /// While this is set, requests stay in the queue.
    pub compiler_is_busy: bool,
    pub compile_time: Duration,
    /// For how long the process is suspended in each compilation.
    pub suspension: Duration,
    /// `None` while the sampler sleeps, or if there is none.
    pub next_tick: Option<Duration>,
    pub ticks: u32,
    routines: Vec<Rc<Routine>>,
    ring: Ring,
    sample_is_wanted: bool,
    depth: usize,
    log: Vec<String>,
}

impl Vm {
    pub fn new(options: &str, routines: impl IntoIterator<Item = Routine>) -> Self {
        let options: Options = format!("{OPTIONS},{options}").parse().unwrap();
        Self {
            next_tick: options.sampler().then(|| options.tick()),
            policy: Policy::new(options),
            now: Duration::ZERO,
            compiler_is_busy: false,
            compile_time: Duration::from_micros(100),
            suspension: Duration::ZERO,
            ticks: 0,
            routines: routines
                .into_iter()
                .zip(0..)
                .map(|(routine, index)| Rc::new(Routine { index, ..routine }))
                .collect(),
            ring: Ring::default(),
            sample_is_wanted: false,
            depth: 0,
            log: Vec::new(),
        }
    }

    pub fn routine(&self, name: &str) -> Rc<Routine> {
        self.routines.iter().find(|routine| routine.name == name).unwrap().clone()
    }

    /// The lines of the log that start with `prefix`. Each ends with the name of its routine.
    pub fn lines(&self, prefix: &str) -> Vec<&str> {
        self.log.iter().map(String::as_str).filter(|line| line.starts_with(prefix)).collect()
    }

    /// The routines that those lines name.
    pub fn names(&self, prefix: &str) -> Vec<&str> {
        self.lines(prefix).into_iter().map(|line| line.rsplit(' ').next().unwrap()).collect()
    }

    pub fn calls(&mut self, name: &str, times: u32) {
        (0..times).for_each(|_| self.call(name));
    }

    /// Calls a routine until it is compiled, and says how often that was. It gives up after a million calls.
    pub fn calls_until_compiled(&mut self, name: &str) -> Option<u32> {
        let routine = self.routine(name);
        (1..=1_000_000).find(|_| {
            self.call(name);
            routine.tier.get() == Tier::Compiled
        })
    }

    pub fn call(&mut self, name: &str) {
        let routine = &*self.routine(name);
        if routine.tier.get() == Tier::None {
            self.first_call(routine);
        }
        let mut is_interpreted = routine.tier.get() == Tier::Interpreted;
        if is_interpreted {
            self.count_down(routine, Expiry::Entry);
        }
        self.depth += 1;
        self.run(routine, &routine.steps, &mut is_interpreted);
        self.depth -= 1;
        self.yieldpoint(routine, None, is_interpreted);
    }

    /// Lets time pass with no script running.
    pub fn rest(&mut self, time: Duration) {
        self.pass(time, 0);
    }

    pub fn wake_sampler(&mut self) {
        self.policy.wake();
        self.next_tick = Some(self.now);
    }

    /// Serves the queue, unless the compiler is busy.
    pub fn serve(&mut self) {
        while let Some(request) = (!self.compiler_is_busy).then(|| self.policy.next_request()).flatten() {
            self.compile(request);
        }
        self.publish();
    }

    pub fn emit(&mut self, event: Event) {
        self.publish();
        self.policy.notify(self.now, &event);
        self.write(&event);
        self.publish();
    }

    fn first_call(&mut self, routine: &Routine) {
        let loopy = routine.steps.iter().any(|step| matches!(step, Step::Repeat(..)));
        let facts = Facts { loopy, hinted_hot: routine.hinted_hot, cache: routine.cache };
        match self.policy.initialize(routine, facts, self.policy.initial_count(routine, facts, self.now)) {
            Some(request) => self.compile(request),
            None => self.publish(),
        }
        if routine.tier.get() == Tier::None {
            self.install(routine, false);
            routine.tier.set(Tier::Interpreted);
        }
    }

    fn run(&mut self, routine: &Routine, steps: &[Step], is_interpreted: &mut bool) {
        for step in steps {
            match *step {
                Step::Work(micros) => self.pass(Duration::from_micros(micros), 1),
                Step::Call(name) => self.call(name),
                Step::Repeat(offset, turns, ref body) => (0..turns).for_each(|_| {
                    self.run(routine, body, is_interpreted);
                    self.yieldpoint(routine, Some(offset), *is_interpreted);
                    let expiry = Expiry::Loop { offset, frame: self.depth };
                    if *is_interpreted && self.count_down(routine, expiry) == Reaction::Transfer {
                        *is_interpreted = false;
                        self.emit(Event::Transferred { method: routine.id(), offset });
                    }
                }),
            }
        }
    }

    fn count_down(&mut self, routine: &Routine, expiry: Expiry) -> Reaction {
        let which = if expiry == Expiry::Entry { Countdown::Entries } else { Countdown::Loops };
        if let Some(left) = routine.countdowns.remaining(which).checked_sub(1) {
            routine.countdowns.set_remaining(which, left);
            return Reaction::Continue;
        }
        let (reaction, method) = (self.policy.expired(routine, expiry, self.now), routine.id());
        match reaction {
            Reaction::StartProfile => self.emit(Event::Profiling { method, bytes: routine.size }),
            Reaction::Load if routine.cache.unwrap().rejected => {
                self.emit(Event::CacheMissed { method, reason: "damaged" });
            }
            Reaction::Load => {
                self.install(routine, true);
                routine.tier.set(Tier::Compiled);
                self.emit(Event::CacheLoaded { method });
            }
            _ => {}
        }
        self.serve();
        reaction
    }

    fn compile(&mut self, request: Request) {
        let (routine, took) = (self.routines[request.method.index as usize].clone(), self.compile_time);
        if let Some(left) = routine.failures.get().checked_sub(1) {
            routine.failures.set(left);
            return self.emit(Event::Failed { request, took, reason: "too-hard" });
        }
        self.install(&routine, true);
        if request.entry.is_none() {
            routine.tier.set(Tier::Compiled);
        }
        self.emit(Event::Compiled { request, took: took + self.suspension, busy: took, bytes: routine.size });
    }

    fn install(&mut self, routine: &Routine, optimized: bool) {
        let others = |id: MethodId| (id != routine.id()).then(|| &self.routines[id.index as usize].countdowns);
        for victim in self.policy.evict(routine.size.into(), others) {
            self.routines[victim.index as usize].tier.set(Tier::None);
        }
        self.emit(Event::Installed { method: routine.id(), tier: "toy", optimized, code: 0..routine.size as usize });
    }

    fn pass(&mut self, time: Duration, running: u32) {
        let end = self.now + time;
        while let Some(tick) = self.next_tick.filter(|&tick| tick <= end) {
            (self.now, self.ticks) = (tick, self.ticks + 1);
            self.ring.miss(std::mem::replace(&mut self.sample_is_wanted, running > 0).into());
            self.next_tick = self.policy.tick(tick, running).map(|pause| tick + pause);
        }
        self.now = end;
        self.publish();
    }

    fn yieldpoint(&mut self, routine: &Routine, at_loop: Option<u32>, is_interpreted: bool) {
        match std::mem::take(&mut self.sample_is_wanted) {
            true if is_interpreted => {
                self.policy.sample(&mut self.ring, routine, at_loop);
                self.serve();
            }
            true => self.ring.miss(1),
            false => {}
        }
    }

    fn publish(&mut self) {
        Vec::from_iter(self.policy.take_events()).iter().for_each(|event| self.write(event));
    }

    fn write(&mut self, event: &Event) {
        let name = event.method().map(|id| format!(" {}", self.routines[id.index as usize].name));
        self.log.push(format!("{event}{}", name.unwrap_or_default()));
    }
}
