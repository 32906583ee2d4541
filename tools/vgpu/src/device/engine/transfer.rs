//! SDMA's copies and fills, done a slice at a time so that other work goes on.

use std::ops::Range;

use super::bits::{field, pair};
use crate::device::memory::{AddressSpace, Route};
use crate::machine::chip::Chip;
use crate::report::{Fault, Stop, require};

/// The largest fill (B5).
const MAX_FILL: u32 = 0x3f_ffe0;

/// The widths of a rectangle packet's fields (B11).
struct Widths {
    pitch: u32,
    slice: u32,
    xy: u32,
    z: u32,
}

impl Widths {
    fn of(chip: &Chip) -> Self {
        match chip.has_wide_sdma_windows() {
            false => Self { pitch: 19, slice: 28, xy: 14, z: 11 },
            true => Self { pitch: 16, slice: 32, xy: 16, z: 14 },
        }
    }

    /// An offset or a size, from its two words.
    fn triple(&self, xy: u32, z: u32) -> [u32; 3] {
        [field(xy, 0, self.xy), field(xy, 16, self.xy), field(z, 0, self.z)]
    }
}

/// One side of a copy: where its rows are.
#[derive(Clone, Copy, Default)]
struct Layout {
    start: u64,
    pitch: u64,
    slice: u64,
}

#[derive(Clone, Copy)]
enum Source {
    Memory(Layout),
    Pattern([u8; 4]),
}

pub(super) struct Transfer {
    source: Source,
    target: Layout,
    /// Bytes in a row, rows in a slice, and slices.
    extent: [u64; 3],
    done: u64,
}

impl Layout {
    fn linear(low: u32, high: u32) -> Self {
        Self { start: pair(low, high), ..Self::default() }
    }

    /// From five words of a rectangle packet, whose sizes count elements of `1 << element` bytes.
    fn pitched(words: &[u32], element: u32, widths: &Widths) -> Result<Self, Stop> {
        let bytes = |elements: u32| u64::from(elements) << element;
        let base = pair(words[0], words[1]);
        let [pitch, slice] =
            [words[3] >> (32 - widths.pitch), words[4] & u32::MAX >> (32 - widths.slice)]
                .map(|less_one| bytes(less_one) + bytes(1));
        require!("B11", base.is_multiple_of(4), "the rectangle at {base:#x} is not 4-byte aligned");
        let [x, y, z] = widths.triple(words[2], words[3]);
        let start = base.wrapping_add(bytes(x) + u64::from(y) * pitch + u64::from(z) * slice);
        Ok(Self { start, pitch, slice })
    }

    fn address(&self, [x, y, z]: [u64; 3]) -> u64 {
        self.start.wrapping_add(x + y * self.pitch + z * self.slice)
    }
}

impl Transfer {
    fn new(source: Source, target: Layout, extent: [u64; 3]) -> Self {
        Self { source, target, extent, done: 0 }
    }

    pub fn linear(chip: &Chip, words: &[u32]) -> Result<Self, Stop> {
        let (bytes, most) = (u64::from(words[1]) + 1, 1u64 << chip.sdma.count_bits);
        require!(
            "B4",
            bytes <= most,
            "a copy of {bytes} bytes would be cut short: this GPU's limit is {most}"
        );
        let source = Source::Memory(Layout::linear(words[3], words[4]));
        Ok(Self::new(source, Layout::linear(words[5], words[6]), [bytes, 1, 1]))
    }

    pub fn rectangle(chip: &Chip, words: &[u32]) -> Result<Self, Stop> {
        let (element, widths) = (words[0] >> 29, Widths::of(chip));
        require!("B11", element <= 4, "a rectangle has elements of {} bytes", 1 << element);
        let source = Layout::pitched(&words[1..6], element, &widths)?;
        let target = Layout::pitched(&words[6..11], element, &widths)?;
        let sizes = widths.triple(words[11], words[12]);
        let [width, rows, slices] = sizes.map(|size| u64::from(size) + 1);
        for Layout { pitch, slice, .. } in [source, target] {
            let is_aligned = (pitch.is_multiple_of(4)) && (slices == 1 || slice.is_multiple_of(4));
            require!(
                "B11",
                is_aligned,
                "a rectangle's pitches, {pitch} and {slice}, are not multiples of 4"
            );
        }
        Ok(Self::new(Source::Memory(source), target, [width << element, rows, slices]))
    }

    pub fn fill(words: &[u32]) -> Result<Self, Stop> {
        let (target, count) = (Layout::linear(words[1], words[2]), words[4]);
        require!("B5", words[0] >> 30 == 2, "a fill has fillsize {}, not 2", words[0] >> 30);
        require!(
            "B5",
            count < MAX_FILL && (target.start | u64::from(count)).is_multiple_of(4),
            "a fill at {:#x} with count {count:#x} is misaligned or over {MAX_FILL:#x} bytes",
            target.start
        );
        Ok(Self::new(Source::Pattern(words[3].to_le_bytes()), target, [u64::from(count) + 4, 1, 1]))
    }

    /// The first address that is read, if any is.
    pub fn source(&self) -> Option<u64> {
        match self.source {
            Source::Memory(layout) => Some(layout.start),
            Source::Pattern(_) => None,
        }
    }

    /// The place of the next byte: in its row, its slice and the whole.
    fn next_place(&self) -> [u64; 3] {
        let [width, rows, _] = self.extent;
        [self.done % width, self.done / width % rows, self.done / width / rows]
    }

    /// Whether `address` lies in what is left to write of the present row.
    pub fn writes(&self, address: u64) -> bool {
        let place = self.next_place();
        address.wrapping_sub(self.target.address(place)) < self.extent[0] - place[0]
    }

    pub fn bytes(&self) -> u64 {
        self.extent.iter().product()
    }

    /// Moves up to `budget` bytes, a multiple of 4, and says whether the transfer is complete. `touched` hears of
    /// each range, and whether it was written.
    pub fn advance(
        &mut self,
        space: &AddressSpace,
        route: Route,
        budget: u64,
        mut touched: impl FnMut(Range<u64>, bool),
    ) -> Result<bool, Fault> {
        let end = self.bytes().min(self.done + budget);
        while self.done < end {
            let place = self.next_place();
            let bytes = (self.extent[0] - place[0]).min(end - self.done);
            let to = self.target.address(place);
            match self.source {
                Source::Memory(from) => {
                    let from = from.address(place);
                    space.copy(from, to, bytes, route)?;
                    touched(from..from + bytes, false);
                }
                Source::Pattern(pattern) => space.fill(to, bytes, pattern)?,
            }
            touched(to..to + bytes, true);
            self.done += bytes;
        }
        Ok(end == self.bytes())
    }
}
