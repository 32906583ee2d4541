//! The last accesses to each word of LDS.

use super::ordering::Touch;
use super::undefined::{Mark, Past};
use super::words::{Accesses, Words, lanes_where};
use crate::bits::{join, set_bits};
use crate::row::{LANES, Row};
use crate::vectors::Vectors;

/// The most waves in a group.
const WAVES: u32 = 32;

/// An [`LdsWord`] for each word. Each part has a table, so that neighbouring lanes find theirs side by side.
pub(crate) struct Lds {
    writes: Touches,
    reads: Touches,
    /// Packed [`Mark`]s, with the bytes lowest.
    undefined: Vec<u32>,
    /// For each word, 1 if a further read in `settled_epoch` would find nothing and change nothing. Three spares follow.
    settled: Vec<u8>,
    settled_epoch: u32,
}

struct Touches {
    /// See [`LdsTouch::stamp`]. Zero where there has been none.
    stamps: Vec<u32>,
    /// The lower halves of packed [`Touch`]es.
    details: Vec<u32>,
}

#[derive(Clone, Copy)]
pub(crate) struct LdsWord {
    pub write: LdsTouch,
    /// The first since a barrier.
    pub read: LdsTouch,
    pub undefined: Mark,
}

/// Its `segment` is the number of barriers that the wave had passed.
#[derive(Clone, Copy)]
pub(crate) struct LdsTouch {
    pub touch: Touch,
    pub wave: u8,
}

impl Touches {
    #[inline(always)]
    fn get(&self, word: usize) -> LdsTouch {
        let stamp = self.stamps[word];
        let touch = Touch::unpack(join(self.details[word], (stamp / WAVES).wrapping_sub(1)));
        LdsTouch { touch, wave: (stamp % WAVES) as u8 }
    }

    #[inline(always)]
    fn set(&mut self, word: usize, touch: LdsTouch) {
        (self.stamps[word], self.details[word]) = (touch.stamp(), touch.touch.pack() as u32);
    }

    /// The lanes whose words have been touched since the last barrier: by the wave with this stamp, and by another.
    #[inline(always)]
    fn since_barrier(&self, words: &Words, stamp: u32, vectors: Vectors) -> (u32, u32) {
        let stamps = words.get(&self.stamps);
        let own = lanes_where(vectors, |lane| stamps[lane] == stamp);
        (own, lanes_where(vectors, |lane| stamps[lane] / WAVES == stamp / WAVES) & !own)
    }
}

