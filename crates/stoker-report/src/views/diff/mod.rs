//! What changed between two profiles, which may be of different builds.

mod budget;
mod changes;
mod gate;
mod json;
mod pairing;
mod text;

use std::cmp::Reverse;

pub use self::budget::{Budget, FunctionBudget};
use self::changes::{Change, FunctionChange};
use crate::report::{matching, within_module};
use crate::{Metric, NotMeasured, Profile};

/// A comparison of two profiles, function by function.
pub struct Diff {
    metric: Metric,
    /// What the totals are of, for a sentence.
    subject: &'static str,
    /// It has neither side if the profiles cannot be compared.
    whole: Change,
    budget: Option<Budget>,
    functions: Vec<FunctionChange>,
    /// Those that fail come first, and then the largest changes.
    verdicts: Vec<Verdict>,
    /// Whether the profiles are of the same work, if there is any budget to hold them to.
    is_comparable: bool,
    objections: Vec<String>,
    notes: Vec<String>,
}

/// One function, held to one budget.
struct Verdict {
    label: String,
    held_to: FunctionBudget,
    inclusive: Change,
    is_over: bool,
}

/// The error for a [`FunctionBudget`] on a profile that has no stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoStacks {
    /// The old one has none.
    #[error("the old profile has no stacks, which a function's budget needs; record it with --stacks")]
    Old,
    /// The new one has none.
    #[error("the new profile has no stacks, which a function's budget needs; record it with --stacks")]
    New,
}

/// Why two profiles cannot be compared as was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Incomparable {
    /// The old one lacks the metric.
    #[error("old: {0}")]
    Old(NotMeasured),
    /// The new one does.
    #[error("new: {0}")]
    New(NotMeasured),
    /// They have no metric in common, or their time is by different clocks. This has what each measures.
    #[error("the old profile has {0}, and the new {1}")]
    Unlike(String, String),
    /// One lacks the stacks that a budget needs.
    #[error(transparent)]
    NoStacks(#[from] NoStacks),
}

impl Diff {
    /// Pairs the functions by name, or by their shape if they have no names. `budget` is for the total.
    ///
    /// The metric is the one that [`Self::of_metric`] would choose. If there is none, that is an [objection](Self::objections).
    pub fn new(old: &Profile, new: &Profile, budget: Option<Budget>) -> Self {
        Self::of_metric(old, new, None, budget, &[]).unwrap_or_else(|error| Self::refusal(old, new, budget, &error))
    }

    /// The same, and holds some functions to budgets of their own.
    pub fn with_function_budgets(
        old: &Profile,
        new: &Profile,
        budget: Option<Budget>,
        function_budgets: &[FunctionBudget],
    ) -> Result<Self, NoStacks> {
        Self::of_metric(old, new, None, budget, function_budgets).or_else(|error| match error {
            Incomparable::NoStacks(error) => Err(error),
            error => Ok(Self::refusal(old, new, budget, &error)),
        })
    }

    /// The same for any metric. The default is the first that both profiles have of instructions, time and allocated
    /// bytes, but with a budget time comes last.
    pub fn of_metric(
        old: &Profile,
        new: &Profile,
        metric: Option<Metric>,
        budget: Option<Budget>,
        function_budgets: &[FunctionBudget],
    ) -> Result<Self, Incomparable> {
        let is_gated = budget.is_some() || !function_budgets.is_empty();
        let unlike = || Incomparable::Unlike(old.measures(), new.measures());
        let usual = match is_gated {
            true => [Metric::Instructions, Metric::Allocated, Metric::Time],
            false => [Metric::Instructions, Metric::Time, Metric::Allocated],
        };
        let metric = metric.or_else(|| usual.into_iter().find(|&it| old.has(it) && new.has(it))).ok_or_else(unlike)?;
        let whole = Change {
            old: Some(old.total(metric).map_err(Incomparable::Old)?),
            new: Some(new.total(metric).map_err(Incomparable::New)?),
        };
        if old.describe(metric) != new.describe(metric) {
            return Err(unlike());
        }
        let needs_stacks = metric == Metric::Instructions && !function_budgets.is_empty();
        for (profile, error) in [(old, NoStacks::Old), (new, NoStacks::New)] {
            // That of a module which failed to load has no stacks either, and the objections say what matters about it.
            if needs_stacks && profile.stacks.is_none() && profile.instructions() != 0 {
                return Err(error.into());
            }
        }

        let objections = if is_gated { gate::objections(old, new, metric) } else { Vec::new() };
        let mut diff = Self {
            metric,
            subject: new.describe(metric),
            whole,
            budget,
            functions: match metric {
                Metric::Instructions => changes::of_functions(old, new),
                _ => changes::of_traces([old, new], metric),
            },
            verdicts: Vec::new(),
            is_comparable: objections.is_empty(),
            objections,
            notes: notes(old, new),
        };
        if metric == Metric::Time {
            diff.notes.push("time is sampled, so a small change may be noise".into());
        }
        if diff.is_comparable {
            function_budgets.iter().for_each(|budget| diff.hold_to(budget));
            diff.verdicts.sort_by_key(|verdict| Reverse((verdict.is_over, verdict.inclusive.size())));
        }
        Ok(diff)
    }

