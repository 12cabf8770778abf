//! Which bucket a value falls in.

use std::fmt;

/// An inclusive range of values. Buckets of one granularity never overlap, so they sort by value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Bucket {
    low: i64,
    high: i64,
}

impl Bucket {
    /// The bucket of `value`, when each doubling of magnitude is cut into `granularity` runs.
    pub fn of(value: i64, granularity: u32) -> Self {
        let (least, most) = run_around(value.unsigned_abs(), granularity.into());
        if value < 0 {
            // The run that starts at 2^63 reaches past `i64::MIN`, its only member.
            Self { low: 0i64.saturating_sub_unsigned(most), high: 0i64.saturating_sub_unsigned(least) }
        } else {
            Self { low: least.cast_signed(), high: most.cast_signed() }
        }
    }
}

/// The first and last magnitude of the run that holds `magnitude`. Both lie in its doubling, so neither overflows.
fn run_around(magnitude: u64, runs: u64) -> (u64, u64) {
    let power = magnitude.checked_ilog2().map_or(0, |log| 1 << log);
    if runs == 0 || power <= runs {
        return (magnitude, magnitude);
    }
    // The remainder of the division goes to the last runs, one each.
    let narrow = power / runs;
    let narrow_span = narrow * (runs - power % runs);
    let offset = magnitude - power;
    let (origin, width) = if offset < narrow_span { (0, narrow) } else { (narrow_span, narrow + 1) };
    let least = magnitude - (offset - origin) % width;
    (least, least + (width - 1))
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.low == self.high { write!(f, "{}", self.low) } else { write!(f, "{}..{}", self.low, self.high) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_at_granularities_one_to_four() {
        let table = [
            (0, ["0", "0", "0", "0"]),
            (3, ["2..3", "3", "3", "3"]),
            (6, ["4..7", "6..7", "6..7", "6"]),
            (9, ["8..15", "8..11", "8..9", "8..9"]),
            (12, ["8..15", "12..15", "10..12", "12..13"]),
            (20, ["16..31", "16..23", "16..20", "20..23"]),
            (100, ["64..127", "96..127", "85..105", "96..111"]),
            (65535, ["32768..65535", "49152..65535", "54613..65535", "57344..65535"]),
            (-100, ["-127..-64", "-127..-96", "-105..-85", "-111..-96"]),
        ];
        for (value, expected) in table {
            assert_eq!([1, 2, 3, 4].map(|granularity| Bucket::of(value, granularity).to_string()), expected);
        }
    }

    #[test]
    fn granularity_zero_gives_every_value_its_own_bucket() {
        for value in [i64::MIN, -100, 0, 65535, i64::MAX] {
            assert_eq!(Bucket::of(value, 0).to_string(), value.to_string());
        }
    }

    /// Walks from bucket to bucket across all of `i64`.
    #[test]
    fn buckets_tile_every_value_with_the_stated_number_per_doubling() {
        for granularity in [1, 2, 3, 7, 64, 100] {
            let mut per_doubling = [0; 63];
            let mut next = Some(i64::MIN);
            while let Some(low) = next {
                let bucket = Bucket::of(low, granularity);
                assert!(bucket.low == low && low <= bucket.high);
                assert_eq!(Bucket::of(low.midpoint(bucket.high), granularity), bucket);
                assert_eq!(Bucket::of(bucket.high, granularity), bucket);
                if let Some(log) = low.checked_ilog2() {
                    per_doubling[log as usize] += 1;
                }
                next = bucket.high.checked_add(1);
            }
            assert_eq!(per_doubling, std::array::from_fn(|log| u64::from(granularity).min(1 << log)));
        }
    }

    #[test]
    fn the_finest_granularity_reaches_both_ends() {
        assert_eq!(Bucket::of(i64::MAX, u32::MAX).high, i64::MAX);
        assert_eq!(Bucket::of(i64::MIN, u32::MAX), Bucket { low: i64::MIN, high: i64::MIN });
    }
}
