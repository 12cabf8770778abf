//! A comparison as JSON. The keys are a stable interface: more may be added, and none may change.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde::Serialize;

use super::changes::{Change, FunctionChange};
use super::{Budget, Diff, Verdict};
use crate::views::json::write_document;

impl Diff {
    /// Writes every verdict and every change, as one JSON object and a newline.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut functions: Vec<_> = self.functions.iter().map(Function::new).collect();
        functions.retain(|function| function.sizes() != (0, 0));
        functions.sort_by_key(|function| Reverse(function.sizes()));
        let document = Document {
            passed: !self.is_over_budget(),
            objections: &self.objections,
            instructions: self.whole,
            budget: self.budget.filter(|_| self.is_comparable).map(|budget| Outcome::new(budget, self.is_total_over())),
            function_budgets: self.verdicts.iter().map(Held::new).collect(),
            functions,
            notes: &self.notes,
        };
        write_document(out, &document)
    }
}

#[derive(Serialize)]
struct Document<'a> {
    passed: bool,
    objections: &'a [String],
    instructions: Change,
    #[serde(skip_serializing_if = "Option::is_none")]
    budget: Option<Outcome>,
    function_budgets: Vec<Held<'a>>,
    functions: Vec<Function<'a>>,
    notes: &'a [String],
}

/// A budget, and whether it was kept.
#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    limit: Limit,
    exceeded: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Limit {
    Percent(f64),
    Instructions(u64),
}

impl Outcome {
    fn new(budget: Budget, exceeded: bool) -> Self {
        let limit = match budget {
            Budget::Percent(percent) => Limit::Percent(percent),
            Budget::Instructions(count) => Limit::Instructions(count),
        };
        Self { limit, exceeded }
    }
}

#[derive(Serialize)]
struct Held<'a> {
    pattern: &'a str,
    name: &'a str,
    inclusive: Change,
    budget: Outcome,
}

impl<'a> Held<'a> {
    fn new(Verdict { label, held_to, inclusive, is_over }: &'a Verdict) -> Self {
        let budget = Outcome::new(held_to.budget, *is_over);
        Self { pattern: &held_to.pattern, name: label, inclusive: *inclusive, budget }
    }
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    instructions: Change,
    #[serde(skip_serializing_if = "Option::is_none")]
    inclusive: Option<Change>,
}

impl<'a> Function<'a> {
    fn new(function: &'a FunctionChange) -> Self {
        Self { name: &function.label, instructions: function.own, inclusive: function.inclusive }
    }

    fn sizes(&self) -> (u64, u64) {
        (self.instructions.size(), self.inclusive.map_or(0, Change::size))
    }
}
