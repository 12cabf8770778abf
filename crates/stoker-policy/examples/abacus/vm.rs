//! Calls, tier-up by `stoker-policy`, and named counters by `stoker-counters`.

use std::cell::{OnceCell, RefCell};
use std::time::Instant;

use stoker_counters::Counters;
use stoker_policy::{Event, Expiry, Facts, Method, MethodId, Options, Policy, Reaction, Request, Subscriber};
use stoker_profile::{Countdown, Countdowns};

use crate::bytecode::{Fault, Op, Registers};
use crate::profile::Profile;
use crate::tiers::{self, Closure};

stoker_counters::families! {
    /// Every counter of this VM.
    pub const FAMILIES;
    CALL = "call/(<function>)/<tier>", MODERATE, "Calls, by the tier in which they began";
    COMPILE = "compile/(<function>)", FREE, "Functions turned into closures";
    TRANSFER = "transfer/(<function>)", FREE, "Running loops moved into closures";
}

pub struct Function {
    index: u32,
    pub name: &'static str,
    pub code: &'static [Op],
    pub profile: Profile,
    pub compiled: OnceCell<Vec<Closure>>,
    countdowns: Countdowns,
}

/// This is all that the policy sees of a function.
impl Method for Function {
    fn id(&self) -> MethodId {
        MethodId { module: 0, index: self.index }
    }

    fn name(&self) -> String {
        self.name.into()
    }

    fn size(&self) -> u32 {
        size_of_val(self.code) as u32
    }

    fn countdowns(&self) -> &Countdowns {
        &self.countdowns
    }
}

pub struct Vm {
    pub functions: Vec<Function>,
    pub counters: Counters,
    policy: RefCell<Policy>,
    start: Instant,
}

impl Vm {
    pub fn new(program: &[(&'static str, &'static [Op])], options: Options, counters: Counters) -> Self {
        let function = |(index, &(name, code))| Function {
            index,
            name,
            code,
            profile: Profile::new(code),
            compiled: OnceCell::new(),
            countdowns: Countdowns::default(),
        };
        let (functions, policy) = ((0..).zip(program).map(function).collect(), Policy::new(options).into());
        let vm = Self { functions, counters, policy, start: Instant::now() };
        vm.functions.iter().for_each(|function| vm.introduce(function));
        vm
    }

    fn introduce(&self, function: &Function) {
        let jumps_back = |(pc, op): (usize, &Op)| op.ways(pc).iter().any(|way| way.1.is_some_and(|to| to <= pc));
        let facts = Facts { loopy: function.code.iter().enumerate().any(jumps_back), ..Facts::default() };
        let mut policy = self.policy.borrow_mut();
        let count = policy.initial_count(function, facts, self.start.elapsed());
        if let Some(request) = policy.initialize(function, facts, count) {
            self.compile(&mut policy, request);
        }
    }

    pub fn call(&self, function: usize, argument: i64) -> Result<i64, Fault> {
        let (function, mut frame) = (&self.functions[function], Registers::default());
        frame[0] = argument;
        if function.compiled.get().is_some() {
            self.counters.bump(&CALL, &[function.name, "compiled"]);
            tiers::run_compiled(self, function, &mut frame, 0)
        } else {
            self.counters.bump(&CALL, &[function.name, "interpreted"]);
            tiers::interpret(self, function, &mut frame)
        }
    }

    /// Takes one from a countdown. The policy hears of it only when that runs out.
    pub fn count_down(&self, function: &Function, place: Expiry) -> Reaction {
        let which = if place == Expiry::Entry { Countdown::Entries } else { Countdown::Loops };
        if let Some(left) = function.countdowns.remaining(which).checked_sub(1) {
            function.countdowns.set_remaining(which, left);
            return Reaction::Continue;
        }
        let mut policy = self.policy.borrow_mut();
        let reaction = policy.expired(function, place, self.start.elapsed());
        // A larger VM would serve the queue on another thread, and publish the events.
        while let Some(request) = policy.next_request() {
            self.compile(&mut policy, request);
        }
        policy.take_events().for_each(drop);
        if reaction == Reaction::Transfer {
            self.counters.bump(&TRANSFER, &[function.name]);
        }
        reaction
    }

    /// Closures can be entered anywhere, so a request for a loop's entry is served by the same ones.
    fn compile(&self, policy: &mut Policy, request: Request) {
        let (function, began) = (&self.functions[request.method.index as usize], Instant::now());
        function.compiled.get_or_init(|| {
            self.counters.bump(&COMPILE, &[function.name]);
            function.code.iter().copied().map(tiers::compile).collect()
        });
        let took = began.elapsed();
        policy.notify(self.start.elapsed(), &Event::Compiled { request, took, busy: took, bytes: function.size() });
    }
}
