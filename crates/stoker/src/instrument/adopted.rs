//! Functions whose cached code was loaded without their plans. Only a profile needs those, and only of the ones that ran.
//!
//! The cache has the code of every earlier run. One test of a suite calls a small part of it, and to make a plan takes longer
//! than to load the code.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use stoker_profile::Countdown;

use super::{Instrumentation, Plan};

/// What is known of one function.
#[derive(Default)]
pub(super) struct Adoption {
    /// One more than the slots that its cached code counts in, or 0 if it has no such code.
    slots: AtomicU32,
    /// Whether a profile has found that it never ran, so that a spare core need not make its plan.
    is_idle: AtomicBool,
}

impl Instrumentation {
    fn adoption(&self, function: u32) -> &Adoption {
        &self.adoptions[(function - self.module.parsed().imported.functions) as usize]
    }

    /// Gives a function the slots that its cached code counts in, and says whether it could.
    pub fn adopt_plan(&self, function: u32, slots: u32) -> bool {
        let mut reservation = self.slots.for_plan(function);
        let fits = self.has_plain_probes(function) && slots as usize <= reservation.len();
        let is_adopted = fits && self.slots.take(&mut reservation, slots).is_ok();
        if is_adopted {
            self.adoption(function).slots.store(slots + 1, Release);
        }
        is_adopted
    }

    /// Each function that has been adopted and has no plan yet, with its slots.
    fn unplanned(&self) -> impl Iterator<Item = (u32, Range<u32>)> {
        let functions = self.module.parsed().defined_functions().zip(self.adoptions.iter().zip(&self.plans));
        functions.filter(|(_, (_, plan))| plan.get().is_none()).filter_map(|(function, (adoption, _))| {
            let count = adoption.slots.load(Acquire).checked_sub(1)?;
            let first = self.slots.for_plan(function).start;
            Some((function, first..first + count))
        })
    }

    /// Makes their plans now, to save a profile the time. Those that have been called come first, since the run may be short.
    pub fn make_adopted_plans(&self) {
        let has_been_called = |function: &u32| {
            let countdowns = self.module.code().countdowns(*function);
            countdowns.remaining(Countdown::Entries) < countdowns.budget(Countdown::Entries)
        };
        let (called, others): (Vec<_>, Vec<_>) = self.unplanned().map(|it| it.0).partition(has_been_called);
        let wanted =
            called.into_iter().chain(others).filter(|&function| !self.adoption(function).is_idle.load(Relaxed));
        wanted.for_each(|function| _ = self.plan(function));
    }

    /// Whether a profile has been begun, which usually means that the run is over.
    pub fn has_been_read(&self) -> bool {
        self.has_been_read.load(Relaxed)
    }

    /// Makes the plan of each that has counted in any slot.
    pub(super) fn plan_those_that_counted(&self, has_counted: impl Fn(u32) -> bool) {
        self.has_been_read.store(true, Relaxed);
        let (counted, idle): (Vec<_>, Vec<_>) =
            self.unplanned().partition(|(_, slots)| slots.clone().any(&has_counted));
        idle.into_iter().for_each(|(function, _)| self.adoption(function).is_idle.store(true, Relaxed));
        // A spare core may be making them from the other end.
        counted.into_iter().rev().for_each(|(function, _)| self.plan_if_adopted(function));
    }

    /// Makes the plan of one that has run, though it may have stopped before it counted anything.
    pub(super) fn plan_if_adopted(&self, function: u32) {
        let index = function.checked_sub(self.module.parsed().imported.functions);
        let adoption = index.and_then(|index| self.adoptions.get(index as usize));
        if adoption.is_some_and(|adoption| adoption.slots.load(Acquire) != 0) {
            self.plan(function).expect("it has had a plan before");
        }
    }

    /// The functions whose plans have been made.
    pub(super) fn plans(&self) -> impl Iterator<Item = (u32, &Plan)> {
        let functions = self.module.parsed().defined_functions();
        functions.zip(&self.plans).filter_map(|(function, plan)| Some((function, &**plan.get()?)))
    }
}
