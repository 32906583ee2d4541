//! A linear image with several levels, each half as large as the one before (L10). Pure.
//!
//! Every slice holds all of its levels. On gfx9 they lie one below another at the first one's pitch.
//! Later chips put the smallest first, each at a pitch of its own.

use std::ops::RangeInclusive;

use super::descriptor::ImageDescriptor;
use super::geometry::Geometry;
use super::layout::{ALIGNMENT, Description, Layout, Unsupported};
use crate::machine::Generation;

#[derive(Clone, Copy, Debug)]
pub struct Mipmaps {
    /// The first level, as if it were the only one.
    first: Layout,
    levels: u32,
}

impl Mipmaps {
    /// The most levels that an image of this size has, down to one of a single element.
    pub fn most_levels(description: &Description) -> u32 {
        let [width, height, depth, _] = description.sizes;
        match description.geometry {
            Geometry::Buffer => 1,
            _ => width.max(height).max(depth).max(1).ilog2() + 1,
        }
    }

    /// `levels` is from 2 to [`Self::most_levels`].
    pub fn new(
        generation: Generation,
        description: Description,
        levels: u32,
    ) -> Result<Self, Unsupported> {
        if generation == Generation::Gfx8 {
            return Err(Unsupported::Format("this runtime has no mipmaps on gfx8".into()));
        }
        Ok(Self { first: Layout::implied(generation, description)?, levels })
    }

    pub fn levels(&self) -> u32 {
        self.levels
    }

    /// The same memory with other elements of the same size.
    pub fn reinterpreted(mut self, description: &Description) -> Result<Self, Unsupported> {
        let (old, new) = (&mut self.first.description.format, description.format);
        if old.bytes() != new.bytes() {
            return Err(Unsupported::Format(format!(
                "the image has elements of {} bytes",
                old.bytes()
            )));
        }
        *old = new;
        Ok(self)
    }

    /// A level's pitch, and the room that it takes in a slice. Both halve the sizes upwards.
    fn room(&self, level: u32) -> (u64, u64) {
        let Layout { description, generation, .. } = self.first;
        let [width, height, _] = description.counts().map(|size| size.div_ceil(1 << level));
        let row = match generation {
            Generation::Gfx9 => self.first.row,
            _ => {
                (width * description.format.bytes()).next_multiple_of(generation.pitch_rules().row)
            }
        };
        (row, row.next_multiple_of(ALIGNMENT) * height)
    }

    fn room_of(&self, levels: impl Iterator<Item = u32>) -> u64 {
        levels.map(|level| self.room(level).1).sum()
    }

    /// What a client must allocate.
    pub fn bytes(&self) -> u64 {
        self.room_of(0..self.levels) * self.first.description.counts()[2]
    }

    /// Where a level starts, and how its rows and slices lie from there.
    pub fn level(&self, level: u32) -> (u64, Layout) {
        let mut description = self.first.description;
        // A size that the geometry lacks stays as it is, and so does the number of layers.
        description.sizes[..3]
            .iter_mut()
            .for_each(|size| *size = (*size >> level).max(1).min(*size));
        let before = match self.first.generation {
            Generation::Gfx9 => 0..level,
            _ => level + 1..self.levels,
        };
        let (row, slice) = (self.room(level).0, self.room_of(0..self.levels));
        (self.room_of(before), Layout { description, row, slice, ..self.first })
    }

    /// The descriptor through which kernels see some levels of the image at `address`.
    pub fn descriptor(&self, address: u64, shown: RangeInclusive<u32>) -> ImageDescriptor {
        let rows = self.room_of(0..self.levels) / self.first.row;
        let width = self.level(*shown.start()).1.description.sizes[0];
        self.first.descriptor_of_levels(address, self.levels, shown, rows, width)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::Format;

    /// The figures are those of AMD's address library for a linear image.
    #[test]
    fn each_generation_puts_the_levels_in_its_own_places() {
        let geometry = Geometry::PlaneArray;
        let format = Format::find(2, 8, geometry).unwrap();
        let description = Description { geometry, format, sizes: [129, 5, 0, 2] };
        let places = |generation| {
            let mipmaps = Mipmaps::new(generation, description, 3).unwrap();
            let levels = [0, 1, 2].map(|level| mipmaps.level(level));
            (levels.map(|(offset, layout)| (offset, layout.row)), mipmaps.bytes())
        };
        assert_eq!(places(Generation::Gfx9), ([(0, 768), (3840, 768), (6144, 768)], 15360));
        assert_eq!(places(Generation::Gfx11), ([(2048, 768), (512, 512), (0, 256)], 11776));
        assert_eq!(places(Generation::Gfx12), ([(2048, 640), (512, 384), (0, 256)], 11776));
        assert_eq!(Mipmaps::most_levels(&description), 8);
    }
}