    fn refusal(old: &Profile, new: &Profile, budget: Option<Budget>, reason: &Incomparable) -> Self {
        Self {
            metric: Metric::Instructions,
            subject: "",
            whole: Change { old: None, new: None },
            budget,
            functions: Vec::new(),
            verdicts: Vec::new(),
            is_comparable: false,
            objections: vec![reason.to_string()],
            notes: notes(old, new),
        }
    }

    fn hold_to(&mut self, held_to: &FunctionBudget) {
        let FunctionBudget { pattern, budget } = held_to;
        let scope = self.functions.iter().find_map(|it| Some((&it.module, within_module(pattern, &it.module)?)));
        let in_scope = self.functions.iter().filter(|it| scope.is_none_or(|(module, _)| *module == it.module));
        // Among the names of both profiles, so that a function which has gone is not replaced by one of a similar name.
        let names = Vec::from_iter(in_scope.clone().map(|function| &*function.name));
        let names = matching(scope.map_or(pattern.as_str(), |(_, text)| text), &names);
        let picked: Vec<_> = in_scope.filter(|function| names.contains(&*function.name)).collect();
        if picked.iter().all(|function| function.own.new.is_none()) {
            let place = if picked.is_empty() { "either profile" } else { "the new profile" };
            let hint = "it must match a whole name, and a function that is always inlined has no cost of its own";
            let did = if self.metric == Metric::Instructions { "ran" } else { "allocated" };
            self.objections.push(format!("`{pattern}` matches no function that {did} in {place}; {hint}"));
            return;
        }
        for function in picked {
            let label = function.label.clone();
            match function.inclusive {
                _ if function.made_tail_calls => self.objections.push(format!(
                    "`{label}` made tail calls, whose cost goes to its caller; give the budget to that, or to their targets"
                )),
                Some(inclusive) if !function.is_cut => {
                    let is_over = budget.is_exceeded(inclusive);
                    self.verdicts.push(Verdict { label, held_to: held_to.clone(), inclusive, is_over });
                }
                _ => self
                    .objections
                    .push(format!("`{label}` was called beyond the bounds of the stacks, so its cost is not known")),
            }
        }
    }

    /// Whether the new profile fails any budget: its total or a function has grown by more, or there are
    /// [objections](Self::objections).
    pub fn is_over_budget(&self) -> bool {
        !self.objections.is_empty() || self.is_total_over() || self.verdicts.iter().any(|verdict| verdict.is_over)
    }

    fn is_total_over(&self) -> bool {
        self.budget.is_some_and(|budget| budget.is_exceeded(self.whole))
    }

    /// Why a budget fails whatever the counts are. It passes only exact profiles of runs that did some work and ended
    /// normally, with the same status, and a pattern must match. The text may be a module's, so it may hold any character.
    pub fn objections(&self) -> &[String] {
        &self.objections
    }
}

/// The notes that the profiles share, and then those of each.
fn notes(old: &Profile, new: &Profile) -> Vec<String> {
    let (of_old, of_new) = (old.notes(), new.notes());
    let mut notes: Vec<String> = of_old.iter().filter(|note| of_new.contains(note)).cloned().collect();
    notes.extend(of_old.iter().filter(|note| !of_new.contains(note)).map(|note| format!("old: {note}")));
    notes.extend(of_new.iter().filter(|note| !of_old.contains(note)).map(|note| format!("new: {note}")));
    notes
}
