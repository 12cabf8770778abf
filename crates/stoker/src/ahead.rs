//! Compiling baseline code on a spare core, before its first call.
//!
//! Starting a large program is mostly compiling, and it calls nearly the same functions each time. So the cache keeps the
//! order of a run's first calls, and the next run has a thread follow it. The code waits here until it is called, so no
//! hook or limit sees any that is not. Guessing from the calls in a function, with no earlier run, was right too seldom
//! and too late to pay.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use stoker_abi::CompiledFunction;
use stoker_runtime::CodeKind;

use crate::lock;
use crate::module::ModuleInner;
use crate::probes::has_sites;

/// How many bytes of Wasm a run must compile for its order to be worth a thread: about a millisecond's worth.
const THRESHOLD: usize = 64 << 10;
/// The thread stops when this much machine code is waiting, and goes on when half has been called.
const MAX_WAITING: usize = 4 << 20;
/// When the guest overtakes the thread, it is left this many functions, so that the thread gets ahead again.
const LEAD: usize = 4;

#[derive(Default)]
pub(crate) struct Ahead(Mutex<State>);

#[derive(Default)]
struct State {
    /// The functions that have had their first call in baseline code, in order.
    called: Vec<u32>,
    /// What is left of an earlier run's, and how long that was.
    remembered: VecDeque<u32>,
    remembered_len: usize,
    waiting: HashMap<u32, CompiledFunction>,
    waiting_size: usize,
    /// Whether a thread has been asked for, and has not yet stopped.
    is_served: bool,
}

impl ModuleInner {
    /// Notes a function's first call, and returns its baseline code if that has been compiled ahead.
    pub fn take_ahead(&self, function: u32) -> Option<CompiledFunction> {
        let engine = &self.engine.0;
        // Choosing the probes of a counter site creates the counter, which only a call may do.
        let has_counters = || self.instrumentation.is_some() && has_sites(&engine.counters, self.parsed());
        if !engine.adaptive.options.ahead() || engine.cache.is_none() || has_counters() {
            return None;
        }
        let mut state = lock(&self.ahead.0);
        if state.called.is_empty() {
            state.remembered = self.cached_order().into();
            state.remembered_len = state.remembered.len();
        }
        state.called.push(function);
        let code = state.waiting.remove(&function).inspect(|code| state.waiting_size -= code.code.len());
        if let Some(place) = state.remembered.iter().take(LEAD).position(|&next| next == function) {
            let skipped = (place + LEAD).min(state.remembered.len());
            state.remembered.drain(..skipped);
        }

        let has_work = !state.remembered.is_empty() && state.waiting_size < MAX_WAITING / 2;
        if has_work && !std::mem::replace(&mut state.is_served, true) {
            drop(state);
            engine.adaptive.compile_ahead(self.id);
        }
        code
    }

    /// Follows the remembered order until it ends, or enough code is waiting.
    pub fn compile_ahead(&self) {
        let mut latest: Option<(u32, CompiledFunction)> = None;
        loop {
            let mut state = lock(&self.ahead.0);
            if let Some((function, code)) = latest.take().filter(|&(function, _)| !self.code.is_compiled(function)) {
                state.waiting_size += code.code.len();
                state.waiting.insert(function, code);
            }
            state.is_served = state.waiting_size < MAX_WAITING && !state.remembered.is_empty();
            let Some(function) = state.is_served.then(|| state.remembered.pop_front()).flatten() else { return };
            drop(state);
            if !self.code.is_compiled(function) && !self.cache_facts(function).is_some_and(|cache| cache.code) {
                let compiled = self.probes(function, CodeKind::Baseline).and_then(|probes| {
                    self.compile_uncounted(function, CodeKind::Baseline, probes.get(), |code| Ok(code.clone()))
                });
                // An invalid function is an error only if it is called.
                latest = compiled.ok().map(|code| (function, code));
            }
        }
    }

    /// The order of this run's first calls, unless what is remembered is nearly as long or the run was too small.
    pub fn order_to_remember(&self) -> Option<Vec<u32>> {
        let State { called, remembered_len, .. } = &*lock(&self.ahead.0);
        let size = || called.iter().map(|&function| self.parsed().body(function).len()).sum::<usize>();
        (called.len() > remembered_len + remembered_len / 8 && size() >= THRESHOLD).then(|| called.clone())
    }
}
