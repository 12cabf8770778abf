//! How often a source line was executed, by gcov's rule, and how often an inlined function was called.
//!
//! A line is a region: the blocks that hold any of its instructions. It is executed each time that control enters the
//! region from outside, and each time that control goes round a loop without leaving it. So neither `a && b` nor the three
//! parts of a `for` count twice for one pass, and a loop that is written on one line still counts its turns.
//!
//! An inlined call is a region in the same way. Neither it nor the line that makes it counts the turns of the callee's loops.

use foldhash::{HashMap, HashSet};
use stoker_module::Opcode;
use stoker_module::probe::When;
use stoker_profile::Node;

use super::Code;
use crate::source::Entry;
use crate::total;

/// How many blocks in a row may lie inside an inlined call without having any of its lines.
const MAX_GAP: usize = 32;

/// A block of a region.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Member {
    node: Node,
    /// How many frames entered the block and stopped short of the region's instructions. All do if it only fills a gap.
    stopped: u64,
}

/// The members of a region, in order.
type Region = Vec<Member>;

/// For each block, the blocks that lead to it and how often each did.
pub(super) type Arrivals = Vec<Vec<(Node, u64)>>;

impl Code<'_> {
    /// The executions of each of the function's locations.
    pub(super) fn executions(&self) -> Vec<u64> {
        if self.profile.is_none() {
            return vec![0; self.locations.all.len()];
        }
        let arrivals = self.arrivals();
        let calls: HashSet<usize> = self.locations.all.iter().filter_map(|location| location.caller).collect();
        let executions = |(location, line): (usize, &Region)| {
            let counts_turns = |header| !calls.contains(&location) || self.location_of_header(header) == Some(location);
            count(line, &arrivals, counts_turns)
        };
        self.lines(&arrivals, |_| true).iter().enumerate().map(executions).collect()
    }

    /// How often each scope of the function's locations was entered, if the function ran and anything was inlined into it.
    pub(super) fn inlined_calls(&self) -> HashMap<Entry, u64> {
        let all = &self.locations.all;
        if self.profile.is_none() || all.iter().all(|location| location.scope == all[0].scope) {
            return HashMap::default();
        }
        let arrivals = self.arrivals();
        // An optimiser repeats a constant or a move wherever it is needed, under the line that needed it first.
        let mut scopes = self.scopes(&arrivals, |_| true);
        scopes.extend(self.scopes(&arrivals, |opcode| !is_constant_or_move(opcode)));
        let calls = |(scope, region): (Entry, Region)| {
            let is_callers_loop =
                |header| self.locations.chain(self.location_of_header(header)).all(|it| all[it].scope != Some(scope));
            let counts_turns = |header| position(&region, header).is_some() && is_callers_loop(header);
            (scope, count(&without_gaps(&region, &arrivals, is_callers_loop), &arrivals, counts_turns))
        };
        scopes.into_iter().map(calls).collect()
    }

    /// The region of each scope that has any of the chosen instructions.
    fn scopes(&self, arrivals: &Arrivals, is_chosen: fn(Opcode) -> bool) -> HashMap<Entry, Region> {
        let mut scopes: HashMap<Entry, Region> = HashMap::default();
        for (location, line) in self.locations.all.iter().zip(self.lines(arrivals, is_chosen)) {
            if let Some(scope) = location.scope.filter(|_| !line.is_empty()) {
                scopes.entry(scope).or_default().extend(line);
            }
        }
        for region in scopes.values_mut() {
            region.sort_unstable();
            region.dedup_by_key(|member| member.node);
        }
        scopes
    }

    pub(super) fn arrivals(&self) -> Arrivals {
        let graph = &self.flow.graph;
        let mut arrivals: Arrivals = vec![Vec::new(); graph.node_count()];
        for edge in graph.edges() {
            arrivals[self.target(edge).index()].push((graph.ends(edge).0, self.edge(edge)));
        }
        self.bypass_dispatch(&mut arrivals);
        // What the other edges to a clause's block do not explain was caught.
        let clauses = graph.edges().filter(|edge| matches!(self.flow.points[edge.index()].when, When::Caught(_)));
        for to in clauses.map(|edge| graph.ends(edge).1).collect::<HashSet<_>>() {
            let explained = total(arrivals[to.index()].iter().map(|arrival| arrival.1));
            arrivals[to.index()].push((Node::OUTSIDE, self.entries(to).saturating_sub(explained)));
        }
        arrivals
    }

    /// The region of each location, by the chosen instructions. The line of an inlined call has all the blocks of that call.
    fn lines(&self, arrivals: &Arrivals, is_chosen: fn(Opcode) -> bool) -> Vec<Region> {
        let mut lines = vec![Region::new(); self.locations.all.len()];
        let mut include = |innermost, member: Member| {
            for location in self.locations.chain(innermost) {
                if lines[location].last().is_none_or(|last| last.node != member.node) {
                    lines[location].push(member);
                }
            }
        };
        let mut last_locations = vec![None; arrivals.len()];
        // For each location, the latest block so far in which it ran.
        let (mut last_runs, loop_headers) = (vec![None; self.locations.all.len()], loop_headers(arrivals));
        for node in self.flow.nodes() {
            let mut last = None;
            for instr in self.flow.span(node).filter(|&instr| is_chosen(self.flow.instrs[instr].1)) {
                let Some(location) = self.locations.of(instr) else { continue };
                // Rust gives the jump that ends an arm the line of its `if` or `match`, which does not run again by that.
                // A jump back is such a one only if its line has run within the loop.
                let has_run = last_runs[location].is_some_and(|run| Some(run) >= loop_headers[node.index()]);
                if has_run && self.flow.instrs[instr].1 == Opcode::Br {
                    continue;
                }
                if self.counts[instr] != 0 {
                    last_runs[location] = Some(node);
                }
                if Some(location) != last {
                    last = Some(location);
                    include(last, Member { node, stopped: self.entries(node).saturating_sub(self.counts[instr]) });
                }
            }
            // A block with no line of its own, such as the jump at the end of an arm, does not leave the line before it.
            let mut before = arrivals[node.index()].iter().map(|(from, _)| last_locations[from.index()]);
            if last.is_none()
                && let Some(first) = before.next()
                && before.all(|other| other == first)
            {
                last = first;
                include(first, Member { node, stopped: 0 });
            }
            last_locations[node.index()] = last;
        }
        lines
    }
}

