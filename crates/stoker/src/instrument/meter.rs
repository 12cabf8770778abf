//! Placing the subtractions that keep the meter, for fuel, the calling-context tree and a virtual clock.
//!
//! The meter has to be exact only where it is read: at calls, throws, waits, back edges and returns. In between, a frame runs
//! up a **debt** that is the same on every path to an instruction, and so is known at compile time. A block with no call
//! then costs nothing, and where paths join, all but the likeliest pay the difference.

use stoker_abi::probe::{Action, Point, When};
use stoker_module::flow::Flow;
use stoker_module::{Module, Scratch};
use stoker_profile::{Edge, Node};

use super::List;

/// Adds a function's charges to `list`.
pub(super) fn charge(flow: &Flow, list: &mut List) {
    place(flow, |point, amount| list.push((point, Action::Charge(amount))), |_, _| {});
}

/// The debt of a frame that has begun the instruction at `position`. It is negative if the frame has paid ahead.
pub(crate) fn uncharged(module: &Module, position: u32) -> i64 {
    let flow = Flow::new(module, module.function_at(position), &mut Scratch::default()).expect("the function has run");
    let begun = flow.locate(position).filter(|(node, rest)| rest.start > flow.span(*node).start);
    // Otherwise it is at a checkpoint.
    let Some(end) = begun.map(|(_, rest)| rest.start) else { return 0 };
    let mut debt = 0;
    let stretch = |start: usize, owed: i32| {
        if start < end {
            debt = i64::from(owed) + (end - start) as i64;
        }
    };
    place(&flow, |_, _| {}, stretch);
    debt
}

/// Reports each charge, and in order each stretch of instructions with no charge inside: the index of its first, and the
/// debt just before that begins.
fn place(flow: &Flow, mut charge: impl FnMut(Point, i32), mut stretch: impl FnMut(usize, i32)) {
    let graph = &flow.graph;
    let mut is_settled = vec![false; graph.node_count()];
    flow.loops.iter().chain([&Node::OUTSIDE]).for_each(|node| is_settled[node.index()] = true);

    // The edge that sets each block's debt. A charge on an arm of a switch costs a jump, so arms come first.
    let rank = |edge: Edge| (matches!(flow.points[edge.index()].when, When::Arm(_)), graph.weight(edge));
    let mut free_edge: Vec<Option<Edge>> = vec![None; graph.node_count()];
    let mut settles = vec![false; graph.node_count()];
    for edge in graph.edges() {
        let (from, to) = graph.ends(edge);
        if is_settled[to.index()] {
            settles[from.index()] = true;
        } else if free_edge[to.index()].is_none_or(|other| rank(edge) > rank(other)) {
            free_edge[to.index()] = Some(edge);
        }
    }

    let (mut on_entry, mut on_exit) = (vec![0; graph.node_count()], vec![0; graph.node_count()]);
    // To the meter, a throw and a wait are calls too.
    let mut calls: Vec<u32> = flow.calls.iter().map(|call| call.0).collect();
    calls.extend(flow.throws.iter().chain(&flow.waits));
    calls.sort();
    let mut calls = calls.into_iter().peekable();
    for node in flow.nodes() {
        let mut debt = free_edge[node.index()].map_or(0, |edge| on_exit[graph.ends(edge).0.index()]);
        on_entry[node.index()] = debt;
        let span = flow.span(node);
        let mut start = span.start;
        for index in span.clone() {
            let offset = flow.instrs[index].0;
            let is_call = calls.next_if_eq(&offset).is_some();
            if is_call || index + 1 == span.end {
                // Paying at the start of a stretch keeps the charge from between a comparison and its branch.
                let len = (index + 1 - start) as i32;
                if (is_call || settles[node.index()]) && debt + len != 0 {
                    charge(Point { offset: flow.instrs[start].0, when: When::Before }, debt + len);
                    debt = -len;
                }
                stretch(start, debt);
                (start, debt) = (index + 1, debt + len);
            }
        }
        on_exit[node.index()] = debt;
    }

    for edge in graph.edges() {
        let (from, to) = graph.ends(edge);
        match on_exit[from.index()] - on_entry[to.index()] {
            0 => {}
            difference => charge(flow.points[edge.index()], difference),
        }
    }
}
