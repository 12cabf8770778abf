//! Numbers as people read them.

/// A number with commas between its thousands.
pub(crate) fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Nanoseconds, in the unit that suits them.
pub(crate) fn duration(nanoseconds: u64) -> String {
    scaled(nanoseconds, 1000.0, &["ns", "µs", "ms", "s"])
}

/// Bytes, in the unit that suits them.
pub(crate) fn bytes(bytes: u64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// At least three digits, in the largest of some units of which each is `step` times the last.
fn scaled(amount: u64, step: f64, units: &[&str]) -> String {
    let (mut value, mut unit) = (amount as f64, 0);
    while value.round() >= step && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = match value {
        _ if unit == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}

/// `part` as a percentage of `whole`.
pub(crate) fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// Whether `part` is at least 99% of `whole`.
pub(crate) fn is_nearly_all(part: u64, whole: u64) -> bool {
    part >= whole - whole / 100
}

pub(crate) fn quantity(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_amount_has_three_digits_and_a_unit() {
        let times = [0, 999, 1_000, 9_996, 999_600, 12_340_000, 7_200_000_000_000].map(super::duration);
        assert_eq!(times, ["0 ns", "999 ns", "1.00 µs", "10.0 µs", "1.00 ms", "12.3 ms", "7200 s"]);
        assert_eq!([1023, 1536, 100 << 20].map(super::bytes), ["1023 B", "1.50 KiB", "100 MiB"]);
    }
}
