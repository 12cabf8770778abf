//! Time or bytes by function and by source line, from stack traces.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Code, Excerpt, Report};
use crate::profile::{CallTree, Tree, sum_by};
use crate::source::SourceLocation;
use crate::{FunctionId, Metric, add, costliest, total};

/// One metric's traces, joined to the source.
pub(crate) struct Traced<'r, 'a> {
    pub report: &'r Report<'a>,
    pub metric: Metric,
    pub tree: &'r CallTree<'a>,
    /// The cost of the whole run.
    pub whole: u64,
    /// Each routine's cost by itself.
    pub own: Vec<u64>,
    /// The same with all that it calls.
    pub inclusive: Vec<u64>,
    /// For each routine, what it spent by itself and in calls.
    entries: OnceCell<Vec<Vec<Entry>>>,
}

/// Something that was spent at an offset: in a call of a routine, or else by the instruction itself.
#[derive(Clone, Copy)]
struct Entry {
    offset: Option<u32>,
    callee: Option<u32>,
    cost: u64,
}

/// What an instruction or a line cost.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spent {
    /// Without its calls, but with those that were inlined into it.
    pub own: u64,
    /// What its calls cost, by the routine that was called.
    pub calls: BTreeMap<usize, u64>,
}

impl Spent {
    pub fn with_calls(&self) -> u64 {
        total(self.calls.values().copied().chain([self.own]))
    }

    fn add(&mut self, &Entry { callee, cost, .. }: &Entry) {
        match callee {
            Some(callee) => add(self.calls.entry(callee as usize).or_default(), cost),
            None => add(&mut self.own, cost),
        }
    }

    fn absorb(&mut self, other: &Self) {
        add(&mut self.own, other.own);
        other.calls.iter().for_each(|(&callee, &cost)| add(self.calls.entry(callee).or_default(), cost));
    }
}

impl Excerpt<Spent> {
    pub fn cost(&self) -> u64 {
        total(self.lines.values().map(Spent::with_calls))
    }
}

/// What a cost is laid at: a line within one routine, or failing that an offset, or the routine as a whole.
pub(crate) struct Culprit {
    pub routine: usize,
    pub location: Option<SourceLocation>,
    pub offset: Option<u32>,
}

/// The lines that bear the costs of a tree's nodes.
pub(crate) struct Blame {
    pub culprits: Vec<Culprit>,
    of_nodes: Vec<u32>,
}

impl Blame {
    /// What each culprit bears, given each node's own cost.
    pub fn sums(&self, own: Vec<u64>) -> Vec<u64> {
        sum_by(self.culprits.len(), self.of_nodes.iter().map(|&culprit| culprit as usize).zip(own))
    }
}

/// How much a frame tells a user, from the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    Foreign,
    Guest,
    AtHand,
}

impl<'a> Report<'a> {
    /// The traces of the report's metric, unless that is instructions.
    pub(crate) fn traced(&self) -> Option<Traced<'_, 'a>> {
        let metric = Some(self.metric()).filter(|&metric| metric != Metric::Instructions)?;
        let (tree, amounts) = (self.call_tree(), self.profile.amounts(metric));
        let own = tree.own(&amounts);
        let (whole, inclusive) = (total(own.iter().copied()), tree.inclusive(amounts));
        Some(Traced { report: self, metric, tree, whole, own, inclusive, entries: OnceCell::new() })
    }
}

impl Traced<'_, '_> {
    pub fn label(&self, routine: usize) -> String {
        self.report.profile.routine_label(self.tree.routines[routine]).into()
    }

    /// The routines that are a guest's functions.
    pub fn functions(&self) -> impl Iterator<Item = (usize, FunctionId)> {
        self.tree.routines.iter().enumerate().filter_map(|(index, routine)| Some((index, routine.id()?)))
    }

    /// What a routine cost at each offset. A call that leads back to it is counted up to there, so they add up to its
    /// inclusive cost.
    pub fn sites(&self, routine: usize) -> BTreeMap<Option<u32>, Spent> {
        let mut sites: BTreeMap<_, Spent> = BTreeMap::new();
        self.entries(routine).iter().for_each(|entry| sites.entry(entry.offset).or_default().add(entry));
        sites
    }

    fn entries(&self, routine: usize) -> &[Entry] {
        let all = self.entries.get_or_init(|| {
            let (tree, amounts) = (self.tree, self.report.profile.amounts(self.metric));
            let mut entries = vec![Vec::new(); tree.routines.len()];
            let own = sum_by(tree.places.len(), (0..tree.size()).map(|node| (tree.place(node), amounts[node])));
            for (place, cost) in tree.places.iter().zip(own) {
                entries[place.routine].push(Entry { offset: place.offset, callee: None, cost });
            }
            for (node, cost) in tree.call_costs(amounts, tree.recursions_of_routines()).into_iter().enumerate() {
                let Some(parent) = tree.parent(node).filter(|_| cost != 0) else { continue };
                let (place, callee) = (tree.places[tree.place(parent)], Some(tree.routine(node) as u32));
                entries[place.routine].push(Entry { offset: place.offset, callee, cost });
            }
            entries
        });
        &all[routine]
    }

