//! A map from disjoint address ranges to values.

use std::collections::BTreeMap;
use std::ops::Range;

pub(crate) fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

pub(crate) fn intersection(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// Neighbours are never merged. A range that is cut in two leaves its value in both parts.
pub(crate) struct RangeMap<V> {
    by_start: BTreeMap<u64, (u64, V)>,
}

impl<V> Default for RangeMap<V> {
    fn default() -> Self {
        Self { by_start: BTreeMap::new() }
    }
}

impl<V: Clone> RangeMap<V> {
    pub fn get(&self, address: u64) -> Option<(Range<u64>, &V)> {
        let (&start, (end, value)) = self.by_start.range(..=address).next_back()?;
        (address < *end).then_some((start..*end, value))
    }

    /// The entries that overlap `range`, whole and in order.
    pub fn overlapping(&self, range: &Range<u64>) -> impl Iterator<Item = (Range<u64>, &V)> {
        let first = self.get(range.start).map_or(range.start, |(found, _)| found.start);
        self.by_start.range(first..range.end).map(|(&start, (end, value))| (start..*end, value))
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.overlapping(range).next().is_some()
    }

    /// Whether every address of `range` has a value that passes `test`.
    pub fn covers(&self, range: &Range<u64>, test: impl Fn(&V) -> bool) -> bool {
        let reached = self.overlapping(range).try_fold(range.start, |next, (part, value)| {
            (part.start <= next && test(value)).then_some(part.end)
        });
        reached.is_some_and(|end| end >= range.end)
    }

    /// Takes out what lies within `range`.
    pub fn remove(&mut self, range: &Range<u64>) -> Vec<(Range<u64>, V)> {
        self.split_at(range.start);
        self.split_at(range.end);
        let removed = self.by_start.extract_if(range.clone(), |_, _| true);
        removed.map(|(start, (end, value))| (start..end, value)).collect()
    }

    /// Replaces whatever lies within `range`, which is not empty.
    pub fn insert(&mut self, range: Range<u64>, value: V) {
        self.remove(&range);
        self.by_start.insert(range.start, (range.end, value));
    }

    fn split_at(&mut self, address: u64) {
        if let Some((_, (end, value))) = self.by_start.range_mut(..address).next_back()
            && *end > address
        {
            let upper = (std::mem::replace(end, address), value.clone());
            self.by_start.insert(address, upper);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn agrees_with_an_array(steps in prop::collection::vec((0..24u64, 1..8u64, any::<Option<u8>>()), 1..24)) {
            let (mut map, mut array) = (RangeMap::default(), [None; 32]);
            for (start, length, value) in steps {
                let range = start..start + length;
                let cells = &mut array[range.start as usize..range.end as usize];
                prop_assert_eq!(map.covers(&range, |_| true), cells.iter().all(Option::is_some));
                prop_assert_eq!(map.overlaps(&range), cells.iter().any(Option::is_some));
                cells.fill(value);
                match value {
                    Some(value) => map.insert(range, value),
                    None => drop(map.remove(&range)),
                }
                for (address, cell) in (0..).zip(array) {
                    prop_assert_eq!(map.get(address).map(|(_, &value)| value), cell);
                }
            }
        }
    }
}
