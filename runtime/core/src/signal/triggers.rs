//! Finds, among the watches of one signal, those that a value concerns, without visiting the others.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};

/// The values of its signal for which a watch must be looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trigger {
    Always,
    Equal(i64),
    NotEqual(i64),
    Below(i64),
    AtLeast(i64),
}

/// A watch's trigger, and its number.
pub(super) type Key = (Trigger, u64);

/// Up to this many, asking each watch is quicker than searching.
const FEW: usize = 8;

impl Trigger {
    fn is_met_by(self, value: i64) -> bool {
        match self {
            Self::Always => true,
            Self::Equal(other) => value == other,
            Self::NotEqual(other) => value != other,
            Self::Below(other) => value < other,
            Self::AtLeast(other) => value >= other,
        }
    }
}

/// Calls `found` with the key of each watch whose trigger `value` meets.
pub(super) fn find_met<T>(watches: &BTreeMap<Key, T>, value: i64, found: impl FnMut(Key)) {
    use Trigger::*;
    if watches.len() <= FEW {
        return watches.keys().copied().filter(|key| key.0.is_met_by(value)).for_each(found);
    }
    let (first, last) = (|trigger| (trigger, 0), |trigger| (trigger, u64::MAX));
    let ranges = [
        (Included(first(Always)), Included(last(Always))),
        (Included(first(Equal(value))), Included(last(Equal(value)))),
        (Included(first(NotEqual(i64::MIN))), Excluded(first(NotEqual(value)))),
        (Excluded(last(NotEqual(value))), Included(last(NotEqual(i64::MAX)))),
        (Excluded(last(Below(value))), Included(last(Below(i64::MAX)))),
        (Included(first(AtLeast(i64::MIN))), Included(last(AtLeast(value)))),
    ];
    ranges.into_iter().flat_map(|range| watches.range(range)).map(|(&key, _)| key).for_each(found);
}

#[cfg(test)]
mod tests {
    use super::Trigger::*;
    use super::*;

    #[test]
    fn the_search_finds_what_asking_each_watch_would() {
        let values = [i64::MIN, i64::MIN + 1, -1, 0, 1, i64::MAX - 1, i64::MAX];
        let triggers = values.map(|it| [Always, Equal(it), NotEqual(it), Below(it), AtLeast(it)]);
        let twice = triggers.as_flattened().iter().flat_map(|&it| [(it, 0), (it, 1)]);
        let watches: BTreeMap<Key, ()> = twice.map(|key| (key, ())).collect();
        for value in values {
            let mut found = Vec::new();
            find_met(&watches, value, |key| found.push(key));
            let met = watches.keys().filter(|key| key.0.is_met_by(value));
            assert_eq!(found, met.copied().collect::<Vec<_>>(), "{value}");
        }
    }
}
