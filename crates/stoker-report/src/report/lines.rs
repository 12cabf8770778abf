//! A function's counts, by source line.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;
use stoker_profile::Node;

use super::router::Router;
use super::{CallCost, Code, Destination, Way, by_destination};
use crate::source::{SourceLocation, SourceLocations};
use crate::{FunctionId, Report, add, costliest, total};

/// A gap of up to this many lines without code is shown, and a longer one is skipped.
const MAX_GAP: u32 = 8;
/// A line is not called hot unless it has one instruction in this many. Often only the libraries have DWARF.
const RAREST_HOT_LINE: u64 = 1000;
/// The names of an inlined function and its caller are both given if they fit in a table's row.
const MAX_PAIR_LENGTH: usize = 32;

#[derive(Clone, Debug, Default)]
pub(crate) struct LineCounts {
    pub executions: u64,
    /// The instructions that it executed, with those of the calls that were inlined into it.
    pub instructions: u64,
    /// The same without those.
    pub own: u64,
    /// For each branch on it, how often each way was taken.
    pub choices: Vec<Vec<u64>>,
    /// For each of those, where each way leads.
    pub destinations: Vec<Vec<Destination>>,
    /// What its calls cost, by callee, if there are stacks. That includes those of the calls that were inlined into it.
    pub calls: Vec<CallCost>,
}

impl LineCounts {
    pub fn with_calls(&self) -> u64 {
        total([self.instructions, CallCost::total(&self.calls)])
    }

    /// Adds all but the calls, since two copies of a line may have one call between them.
    pub fn absorb(&mut self, other: Self) {
        add(&mut self.executions, other.executions);
        add(&mut self.instructions, other.instructions);
        add(&mut self.own, other.own);
        self.choices.extend(other.choices);
        self.destinations.extend(other.destinations);
    }

    /// The ways of each branch on it.
    pub fn branches(&self) -> impl Iterator<Item = Vec<Way>> {
        let branches = self.destinations.iter().zip(&self.choices);
        branches.map(|(destinations, counts)| destinations.iter().cloned().zip(counts.iter().copied()).collect())
    }

    /// Where its branches sent control, taken together. It is empty unless they ran, and lead to more than one place.
    pub fn exits(&self) -> Vec<Way> {
        let exits = by_destination(self.branches().flatten().filter(|way| way.0 != Destination::NextTest));
        if exits.len() > 1 && exits[0].1 != 0 { exits } else { Vec::new() }
    }
}

/// The lines of one source function that went into one of the module's, wherever in it they were inlined.
pub(crate) struct Excerpt<Line = LineCounts> {
    pub function: Rc<str>,
    pub file: Rc<str>,
    pub is_inlined: bool,
    pub lines: BTreeMap<u32, Line>,
}

impl Excerpt {
    pub fn instructions(&self) -> u64 {
        total(self.lines.values().map(|line| line.instructions))
    }

    fn with_calls(&self) -> u64 {
        total(self.lines.values().map(LineCounts::with_calls))
    }
}

impl<Line> Excerpt<Line> {
    /// The numbers of the lines to show: those with code, and the short gaps between them.
    pub fn shown_lines(&self) -> impl Iterator<Item = u32> {
        let mut previous = None;
        self.lines.keys().flat_map(move |&line| match previous.replace(line) {
            Some(previous) if line - previous <= MAX_GAP => previous + 1..=line,
            _ => line..=line,
        })
    }
}

