//! Best-fit bookkeeping of free addresses. Blocks are never adjacent, since a guard page follows
//! each, so ranges that touch always lie in one block.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Default)]
pub struct FreeRanges {
    length_at: BTreeMap<u64, u64>,
    by_length: BTreeSet<(u64, u64)>,
}

impl FreeRanges {
    /// Takes `length` from the start of the shortest range that has it.
    pub fn take(&mut self, length: u64) -> Option<u64> {
        let &(found, start) = self.by_length.range((length, 0)..).next()?;
        self.remove(start, found);
        if found > length {
            self.insert(start + length, found - length);
        }
        Some(start)
    }

    /// Frees a range, and returns the length of the free range that it has become part of.
    pub fn give(&mut self, mut start: u64, mut length: u64) -> u64 {
        if let Some((&before, &before_length)) = self.length_at.range(..start).next_back()
            && before + before_length == start
        {
            self.remove(before, before_length);
            (start, length) = (before, before_length + length);
        }
        if let Some(&after_length) = self.length_at.get(&(start + length)) {
            self.remove(start + length, after_length);
            length += after_length;
        }
        self.insert(start, length);
        length
    }

    /// Forgets a whole free range.
    pub fn remove(&mut self, start: u64, length: u64) {
        self.length_at.remove(&start);
        self.by_length.remove(&(length, start));
    }

    /// The starts of the free ranges that are at least `length` long.
    pub fn at_least(&self, length: u64) -> impl Iterator<Item = u64> {
        self.by_length.range((length, 0)..).map(|&(_, start)| start)
    }

    fn insert(&mut self, start: u64, length: u64) {
        self.length_at.insert(start, length);
        self.by_length.insert((length, start));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn pieces_never_overlap_and_all_come_back(steps in prop::collection::vec((0..3, 1..40_u64), 0..200)) {
            let blocks = [0..256, 300..556];
            let mut free = FreeRanges::default();
            for block in &blocks {
                free.give(block.start, 256);
            }
            let mut live: Vec<(u64, u64)> = Vec::new();
            for (action, amount) in steps {
                if action == 0 && !live.is_empty() {
                    let (start, length) = live.swap_remove(amount as usize % live.len());
                    free.give(start, length);
                } else if let Some(start) = free.take(amount) {
                    let end = start + amount;
                    prop_assert!(blocks.iter().any(|block| block.start <= start && end <= block.end));
                    prop_assert!(live.iter().all(|&(other, length)| other + length <= start || end <= other));
                    live.push((start, amount));
                }
            }
            for (start, length) in live {
                free.give(start, length);
            }
            prop_assert_eq!(free.at_least(256).collect::<Vec<_>>(), [0, 300]);
        }
    }
}
