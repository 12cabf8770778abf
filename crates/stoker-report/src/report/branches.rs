//! Where a branch sent control, in terms of the source.
//!
//! A compiler often makes a Wasm branch the opposite of the source's condition, so "taken" would mislead. Each way is
//! followed instead, as far as the first line that it comes to.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::rc::Rc;

use stoker_module::Opcode;
use stoker_module::probe::When;
use stoker_profile::{Edge, Node};

use super::executions::is_constant_or_move;
use super::{Code, Report};
use crate::add;
use crate::source::SourceLocation;

/// How many blocks a way is followed through, before it is given up.
const MAX_BLOCKS: usize = 16;

/// Where one way of a branch leads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Destination {
    /// A line of the branch's own file.
    Line(u32),
    Elsewhere(Rc<str>, u32),
    /// More of the branch's own line, such as the body of an `if` that is written on it.
    SameLine,
    /// A later branch on that line, as in `a && b`.
    NextTest,
    /// Out of the function, which may have been inlined.
    Caller,
    Trap,
    /// For code that has no line.
    Offset(u32),
}

impl Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Elsewhere(file, line) => f.write_str(&SourceLocation::shorten(file, *line)),
            Self::SameLine => f.write_str("this line"),
            Self::NextTest => f.write_str("the next test"),
            Self::Caller => f.write_str("the caller"),
            Self::Trap => f.write_str("a trap"),
            Self::Offset(offset) => write!(f, "{offset:#x}"),
        }
    }
}

/// A way of a branch, or the sum of several, and how often control took it.
pub(crate) type Way = (Destination, u64);

/// An instruction that chooses a way.
pub(crate) struct Choice {
    pub offset: u32,
    /// The first of two is the one taken when the condition holds.
    pub edges: Vec<Edge>,
}

/// Adds up the ways that have one destination. The busiest comes first.
pub(crate) fn by_destination(ways: impl IntoIterator<Item = Way>) -> Vec<Way> {
    let mut sums = BTreeMap::new();
    ways.into_iter().for_each(|(destination, count)| add(sums.entry(destination).or_default(), count));
    let mut sums: Vec<Way> = sums.into_iter().collect();
    sums.sort_by_key(|way| std::cmp::Reverse(way.1));
    sums
}

/// What follows a block.
#[derive(Clone, Copy)]
enum Exit {
    /// It traps or throws.
    None,
    To(Node),
    Choice,
}

/// Follows the ways of one function's branches.
pub(crate) struct Router<'c> {
    code: &'c Code<'c>,
    exits: Vec<Exit>,
}

impl Code<'_> {
    /// Each instruction that chooses a way, in order.
    pub fn choices(&self) -> Vec<Choice> {
        let mut ways: Vec<_> = self.flow.points.iter().zip(self.flow.graph.edges()).collect();
        ways.retain(|way| is_choice(way.0.when));
        ways.sort_unstable();
        let choices = ways.chunk_by(|a, b| a.0.offset == b.0.offset);
        choices.map(|ways| Choice { offset: ways[0].0.offset, edges: ways.iter().map(|way| way.1).collect() }).collect()
    }

    pub fn router(&self) -> Router<'_> {
        let graph = &self.flow.graph;
        let mut exits = vec![Exit::None; graph.node_count()];
        for (edge, point) in graph.edges().zip(&self.flow.points) {
            let exit = if is_choice(point.when) { Exit::Choice } else { Exit::To(self.target(edge)) };
            exits[graph.ends(edge).0.index()] = exit;
        }
        Router { code: self, exits }
    }

    /// The ways of a choice, by the instructions that they lead to.
    pub fn ways_by_offset(&self, choice: &Choice) -> Vec<Way> {
        choice.edges.iter().map(|&edge| (self.start_of(self.flow.graph.ends(edge).1), self.edge(edge))).collect()
    }

    fn start_of(&self, node: Node) -> Destination {
        if node == Node::OUTSIDE { Destination::Caller } else { Destination::Offset(self.flow.offset(node)) }
    }
}