impl Code<'_> {
    /// For each location, the instructions that were executed there and in no call inlined there.
    pub fn own_instructions(&self) -> Vec<u64> {
        let mut own = vec![0; self.locations.all.len()];
        for (instr, &count) in self.counts.iter().enumerate() {
            self.locations.of(instr).into_iter().for_each(|location| add(&mut own[location], count));
        }
        own
    }

    /// The instructions that were executed with no line.
    pub fn unlocated_instructions(&self) -> u64 {
        total(self.counts.iter().copied()) - total(self.own_instructions())
    }

    /// The line of the loop at an offset.
    pub fn location_of_loop(&self, offset: u32) -> Option<usize> {
        self.location_of_header(self.flow.loops.iter().copied().find(|&header| self.flow.offset(header) == offset)?)
    }

    pub(super) fn location_of_header(&self, header: Node) -> Option<usize> {
        *self.loop_locations.borrow_mut().entry(header).or_insert_with(|| self.locate_loop(header))
    }

    /// A `loop` takes the line of whatever comes before it, so this is that of its last branch back. If the branch was
    /// inlined from a function that the loop only calls, it is the line of that call.
    fn locate_loop(&self, header: Node) -> Option<usize> {
        let Self { flow, locations, .. } = self;
        let back = flow.graph.edges().filter(|&edge| flow.is_back_edge(edge)).map(|edge| flow.graph.ends(edge));
        let (last, _) = back.filter(|ends| ends.1 == header).max().unwrap_or((header, header));
        let body: Vec<_> = (flow.span(header).start..flow.span(last).end).filter_map(|it| locations.of(it)).collect();
        // An optimiser moves some of the caller's instructions into an inlined loop.
        let holds_body = |&SourceLocation { caller, scope, .. }: &SourceLocation| {
            let is_same_call = |it: usize| locations.all[it].scope == scope;
            let inside = body.iter().filter(|&&it| Some(it) == caller || locations.chain(Some(it)).any(is_same_call));
            caller.is_none() || 4 * inside.count() >= 3 * body.len()
        };
        locations.chain(body.last().copied()).find(|&location| holds_body(&locations.all[location]))
    }

    /// The function's own lines, and then those that were inlined into it, the costliest first.
    pub fn excerpts(&self) -> Vec<Excerpt> {
        let line = |(executions, own)| LineCounts { executions, instructions: own, own, ..LineCounts::default() };
        let mut lines: Vec<_> = self.executions().into_iter().zip(self.own_instructions()).map(line).collect();
        for (location, SourceLocation { caller, .. }) in self.locations.all.iter().enumerate().rev() {
            if let &Some(caller) = caller {
                lines[caller].instructions = lines[caller].instructions.saturating_add(lines[location].instructions);
            }
        }
        let router = Router::new(self);
        for choice in self.choices() {
            let location = self.instr_at(choice.offset).and_then(|instr| self.locations.of(instr));
            if let Some(location) = location.filter(|&location| !router.is_check(&choice, location)) {
                lines[location].choices.push(choice.edges.iter().map(|&edge| self.edge(edge)).collect());
                lines[location].destinations.push(router.destinations(&choice, location));
            }
        }

        let place = |location: usize| {
            let SourceLocation { caller, function, file, line, .. } = &self.locations.all[location];
            ((caller.is_some(), function.clone(), file.clone()), *line)
        };
        let mut groups: BTreeMap<_, BTreeMap<u32, LineCounts>> = BTreeMap::new();
        for ((group, line), counts) in (0..lines.len()).map(place).zip(lines) {
            groups.entry(group).or_default().entry(line).or_default().absorb(counts);
        }
        for ((group, line), calls) in self.calls_by(|innermost| self.locations.chain(Some(innermost)).map(place)) {
            groups.entry(group).or_default().entry(line).or_default().calls = calls;
        }
        let excerpt = |((is_inlined, function, file), lines)| Excerpt { function, file, is_inlined, lines };
        let mut excerpts: Vec<Excerpt> = groups.into_iter().map(excerpt).collect();
        excerpts.sort_by_cached_key(|excerpt| (excerpt.is_inlined, Reverse(excerpt.with_calls())));
        excerpts
    }
}

impl Report<'_> {
    /// A location, or if its source is not at hand the nearest call around it whose source is. So what was inlined from a
    /// standard library is laid at the user's own line.
    pub(crate) fn own_location<'p>(&self, locations: &'p SourceLocations, innermost: usize) -> &'p SourceLocation {
        &locations.all[self.own_index(locations, innermost)]
    }

    pub(super) fn own_index(&self, locations: &SourceLocations, innermost: usize) -> usize {
        locations.chain(Some(innermost)).find(|&it| self.sources.has(&locations.all[it].file)).unwrap_or(innermost)
    }

    /// What to call the function that one of a function's locations is written in.
    pub(crate) fn function_of(&self, id: FunctionId, location: &SourceLocation) -> String {
        let (written, compiled) = (&location.function, self.profile.label(id));
        match location.caller {
            None => compiled.into(),
            Some(_) if written.len() + compiled.len() > MAX_PAIR_LENGTH => format!("{written}, inlined"),
            Some(_) => format!("{written}, inlined in {compiled}"),
        }
    }

    /// The fewest instructions for which a line is called hot.
    pub(crate) fn least_hot_line(&self) -> u64 {
        self.profile.instructions() / RAREST_HOT_LINE
    }

    /// The lines that executed the most instructions of their own, each within one function.
    pub(crate) fn hottest_lines(&self, top: usize) -> Vec<((FunctionId, SourceLocation), u64)> {
        let functions = self.profile.functions.iter().map(|function| (function.id, function.instructions));
        let (least, mut hottest) = (self.least_hot_line(), Vec::new());
        for (id, instructions) in costliest(functions.filter(|function| function.1 >= least), usize::MAX) {
            // No line costs more than its function, so the DWARF of most need never be read.
            if hottest.len() == top && hottest.last().is_none_or(|&(_, coolest)| coolest >= instructions) {
                break;
            }
            let Some(code) = self.code_with_lines(id) else { continue };
            let mut seen = HashMap::default();
            for (location, own) in code.own_instructions().into_iter().enumerate().filter(|location| location.1 != 0) {
                let location = self.own_location(&code.locations, location);
                let at = *seen.entry((&location.file, location.line)).or_insert_with(|| {
                    hottest.push(((id, location.clone()), 0));
                    hottest.len() - 1
                });
                add(&mut hottest[at].1, own);
            }
            hottest = costliest(hottest.into_iter().filter(|line| line.1 >= least), top);
        }
        hottest
    }
}
