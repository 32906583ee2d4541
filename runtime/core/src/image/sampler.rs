//! The words through which a kernel knows a sampler (L7). Pure.

use crate::machine::Generation;

/// What a coordinate outside the image reads, with the GPU's code.
#[derive(Clone, Copy, Debug)]
pub enum Addressing {
    Repeat = 0,
    Mirror = 1,
    Edge = 2,
    /// Transparent black.
    Border = 6,
}

/// What a level of detail reads from an image with mipmaps, with the GPU's code.
#[derive(Clone, Copy, Debug)]
pub enum LevelFilter {
    First = 0,
    Nearest = 1,
    /// A blend of the two levels around it.
    Linear = 2,
}

#[derive(Clone, Copy, Debug)]
pub struct Sampler {
    /// Whether coordinates run from 0 to 1, instead of counting elements.
    pub normalized: bool,
    /// Whether it interpolates, instead of taking the nearest element.
    pub linear: bool,
    pub addressing: [Addressing; 3],
    pub levels: LevelFilter,
    /// The most samples along a slanted view. It is rounded down to a power of two, up to 16.
    pub anisotropy: u32,
}

impl Sampler {
    pub fn descriptor(&self, generation: Generation) -> [u32; 8] {
        let [x, y, z] = self.addressing.map(|mode| mode as u32);
        // The GPU takes more than one sample only with normalized coordinates.
        let ratio = if self.normalized { self.anisotropy.clamp(1, 16).ilog2() } else { 0 };
        let modes = x | y << 3 | z << 6 | ratio << 9 | u32::from(!self.normalized) << 15;
        let greatest_detail = 0xfff << if generation >= Generation::Gfx12 { 13 } else { 12 };
        let filter = u32::from(self.linear) | u32::from(ratio != 0) << 1;
        let (magnifying, minifying) = (filter << 20, filter << 22);
        [modes, greatest_detail, magnifying | minifying | (self.levels as u32) << 26, 0, 0, 0, 0, 0]
    }
}
