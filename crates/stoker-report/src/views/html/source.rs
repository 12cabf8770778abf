//! What each source line and each inlined function cost in the whole run: the sum of its copies in the modules' functions.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use serde::Serialize;

use super::calls::Context;
use super::index::{Function, Numbers};
use super::lines::Figures;
use crate::numbers::quantity;
use crate::profile::Tree;
use crate::report::Measured;
use crate::source::SourceLocation;
use crate::{Report, add, apportion, costliest, total};

/// The bytes that the names of inlined functions may take, and again those of functions that never ran.
const NAMES_LIMIT: usize = 16 << 20;

/// A function of the source, by its name and its file.
pub(super) type SourceFunction = (Rc<str>, Rc<str>);

/// A part of the source in each function that has it, by that function's number.
type Copies = Vec<(usize, Figures)>;

/// The copies that have been found so far.
#[derive(Default)]
pub(super) struct Gathered {
    lines: BTreeMap<(Rc<str>, u32), Copies>,
    inlined: BTreeMap<SourceFunction, InlinedCopies>,
}

#[derive(Default)]
struct InlinedCopies {
    copies: Copies,
    calls: u64,
    /// The greatest own cost of one of its lines in one function, and that line.
    hottest: (u64, u32),
}

pub(super) struct SourceCosts {
    pub lines: HashMap<Rc<str>, BTreeMap<u32, Figures>>,
    inlined: Vec<(SourceFunction, InlinedCopies, Figures)>,
}

impl Gathered {
    pub fn add<'a>(&mut self, function: usize, measured: &Measured<'_, '_, 'a>, numbers: &Numbers<'a>) {
        for (line, cost) in measured.costs_by(|it| Some((it.file.clone(), it.line))) {
            self.lines.entry(line).or_default().push((function, Figures::new(&cost, numbers)));
        }
        let inlined = |it: &SourceLocation| it.caller.map(|_| (it.function.clone(), it.file.clone()));
        let calls = measured.inlined_calls();
        for (name, cost) in measured.costs_by(inlined) {
            let calls = calls.get(&name).copied().unwrap_or(0);
            let sum = self.inlined.entry(name).or_default();
            sum.copies.push((function, Figures::new(&cost, numbers)));
            add(&mut sum.calls, calls);
        }
        for ((name, line), cost) in measured.costs_by(|it| Some((inlined(it)?, it.line))) {
            let sum = self.inlined.entry(name).or_default();
            sum.hottest = sum.hottest.max((cost.own, line));
        }
    }

    pub fn sum(self, contexts: Option<&Vec<Context>>) -> SourceCosts {
        let mut lines: HashMap<_, BTreeMap<_, _>> = HashMap::new();
        let sums = sum_copies(&self.lines.values().collect::<Vec<_>>(), contexts);
        for ((file, line), figures) in self.lines.into_keys().zip(sums) {
            lines.entry(file).or_default().insert(line, figures);
        }
        let sums = sum_copies(&self.inlined.values().map(|it| &it.copies).collect::<Vec<_>>(), contexts);
        let inlined = self.inlined.into_iter().zip(sums).map(|((name, copies), sum)| (name, copies, sum));
        SourceCosts { lines, inlined: inlined.collect() }
    }
}

/// One copy of a part may run beneath another's calls, as a closure does that is written on the line that hands it on. The
/// other has its cost already. Contexts say for how much of a function that is so, and its copy is reduced in proportion.
fn sum_copies(parts: &[&Copies], contexts: Option<&Vec<Context>>) -> Vec<Figures> {
    let nested = contexts.map(|contexts| nested_copies(parts, contexts)).unwrap_or_default();
    let sum = |(part, copies): (usize, &&Copies)| {
        let (mut sum, mut callees) = (Figures::default(), BTreeMap::<usize, (u64, bool)>::new());
        for (function, copy) in copies.iter() {
            let (beneath, whole) = nested.get(&(part, *function)).copied().unwrap_or((0, 1));
            let outside = |cost| cost - apportion(cost, beneath, whole);
            let is_estimate = |is_estimate: bool| beneath < whole && (is_estimate || beneath != 0);
            add(&mut sum.own, copy.own);
            add(&mut sum.with_callees, outside(copy.with_callees));
            sum.is_estimate |= is_estimate(copy.is_estimate);
            for &(callee, cost, was_estimate) in &copy.callees {
                let callee = callees.entry(callee).or_default();
                add(&mut callee.0, outside(cost));
                callee.1 |= is_estimate(was_estimate);
            }
        }
        sum.with_callees = sum.with_callees.max(sum.own);
        let callees = callees.into_iter().map(|(callee, (cost, is_estimate))| (callee, cost, is_estimate));
        sum.callees = callees.filter(|call| call.1 != 0).collect();
        sum
    };
    parts.iter().enumerate().map(sum).collect()
}

