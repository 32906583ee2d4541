//! The ring that holds the arguments of dispatches in flight. Only its queue's owner uses it.

use std::collections::VecDeque;
use std::ops::Range;

/// Space is freed in about this many steps, so most submissions leave no record.
const STEPS: u64 = 64;

/// Positions count bytes and never wrap. A block never straddles the ring's end. The capacity and
/// every alignment are powers of two.
pub struct KernargRing {
    capacity: u64,
    head: u64,
    tail: u64,
    /// The newest submission's number, and where its blocks end.
    latest: (u64, u64),
    /// The same for some earlier ones in flight, at least a step apart. It never grows.
    marks: VecDeque<(u64, u64)>,
    next_mark: u64,
}

impl KernargRing {
    pub fn new(capacity: u64) -> Self {
        let marks = VecDeque::with_capacity(STEPS as usize + 1);
        Self { capacity, head: 0, tail: 0, latest: (0, 0), marks, next_mark: 0 }
    }

    /// Where the next block would go, if it fits.
    #[inline]
    pub fn find(&self, bytes: u64, alignment: u64) -> Option<Range<u64>> {
        let mut start = (self.head + alignment - 1) & !(alignment - 1);
        if (start & (self.capacity - 1)) + bytes > self.capacity {
            start = start.next_multiple_of(self.capacity);
        }
        (start + bytes - self.tail <= self.capacity).then_some(start..start + bytes)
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
        self.latest = (number, self.head);
        if self.head >= self.next_mark {
            self.marks.push_back(self.latest);
            self.next_mark = self.head + self.capacity / STEPS;
        }
    }

    /// Frees the blocks of submissions up to `completed`: all of them if that is the newest.
    pub fn retire(&mut self, completed: u64) {
        while let Some((_, end)) = self.marks.pop_front_if(|(number, _)| *number <= completed) {
            self.tail = end;
        }
        if self.latest.0 <= completed {
            self.tail = self.latest.1;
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
        fn blocks_in_flight_never_overlap(blocks in prop::collection::vec((prop_oneof![0..8_u64, 0..=256_u64], 0..8_u32), 1..200)) {
            let mut ring = KernargRing::new(1024);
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
                prop_assert!(ring.marks.len() as u64 <= STEPS + 1);
            }
        }
    }
}
