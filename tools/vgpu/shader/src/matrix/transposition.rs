//! Loads after which the lanes exchange elements, so that each has a column where memory has rows.

use std::sync::LazyLock;

use super::placement::{Placement, WAVE};
use crate::bits::field;
use crate::row::{LANES, Rows};

pub(crate) struct Transposition {
    name: &'static str,
    /// What a lane loads.
    pub bytes: u8,
    element_bits: usize,
    /// How many halves of a wave load. gfx12 uses the addresses of 32 lanes even in a wave of 64.
    pub loading_halves: usize,
    /// Where each lane's each slot was loaded. The index is the lane, plus the slot times the wave's lanes.
    origins: [Placement; 2],
}

/// A load's name, bytes, element bits and loading halves, and the patterns of its origins in waves of 32 and 64
/// lanes. They follow AMD's emulator, rocjitsu, and for 4 bits the code that Triton generates.
const LOADS: [(&str, u8, usize, usize, [&str; 2]); 5] = [
    ("ds_read_b64_tr_b16", 8, 16, 2, ["", "ss014523"]),
    ("ds_read_b64_tr_b8", 8, 8, 2, ["", "sss045123"]),
    ("ds_read_b64_tr_b4", 8, 4, 2, ["", "ssss450123"]),
    ("load_tr_b128", 16, 16, 1, ["sss34012", "sss34201"]),
    ("load_tr_b64", 8, 8, 1, ["sss34012", "sss34201"]),
];

impl Transposition {
    pub(crate) fn find(name: &str) -> Option<&'static Self> {
        static ALL: LazyLock<[Transposition; LOADS.len()]> = LazyLock::new(|| {
            LOADS.map(|(name, bytes, element_bits, loading_halves, patterns)| Transposition {
                name,
                bytes,
                element_bits,
                loading_halves,
                origins: patterns.map(Placement::new),
            })
        });
        ALL.iter().find(|load| load.name == name)
    }

    /// The registers of its result, in a wave of this many halves.
    pub(crate) fn dwords(&self, halves: usize) -> u8 {
        self.bytes / 4 * self.loading_halves.min(halves) as u8 / halves as u8
    }

    /// Each half's result, from what each half has loaded.
    pub(crate) fn apply(&self, loaded: &[Rows; 2], halves: usize) -> [Rows; 2] {
        let (bits, mut result) = (self.element_bits, [Rows::default(); 2]);
        for (slot, origins) in self.origins[halves - 1].places.chunks(halves * LANES).enumerate() {
            for (lane, &origin) in origins.iter().enumerate() {
                let (from, low) = (usize::from(origin) % WAVE, usize::from(origin) / WAVE * bits);
                let word = loaded[from / LANES][low / 32][from % LANES];
                result[lane / LANES][slot * bits / 32][lane % LANES] |=
                    field(word, low as u32 % 32, bits as u32) << (slot * bits % 32);
            }
        }
        result
    }
}