/// By part and function: how much of the function's cost was spent beneath a call in that part, and all of its cost.
fn nested_copies(parts: &[&Copies], contexts: &Vec<Context>) -> HashMap<(usize, usize), (u64, u64)> {
    let (mut parts_of_function, mut parts_of_call) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
    for (part, copies) in parts.iter().enumerate().filter(|part| part.1.len() > 1) {
        for (function, copy) in copies.iter() {
            parts_of_function.entry(*function).or_default().push(part);
            copy.callees.iter().for_each(|call| parts_of_call.entry((*function, call.0)).or_default().push(part));
        }
    }
    let recursions = contexts.recursions(|node| contexts[node].1);
    let (mut beneath, mut wholes) = (HashMap::new(), HashMap::new());
    // For each context in the chain, the parts that may have called it. For each part, how many of those it is in.
    let (mut chain, mut open) = (Vec::<&[usize]>::new(), vec![0u32; parts.len()]);
    for (node, depth) in contexts.preorder() {
        let Context(_, function, cost, _) = contexts[node];
        chain.drain(depth..).flatten().for_each(|&part| open[part] -= 1);
        let callers = contexts.parent(node).and_then(|parent| parts_of_call.get(&(contexts[parent].1, function)));
        chain.push(callers.map_or(&[], Vec::as_slice));
        chain[depth].iter().for_each(|&part| open[part] += 1);
        if recursions[node].is_none() {
            add(wholes.entry(function).or_default(), cost);
            for &part in parts_of_function.get(&function).into_iter().flatten().filter(|&&part| open[part] != 0) {
                add(beneath.entry((part, function)).or_default(), cost);
            }
        }
    }
    beneath.into_iter().map(|(copy, cost)| (copy, (cost, wholes[&copy.1]))).collect()
}

/// The functions that search finds beside those that ran.
#[derive(Serialize)]
pub(super) struct Others {
    inlined: Vec<Inlined>,
    idle: Vec<Function>,
}

#[derive(Serialize)]
struct Inlined {
    #[serde(flatten)]
    function: Function,
    /// Each function that it was inlined into, and what it cost there with its callees.
    hosts: Vec<(usize, u64)>,
}

impl SourceCosts {
    pub fn own_of(&self, file: &str) -> u64 {
        total(self.lines.get(file).into_iter().flat_map(BTreeMap::values).map(|line| line.own))
    }

    pub fn inlined_functions(&self) -> HashSet<&SourceFunction> {
        self.inlined.iter().map(|(name, ..)| name).collect()
    }

    pub fn others(&self, report: &Report<'_>, numbers: &Numbers<'_>, idle: Vec<Function>) -> Others {
        let mut inlined: Vec<_> = self.inlined.iter().collect();
        inlined.sort_by_cached_key(|((_, file), _, sum)| Reverse((report.sources.has(file), sum.with_callees)));
        let inlined = inlined.into_iter().map(|((name, file), sum, figures)| Inlined {
            function: Function {
                key: format!("{name} in {file}"),
                name: name.to_string(),
                calls: sum.calls,
                own: figures.own,
                with_callees: Some(figures.with_callees),
                definition: numbers.files.get(file).map(|&file| (file, sum.hottest.1)),
                ..Function::default()
            },
            hosts: costliest(sum.copies.iter().map(|(host, copy)| (*host, copy.with_callees)), usize::MAX),
        });
        let inlined = within_limit(report, inlined.collect(), |it| &it.function.name, "that were inlined");
        Others { inlined, idle: within_limit(report, idle, |it| &it.name, "that never ran") }
    }
}

fn within_limit<T>(report: &Report<'_>, mut functions: Vec<T>, name: fn(&T) -> &str, kind: &str) -> Vec<T> {
    let (all, mut size) = (functions.len(), 0);
    functions.retain(|function| {
        size += name(function).len();
        size <= NAMES_LIMIT
    });
    if functions.len() < all {
        let left_out = quantity((all - functions.len()) as u64, "function");
        report.note(format!("to keep the page small, its search leaves out {left_out} of those {kind}"));
    }
    functions
}
