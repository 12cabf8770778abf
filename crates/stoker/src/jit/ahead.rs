//! Compiling baseline code on a spare core, before its first call.
//!
//! Starting a large program is mostly compiling, and it calls nearly the same functions each time. So the cache keeps the
//! order of a run's first calls, and the next run has a thread follow it. The code waits here until it is called, so no
//! hook or limit sees any that is not. Guessing from the calls in a function, with no earlier run, was right too seldom
//! and too late to pay.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use stoker_abi::CompiledFunction;
use stoker_module::Module;

use crate::lock;

/// How many bytes of Wasm a run must compile for its order to be worth a thread: about a millisecond's worth.
const THRESHOLD: usize = 64 << 10;
/// The thread stops when this much machine code is waiting, and goes on when half has been called.
const MAX_WAITING: usize = 4 << 20;
/// When the guest overtakes the thread, it is left this many functions, so that the thread gets ahead again.
const LEAD: usize = 4;

#[derive(Default)]
pub(super) struct Ahead(Mutex<State>);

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

impl Ahead {
    /// Notes a function's first call, and returns its code if that is waiting. The first of all recalls an earlier run's order.
    pub fn take(&self, function: u32, recall: impl FnOnce() -> Vec<u32>) -> Option<CompiledFunction> {
        let mut state = lock(&self.0);
        if state.called.is_empty() {
            state.remembered = recall().into();
            state.remembered_len = state.remembered.len();
        }
        state.called.push(function);
        if let Some(place) = state.remembered.iter().take(LEAD).position(|&next| next == function) {
            let skipped = (place + LEAD).min(state.remembered.len());
            state.remembered.drain(..skipped);
        }
        let code = state.waiting.remove(&function)?;
        state.waiting_size -= code.code.len();
        Some(code)
    }

    /// Whether there is work and no thread for it. The caller must then ask for one.
    pub fn claim_thread(&self) -> bool {
        let mut state = lock(&self.0);
        let is_needed = !state.is_served && !state.remembered.is_empty() && state.waiting_size < MAX_WAITING / 2;
        state.is_served |= is_needed;
        is_needed
    }

    /// What the thread should compile next. It stops if there is nothing.
    pub fn next(&self) -> Option<u32> {
        let mut state = lock(&self.0);
        let next = if state.waiting_size < MAX_WAITING { state.remembered.pop_front() } else { None };
        state.is_served = next.is_some();
        next
    }

    pub fn put(&self, function: u32, code: CompiledFunction) {
        let mut state = lock(&self.0);
        state.waiting_size += code.code.len();
        state.waiting.insert(function, code);
    }

    /// The order of this run's first calls, unless what is remembered is nearly as long or the run was too small.
    pub fn order_to_remember(&self, module: &Module) -> Vec<u32> {
        let State { called, remembered_len, .. } = &*lock(&self.0);
        let size = || called.iter().map(|&function| module.body(function).len()).sum::<usize>();
        let is_worthwhile = called.len() > remembered_len + remembered_len / 8 && size() >= THRESHOLD;
        if is_worthwhile { called.clone() } else { Vec::new() }
    }
}
