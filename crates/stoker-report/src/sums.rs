//! Arithmetic on counts, which never overflows.

/// Adds counts. Those from a file may be anything, so a sum stops at the largest number.
pub(crate) fn total(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

/// Adds to a sum in the same way.
pub(crate) fn add(sum: &mut u64, count: u64) {
    *sum = sum.saturating_add(count);
}

/// The share of `amount` that `part` is of `whole`.
pub(crate) fn apportion(amount: u64, part: u64, whole: u64) -> u64 {
    (u128::from(amount) * u128::from(part.min(whole)) / u128::from(whole.max(1))) as u64
}

/// The first few by cost, without those that cost nothing. Ties keep their order.
pub(crate) fn costliest<T>(entries: impl IntoIterator<Item = (T, u64)>, top: usize) -> Vec<(T, u64)> {
    let mut entries: Vec<_> = entries.into_iter().filter(|entry| entry.1 != 0).collect();
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.1));
    entries.truncate(top);
    entries
}

/// Sorts counts by key, and adds together those that share one.
pub(crate) fn summed<K: Ord>(counts: impl Iterator<Item = (K, u64)>) -> Vec<(K, u64)> {
    let mut counts: Vec<_> = counts.collect();
    counts.sort_unstable();
    counts.dedup_by(|next, kept| {
        let same = next.0 == kept.0;
        if same {
            add(&mut kept.1, next.1);
        }
        same
    });
    counts
}
