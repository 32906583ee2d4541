//! The L2 cache's hold on coarse-grained VRAM (M3).
//!
//! Waves work on copies of pages. Their stores reach memory at a system-scope release, and lines that
//! they have read stay stale until a system-scope acquire. A real cache may drop any line at any time,
//! so it is sound to hold only a sample: the first pages that each dispatch touches, and in them only
//! lines that a wave is known to have read. The rest goes straight to memory, at full speed.
//!
//! Running waves keep pointers to copies and to memory. So the methods that free a copy, or let a page
//! that has none get one, take `&mut self`, which nobody has during a turn.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use crate::host::{PAGE, page_floor};
use crate::sync::Mutex;

const PAGES_PER_DISPATCH: usize = 32;
const CAPACITY: usize = 512;
pub(super) const LINE: usize = 64;
const WORDS: usize = PAGE as usize / 8;

/// One page, with its address in the emulator's own mapping as the key.
struct CachedPage {
    /// What waves read and write.
    cached: Box<[AtomicU64; WORDS]>,
    /// What memory held when last seen. Where `cached` differs, a wave has stored.
    seen: Box<[u64; WORDS]>,
    /// A bit for each line that may stay stale.
    read_lines: u64,
    written: bool,
    /// The latest dispatch for which the page was refreshed.
    refreshed: u64,
}

/// Bytes that differ between two words.
fn differing(a: u64, b: u64) -> impl Iterator<Item = usize> {
    (0..8).filter(move |byte| (a ^ b).to_ne_bytes()[*byte] != 0)
}

/// Sets one byte of `word` and of `seen` from `source`. Others may be writing the word's other bytes.
fn carry(source: u64, byte: usize, word: &AtomicU64, seen: &mut u64) {
    let value = source.to_ne_bytes()[byte];
    // SAFETY: the byte lies within the word.
    unsafe { AtomicU8::from_ptr(word.as_ptr().cast::<u8>().add(byte)) }.store(value, Relaxed);
    let mut bytes = seen.to_ne_bytes();
    bytes[byte] = value;
    *seen = u64::from_ne_bytes(bytes);
}

fn memory<'a>(page: u64) -> &'a [AtomicU64; WORDS] {
    // SAFETY: `L2::translate` is given only mapped pages, and `L2::forget` precedes their unmapping.
    unsafe { &*(page as *const [AtomicU64; WORDS]) }
}

impl CachedPage {
    fn of(page: u64) -> Self {
        let seen = Box::new(memory(page).each_ref().map(|word| word.load(Relaxed)));
        let cached = Box::new(seen.map(AtomicU64::new));
        Self { cached, seen, read_lines: 0, written: false, refreshed: 0 }
    }

    /// Takes in what others have written to memory, except in lines that stay stale.
    fn refresh(&mut self, page: u64) {
        for (index, (word, seen)) in memory(page).iter().zip(&mut *self.seen).enumerate() {
            let now = word.load(Relaxed);
            if now != *seen && self.read_lines >> (index * 8 / LINE) & 1 == 0 {
                differing(now, *seen).for_each(|byte| carry(now, byte, &self.cached[index], seen));
            }
        }
    }

    fn write_back(&mut self, page: u64) {
        if !self.written {
            return;
        }
        for ((word, cached), seen) in memory(page).iter().zip(&*self.cached).zip(&mut *self.seen) {
            let now = cached.load(Relaxed);
            if now == *seen {
                continue;
            }
            if word.compare_exchange(*seen, now, Relaxed, Relaxed).is_ok() {
                *seen = now;
            } else {
                differing(now, *seen).for_each(|byte| carry(now, byte, word, seen));
            }
        }
    }
}

#[derive(Default)]
struct Contents {
    copies: BTreeMap<u64, CachedPage>,
    /// How many more pages get a copy.
    room: usize,
    dispatch: u64,
}

#[derive(Default)]
pub struct L2(Mutex<Contents>);

impl L2 {
    /// A wave's view of the host address `address`, which lies in `buffer`: the part of the buffer that
    /// the view covers, and where that part starts.
    ///
    /// # Safety
    ///
    /// `buffer` is whole pages that stay mapped until [`forget`](Self::forget).
    pub unsafe fn translate(
        &self,
        buffer: Range<u64>,
        address: u64,
        write: bool,
    ) -> (Range<u64>, u64) {
        let contents = &mut *self.0.lock();
        let page = page_floor(address);
        if contents.room > 0 && !contents.copies.contains_key(&page) {
            contents.room -= 1;
            contents
                .copies
                .insert(page, CachedPage { refreshed: contents.dispatch, ..CachedPage::of(page) });
        }
        let Some(copy) = contents.copies.get_mut(&page) else {
            let below = contents.copies.range(buffer.start..page).next_back();
            let above = contents.copies.range(page..buffer.end).next();
            let start = below.map_or(buffer.start, |(page, _)| page + PAGE);
            return (start..above.map_or(buffer.end, |(page, _)| *page), start);
        };
        // Stores are found by comparison, which would miss one that equals a stale value.
        if write && copy.read_lines != 0 {
            (copy.read_lines, copy.refreshed) = (0, 0);
        }
        if copy.refreshed != contents.dispatch {
            copy.refresh(page);
            copy.refreshed = contents.dispatch;
        }
        copy.written |= write;
        if !copy.written {
            copy.read_lines |= 1 << ((address - page) as usize / LINE);
        }
        (page..page + PAGE, copy.cached.as_ptr() as u64)
    }

