//! Thirty-two lanes of one vector register. A wave of 64 lanes runs as two halves.

use std::ops::{Deref, DerefMut};

pub(crate) const LANES: usize = 32;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(crate) struct Row(pub [u32; LANES]);

/// The rows of one operand, least significant first. The widest has 128 bits.
pub(crate) type Rows = [Row; 4];

/// Eight lanes of each mask. The compiler would turn computed masks into masked stores, which are slow on AMD's CPUs.
static BYTE_MASKS: [[u32; 8]; 256] = {
    let (mut masks, mut index) = ([[0; 8]; 256], 0);
    while index < 256 * 8 {
        masks[index / 8][index % 8] = ((index as u32 / 8) >> (index % 8) & 1).wrapping_neg();
        index += 1;
    }
    masks
};

impl Row {
    #[inline(always)]
    pub(crate) fn from_fn(value: impl Fn(usize) -> u32) -> Self {
        let mut row = Self::default();
        for lane in 0..LANES {
            row[lane] = value(lane);
        }
        row
    }

    #[inline(always)]
    pub(crate) fn splat(value: u32) -> Self {
        Self([value; LANES])
    }

    /// All ones in the lanes of `mask`, zero in the others.
    #[inline(always)]
    pub(crate) fn from_mask(mask: u32) -> Self {
        Self(zerocopy::transmute!(mask.to_le_bytes().map(|byte| BYTE_MASKS[usize::from(byte)])))
    }

    #[inline(always)]
    pub(crate) fn greatest(&self) -> u32 {
        let mut most = 0;
        for &value in &self.0 {
            most = most.max(value);
        }
        most
    }

    /// The bits that are set in any lane.
    #[inline(always)]
    pub(crate) fn any_bits(&self) -> u32 {
        let mut bits = 0;
        for &value in &self.0 {
            bits |= value;
        }
        bits
    }

    #[inline(always)]
    pub(crate) fn update(&mut self, change: impl Fn(u32) -> u32) {
        for value in &mut self.0 {
            *value = change(*value);
        }
    }

    /// Takes the `bits` of `from` in the lanes of `mask`.
    #[inline(always)]
    pub(crate) fn merge(&mut self, from: &Self, mask: u32, bits: u32) {
        if mask & bits == u32::MAX {
            *self = *from;
            return;
        }
        let (old, take) = (*self, Self::from_mask(mask));
        *self = Self::from_fn(|lane| old[lane] ^ (old[lane] ^ from[lane]) & take[lane] & bits);
    }

    /// Each lane's low half, and then its high one.
    #[inline(always)]
    pub(crate) fn halves(&self) -> [u16; 2 * LANES] {
        zerocopy::transmute!(self.0)
    }

    #[inline(always)]
    pub(crate) fn set_halves(&mut self, halves: [u16; 2 * LANES]) {
        self.0 = zerocopy::transmute!(halves);
    }

    /// The low half of each lane.
    #[inline(always)]
    pub(crate) fn low_halves(&self) -> [u16; LANES] {
        let mut halves = [0; LANES];
        for lane in 0..LANES {
            halves[lane] = self[lane] as u16;
        }
        halves
    }
}

impl Deref for Row {
    type Target = [u32; LANES];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Row {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
