//! The program's allocations, and the last accesses to each of their words.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::ordering::Touch;

const PAGE: u64 = 4096;
const CELLS_IN_PAGE: usize = PAGE as usize / size_of::<AtomicU64>();
/// The bytes whose cells are made together. The host provides only the pages of those that are used.
const CHUNK: u64 = 16 << 20;
/// A larger allocation has no cells beyond this many chunks, which are 64 GiB.
const MOST_CHUNKS: u64 = 1 << 12;

#[derive(Default)]
pub(crate) struct Allocations(BTreeMap<u64, Arc<Allocation>>);

pub(crate) struct Allocation {
    pub address: u64,
    pub bytes: u64,
    /// The bytes on either side of its pages that are nobody's. Managed memory has none.
    guard: u64,
    is_freed: AtomicBool,
    chunks: OnceLock<Box<[OnceLock<Chunk>]>>,
}

/// The last write and a read of each of some words, as packed [`Touch`]es.
///
/// Threads that run racing groups race on these too, which at worst hides that race.
pub(crate) struct Chunk {
    pub writes: Box<[AtomicU64]>,
    pub reads: Box<[AtomicU64]>,
    /// The latest segment among the writes.
    written: AtomicU32,
    /// Whether each page of `reads`, and of `writes`, has been [prepared](Self::prepare).
    prepared: Box<[[AtomicBool; 2]]>,
}

/// One word's part of a chunk.
pub(crate) struct Cell<'a> {
    pub write: &'a AtomicU64,
    pub read: &'a AtomicU64,
    chunk: &'a Chunk,
}

impl Chunk {
    fn new(words: usize) -> Self {
        // SAFETY: zeros are a valid atomic integer.
        let cells = || unsafe { Box::new_zeroed_slice(words).assume_init() };
        let prepared = (0..words.div_ceil(CELLS_IN_PAGE)).map(|_| Default::default()).collect();
        Self { writes: cells(), reads: cells(), written: AtomicU32::new(0), prepared }
    }

    /// Has the host provide the page of a cell that is about to be read and then written, in one fault and not two.
    #[inline(always)]
    pub(crate) fn prepare(&self, word: usize, is_write: bool) {
        let is_prepared = &self.prepared[word / CELLS_IN_PAGE][usize::from(is_write)];
        if !is_prepared.load(Relaxed) {
            is_prepared.store(true, Relaxed);
            let cells = if is_write { &self.writes } else { &self.reads };
            _ = cells[word].compare_exchange(0, 0, Relaxed, Relaxed);
        }
    }

    /// Must come before each change of `writes`.
    #[inline(always)]
    pub(crate) fn note_write_in(&self, segment: u32) {
        if !self.is_written_since(segment) {
            self.written.fetch_max(segment, Relaxed);
        }
    }

    /// Whether any of its words has been written in `segment` or a later one.
    #[inline(always)]
    pub(crate) fn is_written_since(&self, segment: u32) -> bool {
        self.written.load(Relaxed) >= segment
    }
}

impl Cell<'_> {
    #[inline(always)]
    pub(crate) fn record_write(&self, touch: Touch) {
        self.chunk.note_write_in(touch.segment);
        self.write.store(touch.pack(), Relaxed);
    }
}

impl Allocations {
    pub(super) fn add(&mut self, address: u64, bytes: u64) {
        self.0.insert(address, Arc::new(Allocation::new(address, bytes, false)));
    }

    /// Bytes that are known already stay as they are.
    pub(super) fn add_managed(&mut self, address: u64, bytes: u64) {
        let last = self.0.range(..address + bytes).next_back();
        if last.is_none_or(|(start, it)| start + it.bytes <= address) {
            let managed = Allocation { guard: 0, ..Allocation::new(address, bytes, false) };
            self.0.insert(address, Arc::new(managed));
        }
    }

    pub(super) fn remove_managed(&mut self, pages: Range<u64>) {
        self.0.extract_if(pages, |_, it| it.guard == 0).for_each(drop);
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
        Self { address, bytes, guard: PAGE, is_freed: is_freed.into(), chunks: OnceLock::new() }
    }

    /// Whether `address` lies in its pages, or in their guard.
    #[inline]
    pub(crate) fn is_near(&self, address: u64) -> bool {
        address.wrapping_sub(self.address).wrapping_add(self.guard)
            < self.bytes.next_multiple_of(PAGE) + 2 * self.guard
    }

    pub(crate) fn is_freed(&self) -> bool {
        self.is_freed.load(Relaxed)
    }

    /// The cell of the word that is `offset` bytes in.
    #[inline]
    pub(crate) fn cell(&self, offset: u64) -> Option<Cell<'_>> {
        let (start, chunk) = self.chunk(offset)?;
        let word = (offset - start) as usize / 4;
        Some(Cell { write: chunk.writes.get(word)?, read: chunk.reads.get(word)?, chunk })
    }

    /// The chunk for the byte at `offset`, after the offset of its first.
    #[inline]
    pub(crate) fn chunk(&self, offset: u64) -> Option<(u64, &Chunk)> {
        let chunks = self.chunks.get_or_init(|| {
            (0..self.bytes.div_ceil(CHUNK).min(MOST_CHUNKS)).map(|_| OnceLock::new()).collect()
        });
        let (chunk, start) = (chunks.get((offset / CHUNK) as usize)?, offset / CHUNK * CHUNK);
        let words = || (self.bytes - start).min(CHUNK).div_ceil(4) as usize;
        Some((start, chunk.get_or_init(|| Chunk::new(words()))))
    }
}
