//! Where a branch sent control, in terms of the source.
//!
//! A compiler often makes a Wasm branch the opposite of the source's condition, so "taken" would mislead. Each way is
//! [followed](Router) instead, as far as the first line that it comes to.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use stoker_module::probe::When;
use stoker_profile::{Edge, Node};

use super::router::Router;
use super::{Code, Report};
use crate::add;
use crate::source::{DebugInfo, SourceLocation};

/// Where one way of a branch leads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Destination {
    /// A line of the branch's own file.
    Line(u32),
    Elsewhere(Rc<str>, u32),
    /// More of the branch's own line, such as the body of an `if` that is written on it.
    SameLine,
    /// The same, if more than one way stays on the line.
    Column(u32),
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
            Self::Column(column) => write!(f, "column {column}"),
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

impl Code<'_> {
    /// Each instruction that chooses a way, in order.
    pub fn choices(&self) -> Vec<Choice> {
        let mut ways: Vec<_> = self.flow.points.iter().zip(self.flow.graph.edges()).collect();
        ways.retain(|way| is_choice(way.0.when));
        ways.sort_unstable();
        let choices = ways.chunk_by(|a, b| a.0.offset == b.0.offset);
        choices.map(|ways| Choice { offset: ways[0].0.offset, edges: ways.iter().map(|way| way.1).collect() }).collect()
    }

    /// The ways of a choice, by the instructions that they lead to.
    pub fn ways_by_offset(&self, choice: &Choice) -> Vec<Way> {
        choice.edges.iter().map(|&edge| (self.start_of(self.flow.graph.ends(edge).1), self.edge(edge))).collect()
    }

    /// The column of the first instruction that each block has on a line with a branch.
    pub(super) fn find_columns(&self, debug_info: &DebugInfo<'_>) -> HashMap<usize, u32> {
        let Self { flow, locations, .. } = self;
        let choices = flow.points.iter().filter(|point| is_choice(point.when));
        let lines: HashSet<_> = choices.filter_map(|point| locations.of(self.instr_at(point.offset)?)).collect();
        let column = |node| {
            let first = flow.span(node).find(|&instr| locations.of(instr).is_some_and(|it| lines.contains(&it)))?;
            Some((first, debug_info.table().frames(flow.instrs[first].0).first()?.column?))
        };
        flow.nodes().filter_map(column).collect()
    }

    pub(super) fn start_of(&self, node: Node) -> Destination {
        if node == Node::OUTSIDE { Destination::Caller } else { Destination::Offset(self.flow.offset(node)) }
    }
}

impl Report<'_> {
    /// Where one way of the branch at an offset leads, as seen from its [own location](Self::own_location).
    pub(crate) fn destination(&self, code: &Code<'_>, offset: u32, way: usize) -> Option<Destination> {
        let choice = code.choices().into_iter().find(|choice| choice.offset == offset)?;
        let ways = match code.instr_at(offset).and_then(|instr| code.locations.of(instr)) {
            Some(innermost) => Router::new(code).destinations(&choice, self.own_index(&code.locations, innermost)),
            None => code.ways_by_offset(&choice).into_iter().map(|way| way.0).collect(),
        };
        ways.into_iter().nth(way)
    }
}

pub(super) fn is_choice(when: When) -> bool {
    matches!(when, When::Taken | When::NotTaken | When::Arm(_))
}