pub(super) fn is_constant_or_move(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, I32Const | I64Const | F32Const | F64Const | V128Const | LocalGet | LocalSet | LocalTee)
}

/// For each block, the header of the loop that it leads back to, if it does.
fn loop_headers(arrivals: &Arrivals) -> Vec<Option<Node>> {
    let mut headers = vec![None; arrivals.len()];
    for to in (1..arrivals.len()).map(Node::new) {
        let back = arrivals[to.index()].iter().filter(|arrival| arrival.0 >= to);
        back.for_each(|(from, _)| headers[from.index()] = Some(to));
    }
    headers
}

/// A compiler puts blocks with no line, or with the caller's, in the middle of an inlined call, and coming back from one is
/// not a new call. So the region gains each block between its members that control can reach only from inside it.
fn without_gaps(region: &[Member], arrivals: &Arrivals, is_callers_loop: impl Fn(Node) -> bool) -> Region {
    let mut whole = Region::new();
    for (index, member) in region.iter().enumerate() {
        whole.push(*member);
        let gap = member.node.index() + 1..region.get(index + 1).map_or(0, |next| next.node.index());
        for node in gap.clone().take(MAX_GAP).map(Node::new) {
            let is_inside = |&(from, _): &(Node, u64)| match from < node {
                true => position(&whole, from).is_some(),
                false => gap.contains(&from.index()) || !is_callers_loop(node),
            };
            if arrivals[node.index()].iter().all(is_inside) {
                whole.push(Member { node, stopped: u64::MAX });
            }
        }
    }
    whole
}

fn position(region: &[Member], node: Node) -> Option<usize> {
    region.binary_search_by_key(&node, |member| member.node).ok()
}

/// How often control entered a region, or went round one of the loops in it whose turns count.
fn count(region: &[Member], arrivals: &Arrivals, counts_turns: impl Fn(Node) -> bool) -> u64 {
    // `entered[n]` is how often control came from outside to the first `n` members.
    let mut entered = vec![0u64];
    for member in region {
        let from_outside = arrivals[member.node.index()].iter().filter(|it| position(region, it.0).is_none());
        let entries = total(from_outside.map(|arrival| arrival.1)).saturating_sub(member.stopped);
        entered.push(entered[entered.len() - 1].saturating_add(entries));
    }

    // A turn that left the region has been counted already, where it came back in.
    let turns = region.iter().enumerate().map(|(header, member)| {
        let back = arrivals[member.node.index()].iter().filter(|arrival| arrival.0 >= member.node);
        let back = back.filter_map(|&(from, count)| Some((position(region, from)?, count)));
        let last = back.clone().map(|(source, _)| source).max().unwrap_or(header);
        let turns = total(back.map(|(_, count)| count)).saturating_sub(entered[last + 1] - entered[header + 1]);
        if turns != 0 && counts_turns(member.node) { turns } else { 0 }
    });
    total(turns).saturating_add(entered[region.len()])
}
