//! The ranges that a queue's recent work has used through views.
//!
//! Each use is an entry in a ring, linked to the same buffer's use before it. So adding one is a few
//! stores, and only somebody who must know whether a range is free walks through the unfinished ones.
//! The queue's owner adds, and any thread may look.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

use zerocopy::FromZeros;

/// Four views for each packet of a full queue.
const ENTRIES: u64 = 16384;

/// Some or all of the bytes of an allocation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Part {
    pub address: u64,
    pub bytes: u64,
    pub is_whole: bool,
}

impl Part {
    #[inline(always)]
    pub fn end(self) -> u64 {
        self.address + self.bytes
    }
}

pub(crate) struct PartLog {
    entries: Box<[Entry; ENTRIES as usize]>,
    count: AtomicU64,
}

/// Names the newest of some uses. Its submission's number is 0 if there is none.
#[derive(Default, FromZeros)]
pub(crate) struct Chain {
    index: AtomicU64,
    number: AtomicU64,
}

#[derive(FromZeros)]
struct Entry {
    start: AtomicU64,
    end: AtomicU64,
    earlier: Chain,
}

impl Chain {
    /// Release: whoever sees the number sees that index or a newer one, and the entry behind either.
    #[inline(always)]
    fn set(&self, (number, index): (u64, u64)) {
        self.index.store(index, Release);
        self.number.store(number, Release);
    }

    #[inline(always)]
    fn get(&self) -> (u64, u64) {
        (self.latest(), self.index.load(Acquire))
    }

    #[inline(always)]
    pub fn latest(&self) -> u64 {
        self.number.load(Acquire)
    }
}

impl PartLog {
    /// Its pages come as they are first written, so a queue that sees no view pays nothing.
    pub fn new() -> Option<Self> {
        Some(Self { entries: FromZeros::new_box_zeroed().ok()?, count: AtomicU64::new(0) })
    }

    #[inline(always)]
    pub fn add(&self, chain: &Chain, part: Part, number: u64) {
        let index = self.count.load(Relaxed);
        self.count.store(index + 1, Relaxed);
        // Whoever sees any of the new entry then sees by the count that the old one is gone.
        fence(Release);
        let entry = &self.entries[(index % ENTRIES) as usize];
        entry.start.store(part.address, Relaxed);
        entry.end.store(part.end(), Relaxed);
        entry.earlier.set(chain.get());
        chain.set((number, index));
    }

    /// The latest submission after `completed` that uses any of `part`, or else 0. A use whose entry
    /// has been overwritten counts as one of every part.
    pub fn latest_overlap(&self, chain: &Chain, part: Part, completed: u64) -> u64 {
        let (mut number, mut index) = chain.get();
        while number > completed {
            let entry = &self.entries[(index % ENTRIES) as usize];
            let (start, end) = (entry.start.load(Relaxed), entry.end.load(Relaxed));
            let earlier = entry.earlier.get();
            fence(Acquire);
            let is_gone = self.count.load(Relaxed) - index > ENTRIES;
            if is_gone || start.max(part.address) < end.min(part.end()) {
                return number;
            }
            (number, index) = earlier;
        }
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_use_is_exact_until_its_entry_is_overwritten() {
        let (log, [chain, other]) = (PartLog::new().unwrap(), Default::default());
        let at = |address| Part { address, bytes: 10, is_whole: false };
        log.add(&chain, at(10), 1);
        log.add(&chain, at(30), 2);
        (2..ENTRIES).for_each(|_| log.add(&other, at(20), 3));
        let latest =
            |completed| [10, 20, 25].map(|it| log.latest_overlap(&chain, at(it), completed));
        assert_eq!(latest(0), [1, 0, 2]);
        log.add(&other, at(20), 3);
        assert_eq!([latest(0), latest(1)], [[1, 1, 2], [0, 0, 2]]);
    }
}
