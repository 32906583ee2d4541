//! Records the usual accesses, which can be no finding, for many lanes at once.
//!
//! The lanes that it cannot vouch for get the rules of `global` and `local`.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::Inspector;
use crate::Access;
use crate::bits::set_bits;
use crate::check::FRESH_WORD;
use crate::check::allocations::Chunk;
use crate::check::lds::LdsTouch;
use crate::check::ordering::{Manner, Touch};
use crate::check::words::{Accesses, Words, lanes_where};
use crate::execute::host::{Request, served_lanes, serves_all};
use crate::instruction::{Addressing, Memory};
use crate::operation::memory::Action;
use crate::row::{LANES, Row};
use crate::target::Family;
use crate::vectors::{Vectors, with_wide_vectors};
use crate::wave::{GARBAGE, half_of};

/// The upper and the lower half of each lane's cell.
#[inline(always)]
fn look_up(words: &Words, cells: &[AtomicU64]) -> [Row; 2] {
    let mut found = [0; LANES];
    words.each(cells, |lane, cell| found[lane] = cell.load(Relaxed));
    [Row::from_fn(|lane| (found[lane] >> 32) as u32), Row::from_fn(|lane| found[lane] as u32)]
}

/// Gives these lanes' cells their own touch, of `bytes`. `first` is the first lane's, without bytes.
#[inline(always)]
fn record(words: &Words, cells: &[AtomicU64], lanes: u32, first: Touch, bytes: &Row) {
    let (first, details) =
        (first.pack(), Row::from_fn(|it| Touch::pack_lane(it as u32, bytes[it])));
    let store =
        |lane: usize, cell: &AtomicU64| cell.store(first | u64::from(details[lane]), Relaxed);
    if lanes == u32::MAX {
        return words.each(cells, store);
    }
    for lane in set_bits(lanes).map(|lane| lane % LANES) {
        store(lane, &cells[words.numbers[lane] as usize]);
    }
}

impl Inspector<'_, '_> {
    /// That of the first lane of a half, without bytes.
    #[inline(always)]
    fn first_touch(&self, segment: u32, half: usize) -> Touch {
        let distance = Touch::distance(self.executor.launch.entry(), self.pc);
        Touch { segment, distance, lane: (half * LANES) as u8, bytes: 0, manner: Manner::Plain }
    }

    /// Those of the request's accesses that lie between the two `limits`, as offsets from `start`.
    #[inline(always)]
    fn accesses_within(&self, request: Request, start: u64, limits: [u64; 2]) -> Option<Accesses> {
        let (places, [low, high]) = (&self.executor.workspace.places, limits);
        let last = high.checked_sub(low + u64::from(request.bytes))?;
        let lanes = match serves_all(places, low, last, 0) {
            true => request.lanes,
            false => request.lanes & served_lanes(places, low, last, 0),
        };
        let offsets = Row::from_fn(|lane| places[lane].wrapping_sub(start) as u32);
        (lanes != 0).then_some(Accesses::new(offsets, lanes, request.bytes))
    }

    /// Takes plain reads, or plain writes of defined bytes. Returns the lanes that may be a finding.
    pub(super) fn note_global(&mut self, request: Request, half: usize, is_write: bool) -> u32 {
        with_wide_vectors(
            self,
            #[inline(always)]
            move |this, vectors| {
                let (mut left, mut others) = (request.lanes, 0);
                while left != 0
                    && let Some((taken, refused)) =
                        this.note_chunk(Request { lanes: left, ..request }, half, is_write, vectors)
                {
                    (left, others) = (left & !taken, others | refused);
                }
                left | others
            },
        )
    }

    /// Takes the lanes in the first one's chunk and span. Returns them, and those that may be a finding.
    #[inline(always)]
    fn note_chunk(
        &mut self,
        request: Request,
        half: usize,
        is_write: bool,
        vectors: Vectors,
    ) -> Option<(u32, u32)> {
        let first = self.executor.workspace.places[request.lanes.trailing_zeros() as usize];
        let recent = self.recent_around(first)?;
        let span =
            if is_write { None } else { Some(self.executor.translate(first, Access::Read).ok()?) };
        let segment = self.watch.segment(self.executor.group, self.wave);
        let allocation = Some(&self.watch.recent[recent]).filter(|it| !it.is_freed())?;
        let (offset, chunk) = allocation.chunk(first.wrapping_sub(allocation.address))?;
        let start = allocation.address + offset;
        let end = (start + 4 * chunk.reads.len() as u64).min(allocation.address + allocation.bytes);
        let limits = span.map_or([start, end], |span| {
            [start.max(span.start), end.min(span.start.saturating_add(span.len))]
        });
        let accesses = self.accesses_within(request, start, limits)?;
        let taken = accesses.lanes;
        chunk.prepare(accesses.offsets[LANES - 1] as usize / 4, is_write);
        let accesses = if is_write { accesses } else { accesses.without_repeats(vectors) };
        let (touch, mut refused) = (self.first_touch(segment, half), 0);
        for index in 0..accesses.length() {
            let mut words = accesses.words(index, vectors);
            let mut doubtful = self.recently_written(chunk, &words, vectors);
            if let Some(span) = span {
                let host = span.host.wrapping_add(start.wrapping_sub(span.start) as usize);
                let mut values = Row::default();
                words.each_lane(
                    #[inline(always)]
                    |lane, number| {
                        let word = host.cast::<u32>().wrapping_add(number);
                        // SAFETY: the word is aligned, and has a byte in a readable span of whole words.
                        values[lane] = unsafe { AtomicU32::from_ptr(word) }.load(Relaxed);
                    },
                );
                doubtful |=
                    lanes_where(vectors, |it| (values[it] == FRESH_WORD) | (values[it] == GARBAGE));
            }
            refused |= words.lanes & doubtful;
            words.lanes &= !refused;
            match is_write {
                true => refused |= self.record_writes(chunk, &words, touch, vectors),
                false => self.record_reads(chunk, &words, touch, vectors),
            }
        }
        Some((taken, if refused == 0 { 0 } else { refused | taken & !accesses.lanes }))
    }

