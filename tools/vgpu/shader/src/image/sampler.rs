//! A sampler's descriptor, and the texels and weights that it makes of a coordinate.

use super::surface::{Flaw, Surface};
use crate::bits::{bit, field};

/// The texture unit holds a coordinate in 256ths of a texel.
const STEPS: i64 = 256;

pub(crate) struct Sampler {
    words: [u32; 4],
    unnormalized: bool,
}

/// A texel along one axis, or `None` for the border, and its weight.
pub(crate) type Tap = (Option<i64>, f64);

impl Sampler {
    /// The level of detail chooses between two filters. They must be equal, unless the instruction
    /// `magnifies` for certain.
    pub(crate) fn read(words: [u32; 4], unnormalized: bool, magnifies: bool) -> Result<Self, Flaw> {
        let what = if !magnifies && bit(words[2], 20) != bit(words[2], 22) {
            "a filter for each of magnifying and minifying"
        } else if field(words[0], 29, 2) != 0 {
            "a minimum or maximum filter"
        } else if bit(words[0], 20) {
            "forced sRGB decoding"
        } else if words[3] >> 30 == 3 {
            "a border colour from a table"
        } else {
            return Ok(Self { words, unnormalized: unnormalized || bit(words[0], 15) });
        };
        Err((
            None,
            format!("uses a sampler with {what}, which the software GPU does not implement"),
        ))
    }

    /// Whether the level of detail chooses among an image's levels.
    pub(crate) fn uses_levels(&self) -> bool {
        field(self.words[2], 26, 2) != 0
    }

    pub(crate) fn is_anisotropic(&self) -> bool {
        bit(self.words[2], 23)
    }

    /// The two of `count` levels that are blended for a level of detail, with their weights.
    pub(crate) fn levels(&self, detail: f64, count: usize) -> [(usize, f64); 2] {
        let steps = (detail.clamp(0.0, (count - 1) as f64) * STEPS as f64) as i64;
        let (first, share) = match field(self.words[2], 26, 2) {
            0 => (0, 0),
            1 => ((steps + STEPS / 2) / STEPS, 0),
            _ => (steps / STEPS, steps % STEPS),
        };
        let (first, share) = (first as usize, share as f64 / STEPS as f64);
        [(first, 1.0 - share), ((first + 1).min(count - 1), share)]
    }

    pub(crate) fn is_linear(&self, axis: usize) -> bool {
        match (axis, field(self.words[2], 24, 2)) {
            (2, filter @ 1..) => filter == 2,
            _ => bit(self.words[2], 20),
        }
    }

    /// The border's components: transparent black, opaque black or opaque white.
    pub(crate) fn border(&self, surface: &Surface) -> [u32; 4] {
        [4, 5, 6, 7].map(|component| match self.words[3] >> 30 {
            1 if component == surface.selects[3] => surface.texel.one(),
            2 => surface.texel.one(),
            _ => 0,
        })
    }

    pub(crate) fn passes(&self, reference: f32, depth: f32) -> bool {
        let outcomes = [reference < depth, reference == depth, reference > depth];
        (0..3).any(|outcome| outcomes[outcome] && bit(self.words[0], 12 + outcome as u32))
    }

    /// The two texels on either side of a coordinate. Without `linear`, the first has all the weight.
    pub(crate) fn taps(
        &self,
        axis: usize,
        size: u32,
        at: f64,
        offset: i32,
        linear: bool,
    ) -> [Tap; 2] {
        let (mode, size) = (field(self.words[0], 3 * axis as u32, 3), i64::from(size));
        let mut at = at * if self.unnormalized { 1.0 } else { size as f64 } + f64::from(offset);
        if matches!(mode, 3 | 5 | 7) {
            at = at.abs();
        }
        // These modes let in no more than half a texel of border.
        if matches!(mode, 4 | 5) {
            at = at.clamp(0.0, size as f64 - if linear { 0.0 } else { 0.5 });
        }
        let steps = (at.clamp(-1e12, 1e12) - if linear { 0.5 } else { 0.0 }) * STEPS as f64;
        let truncates = !linear && bit(self.words[0], 27);
        let steps = if truncates { steps.floor() } else { steps.round_ties_even() } as i64;
        let share = if linear { steps.rem_euclid(STEPS) as f64 / STEPS as f64 } else { 0.0 };
        let texel = |place: i64| match mode {
            0 => Some(place.rem_euclid(size)),
            1 => Some(place.rem_euclid(2 * size)).map(|place| place.min(2 * size - 1 - place)),
            2 | 3 => Some(place.clamp(0, size - 1)),
            5 | 7 => Some(place.max(0)).filter(|&place| place < size),
            _ => Some(place).filter(|place| (0..size).contains(place)),
        };
        let first = steps.div_euclid(STEPS);
        [(texel(first), 1.0 - share), (texel(first + 1), share)]
    }
}
