//! The loops that cost the most. A Go function has one `loop`, its dispatch, so its own loops are found among its jumps.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use stoker_profile::Node;

use super::executions::Arrivals;
use super::{Code, Report};
use crate::source::SourceLocation;
use crate::{FunctionId, Loop, costliest, total};

/// A loop, its function, and its [own location](Report::own_location) if it has one.
pub(crate) type LocatedLoop = (FunctionId, Loop, Option<SourceLocation>);

impl Report<'_> {
    /// The loops that executed the most instructions of their own.
    pub(crate) fn hottest_loops(&self, top: usize) -> Vec<(LocatedLoop, u64)> {
        let functions = self.profile.functions.iter();
        let loops =
            functions.flat_map(|function| function.loops.iter().map(|&it| ((function.id, it), it.instructions)));
        let mut hottest = Vec::new();
        for ((id, counted), instructions) in costliest(loops, usize::MAX) {
            // None of Go's loops costs more than the dispatch around it.
            if hottest.len() == top && hottest.last().is_none_or(|&(_, coolest)| coolest >= instructions) {
                break;
            }
            match self.code(id) {
                Some(code) => hottest.extend(code.loops_in(counted).into_iter().map(|(it, location)| {
                    let location = location.map(|location| self.own_location(&code.locations, location).clone());
                    ((id, it, location), it.instructions)
                })),
                None => hottest.push(((id, counted, None), instructions)),
            }
            hottest = costliest(hottest, top);
        }
        hottest
    }
}

impl Code<'_> {
    /// The loops of the source that a `loop` stands for, and their locations.
    fn loops_in(&self, counted: Loop) -> Vec<(Loop, Option<usize>)> {
        if self.jumps.dispatch.is_none_or(|dispatch| self.flow.offset(dispatch) != counted.offset) {
            return vec![(counted, self.location_of_loop(counted.offset))];
        }
        let arrivals = taken(self.arrivals());
        let mut bodies = bodies(&arrivals);
        bodies.sort_by_key(|(_, body)| Reverse(body.len()));
        // For each block, the innermost loop that it is in, and how many others.
        let mut innermost = vec![None; arrivals.len()];
        for (header, body) in &bodies {
            let depth = innermost[header.index()].map_or(0, |(_, depth)| depth + 1);
            body.iter().for_each(|node| innermost[node.index()] = Some((*header, depth)));
        }
        let count = |(header, body): (Node, HashSet<Node>)| {
            let own = body.iter().filter(|node| innermost[node.index()].is_some_and(|it| it.0 == header));
            let arrivals = &arrivals[header.index()];
            let counted = Loop {
                offset: self.flow.offset(header),
                depth: innermost[header.index()].map_or(0, |it| it.1),
                entries: total(arrivals.iter().filter(|it| !body.contains(&it.0)).map(|it| it.1)),
                iterations: total(arrivals.iter().map(|it| it.1)),
                instructions: total(own.flat_map(|&node| &self.counts[self.flow.span(node)]).copied()),
            };
            (counted, self.location_of_header(header))
        };
        bodies.into_iter().map(count).collect()
    }
}

/// Only the edges that control took. A call that never returns, such as a panic, seems to fall into whichever block is next.
fn taken(mut arrivals: Arrivals) -> Arrivals {
    let left: HashSet<Node> = arrivals.iter().flatten().filter(|it| it.1 != 0).map(|it| it.0).collect();
    for (index, arrivals) in arrivals.iter_mut().enumerate() {
        // A call that always blocks returns only by being resumed, from a block that was never entered.
        let is_resumed = left.contains(&Node::new(index)) && arrivals.iter().all(|it| it.1 == 0);
        arrivals.retain(|it| it.1 != 0 || is_resumed);
    }
    arrivals
}

/// The header and the blocks of each natural loop: those that reach a back edge without passing through its header. If the
/// function's entry is among them, the cycle has several ways in, and no header.
fn bodies(arrivals: &Arrivals) -> Vec<(Node, HashSet<Node>)> {
    let body = |(header, mut pending): (Node, Vec<Node>)| {
        let mut body = HashSet::from([header]);
        while let Some(node) = pending.pop() {
            if node == Node::OUTSIDE {
                return None;
            }
            if body.insert(node) {
                pending.extend(arrivals[node.index()].iter().map(|arrival| arrival.0));
            }
        }
        Some((header, body))
    };
    back_edges(arrivals).into_iter().filter_map(body).collect()
}

/// For each header, the blocks that lead back to it. Go lays blocks out in any order, so this takes a depth-first search.
fn back_edges(arrivals: &Arrivals) -> BTreeMap<Node, Vec<Node>> {
    let mut successors = vec![Vec::new(); arrivals.len()];
    for (to, arrivals) in arrivals.iter().enumerate().skip(1) {
        arrivals.iter().for_each(|(from, _)| successors[from.index()].push(Node::new(to)));
    }
    let (mut back_edges, mut path, mut on_path) = (BTreeMap::<_, Vec<_>>::new(), vec![Node::OUTSIDE], HashSet::new());
    // A block that has been left has no successors any more, so to enter it again costs nothing.
    while let Some(&node) = path.last() {
        match successors[node.index()].pop() {
            Some(next) if on_path.insert(next) => path.push(next),
            Some(header) => back_edges.entry(header).or_default().push(node),
            None => {
                on_path.remove(&node);
                path.pop();
            }
        }
    }
    back_edges
}
