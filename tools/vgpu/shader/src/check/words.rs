//! The words that the lanes of half a wave access, as rows, so that the checker can treat them all at once.

use crate::bits::{ones, set_bits};
use crate::row::{LANES, Row};
use crate::vectors::Vectors;

/// So few lanes are quicker one by one than as a row.
const FEW_LANES: u32 = 8;

/// Accesses of one size, each at an offset into the same memory.
pub(crate) struct Accesses {
    pub lanes: u32,
    /// The other lanes have the first one's, so that every offset can be looked up.
    pub offsets: Row,
    bytes: u32,
    /// At least the most bytes by which any starts into its first word.
    skew: u32,
}

/// One word of each access.
pub(crate) struct Words {
    /// Those whose access reaches so far. The others have the number of a word that is accessed too.
    pub lanes: u32,
    pub numbers: Row,
    /// A bit for each byte that is touched.
    pub bytes: Row,
    /// The first lane's number, if each further lane has the next.
    start: Option<usize>,
}

#[inline(always)]
pub(crate) fn lanes_where(vectors: Vectors, holds: impl Fn(usize) -> bool) -> u32 {
    vectors.mask(&Row::from_fn(|lane| u32::from(holds(lane)).wrapping_neg()))
}

impl Accesses {
    /// `lanes` must not be empty.
    #[inline(always)]
    pub(crate) fn new(mut offsets: Row, lanes: u32, bytes: u8) -> Self {
        if lanes != u32::MAX {
            let first = offsets[lanes.trailing_zeros() as usize % LANES];
            offsets.merge(&Row::splat(first), !lanes, u32::MAX);
        }
        let skew = offsets.any_bits() % 4;
        Self { lanes, offsets, bytes: bytes.into(), skew }
    }

    /// Leaves out each lane whose offset is that of the lane before it. As a read, it adds nothing.
    #[inline(always)]
    pub(crate) fn without_repeats(mut self, vectors: Vectors) -> Self {
        let mut before = self.offsets;
        before[1..].copy_from_slice(&self.offsets[..LANES - 1]);
        let repeats = lanes_where(vectors, |lane| self.offsets[lane] == before[lane]);
        self.lanes &= !(repeats & self.lanes << 1);
        self
    }

    /// Where the last of them ends.
    #[inline(always)]
    pub(crate) fn end(&self) -> u64 {
        u64::from(self.offsets.greatest()) + u64::from(self.bytes)
    }

    /// Whether each has as few words as its size allows.
    #[inline(always)]
    pub(crate) fn are_compact(&self) -> bool {
        self.length() == self.bytes.div_ceil(4)
    }

    /// The most words that one of them has.
    #[inline(always)]
    pub(crate) fn length(&self) -> u32 {
        (self.skew + self.bytes).div_ceil(4)
    }

    #[inline(always)]
    pub(crate) fn words(&self, index: u32, vectors: Vectors) -> Words {
        let (offsets, all) = (&self.offsets, ones(self.bytes) as u32);
        let (lanes, numbers, bytes) = if self.skew == 0 {
            let numbers = Row::from_fn(|lane| offsets[lane] / 4 + index);
            (self.lanes, numbers, Row::splat((all >> (4 * index)) % 16))
        } else {
            let last = |lane: usize| (offsets[lane] + self.bytes - 1) / 4;
            let numbers = Row::from_fn(|lane| (offsets[lane] / 4 + index).min(last(lane)));
            let bytes = Row::from_fn(|lane| (all << (offsets[lane] % 4) >> (4 * index)) % 16);
            (self.lanes & lanes_where(vectors, |lane| bytes[lane] != 0), numbers, bytes)
        };
        let gaps = Row::from_fn(|lane| numbers[lane] ^ (numbers[0] + lane as u32)).any_bits();
        Words { lanes, numbers, bytes, start: (gaps == 0).then_some(numbers[0] as usize) }
    }
}

impl Words {
    /// Calls `visit` with each of the lanes, and perhaps with the others.
    #[inline(always)]
    pub(crate) fn each_lane(&self, mut visit: impl FnMut(usize, usize)) {
        if self.lanes.count_ones() <= FEW_LANES {
            for lane in set_bits(self.lanes).map(|lane| lane % LANES) {
                visit(lane, self.numbers[lane] as usize);
            }
        } else {
            for lane in 0..LANES {
                visit(lane, self.numbers[lane] as usize);
            }
        }
    }

    /// The same, with each word's element of `table` in place of its number.
    #[inline(always)]
    pub(crate) fn each<T>(&self, table: &[T], mut visit: impl FnMut(usize, &T)) {
        if let Some(start) = self.start {
            for (lane, element) in table[start..][..LANES].iter().enumerate() {
                visit(lane, element);
            }
            return;
        }
        assert!((self.numbers.greatest() as usize) < table.len());
        self.each_lane(
            #[inline(always)]
            // SAFETY: the greatest number lies within the table.
            |lane, number| visit(lane, unsafe { table.get_unchecked(number) }),
        );
    }

    #[inline(always)]
    pub(crate) fn get(&self, table: &[u32]) -> Row {
        let mut row = Row::default();
        self.each(table, |lane, &value| row[lane] = value);
        row
    }

    /// Changes the elements of these lanes' words, one lane after another.
    #[inline(always)]
    pub(crate) fn update(&self, table: &mut [u32], lanes: u32, change: impl Fn(usize, u32) -> u32) {
        if let Some(start) = self.start {
            let part = table[start..].first_chunk_mut().expect("each lane's word is in the table");
            let mut row = Row(*part);
            row.merge(&Row::from_fn(|lane| change(lane, part[lane])), lanes, u32::MAX);
            *part = row.0;
            return;
        }
        for lane in set_bits(lanes).map(|lane| lane % LANES) {
            let element = &mut table[self.numbers[lane] as usize];
            *element = change(lane, *element);
        }
    }
}
