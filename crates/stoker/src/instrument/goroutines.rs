//! The probes by which a frame that Go resumes keeps its callers. Only a few functions of Go's runtime get any.

use stoker_abi::Builtin;
use stoker_abi::probe::{Action, Point, When};
use stoker_module::{GoResumeSite, Module};

use super::{List, Measures};

/// Every switch of goroutines ends in this function, just before the Wasm frames return.
const SWITCH: &str = "runtime.gogo";

/// Empty unless the module is Go's, and the engine measures something that depends on callers.
#[derive(Default)]
pub(crate) struct Goroutines {
    /// Each with its function.
    sites: Vec<(u32, GoResumeSite)>,
    /// The functions that suspend the goroutine that calls them, each with whether that is for a larger stack.
    suspenders: Vec<(u32, bool)>,
}

impl Goroutines {
    pub fn new(module: &Module, measures: &Measures) -> Self {
        let stacks = measures.wanted.stacks;
        if !(stacks || measures.only.is_some() || measures.traces()) || !module.has_goroutines() {
            return Self::default();
        }
        let sites = module.go_resume_sites().into_iter().map(|site| (module.function_at(site.call), site));
        let suspender = |function| match module.is_go_morestack(function) {
            true => Some((function, true)),
            false => (module.function_symbol(function) == Some(SWITCH)).then_some((function, false)),
        };
        let suspenders = module.defined_functions().filter(|_| stacks).filter_map(suspender);
        Self { sites: sites.collect(), suspenders: suspenders.collect() }
    }

    /// Whether a function gets any.
    pub fn has(&self, function: u32) -> bool {
        self.sites_in(function).next().is_some() || self.suspenders.iter().any(|it| it.0 == function)
    }

    /// Whether the instruction at an offset resumes frames.
    pub fn resumes_at(&self, offset: u32) -> bool {
        self.sites.iter().any(|(_, site)| site.call == offset)
    }

    fn sites_in(&self, function: u32) -> impl Iterator<Item = GoResumeSite> {
        self.sites.iter().filter(move |it| it.0 == function).map(|it| it.1)
    }

    /// Adds them around a function's other probes, so that none of those runs with a resumed frame's callers.
    pub(super) fn add_probes(&self, function: u32, entry: Point, list: &mut List) {
        for GoResumeSite { call, after } in self.sites_in(function) {
            list.push((Point { offset: call, when: When::Calling }, Action::Call(Builtin::ResumeFrame, call)));
            list.insert(0, (Point { offset: after, when: When::Before }, Action::Call(Builtin::EndResumption, call)));
        }
        for &(_, is_growing) in self.suspenders.iter().filter(|it| it.0 == function) {
            list.push((entry, Action::Call(Builtin::SuspendGoroutine, is_growing.into())));
        }
    }
}
