//! An image's shape, and where its rows and slices lie (L8). Pure.

use super::format::Format;
use super::geometry::Geometry;
use crate::machine::Generation;

/// Of an image's first byte. A row pitch that is a multiple of it is aligned on every chip.
pub const ALIGNMENT: u64 = 256;

/// What a client asks for.
#[derive(Clone, Copy, Debug)]
pub struct Description {
    pub geometry: Geometry,
    pub format: Format,
    /// Width, height, depth and layers. One that the geometry lacks is 0 or 1.
    pub sizes: [u64; 4],
}

/// A box of elements. The layers of a 1D array count along y, and those of a 2D array along z.
#[derive(Clone, Copy, Debug)]
pub struct ImageRegion {
    pub offset: [u32; 3],
    pub range: [u32; 3],
}

/// An image that a GPU can have.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub description: Description,
    pub(super) generation: Generation,
    /// The distances between rows and between slices, in bytes.
    pub(super) row: u64,
    pub(super) slice: u64,
}

impl Description {
    /// The elements of a row, the rows of a slice, and the slices.
    pub(super) fn counts(&self) -> [u64; 3] {
        let [width, height, depth, layers] = self.sizes;
        [width, height.max(1), depth.max(layers).max(1)]
    }

    fn check_sizes(&self) -> Result<(), Unsupported> {
        let names = ["width", "height", "depth", "number of layers"];
        let mut limits = self.geometry.limits().map(u64::from);
        // A buffer's descriptor counts its bytes in 32 bits.
        limits[0] = limits[0].min(u64::from(u32::MAX) / self.format.bytes());
        for (position, (size, most)) in self.sizes.into_iter().zip(limits).enumerate() {
            // ROCr takes an array of no layers for one of one.
            let least = u64::from(most > 1 && position < 3);
            if !(least..=most).contains(&size) {
                let name = names[position];
                return Err(Unsupported::Size(format!(
                    "the {name} is {size}, not {least} to {most}"
                )));
            }
        }
        Ok(())
    }
}

impl Layout {
    /// The layout that the runtime chooses. Where rows get padded anyway, they use that room.
    pub fn opaque(generation: Generation, description: Description) -> Result<Self, Unsupported> {
        let least = Self::implied(generation, description)?;
        let padded = least.slice / description.counts()[1];
        Ok(if description.geometry.has_slices() { least } else { Self { row: padded, ..least } })
    }

    /// The layout with the shortest rows.
    pub(super) fn implied(
        generation: Generation,
        description: Description,
    ) -> Result<Self, Unsupported> {
        description.check_sizes()?;
        let (rules, element) = (generation.pitch_rules(), description.format.bytes());
        let [width, height, _] = description.counts();
        let unit = rules.row.max(rules.row_elements * element);
        let mut row = (width * element).next_multiple_of(unit);
        let slice = |row: u64| row.next_multiple_of(rules.row_in_slice) * height;
        while !slice(row).is_multiple_of(ALIGNMENT.max(rules.slice_elements * element)) {
            row += unit;
        }
        Ok(Self { description, generation, row, slice: slice(row) })
    }

    /// The layout with a client's pitches, in bytes. 0 stands for the least that holds the data.
    pub fn linear(
        generation: Generation,
        description: Description,
        row: u64,
        slice: u64,
    ) -> Result<Self, Unsupported> {
        let implied = Self::implied(generation, description)?;
        let (rules, element) = (generation.pitch_rules(), description.format.bytes());
        let (geometry, [width, height, slices]) = (description.geometry, description.counts());
        let row = if row == 0 { width * element } else { row };
        let refuse = |what: &str, pitch: u64, rule: String| {
            Err(Unsupported::Pitch(format!(
                "the {what} pitch is {pitch} bytes, and must be {rule}"
            )))
        };

        let longest =
            if geometry.has_slices() { rules.longest_layered } else { rules.longest_flat };
        let (unit, most) = match (geometry, longest) {
            (Geometry::Buffer, _) => (element, 1 << 32),
            (_, Some(longest)) => (rules.row.max(rules.row_elements * element), longest * element),
            (_, None) => (rules.row, u32::MAX.into()),
        };
        let least = width * element;
        if !(least..=most).contains(&row) || !row.is_multiple_of(unit) {
            return refuse("row", row, format!("a multiple of {unit}, from {least} to {most}"));
        }
        if longest.is_none() && height > 1 && row != implied.row {
            let rule = format!("{}: this GPU works it out from the width", implied.row);
            return refuse("row", row, rule);
        }

        let (packed, is_stated) = (row * height, longest.is_some());
        let slice = if slice == 0 { packed } else { slice };
        let expected = if is_stated || slices == 1 { packed } else { implied.slice };
        if slice != expected {
            return refuse(
                "slice",
                slice,
                format!("{expected}: the GPU works it out from the rows"),
            );
        }
        let unit = ALIGNMENT.max(rules.slice_elements * element);
        if slices > 1 && !slice.is_multiple_of(unit) {
            return refuse("slice", slice, format!("a multiple of {unit}"));
        }
        Ok(Self { row, slice, ..implied })
    }

