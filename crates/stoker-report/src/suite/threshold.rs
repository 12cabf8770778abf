//! The least coverage that passes.

use std::str::FromStr;

use super::Coverage;
use crate::numbers::{grouped, quantity};
use crate::report::{Covered, FileCoverage};

/// In whole millionths of a percent, so that coverage of exactly the threshold is never rounded under it.
const SCALE: u64 = 1_000_000;

/// A share of the lines that must have run. It is written `80%`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Threshold(f64);

/// The error for coverage that does not meet a threshold, or cannot be known to.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Shortfall(String);

impl FromStr for Threshold {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (number, has_sign) = text.strip_suffix('%').map_or((text, false), |number| (number, true));
        match number.parse() {
            // Whoever writes 0.8 means 80%.
            Ok(fraction) if !has_sign && 0.0 < fraction && fraction <= 1.0 => {
                Err("expected a percentage with its sign, such as 80%, and not a fraction")
            }
            Ok(percent @ 0.0..=100.0) => Ok(Self(percent)),
            _ => Err("expected a percentage from 0 to 100, such as 80%"),
        }
    }
}

impl Threshold {
    /// How many of some lines must have run.
    fn needed(self, lines: usize) -> usize {
        let scaled = (self.0 * SCALE as f64).round() as u128;
        (scaled * lines as u128).div_ceil(100 * u128::from(SCALE)) as usize
    }
}

impl Coverage {
    /// Fails if too few lines ran. It also fails if it has no lines, or if a file was edited or cannot be read, since the
    /// share would then say nothing of the source.
    pub fn check(&self, threshold: Threshold) -> Result<(), Shortfall> {
        let lines @ Covered(ran, all) = self.total(FileCoverage::covered_lines);
        let (Threshold(percent), needed) = (threshold, threshold.needed(all));
        let reason = if let Some((file, gap)) = self.gaps.first() {
            format!("coverage cannot be held to {percent}%, as {} {}", file.display(), gap.predicate())
        } else if all == 0 {
            format!("coverage cannot be held to {percent}%, as it has no source lines")
        } else if ran < needed {
            let (share, all, more) = (lines.share(), quantity(all as u64, "line"), grouped((needed - ran) as u64));
            format!("coverage is {share} of {all}, which is under {percent}%; {more} more must run")
        } else {
            return Ok(());
        };
        Err(Shortfall(reason))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_threshold_is_enough() {
        for (text, lines, needed) in [("80%", 5, 4), ("80", 6, 5), ("0.7%", 1000, 7), ("100%", 9, 9), ("0", 9, 0)] {
            assert_eq!(text.parse::<Threshold>().unwrap().needed(lines), needed, "{text}");
        }
    }

    #[test]
    fn nonsense_and_fractions_are_refused() {
        for text in ["", "%", "-1%", "101%", "nan%", "inf", "0.8", "1", "80%%"] {
            assert!(text.parse::<Threshold>().is_err(), "{text}");
        }
    }
}