    /// A function's own lines, and then those of each inlined function that is in a trace, the costliest first. With
    /// `code`, they include the lines that cost nothing. The number is the cost that has no line.
    pub fn excerpts(&self, routine: usize, code: Option<&Code<'_>>) -> (Vec<Excerpt<Spent>>, u64) {
        let group = |it: &SourceLocation| (it.caller.is_some(), it.function.clone(), it.file.clone());
        let (mut groups, mut unlocated) = (BTreeMap::<_, BTreeMap<u32, Spent>>::new(), 0);
        for (offset, spent) in self.sites(routine) {
            let at = self.tree.routines[routine].id().zip(offset);
            let frames = at.map(|(id, offset)| self.report.frames(id, offset)).unwrap_or_default();
            if frames.is_empty() {
                add(&mut unlocated, spent.with_calls());
            }
            for (group, line) in frames.iter().map(|it| (group(it), it.line)).collect::<BTreeSet<_>>() {
                groups.entry(group).or_default().entry(line).or_default().absorb(&spent);
            }
        }
        for location in code.iter().flat_map(|code| &code.locations.all) {
            groups.get_mut(&group(location)).into_iter().for_each(|lines| _ = lines.entry(location.line).or_default());
        }
        let excerpt = |((is_inlined, function, file), lines)| Excerpt { function, file, is_inlined, lines };
        let mut excerpts: Vec<Excerpt<Spent>> = groups.into_iter().map(excerpt).collect();
        excerpts.sort_by_cached_key(|excerpt| (excerpt.is_inlined, Reverse(excerpt.cost())));
        (excerpts, unlocated)
    }

    /// Lays each stack at its innermost line whose source is at hand, so that a library's cost goes to the line that used
    /// it. A stack that has none is laid at its innermost guest's frame.
    pub fn blame(&self) -> Blame {
        let tree = self.tree;
        let (mut culprits, mut numbers) = (Vec::new(), HashMap::new());
        let of_place = |place| {
            let (worth, culprit) = self.culprit(place);
            let line = culprit.location.as_ref().map(|it| (it.file.clone(), it.line));
            let number = *numbers.entry((culprit.routine, line, culprit.offset)).or_insert_with(|| {
                culprits.push(culprit);
                culprits.len() as u32 - 1
            });
            (worth, number)
        };
        let of_places: Vec<_> = (0..tree.places.len()).map(of_place).collect();

        let mut of_nodes: Vec<(Worth, u32)> = Vec::with_capacity(tree.size());
        for node in 0..tree.size() {
            let (own, inherited) = (of_places[tree.place(node)], tree.parent(node).map(|parent| of_nodes[parent]));
            of_nodes.push(inherited.filter(|inherited| inherited.0 > own.0).unwrap_or(own));
        }
        Blame { culprits, of_nodes: of_nodes.into_iter().map(|node| node.1).collect() }
    }

    fn culprit(&self, place: usize) -> (Worth, Culprit) {
        let (report, routine) = (self.report, self.tree.places[place].routine);
        let whole_routine = Culprit { routine, location: None, offset: None };
        let Some((id, offset)) = self.tree.code_at(place) else { return (Worth::Foreign, whole_routine) };
        let is_at_hand = |location: &SourceLocation| report.sources.has(&location.file);
        let frames = report.frames(id, offset);
        match (frames.iter().find(|frame| is_at_hand(frame)), frames.last()) {
            (Some(frame), _) => (Worth::AtHand, Culprit { location: Some(frame.clone()), ..whole_routine }),
            // The innermost line would be the same wrapper's for every allocation.
            (_, Some(own)) => (Worth::Guest, Culprit { location: Some(own.clone()), ..whole_routine }),
            // An optimiser leaves some of the user's own instructions with no line, and their caller is not to blame.
            _ if report.definition(id).as_ref().is_some_and(is_at_hand) => (Worth::AtHand, whole_routine),
            _ => (Worth::Guest, Culprit { offset: Some(offset), ..whole_routine }),
        }
    }

    /// What to call the function that a culprit's line is written in.
    pub fn function_of(&self, culprit: &Culprit) -> String {
        match self.tree.routines[culprit.routine].id().zip(culprit.location.as_ref()) {
            Some((id, location)) => self.report.function_of(id, location),
            None => self.label(culprit.routine),
        }
    }

    /// Explains a lack of lines, or of the user's own, where most of the cost is.
    pub fn note_missing_lines(&self, blame: &Blame) {
        let sums = blame.sums(self.report.profile.amounts(self.metric));
        for (culprit, _) in costliest(blame.culprits.iter().zip(sums), 1) {
            match &culprit.location {
                Some(location) if !self.report.sources.has(&location.file) => _ = self.report.text(&location.file),
                Some(_) => {}
                None => self.report.note_if_has_no_lines(self.tree.routines[culprit.routine].id()),
            }
        }
    }
}
