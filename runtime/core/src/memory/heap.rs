//! Best-fit bookkeeping of the free granules in blocks of one size, in constant time.
//!
//! Free runs of each length form a list, and a bitmap tells which lists have any. Both ends of a
//! run hold its length, so a freed piece finds its neighbours without a search.

use super::sizes::{BLOCK, GRANULE};

/// The granules in the largest block.
pub const GRANULES: usize = BLOCK / GRANULE;

const NONE: u32 = u32::MAX;

/// A block's number in its heap. Granules are numbered through all slots.
#[derive(Clone, Copy, Debug)]
pub struct BlockSlot(usize);

#[derive(Clone, Copy, Default)]
struct Tag {
    /// At both ends of a free run. Everywhere else it is 0.
    length: u16,
    /// At the start of a free run: its neighbours in the list.
    previous: u32,
    next: u32,
}

pub struct Heap {
    /// A block has 2 to this power granules.
    order: u32,
    /// What the owner calls the block in each slot.
    blocks: Vec<usize>,
    vacant: Vec<BlockSlot>,
    tags: Vec<Tag>,
    /// The first run of each length, from 1.
    lists: [u32; GRANULES],
    filled: [u64; GRANULES / 64],
    /// The start and length of the piece that was freed last. It joins the runs only when another
    /// size is asked for, which spares a program that frees and allocates in turn all that work.
    parked: Option<(usize, usize)>,
}

impl Heap {
    /// `granules` is the size of each block, and a power of two.
    pub fn new(granules: usize) -> Self {
        let (blocks, vacant, tags, filled) = Default::default();
        let (order, lists) = (granules.ilog2(), [NONE; GRANULES]);
        Self { order, blocks, vacant, tags, lists, filled, parked: None }
    }

    #[inline]
    pub fn granules(&self) -> usize {
        1 << self.order
    }

