//! How often a source line was executed, by gcov's rule.
//!
//! A line is the set of blocks that hold any of its instructions. It is executed each time that control enters the set
//! from outside, and each time that control goes round a loop without leaving the set. So neither `a && b` nor the three
//! parts of a `for` count twice for one pass, and a loop that is written on one line still counts its turns.
//! A line at which a call was inlined does not count the turns of the callee's loops.

use std::collections::{HashMap, HashSet};

use stoker_module::probe::When;
use stoker_profile::Node;

use crate::code::Code;
use crate::total;

/// A block that holds some of a line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Member {
    place: usize,
    node: Node,
    /// How many frames entered the block and stopped short of the line.
    stopped: u64,
}

/// For each block, the blocks that lead to it and how often each did.
type Arrivals = Vec<Vec<(Node, u64)>>;

impl Code<'_> {
    /// The executions of each of the function's places.
    pub(super) fn executions(&self) -> Vec<u64> {
        let mut executions = vec![0; self.places.all.len()];
        if self.profile.is_some() {
            let mut arrivals: Arrivals = vec![Vec::new(); self.flow.graph.node_count()];
            for edge in self.flow.graph.edges() {
                let (from, to) = self.flow.graph.ends(edge);
                arrivals[to.index()].push((from, self.edge(edge)));
            }
            // What the other edges to a clause's block do not explain was caught.
            let clauses =
                self.flow.graph.edges().filter(|edge| matches!(self.flow.points[edge.index()].when, When::Caught(_)));
            for to in clauses.map(|edge| self.flow.graph.ends(edge).1).collect::<HashSet<_>>() {
                let explained = total(arrivals[to.index()].iter().map(|arrival| arrival.1));
                arrivals[to.index()].push((Node::OUTSIDE, self.entries(to).saturating_sub(explained)));
            }
            let calls: HashSet<usize> = self.places.all.iter().filter_map(|place| place.caller).collect();
            let mut owners = HashMap::new();
            for line in self.members(&arrivals).chunk_by(|a, b| a.place == b.place) {
                let place = line[0].place;
                let mut owner =
                    |header| *owners.entry(header).or_insert_with(|| self.place_of_loop(self.flow.offset(header)));
                executions[place] =
                    count(line, &arrivals, |header| !calls.contains(&place) || owner(header) == Some(place));
            }
        }
        executions
    }

    /// In order of place, then of block. A line at which a call was inlined has all the blocks of that call.
    fn members(&self, arrivals: &Arrivals) -> Vec<Member> {
        let mut members = Vec::new();
        let mut last_places = vec![None; arrivals.len()];
        for node in self.flow.nodes() {
            let mut last = None;
            for instr in self.flow.span(node) {
                let place = self.places.of(instr);
                if place.is_some() && std::mem::replace(&mut last, place) != place {
                    let stopped = self.entries(node).saturating_sub(self.counts[instr]);
                    members.extend(self.places.chain(place).map(|place| Member { place, node, stopped }));
                }
            }
            // A block with no line of its own, such as the jump at the end of an arm, does not leave the line before it.
            let mut before = arrivals[node.index()].iter().map(|(from, _)| last_places[from.index()]);
            if last.is_none()
                && let Some(place) = before.next().filter(|&first| before.all(|other| other == first))
            {
                last = place;
                members.extend(self.places.chain(place).map(|place| Member { place, node, stopped: 0 }));
            }
            last_places[node.index()] = last;
        }
        members.sort_unstable();
        members.dedup_by_key(|member| (member.place, member.node));
        members
    }
}

fn count(line: &[Member], arrivals: &Arrivals, mut owns_loop: impl FnMut(Node) -> bool) -> u64 {
    let find = |node| line.binary_search_by_key(&node, |member| member.node).ok();

    // `entered[n]` is how often control came from outside to the first `n` members.
    let mut entered = vec![0u64];
    for member in line {
        let from_outside = arrivals[member.node.index()].iter().filter(|arrival| find(arrival.0).is_none());
        let entries = total(from_outside.map(|arrival| arrival.1)).saturating_sub(member.stopped);
        entered.push(entered[entered.len() - 1].saturating_add(entries));
    }

    // A turn that left the line has been counted already, where it came back in.
    let turns = line.iter().enumerate().map(|(header, member)| {
        let back = arrivals[member.node.index()].iter().filter(|arrival| arrival.0 >= member.node);
        let back = back.filter_map(|&(from, count)| Some((find(from)?, count)));
        let last = back.clone().map(|(source, _)| source).max().unwrap_or(header);
        let turns = total(back.map(|(_, count)| count)).saturating_sub(entered[last + 1] - entered[header + 1]);
        if turns != 0 && owns_loop(member.node) { turns } else { 0 }
    });
    total(turns).saturating_add(entered[line.len()])
}
