//! How little a counter disturbs the program.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::syntax::error::{Error, Fault};

/// How little a counter disturbs the program: the ratio of useful work to counting, in decibels. Higher is cheaper.
///
/// Parses from a level's name, in any case, or from a whole number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fidelity(pub i32);

impl Fidelity {
    /// Too cheap to measure.
    pub const FREE: Self = Self(30);
    /// Under 1% of run time.
    pub const CHEAP: Self = Self(20);
    /// Under 10% of run time.
    pub const MODERATE: Self = Self(10);
    /// Under 50% of run time. The default.
    pub const EXPENSIVE: Self = Self(0);
    /// Under 90% of run time.
    pub const EXORBITANT: Self = Self(-10);
    /// Under 99% of run time.
    pub const PUNITIVE: Self = Self(-20);
}

const LEVELS: [(&str, Fidelity); 6] = [
    ("free", Fidelity::FREE),
    ("cheap", Fidelity::CHEAP),
    ("moderate", Fidelity::MODERATE),
    ("expensive", Fidelity::EXPENSIVE),
    ("exorbitant", Fidelity::EXORBITANT),
    ("punitive", Fidelity::PUNITIVE),
];

const EXPECTED: &str = "expected free, cheap, moderate, expensive, exorbitant, punitive or a whole number of decibels";

impl Default for Fidelity {
    fn default() -> Self {
        Self::EXPENSIVE
    }
}

impl FromStr for Fidelity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match LEVELS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
            Some(&(_, level)) => Ok(level),
            None => text.parse().map(Self).map_err(|_| Fault::new(0, EXPECTED).within("fidelity", text)),
        }
    }
}

impl fmt::Display for Fidelity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match LEVELS.iter().find(|(_, level)| level == self) {
            Some((name, _)) => f.pad(name),
            None => self.0.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_lists_every_level() {
        let message = "dear".parse::<Fidelity>().unwrap_err().to_string();
        assert!(LEVELS.iter().all(|(name, _)| message.contains(name)), "{message}");
    }
}
