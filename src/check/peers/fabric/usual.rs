//! What most of some nodes or ports have.

use std::cmp::Reverse;
use std::collections::BTreeMap;

/// With how often it occurs. Of equals, the one that comes first.
pub(super) fn most_common<T: Ord>(values: impl IntoIterator<Item = T>) -> Option<(T, usize)> {
    let mut counts = BTreeMap::new();
    for (place, value) in values.into_iter().enumerate() {
        counts.entry(value).or_insert((0, Reverse(place))).0 += 1;
    }
    let (value, (count, _)) = counts.into_iter().max_by_key(|(_, rank)| *rank)?;
    Some((value, count))
}

/// `None` unless more than half have the same.
pub(super) fn majority<T: Ord>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let values = Vec::from_iter(values);
    let total = values.len();
    most_common(values).and_then(|(value, count)| (2 * count > total).then_some(value))
}
