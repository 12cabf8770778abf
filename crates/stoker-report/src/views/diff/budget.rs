//! How much a program's total, or a function's, may grow.

use std::fmt;
use std::str::FromStr;

use super::changes::Change;
use crate::Metric;
use crate::numbers::quantity;

/// The most growth that is no regression. It is written `2%`, or as a number of instructions or bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Budget {
    /// A percentage of the old total.
    Percent(f64),
    /// A number of instructions, or of bytes if the comparison is of those.
    Instructions(u64),
}

impl Budget {
    /// The budget in a metric's unit.
    pub(super) fn describe(self, metric: Metric) -> String {
        match self {
            Self::Instructions(count) if metric != Metric::Instructions => {
                quantity(count, metric.unit().trim_end_matches('s'))
            }
            _ => self.to_string(),
        }
    }

    pub(super) fn is_exceeded(self, change: Change) -> bool {
        // In whole millionths of a percent, so that growth of exactly the budget is never rounded over it.
        const SCALE: u128 = 1_000_000;
        let [old, new] = change.counts();
        let growth = new.saturating_sub(old);
        match self {
            Self::Percent(percent) => {
                let allowed = ((percent * SCALE as f64).round() as u128).saturating_mul(old.into());
                u128::from(growth) * 100 * SCALE > allowed
            }
            Self::Instructions(allowed) => growth > allowed,
        }
    }
}

impl FromStr for Budget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let budget = match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0).map(Self::Percent),
            None => text.parse().ok().map(Self::Instructions),
        };
        budget.ok_or("expected a percentage such as 2%, or a whole number of instructions or bytes")
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Percent(percent) => write!(f, "{percent}%"),
            Self::Instructions(count) => f.write_str(&quantity(count, "instruction")),
        }
    }
}

/// A budget for each function that a pattern picks, with all that it calls. It is written `parse_*=2%`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FunctionBudget {
    /// A name, or failing that a pattern.
    pub pattern: String,
    /// What each of those functions is held to.
    pub budget: Budget,
}

impl FromStr for FunctionBudget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A name may have the sign too, as `operator==` does.
        let halves = text.rsplit_once('=').filter(|(pattern, _)| !pattern.is_empty());
        let (pattern, budget) = halves.ok_or("expected PATTERN=BUDGET, such as 'parse_*=2%'")?;
        Ok(Self { pattern: pattern.into(), budget: budget.parse()? })
    }
}

#[cfg(test)]
mod tests {
    use super::{Budget, Change, FunctionBudget};

    #[test]
    fn a_functions_budget_follows_the_last_sign() {
        let expected = FunctionBudget { pattern: "operator==".into(), budget: Budget::Percent(2.0) };
        assert_eq!("operator===2%".parse(), Ok(expected));
        assert!(["parse", "parse=", "=2%", "2%", "parse=lots"].iter().all(|it| it.parse::<FunctionBudget>().is_err()));
    }

    #[test]
    fn growth_of_exactly_the_budget_is_within_it() {
        for (budget, old, most) in [("2%", 100, 102), ("0.7%", 1000, 1007), ("0%", 5, 5), ("30", 0, 30), ("9%", 0, 0)] {
            let budget: Budget = budget.parse().unwrap();
            let is_exceeded = |new| budget.is_exceeded(Change { old: Some(old), new: Some(new) });
            assert!(!is_exceeded(most) && is_exceeded(most + 1), "{budget}");
        }
    }

    #[test]
    fn nonsense_is_refused() {
        assert!(["", "%", "-1%", "nan%", "inf%", "1.5", "2x"].iter().all(|text| text.parse::<Budget>().is_err()));
    }
}
