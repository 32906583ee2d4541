//! The program's allocations, and the last accesses to each of their words.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

const PAGE: u64 = 4096;
/// The words whose cells are made together.
pub(crate) const CHUNK: usize = 1024;
/// A larger allocation has no cells beyond this many chunks, which are 64 GiB.
const MOST_CHUNKS: u64 = 1 << 24;

type Chunk = OnceLock<Box<[Cell]>>;

#[derive(Default)]
pub(crate) struct Allocations(BTreeMap<u64, Arc<Allocation>>);

pub(crate) struct Allocation {
    pub address: u64,
    pub bytes: u64,
    is_freed: AtomicBool,
    cells: OnceLock<Box<[Chunk]>>,
}

/// The last write and a read of one word, each as a packed [`Touch`](super::ordering::Touch).
///
/// Threads that run racing groups race on these too, which at worst hides that race.
#[derive(Default)]
pub(crate) struct Cell {
    pub write: AtomicU64,
    pub read: AtomicU64,
}

impl Allocations {
    pub(super) fn add(&mut self, address: u64, bytes: u64) {
        self.0.insert(address, Arc::new(Allocation::new(address, bytes, false)));
    }

    /// Its cells go, once no group has them.
    pub(super) fn free(&mut self, address: u64) {
        if let Some(allocation) = self.0.get_mut(&address) {
            allocation.is_freed.store(true, Relaxed);
            *allocation = Arc::new(Allocation::new(address, allocation.bytes, true));
        }
    }

    /// The allocation that an access to `address` must have been meant for.
    pub(crate) fn around(&self, address: u64) -> Option<Arc<Allocation>> {
        let (below, above) = (self.0.range(..=address).next_back(), self.0.range(address..).next());
        below.into_iter().chain(above).map(|(_, it)| it).find(|it| it.is_near(address)).cloned()
    }
}

impl Allocation {
    fn new(address: u64, bytes: u64, is_freed: bool) -> Self {
        Self { address, bytes, is_freed: is_freed.into(), cells: OnceLock::new() }
    }

    /// Whether `address` lies in its pages, or in the one on either side.
    #[inline]
    pub(crate) fn is_near(&self, address: u64) -> bool {
        address.wrapping_sub(self.address).wrapping_add(PAGE)
            < self.bytes.next_multiple_of(PAGE) + 2 * PAGE
    }

    pub(crate) fn is_freed(&self) -> bool {
        self.is_freed.load(Relaxed)
    }

    /// The cell of the word that is `offset` bytes in.
    #[inline]
    pub(crate) fn cell(&self, offset: u64) -> Option<&Cell> {
        self.chunk(offset / 4)?.get((offset / 4) as usize % CHUNK)
    }

    /// The cells that are made with that of word number `word`.
    pub(crate) fn chunk(&self, word: u64) -> Option<&[Cell]> {
        let chunks = self.cells.get_or_init(|| {
            let count = self.bytes.div_ceil(4 * CHUNK as u64).min(MOST_CHUNKS);
            (0..count).map(|_| OnceLock::new()).collect()
        });
        let chunk = chunks.get(word as usize / CHUNK)?;
        Some(chunk.get_or_init(|| (0..CHUNK).map(|_| Cell::default()).collect()))
    }
}