    /// The lanes whose words have been written since the first of the concurrent dispatches began.
    #[inline(always)]
    fn recently_written(&self, chunk: &Chunk, words: &Words, vectors: Vectors) -> u32 {
        let window = self.watch.dispatch.window;
        if !chunk.is_written_since(window) {
            return 0;
        }
        let [writers, _] = look_up(words, &chunk.writes);
        lanes_where(vectors, |lane| writers[lane] >= window)
    }

    /// A reader that may be concurrent stays on record.
    #[inline(always)]
    fn record_reads(&self, chunk: &Chunk, words: &Words, touch: Touch, vectors: Vectors) {
        let ([readers, rest], window) = (look_up(words, &chunk.reads), self.watch.dispatch.window);
        let unrelated = self.watch.unrelated_segments();
        let is_unrelated =
            |lane: usize| (readers[lane] >= unrelated.start) & (readers[lane] < unrelated.end);
        let lanes = words.lanes & !lanes_where(vectors, is_unrelated);
        if lanes == 0 {
            return;
        }
        let is_own = |lane: usize| readers[lane] == touch.segment;
        let known = Row::from_fn(|it| if is_own(it) { Touch::bytes_in(rest[it]) } else { 0 });
        let own = lanes_where(vectors, is_own);
        let mut replaced = lanes_where(vectors, |lane| readers[lane] < window)
            | own & lanes_where(vectors, |lane| words.bytes[lane] & !known[lane] != 0);
        let mut undecided = lanes & !(own | replaced);
        while undecided != 0 {
            let reader = readers[undecided.trailing_zeros() as usize % LANES];
            let alike = lanes_where(vectors, |lane| readers[lane] == reader);
            replaced |= if self.watch.has_seen(self.wave, reader) { alike } else { 0 };
            undecided &= !alike;
        }
        if lanes & replaced != 0 {
            let bytes = Row::from_fn(|lane| words.bytes[lane] | known[lane]);
            record(words, &chunk.reads, lanes & replaced, touch, &bytes);
        }
    }

    /// Takes writes of whole words that no other segment has read lately. Returns the other lanes.
    #[inline(always)]
    fn record_writes(&self, chunk: &Chunk, words: &Words, touch: Touch, vectors: Vectors) -> u32 {
        let ([readers, _], window) = (look_up(words, &chunk.reads), self.watch.dispatch.window);
        let harmless = lanes_where(vectors, |lane| {
            (words.bytes[lane] == 0xf)
                & ((readers[lane] < window) | (readers[lane] == touch.segment))
        });
        chunk.note_write_in(touch.segment);
        record(words, &chunk.writes, words.lanes & harmless, touch, &words.bytes);
        words.lanes & !harmless
    }

    /// Like [`note_global`](Self::note_global), for LDS.
    pub(super) fn note_lds(&mut self, request: Request, half: usize, is_write: bool) -> u32 {
        with_wide_vectors(
            self,
            #[inline(always)]
            move |this, vectors| {
                let size = this.executor.launch.dispatch.lds_bytes.into();
                let Some(accesses) = this.accesses_within(request, 0, [0, size]) else {
                    return request.lanes;
                };
                let (beyond, first) = (request.lanes & !accesses.lanes, this.first_lds_touch(half));
                beyond | this.watch.lds.note(accesses, first, is_write, vectors)
            },
        )
    }

    #[inline(always)]
    fn first_lds_touch(&self, half: usize) -> LdsTouch {
        let epoch = self.watch.waves[self.wave as usize].epoch;
        LdsTouch { touch: self.first_touch(epoch, half), wave: self.wave as u8 }
    }

    /// The commonest access of all, a read of LDS by a wave without undefined bits, straight from its registers.
    /// Returns false for any other, or if a lane may be a finding. Recording the others again does no harm.
    #[inline(always)]
    pub(super) fn note_lds_read(&mut self, memory: &Memory) -> bool {
        let (vector, offsets, count) = match memory.addressing {
            Addressing::Lds { vector: Some(vector) } => (vector, [memory.offset as u32; 2], 1),
            Addressing::LdsPair { vector, offsets, unit } => {
                (vector, offsets.map(|offset| u32::from(offset) * u32::from(unit)), 2)
            }
            _ => return false,
        };
        let (Action::Load { bytes, .. }, launch) = (memory.action, self.executor.launch) else {
            return false;
        };
        // On gfx8, `m0` limits the addresses.
        launch.family() != Family::Gfx8
            && self.watch.waves[self.wave as usize].undefined.has_none()
            && with_wide_vectors(
                self,
                #[inline(always)]
                move |this, vectors| {
                    let wave = &*this.executor.wave;
                    for half in 0..wave.halves {
                        let (lanes, row) = (half_of(wave.exec(), half), wave.row(vector, half));
                        let first = this.first_lds_touch(half);
                        for &offset in &offsets[..if lanes == 0 { 0 } else { count }] {
                            let addresses = Row::from_fn(|lane| row[lane].wrapping_add(offset));
                            let reads = Accesses::new(addresses, lanes, bytes);
                            if reads.end() > launch.dispatch.lds_bytes.into()
                                || this.watch.lds.note(reads, first, false, vectors) != 0
                            {
                                return false;
                            }
                        }
                    }
                    true
                },
            )
    }
}