impl Report<'_> {
    /// Where one way of the branch at an offset leads, as seen from its [own location](Self::own_location).
    pub(crate) fn destination(&self, code: &Code<'_>, offset: u32, way: usize) -> Option<Destination> {
        let edge = *code.choices().iter().find(|choice| choice.offset == offset)?.edges.get(way)?;
        Some(match code.instr_at(offset).and_then(|instr| code.locations.of(instr)) {
            Some(innermost) => code.router().destination(edge, self.own_index(&code.locations, innermost)),
            None => code.start_of(code.flow.graph.ends(edge).1),
        })
    }
}

fn is_choice(when: When) -> bool {
    matches!(when, When::Taken | When::NotTaken | When::Arm(_))
}

impl Router<'_> {
    /// Where an edge leads. `from` is the location of its branch, or of a call through which that was inlined.
    pub fn destination(&self, edge: Edge, from: usize) -> Destination {
        let Code { flow, locations, .. } = self.code;
        let (branch, first) = flow.graph.ends(edge);
        let (mut node, mut has_stayed) = (first, false);
        let last_inside = LazyCell::new(|| self.last_inside(first, from));
        for _ in 0..MAX_BLOCKS {
            if node == Node::OUTSIDE {
                return if has_stayed { Destination::SameLine } else { Destination::Caller };
            }
            // An optimiser repeats a constant or a move wherever it is needed, under the line that needed it first.
            let mut moved_at = None;
            for instr in flow.span(node) {
                let Some(location) = locations.of(instr) else { continue };
                let opcode = flow.instrs[instr].1;
                match self.seen_from(from, location) {
                    Destination::Caller if Some(instr) < *last_inside && node >= first => {}
                    Destination::SameLine => has_stayed |= !is_constant_or_move(opcode) && opcode != Opcode::Br,
                    other if is_constant_or_move(opcode) => moved_at = moved_at.or(Some(other)),
                    _ if has_stayed => return Destination::SameLine,
                    other => return other,
                }
            }
            let last = flow.span(node).last();
            let is_on_line = last.is_some_and(|last| locations.of(last) == Some(from));
            match (self.exits[node.index()], moved_at) {
                (Exit::Choice, _) if is_on_line && node > branch => return Destination::NextTest,
                (Exit::To(next), _) if has_stayed => node = next,
                _ if has_stayed => return Destination::SameLine,
                (_, Some(line)) => return line,
                (Exit::To(next), None) => node = next,
                (Exit::None, None) if last.is_some_and(|last| flow.instrs[last].1 == Opcode::Unreachable) => {
                    return Destination::Trap;
                }
                _ => break,
            }
        }
        if has_stayed { Destination::SameLine } else { self.code.start_of(first) }
    }

    /// An optimiser moves some of a caller's instructions into an inlined call, and coming to one is no return. This is
    /// the last instruction of the call that `from` is in, on the way straight onwards from a block.
    fn last_inside(&self, first: Node, from: usize) -> Option<usize> {
        let Code { flow, locations, .. } = self.code;
        let onwards = |&node: &Node| match self.exits[node.index()] {
            Exit::To(next) if next > node => Some(next),
            _ => None,
        };
        let instrs = std::iter::successors(Some(first), onwards).take(MAX_BLOCKS).flat_map(|node| flow.span(node));
        let is_inside = |instr| locations.of(instr).is_some_and(|it| self.seen_from(from, it) != Destination::Caller);
        instrs.filter(|&instr| !is_constant_or_move(flow.instrs[instr].1) && is_inside(instr)).last()
    }

    /// Where a location is, for the copy of a function that `from` is in.
    fn seen_from(&self, from: usize, location: usize) -> Destination {
        let locations = &self.code.locations;
        let from = &locations.all[from];
        let is_same_call = |it: &&SourceLocation| match from.caller {
            Some(_) => (it.caller, it.scope) == (from.caller, from.scope),
            None => it.caller.is_none(),
        };
        match locations.chain(Some(location)).map(|it| &locations.all[it]).find(is_same_call) {
            None => Destination::Caller,
            Some(it) if it.file != from.file => Destination::Elsewhere(it.file.clone(), it.line),
            Some(it) if it.line != from.line => Destination::Line(it.line),
            Some(_) => Destination::SameLine,
        }
    }
}