    /// Adds an empty block.
    pub fn add(&mut self, block: usize) -> BlockSlot {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.blocks.push(0);
            self.tags.resize(self.tags.len() + self.granules(), Tag::default());
            BlockSlot(self.blocks.len() - 1)
        });
        self.blocks[slot.0] = block;
        self.link(slot.0 << self.order, self.granules());
        slot
    }

    /// Forgets a block. Its pieces are not given back.
    pub fn withdraw(&mut self, slot: BlockSlot) {
        self.settle();
        for granule in slot.0 << self.order..(slot.0 + 1) << self.order {
            if self.tags[granule].length != 0 {
                self.unlink(granule);
            }
        }
        self.vacant.push(slot);
    }

    /// Takes the piece that was freed last if it has `length` granules, and otherwise the start of
    /// the shortest run that has them. Returns the block, and the first granule in it.
    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Option<(usize, usize)> {
        let start = match self.parked.take_if(|parked| parked.1 == length) {
            Some((start, _)) => start,
            None => self.take_best_fit(length)?,
        };
        Some((self.blocks[start >> self.order], start % self.granules()))
    }

    #[inline(never)]
    fn take_best_fit(&mut self, length: usize) -> Option<usize> {
        self.settle();
        let (word, bit) = ((length - 1) / 64, (length - 1) % 64);
        let list = (word..self.filled.len()).find_map(|index| {
            let lists = self.filled[index] & if index == word { !0 << bit } else { !0 };
            (lists != 0).then(|| index * 64 + lists.trailing_zeros() as usize)
        })?;
        let start = self.lists[list] as usize;
        if let rest @ 1.. = self.unlink(start) - length {
            self.link(start + length, rest);
        }
        Some(start)
    }

    /// Frees `length` granules of a block, from its granule `first`.
    #[inline]
    pub fn give(&mut self, slot: BlockSlot, first: usize, length: usize) {
        self.settle();
        self.parked = Some(((slot.0 << self.order) + first, length));
    }

    #[inline]
    fn settle(&mut self) {
        if let Some((start, length)) = self.parked.take() {
            self.merge(start, length);
        }
    }

    fn merge(&mut self, mut start: usize, length: usize) {
        let (first, mut end) = (start % self.granules(), start + length);
        if first + length < self.granules() && self.tags[end].length != 0 {
            end += self.unlink(end);
        }
        if first > 0 && self.tags[start - 1].length != 0 {
            start -= usize::from(self.tags[start - 1].length);
            self.unlink(start);
        }
        self.link(start, end - start);
    }

    #[inline]
    fn link(&mut self, start: usize, length: usize) {
        let list = length - 1;
        let next = std::mem::replace(&mut self.lists[list], start as u32);
        self.filled[list / 64] |= 1 << (list % 64);
        self.tags[start + list].length = length as u16;
        self.tags[start] = Tag { length: length as u16, previous: NONE, next };
        if next != NONE {
            self.tags[next as usize].previous = start as u32;
        }
    }

    /// Returns the run's length.
    #[inline(always)]
    fn unlink(&mut self, start: usize) -> usize {
        let Tag { length, previous, next } = self.tags[start];
        let list = usize::from(length) - 1;
        (self.tags[start].length, self.tags[start + list].length) = (0, 0);
        match previous {
            NONE => self.lists[list] = next,
            _ => self.tags[previous as usize].next = next,
        }
        if next != NONE {
            self.tags[next as usize].previous = previous;
        } else if previous == NONE {
            self.filled[list / 64] &= !(1 << (list % 64));
        }
        list + 1
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const BLOCKS: usize = 3;

    /// The start and length of each free run, found the slow way.
    fn runs(used: &[bool], granules: usize) -> Vec<(usize, usize)> {
        let stretches = used.chunks(granules).flat_map(|block| block.chunk_by(|a, b| a == b));
        let mut end = 0;
        let free = stretches.filter_map(|stretch| {
            end += stretch.len();
            (!stretch[0]).then_some((end - stretch.len(), stretch.len()))
        });
        free.collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn pieces_take_the_best_fit_and_all_come_back(
            steps in prop::collection::vec((0..3, prop_oneof![1..3_usize, 1..=256_usize]), 0..200),
            withdrawn_at in 0..200_usize,
            granules in prop_oneof![Just(8), Just(GRANULES)],
        ) {
            let mut heap = Heap::new(granules);
            let mut slots: Vec<_> = (0..BLOCKS).map(|it| Some(heap.add(it))).collect();
            let (mut used, mut live) = (vec![false; BLOCKS * granules], Vec::new());
            let give = |heap: &mut Heap, slots: &[Option<BlockSlot>], used: &mut [bool], (start, length): (usize, usize)| {
                if let Some(slot) = slots[start / granules] {
                    heap.give(slot, start % granules, length);
                    used[start..start + length].fill(false);
                }
            };
            for (step, (action, length)) in steps.into_iter().enumerate() {
                if step == withdrawn_at {
                    heap.withdraw(slots[1].take().unwrap());
                    used[granules..2 * granules].fill(true);
                }
                if action == 0 && !live.is_empty() {
                    let piece = live.swap_remove(length % live.len());
                    give(&mut heap, &slots, &mut used, piece);
                    continue;
                }
                let mut free = runs(&used, granules);
                if let Some(parked) = heap.parked.filter(|parked| parked.1 == length) {
                    prop_assert!(!used[parked.0..][..length].contains(&true));
                    free = vec![parked];
                }
                let best = free.iter().map(|run| run.1).filter(|&run| run >= length).min();
                let start = heap.take(length).map(|(block, first)| block * granules + first);
                prop_assert_eq!(start.is_some(), best.is_some());
                if let Some(run @ (start, _)) = start.zip(best) {
                    prop_assert!(free.contains(&run));
                    used[start..start + length].fill(true);
                    live.push((start, length));
                }
            }
            for piece in live {
                give(&mut heap, &slots, &mut used, piece);
            }
            let whole_blocks = std::iter::from_fn(|| heap.take(granules)).count();
            prop_assert_eq!(whole_blocks, slots.iter().flatten().count());
        }
    }
}
