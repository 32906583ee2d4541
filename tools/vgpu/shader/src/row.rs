//! Thirty-two lanes of one vector register. A wave of 64 lanes runs as two halves.

use std::ops::{Deref, DerefMut};

pub(crate) const LANES: usize = 32;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(crate) struct Row(pub [u32; LANES]);

/// The rows of one operand, least significant first. The widest has 128 bits.
pub(crate) type Rows = [Row; 4];

/// Each lane's bit in a mask. Testing against a table vectorises where a variable shift does not.
const LANE_BITS: [u32; LANES] = {
    let mut bits = [0; LANES];
    let mut lane = 0;
    while lane < LANES {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

impl Row {
    #[inline(always)]
    pub(crate) fn splat(value: u32) -> Self {
        Self([value; LANES])
    }

    /// All ones in the lanes of `mask`, zero in the others.
    #[inline(always)]
    pub(crate) fn from_mask(mask: u32) -> Self {
        let mut row = Self(LANE_BITS);
        row.update(|bit| if mask & bit != 0 { u32::MAX } else { 0 });
        row
    }

    /// The reverse of [`from_mask`](Self::from_mask).
    #[inline(always)]
    pub(crate) fn to_mask(self) -> u32 {
        (0..LANES).fold(0, |mask, lane| mask | self[lane] & LANE_BITS[lane])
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
        self.blend(from, mask, bits);
    }

    /// Takes the low half of `from` as its half number `word`, in the lanes of `mask`.
    #[inline(always)]
    pub(crate) fn merge_half(&mut self, from: Self, mask: u32, word: u8) {
        let low = 16 * u32::from(word & 1);
        for lane in 0..LANES {
            let take = if mask & LANE_BITS[lane] != 0 { 0xffff << low } else { 0 };
            self[lane] = self[lane] & !take | from[lane] << low & take;
        }
    }

    /// A function of its own, where the compiler knows that the rows are apart.
    #[inline(never)]
    fn blend(&mut self, from: &Self, mask: u32, bits: u32) {
        for lane in 0..LANES {
            let take = if mask & LANE_BITS[lane] != 0 { bits } else { 0 };
            self[lane] = self[lane] & !take | from[lane] & take;
        }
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

/// Runs `work` on `target`, compiled for AVX2 and FMA if the host has them.
///
/// `work` is compiled twice, so this is for hot loops only. It must be an `#[inline(always)]` closure. What it
/// writes is an argument and not a capture, because only then is it known to overlap nothing that is read.
#[inline(always)]
pub(crate) fn with_wide_vectors<T, R>(target: &mut T, work: impl FnOnce(&mut T) -> R) -> R {
    #[inline(never)]
    fn baseline<T, R>(target: &mut T, work: impl FnOnce(&mut T) -> R) -> R {
        work(target)
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma")]
        fn wide<T, R>(target: &mut T, work: impl FnOnce(&mut T) -> R) -> R {
            work(target)
        }
        // SAFETY: the host has both features.
        return unsafe { wide(target, work) };
    }
    baseline(target, work)
}