impl Lds {
    pub(super) fn new(words: usize) -> Self {
        let touches = || Touches { stamps: vec![0; words], details: vec![0; words] };
        Self {
            writes: touches(),
            reads: touches(),
            undefined: vec![pack(Mark::UNWRITTEN); words],
            settled: vec![0; words + 3],
            settled_epoch: 0,
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self, word: usize) -> LdsWord {
        let undefined = unpack(self.undefined[word]);
        LdsWord { write: self.writes.get(word), read: self.reads.get(word), undefined }
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, word: usize, LdsWord { write, read, undefined }: LdsWord) {
        self.writes.set(word, write);
        self.reads.set(word, read);
        (self.undefined[word], self.settled[word]) = (pack(undefined), 0);
    }

    /// Records plain reads, or plain writes of defined bytes, which lie within the LDS. `first` is the first lane's,
    /// without bytes. Returns the lanes that may be a finding.
    #[inline(always)]
    pub(crate) fn note(
        &mut self,
        accesses: Accesses,
        first: LdsTouch,
        is_write: bool,
        vectors: Vectors,
    ) -> u32 {
        if !is_write && self.is_settled(&accesses, first.touch.segment) {
            return 0;
        }
        let (lanes, mut refused) = (accesses.lanes, 0);
        let accesses = if is_write { accesses } else { accesses.without_repeats(vectors) };
        for index in 0..accesses.length() {
            let mut words = accesses.words(index, vectors);
            words.lanes &= !refused;
            refused |= match is_write {
                true => self.note_writes(&words, first, vectors),
                false => self.note_reads(&words, first, vectors),
            };
        }
        if refused == 0 { 0 } else { refused | lanes & !accesses.lanes }
    }

    /// Whether these reads need nothing done, as when a tile is read again and again.
    #[inline(always)]
    fn is_settled(&self, reads: &Accesses, epoch: u32) -> bool {
        let first_word = |lane: usize| reads.offsets[lane] as usize / 4;
        if epoch != self.settled_epoch || !reads.are_compact() || self.settled[first_word(0)] == 0 {
            return false;
        }
        assert!(reads.offsets.greatest() as usize / 4 + 4 <= self.settled.len());
        let wanted = 0x0101_0101 >> (32 - 8 * reads.length());
        let mut all = wanted;
        for lane in 0..LANES {
            let flags = self.settled.as_ptr().wrapping_add(first_word(lane));
            // SAFETY: four flags from the greatest offset lie within the table.
            all &= u32::from_le(unsafe { flags.cast::<u32>().read_unaligned() });
        }
        all == wanted
    }

    /// Takes reads of defined bytes that meet no other wave's write. Returns the other lanes.
    #[inline(always)]
    fn note_reads(&mut self, words: &Words, first: LdsTouch, vectors: Vectors) -> u32 {
        let (stamp, marks) = (first.stamp(), words.get(&self.undefined));
        let (own_writes, other_writes) = self.writes.since_barrier(words, stamp, vectors);
        let refused =
            other_writes | lanes_where(vectors, |lane| marks[lane] & words.bytes[lane] != 0);
        let (own_reads, other_reads) = self.reads.since_barrier(words, stamp, vectors);
        let unread = words.lanes & !(refused | own_reads | other_reads);
        if unread != 0 {
            let details = first.details(words);
            words.update(&mut self.reads.stamps, unread, |_, _| stamp);
            words.update(&mut self.reads.details, unread, |lane, _| details[lane]);
        }
        // Only a second read settles a word, since many are read just once.
        let is_defined = lanes_where(vectors, |lane| marks[lane] % 16 == 0);
        let settling = words.lanes & is_defined & !(refused | unread | own_writes);
        if settling != 0 && self.settled_epoch != first.touch.segment {
            self.settled_epoch = first.touch.segment;
            self.settled.fill(0);
        }
        set_bits(settling).for_each(|lane| self.settled[words.numbers[lane % LANES] as usize] = 1);
        words.lanes & refused
    }

    /// The same for writes, which must meet no read either.
    #[inline(always)]
    fn note_writes(&mut self, words: &Words, first: LdsTouch, vectors: Vectors) -> u32 {
        let (stamp, details) = (first.stamp(), first.details(words));
        let (own_writes, other_writes) = self.writes.since_barrier(words, stamp, vectors);
        let (own_reads, other_reads) = self.reads.since_barrier(words, stamp, vectors);
        let refused = other_writes | other_reads;
        let lanes = words.lanes & !refused;
        // The bytes that one wave writes between two barriers add up, also those of lanes that share a word.
        words.update(&mut self.writes.details, lanes & !own_writes, |_, _| 0);
        words.update(&mut self.writes.details, lanes, |lane, old| {
            details[lane] | Touch::pack_lane(0, Touch::bytes_in(old))
        });
        words.update(&mut self.writes.stamps, lanes, |_, _| stamp);
        words.update(&mut self.undefined, lanes, |lane, mark| mark & !words.bytes[lane]);
        if self.settled_epoch == first.touch.segment {
            for lane in set_bits(lanes & own_reads) {
                self.settled[words.numbers[lane % LANES] as usize] = 0;
            }
        }
        words.lanes & refused
    }
}

fn pack(Mark { bytes, past }: Mark) -> u32 {
    let origin = past.origin.map_or(0, |origin| u32::from(origin) + 1);
    u32::from(bytes) | u32::from(past.is_computed) << 4 | origin << 8
}

fn unpack(bits: u32) -> Mark {
    let origin = (bits >> 8).checked_sub(1).map(|origin| origin as u16);
    Mark { bytes: bits as u8 % 16, past: Past { origin, is_computed: bits >> 4 & 1 != 0 } }
}

impl LdsTouch {
    /// Its wave, and above that its epoch, counted from 1.
    #[inline(always)]
    fn stamp(self) -> u32 {
        self.touch.segment.wrapping_add(1).wrapping_mul(WAVES) | u32::from(self.wave)
    }

    /// Each lane's, if this is the first lane's without bytes.
    #[inline(always)]
    fn details(self, words: &Words) -> Row {
        let first = self.touch.pack() as u32;
        Row::from_fn(|lane| first | Touch::pack_lane(lane as u32, words.bytes[lane]))
    }

    /// Whether it has a byte of `later`, from another wave and with no barrier between.
    #[inline(always)]
    pub(crate) fn meets(self, later: Self) -> bool {
        self.touch.bytes & later.touch.bytes != 0
            && self.wave != later.wave
            && self.touch.segment == later.touch.segment
    }
}
