//! A comparison as JSON. The keys are a stable interface: more may be added, and none may change.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde::Serialize;

use super::changes::{Change, FunctionChange};
use super::{Budget, Diff, Verdict};
use crate::Metric;
use crate::views::json::write_document;

impl Diff {
    /// Writes every verdict and every change, as one JSON object and a newline.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut functions: Vec<_> = self.functions.iter().filter(|function| sizes(function) != (0, 0)).collect();
        functions.sort_by_key(|function| Reverse(sizes(function)));
        let metric = self.metric;
        let document = Document {
            passed: !self.is_over_budget(),
            objections: &self.objections,
            metric: (metric != Metric::Instructions).then(|| metric.name()),
            whole: InUnit::new(metric, self.whole),
            budget: self
                .budget
                .filter(|_| self.is_comparable)
                .map(|budget| Outcome::new(budget, metric, self.is_total_over())),
            function_budgets: self.verdicts.iter().map(|verdict| Held::new(verdict, metric)).collect(),
            functions: functions.into_iter().map(|function| Function::new(function, metric)).collect(),
            notes: &self.notes,
        };
        write_document(out, &document)
    }
}

#[derive(Serialize)]
struct Document<'a> {
    passed: bool,
    objections: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    metric: Option<&'static str>,
    #[serde(flatten)]
    whole: InUnit<Change>,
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
    #[serde(untagged)]
    Amount(InUnit<u64>),
}

/// A value whose key is its unit.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum InUnit<T> {
    Instructions(T),
    Nanoseconds(T),
    Bytes(T),
}

impl<T> InUnit<T> {
    fn new(metric: Metric, value: T) -> Self {
        match metric {
            Metric::Instructions => Self::Instructions(value),
            Metric::Time => Self::Nanoseconds(value),
            _ => Self::Bytes(value),
        }
    }
}

impl Outcome {
    fn new(budget: Budget, metric: Metric, exceeded: bool) -> Self {
        let limit = match budget {
            Budget::Percent(percent) => Limit::Percent(percent),
            Budget::Instructions(count) => Limit::Amount(InUnit::new(metric, count)),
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
    fn new(Verdict { label, held_to, inclusive, is_over }: &'a Verdict, metric: Metric) -> Self {
        let budget = Outcome::new(held_to.budget, metric, *is_over);
        Self { pattern: &held_to.pattern, name: label, inclusive: *inclusive, budget }
    }
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    #[serde(flatten)]
    own: InUnit<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inclusive: Option<Change>,
}

impl<'a> Function<'a> {
    fn new(function: &'a FunctionChange, metric: Metric) -> Self {
        Self { name: &function.label, own: InUnit::new(metric, function.own), inclusive: function.inclusive }
    }
}

fn sizes(function: &FunctionChange) -> (u64, u64) {
    (function.own.size(), function.inclusive.map_or(0, Change::size))
}
