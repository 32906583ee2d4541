//! The ring that holds the arguments of dispatches in flight. Only its queue's owner uses it.

use std::collections::VecDeque;
use std::ops::Range;

/// Positions count bytes and never wrap. A block never straddles the ring's end. The capacity and
/// every alignment are powers of two.
pub struct KernargRing {
    capacity: u64,
    head: u64,
    tail: u64,
    /// For each submission in flight, its number and where its blocks end. It never grows.
    submissions: VecDeque<(u64, u64)>,
}

impl KernargRing {
    pub fn new(capacity: u64, submissions: usize) -> Self {
        Self { capacity, head: 0, tail: 0, submissions: VecDeque::with_capacity(submissions) }
    }

    /// Where the next block would go, if it fits and another submission could be recorded.
    #[inline]
    pub fn find(&self, bytes: u64, alignment: u64) -> Option<Range<u64>> {
        let mut start = (self.head + alignment - 1) & !(alignment - 1);
        if (start & (self.capacity - 1)) + bytes > self.capacity {
            start = start.next_multiple_of(self.capacity);
        }
        let fits = start + bytes - self.tail <= self.capacity;
        (fits && self.submissions.len() < self.submissions.capacity())
            .then_some(start..start + bytes)
    }

    /// Takes a block that `find` gave, and returns its offset in the ring.
    #[inline]
    pub fn take(&mut self, block: Range<u64>) -> u64 {
        self.head = block.end;
        block.start & (self.capacity - 1)
    }

    /// Gives every block taken since the last submission to this one.
    #[inline]
    pub fn submit(&mut self, number: u64) {
        self.submissions.push_back((number, self.head));
    }

    /// Frees the blocks of every submission up to `completed`.
    pub fn retire(&mut self, completed: u64) {
        while let Some((_, end)) = self.submissions.pop_front_if(|(number, _)| *number <= completed)
        {
            self.tail = end;
        }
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
        fn blocks_in_flight_never_overlap(blocks in prop::collection::vec((0..=256_u64, 4..8_u32), 1..200)) {
            let mut ring = KernargRing::new(1024, 8);
            let mut live = VecDeque::new();
            for (number, (bytes, shift)) in (1..).zip(blocks) {
                let block = loop {
                    match ring.find(bytes, 1 << shift) {
                        Some(block) => break block,
                        None => ring.retire(live.pop_front().map(|(number, _)| number).expect("an idle ring has room")),
                    }
                };
                let start = ring.take(block);
                prop_assert!(start.is_multiple_of(1 << shift) && start + bytes <= 1024);
                let apart = |(_, other): &(u64, Range<u64>)| other.end.min(start + bytes) <= other.start.max(start);
                prop_assert!(live.iter().all(apart));
                live.push_back((number, start..start + bytes));
                ring.submit(number);
            }
        }
    }
}