    /// A dispatch starts, and must see what was written to lines that are not in the cache.
    pub fn start_dispatch(&self) {
        self.0.lock().dispatch += 1;
    }

    /// Lets the next pages that waves touch into the cache.
    pub fn make_room(&mut self) {
        let contents = self.0.get_mut();
        if contents.copies.len() + PAGES_PER_DISPATCH > CAPACITY {
            self.forget(&(0..u64::MAX));
        }
        self.0.get_mut().room = PAGES_PER_DISPATCH;
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().copies.is_empty()
    }

    /// Puts waves' stores to `range` in memory, for an engine that reads through the cache.
    pub fn write_back(&self, range: &Range<u64>) {
        for (&page, copy) in self.0.lock().copies.range_mut(page_floor(range.start)..range.end) {
            copy.write_back(page);
        }
    }

    /// Shows waves what an engine has just written to `range`.
    pub fn snoop(&self, range: &Range<u64>) {
        for (&page, copy) in self.0.lock().copies.range_mut(page_floor(range.start)..range.end) {
            copy.read_lines = 0;
            copy.refresh(page);
        }
    }

    pub fn release(&mut self) {
        for (&page, copy) in &mut self.0.get_mut().copies {
            copy.write_back(page);
            copy.written = false;
        }
    }

    /// Drops what is clean. Stores stay until they are released.
    pub fn acquire(&mut self) {
        self.0.get_mut().copies.retain(|_, copy| copy.written);
    }

    /// Writes back and drops the copies of `range`.
    pub fn forget(&mut self, range: &Range<u64>) {
        for (page, mut copy) in self.0.get_mut().copies.extract_if(range.clone(), |_, _| true) {
            copy.write_back(page);
        }
    }
}

#[cfg(test)]
mod tests {
    use memmap2::{MmapMut, MmapRaw};

    use super::*;

    struct Rig {
        l2: L2,
        vram: MmapRaw,
    }

    impl Rig {
        fn new() -> Self {
            let vram = MmapMut::map_anon(64 * PAGE as usize).unwrap().into();
            let mut rig = Self { l2: L2::default(), vram };
            rig.dispatch();
            rig
        }

        fn words(&self) -> &[AtomicU64] {
            // SAFETY: the mapping is aligned, this long, and used only as atomics.
            unsafe { std::slice::from_raw_parts(self.vram.as_ptr().cast(), 64 * WORDS) }
        }

        fn dispatch(&mut self) {
            self.l2.make_room();
            self.l2.start_dispatch();
        }

        fn wave(&self, word: usize, write: bool) -> &AtomicU64 {
            let address = self.words()[word].as_ptr() as u64;
            let start = self.vram.as_ptr() as u64;
            // SAFETY: the rig owns the pages, and the view lasts until the cache is borrowed mutably.
            unsafe {
                let (part, view) = self.l2.translate(start..start + 64 * PAGE, address, write);
                AtomicU64::from_ptr((view + address - part.start) as *mut u64)
            }
        }
    }

    #[test]
    fn stores_wait_for_a_release_and_spare_their_neighbours() {
        let mut rig = Rig::new();
        rig.wave(0, true).store(0x11, Relaxed);
        rig.words()[0].store(0x2200, Relaxed);
        rig.l2.acquire();
        assert_eq!(rig.words()[0].load(Relaxed), 0x2200);
        rig.l2.release();
        assert_eq!(rig.words()[0].load(Relaxed), 0x2211);
    }

    #[test]
    fn only_lines_that_were_read_are_stale() {
        let mut rig = Rig::new();
        assert_eq!(rig.wave(0, false).load(Relaxed), 0);
        rig.words()[0].store(1, Relaxed);
        rig.words()[8].store(2, Relaxed);
        rig.dispatch();
        assert_eq!([0, 8].map(|word| rig.wave(word, false).load(Relaxed)), [0, 2]);
        rig.l2.acquire();
        assert_eq!(rig.wave(0, false).load(Relaxed), 1);
    }

    #[test]
    fn a_store_of_the_stale_value_is_not_lost() {
        let mut rig = Rig::new();
        assert_eq!(rig.wave(0, false).load(Relaxed), 0);
        rig.words()[0].store(7, Relaxed);
        rig.dispatch();
        rig.wave(0, true).store(0, Relaxed);
        rig.l2.release();
        assert_eq!(rig.words()[0].load(Relaxed), 0);
    }

    #[test]
    fn pages_past_the_sample_go_straight_to_memory() {
        let rig = Rig::new();
        for page in 0..64 {
            rig.wave(page * WORDS, true).store(1, Relaxed);
        }
        let stored: u64 = rig.words().iter().map(|word| word.load(Relaxed)).sum();
        assert_eq!(stored as usize, 64 - PAGES_PER_DISPATCH);
    }
}
