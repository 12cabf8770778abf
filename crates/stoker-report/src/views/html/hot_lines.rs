//! The overview's hottest lines. Each is the sum of its copies, as it is in its file.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Serialize;

use super::index::{HOT_LINES, Numbers};
use super::lines::Figures;
use super::source::SourceCosts;
use crate::source::SourceLocation;
use crate::{FunctionId, Profile, add, costliest, total};

#[derive(Serialize)]
pub(super) struct HotLine {
    file: usize,
    line: u32,
    /// The function that it is written in. Of several, such as the instances of a template, the costliest.
    name: String,
    /// How many more there are.
    others: usize,
    #[serde(flatten)]
    pub figures: Figures,
}

/// The function that a copy of a line is written in.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Compiled(FunctionId),
    Inlined(Rc<str>),
}

/// What the copies of each line cost.
#[derive(Default)]
pub(super) struct LineCopies(BTreeMap<(Rc<str>, u32), BTreeMap<Owner, u64>>);

impl LineCopies {
    pub fn add(&mut self, id: FunctionId, location: &SourceLocation, cost: u64) {
        if cost != 0 {
            let owner = location.caller.map_or(Owner::Compiled(id), |_| Owner::Inlined(location.function.clone()));
            add(self.0.entry((location.file.clone(), location.line)).or_default().entry(owner).or_default(), cost);
        }
    }

    /// The costliest of the lines that cost at least so much.
    pub fn hottest(&self, least: u64, profile: &Profile, costs: &SourceCosts, numbers: &Numbers<'_>) -> Vec<HotLine> {
        let sums = self.0.iter().map(|(place, copies)| (place, total(copies.values().copied())));
        let hot_line = |(place @ (file, line), _): (&(Rc<str>, u32), u64)| {
            let mut names = BTreeMap::<String, u64>::new();
            for (owner, &cost) in &self.0[place] {
                let name = match owner {
                    Owner::Compiled(id) => profile.label(*id).into(),
                    Owner::Inlined(name) => name.to_string(),
                };
                add(names.entry(name).or_default(), cost);
            }
            let others = names.len() - 1;
            let (name, _) = costliest(names, 1).pop()?;
            let figures = costs.lines.get(file)?.get(line)?.clone();
            Some(HotLine { file: *numbers.files.get(file)?, line: *line, name, others, figures })
        };
        costliest(sums.filter(|line| line.1 >= least), HOT_LINES).into_iter().filter_map(hot_line).collect()
    }
}
