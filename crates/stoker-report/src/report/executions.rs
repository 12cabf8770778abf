//! How often a source line was executed, by gcov's rule, and how often an inlined function was called.
//!
//! A line is a region: the blocks that hold any of its instructions. It is executed each time that control enters the
//! region from outside, and each time that control goes round a loop without leaving it. So neither `a && b` nor the three
//! parts of a `for` count twice for one pass, and a loop that is written on one line still counts its turns.
//!
//! An inlined call is a region in the same way. Neither it nor the line that makes it counts the turns of the callee's loops.

use std::collections::{HashMap, HashSet};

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
    /// How many frames entered the block and stopped short of the region's instructions.
    stopped: u64,
}

/// The members of a region, in order.
type Region = Vec<Member>;

/// For each block, the blocks that lead to it and how often each did.
type Arrivals = Vec<Vec<(Node, u64)>>;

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
        self.lines(&arrivals).iter().enumerate().map(executions).collect()
    }

    /// How often each scope of the function's locations was entered, if the function ran and anything was inlined into it.
    pub(super) fn inlined_calls(&self) -> HashMap<Entry, u64> {
        let all = &self.locations.all;
        if self.profile.is_none() || all.iter().all(|location| location.scope == all[0].scope) {
            return HashMap::new();
        }
        let arrivals = self.arrivals();
        let mut scopes: HashMap<Entry, Region> = HashMap::new();
        for (location, line) in all.iter().zip(self.lines(&arrivals)) {
            location.scope.into_iter().for_each(|scope| scopes.entry(scope).or_default().extend(&line));
        }
        let calls = |(scope, mut region): (Entry, Region)| {
            let is_callers_loop =
                |header| self.locations.chain(self.location_of_header(header)).all(|it| all[it].scope != Some(scope));
            region.sort_unstable();
            region.dedup_by_key(|member| member.node);
            (scope, count(&without_gaps(&region, &arrivals, is_callers_loop), &arrivals, is_callers_loop))
        };
        scopes.into_iter().map(calls).collect()
    }

    fn arrivals(&self) -> Arrivals {
        let graph = &self.flow.graph;
        let mut arrivals: Arrivals = vec![Vec::new(); graph.node_count()];
        for edge in graph.edges() {
            let (from, to) = graph.ends(edge);
            arrivals[to.index()].push((from, self.edge(edge)));
        }
        // What the other edges to a clause's block do not explain was caught.
        let clauses = graph.edges().filter(|edge| matches!(self.flow.points[edge.index()].when, When::Caught(_)));
        for to in clauses.map(|edge| graph.ends(edge).1).collect::<HashSet<_>>() {
            let explained = total(arrivals[to.index()].iter().map(|arrival| arrival.1));
            arrivals[to.index()].push((Node::OUTSIDE, self.entries(to).saturating_sub(explained)));
        }
        arrivals
    }

    /// The region of each location. A line at which a call was inlined has all the blocks of that call.
    fn lines(&self, arrivals: &Arrivals) -> Vec<Region> {
        let mut lines = vec![Region::new(); self.locations.all.len()];
        let mut include = |innermost, member: Member| {
            for location in self.locations.chain(innermost) {
                if lines[location].last().is_none_or(|last| last.node != member.node) {
                    lines[location].push(member);
                }
            }
        };
        let mut last_locations = vec![None; arrivals.len()];
        for node in self.flow.nodes() {
            let mut last = None;
            for instr in self.flow.span(node) {
                let location = self.locations.of(instr);
                if location.is_some() && location != last {
                    last = location;
                    include(location, Member { node, stopped: self.entries(node).saturating_sub(self.counts[instr]) });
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

/// A compiler puts blocks with no line, or with the caller's, in the middle of an inlined call, and coming back from one is
/// not a new call. So the region gains each block between its members that control can reach only from inside it.
fn without_gaps(region: &[Member], arrivals: &Arrivals, is_callers_loop: impl Fn(Node) -> bool) -> Region {
    let mut whole = Region::new();
    for (index, member) in region.iter().enumerate() {
        whole.push(*member);
        let gap = member.node.index() + 1..region.get(index + 1).map_or(0, |next| next.node.index());
        for node in gap.take(MAX_GAP).map(Node::new) {
            let is_inside = |&(from, _): &(Node, u64)| match from < node {
                true => position(&whole, from).is_some(),
                false => !is_callers_loop(node),
            };
            if arrivals[node.index()].iter().all(is_inside) {
                whole.push(Member { node, stopped: 0 });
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
