//! Following a way of a branch through the blocks after it.

use std::cell::LazyCell;

use stoker_module::Opcode;
use stoker_module::instr::Callee;
use stoker_profile::{Edge, Node};

use super::branches::{Choice, is_choice};
use super::executions::is_constant_or_move;
use super::{Code, Destination};
use crate::source::SourceLocation;

/// How many blocks a way is followed through, before it is given up.
const MAX_BLOCKS: usize = 16;

/// Parts of the symbols that Rust and Go call when a check of the compiler's own fails, or needs the runtime.
const CHECK_HANDLERS: [&str; 11] = [
    "panic_const_",
    "panic_bounds_check",
    "panic_misaligned_pointer_dereference",
    "panic_null_pointer_dereference",
    "runtime.sigpanic",
    // The source's own `panic` is `runtime.gopanic`.
    "runtime.panic",
    "runtime.goPanic",
    "runtime.growslice",
    "gcWriteBarrier",
    "runtime.wbMove",
    "runtime.wbZero",
];

/// What follows a block.
#[derive(Clone, Copy)]
enum Exit {
    /// It traps or throws.
    None,
    To(Node),
    Choice,
}

/// Follows the ways of one function's branches. In each method, `from` is the location of the branch, or of a call through
/// which that was inlined.
pub(super) struct Router<'c> {
    code: &'c Code<'c>,
    exits: Vec<Exit>,
}

impl<'c> Router<'c> {
    pub fn new(code: &'c Code<'c>) -> Self {
        let graph = &code.flow.graph;
        let mut exits = vec![Exit::None; graph.node_count()];
        for (edge, point) in graph.edges().zip(&code.flow.points) {
            let exit = if is_choice(point.when) { Exit::Choice } else { Exit::To(code.target(edge)) };
            exits[graph.ends(edge).0.index()] = exit;
        }
        Self { code, exits }
    }

    /// Whether a choice is a check that the compiler added, as of an index or an overflow, and so no branch of the source.
    pub fn is_check(&self, choice: &Choice, from: usize) -> bool {
        let Code { flow, module, .. } = self.code;
        let is_on_line = |&instr: &usize| self.line_of(from, instr).is_none_or(|it| it == Destination::SameLine);
        let first_callee = |&edge: &Edge| {
            let mut instrs = self.onwards(flow.graph.ends(edge).1).take_while(is_on_line);
            let (offset, _) = flow.instrs[instrs.find(|&instr| flow.instrs[instr].1 == Opcode::Call)?];
            let call = flow.calls.binary_search_by_key(&offset, |call| call.0).ok()?;
            let Callee::Direct(callee) = flow.calls[call].1 else { return None };
            module.function_symbol(callee)
        };
        let is_handler = |symbol: &str| CHECK_HANDLERS.iter().any(|handler| symbol.contains(handler));
        choice.edges.len() == 2 && choice.edges.iter().filter_map(first_callee).any(is_handler)
    }

    /// Where each way of a choice leads.
    pub fn destinations(&self, choice: &Choice, from: usize) -> Vec<Destination> {
        let follow = |is_work| choice.edges.iter().map(|&edge| self.follow(edge, from, is_work)).collect::<Vec<_>>();
        // Rust binds a `for` loop's variable on the branch's line, and Go reloads its registers there. So a way is said to
        // stay on the line for the sake of plain instructions only if that is needed to tell it from the others.
        let mut ways = follow(|opcode| matches!(opcode, Opcode::Call | Opcode::CallIndirect | Opcode::Return));
        let is_lost = ways.iter().any(|way| matches!(way, Destination::Offset(_)));
        if is_lost || ways.iter().all(|way| *way == ways[0]) {
            ways = follow(|opcode| !is_constant_or_move(opcode) && opcode != Opcode::Br);
        }
        self.add_columns(&mut ways, choice, from);
        ways
    }

    /// Tells the ways that stay on the line apart by their columns, if those differ.
    fn add_columns(&self, ways: &mut [Destination], choice: &Choice, from: usize) {
        let Code { flow, locations, columns, .. } = self.code;
        let column = |edge: Edge| {
            let first = self.onwards(flow.graph.ends(edge).1).find(|&instr| locations.of(instr) == Some(from))?;
            columns.get(&first).copied()
        };
        let staying = ways.iter_mut().zip(&choice.edges).filter(|(way, _)| **way == Destination::SameLine);
        let staying: Vec<_> = staying.filter_map(|(way, &edge)| Some((way, column(edge)?))).collect();
        if staying.windows(2).any(|pair| pair[0].1 != pair[1].1) {
            staying.into_iter().for_each(|(way, column)| *way = Destination::Column(column));
        }
    }

    /// Where an edge leads. It stays on the line if it comes to an instruction there that `is_work`.
    fn follow(&self, edge: Edge, from: usize, is_work: fn(Opcode) -> bool) -> Destination {
        let Code { flow, locations, .. } = self.code;
        let (branch, first) = flow.graph.ends(edge);
        // An optimiser moves some of a caller's instructions into an inlined call, and coming to one is no return.
        let is_inside = |&instr: &usize| self.line_of(from, instr).is_some_and(|it| it != Destination::Caller);
        let last_inside = LazyCell::new(|| self.onwards(first).filter(is_inside).last());
        let (mut node, mut has_stayed) = (first, false);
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
                    Destination::Caller if node >= first && Some(instr) < *last_inside => {}
                    Destination::SameLine => has_stayed |= is_work(opcode),
                    other if is_constant_or_move(opcode) => moved_at = moved_at.or(Some(other)),
                    _ if has_stayed => return Destination::SameLine,
                    other => return other,
                }
            }
            let last = flow.span(node).last();
            let is_on_line = last.is_some_and(|last| locations.of(last) == Some(from));
            match (self.exits[node.index()], moved_at) {
                (Exit::Choice, _) if is_on_line && node > branch => return Destination::NextTest,
                (Exit::Choice, _) if is_on_line => return Destination::SameLine,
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

    /// The instructions from a block on, as far as a choice or a branch back.
    fn onwards(&self, first: Node) -> impl Iterator<Item = usize> {
        let next = |&node: &Node| match self.exits[node.index()] {
            Exit::To(next) if next > node => Some(next),
            _ => None,
        };
        let nodes = std::iter::successors(Some(first).filter(|&node| node != Node::OUTSIDE), next);
        nodes.take(MAX_BLOCKS).flat_map(|node| self.code.flow.span(node))
    }

    /// Where an instruction is, unless it has no line or is a move, whose line may mislead.
    fn line_of(&self, from: usize, instr: usize) -> Option<Destination> {
        let location =
            self.code.locations.of(instr).filter(|_| !is_constant_or_move(self.code.flow.instrs[instr].1))?;
        Some(self.seen_from(from, location))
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