    /// What a client must allocate.
    pub fn bytes(&self) -> u64 {
        (self.slice * self.description.counts()[2]).next_multiple_of(ALIGNMENT)
    }

    /// The distance from the first element to the end of the last.
    pub(super) fn span(&self) -> u64 {
        let [width, height, slices] = self.description.counts();
        (slices - 1) * self.slice
            + (height - 1) * self.row
            + width * self.description.format.bytes()
    }

    /// The image's size along a [`ImageRegion`]'s axes, and the bytes of a step along each.
    pub(super) fn axes(&self) -> ([u64; 3], [u64; 3]) {
        let ([width, height, slices], element) =
            (self.description.counts(), self.description.format.bytes());
        match self.description.geometry {
            Geometry::LineArray => ([width, slices, 1], [element, self.slice, 0]),
            _ => ([width, height, slices], [element, self.row, self.slice]),
        }
    }
}

/// Why a GPU cannot have an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unsupported {
    Format(String),
    Size(String),
    Pitch(String),
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::Generation::{Gfx8, Gfx9, Gfx10_1, Gfx10_3, Gfx11, Gfx12};
    use super::*;

    fn rgba8(geometry: Geometry, sizes: [u64; 4]) -> Description {
        Description { geometry, format: Format::find(2, 8, geometry).unwrap(), sizes }
    }

    #[test]
    fn each_generation_pads_in_its_own_way() {
        let volume = rgba8(Geometry::Volume, [10, 2, 5, 0]);
        let pitches = |it| Layout::opaque(it, volume).map(|it| (it.row, it.slice)).unwrap();
        assert_eq!([Gfx8, Gfx9, Gfx12].map(pitches), [(128, 256), (256, 512), (128, 512)]);
    }

    #[test]
    fn a_longer_pitch_needs_a_descriptor_that_can_state_it() {
        let takes = |description| {
            [Gfx8, Gfx9, Gfx10_1, Gfx10_3, Gfx11, Gfx12]
                .map(|generation| Layout::linear(generation, description, 512, 0).is_ok())
        };
        let (plane, volume) = ([10, 2, 0, 0], [10, 2, 5, 0]);
        assert_eq!(takes(rgba8(Geometry::Plane, plane)), [true, true, false, true, true, true]);
        assert_eq!(
            takes(rgba8(Geometry::Volume, volume)),
            [true, true, false, false, false, false]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_numbers_give_a_refusal_or_room_for_every_element(
            generation in select(&[Gfx8, Gfx9, Gfx10_1, Gfx10_3, Gfx11, Gfx12]),
            geometry in select(&Geometry::ALL[..6]),
            format in select(Format::all().collect::<Vec<_>>()),
            sizes in [1..=16384_u64, 1..=16384, 1..=8192, 1..=8192],
            pitches in [select(&[0, 256, 1 << 18, u64::MAX - 255]), select(&[0, 0, u64::MAX])],
        ) {
            let limits = geometry.limits();
            let sizes = std::array::from_fn(|it| sizes[it].min(limits[it].into()));
            let description = Description { geometry, format, sizes };
            let opaque = Layout::opaque(generation, description).unwrap();
            let given = Layout::linear(generation, description, pitches[0], pitches[1]);
            for layout in given.into_iter().chain([opaque]) {
                let [width, height, _] = description.counts();
                prop_assert!(width * format.bytes() <= layout.row);
                prop_assert!(layout.row * height <= layout.slice && layout.span() <= layout.bytes());
            }
        }
    }
}
