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

#[derive(Clone, Copy, Debug)]
pub struct Sampler {
    /// Whether coordinates run from 0 to 1, instead of counting elements.
    pub normalized: bool,
    /// Whether it interpolates, instead of taking the nearest element.
    pub linear: bool,
    pub addressing: [Addressing; 3],
}

impl Sampler {
    pub fn descriptor(&self, generation: Generation) -> [u32; 8] {
        let [x, y, z] = self.addressing.map(|mode| mode as u32);
        let modes = x | y << 3 | z << 6 | u32::from(!self.normalized) << 15;
        let greatest_detail = 0xfff << if generation >= Generation::Gfx12 { 13 } else { 12 };
        let (magnifying, minifying) = (u32::from(self.linear) << 20, u32::from(self.linear) << 22);
        [modes, greatest_detail, magnifying | minifying, 0, 0, 0, 0, 0]
    }
}
