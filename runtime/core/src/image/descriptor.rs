//! The words through which a kernel knows an image (L7). Pure.

use std::ops::RangeInclusive;

use super::format::Format;
use super::geometry::Geometry;
use super::layout::{Description, Layout, Unsupported};
use crate::machine::Generation;
use crate::machine::Generation::{Gfx8, Gfx9, Gfx10_1, Gfx10_3, Gfx11, Gfx12};

/// Eight words for the GPU, then the channel type, the channel order, the width and the number of
/// mipmap levels for the device libraries.
pub type ImageDescriptor = [u32; 12];

/// Some bits of the GPU's eight words. A field that a generation lacks has none.
#[derive(Clone, Copy)]
struct Field {
    first: u32,
    bits: u32,
}

const fn field(word: u32, low: u32, bits: u32) -> Field {
    Field { first: word * 32 + low, bits }
}

const ABSENT: Field = field(0, 0, 0);

impl Field {
    fn places(self) -> impl Iterator<Item = (u32, usize, u32)> {
        (0..self.bits)
            .map(move |bit| (bit, ((self.first + bit) / 32) as usize, (self.first + bit) % 32))
    }

    /// Bits of `value` beyond the field are dropped.
    fn set(self, words: &mut [u32], value: u64) {
        self.places()
            .for_each(|(bit, word, low)| words[word] |= ((value >> bit) as u32 & 1) << low);
    }

    fn get(self, words: &[u32]) -> u64 {
        self.places().map(|(bit, word, low)| u64::from(words[word] >> low & 1) << bit).sum()
    }
}

const IMAGE_ADDRESS: Field = field(0, 0, 40);
const SELECTS: Field = field(3, 0, 12);
const TILING: Field = field(3, 20, 5);
const TYPE: Field = field(3, 28, 4);
const COMPRESSED: Field = field(6, 21, 1);

/// Where a generation has the other fields of an image. Sizes are stored less one.
struct Fields {
    format: Field,
    width: Field,
    height: Field,
    /// For an array, its last layer.
    depth: Field,
    /// Where it shares its bits with the depth, only images without slices have it.
    pitch: Field,
    first_layer: Field,
    last_layer: Field,
    /// The levels that kernels see, and the last of those that lie in memory.
    first_level: Field,
    last_level: Field,
    last_stored_level: Field,
    border_order: Field,
    /// Whether mipmap levels are padded to powers of two.
    padded: Field,
    /// A bit that is always set: the memory type on gfx8, and `RESOURCE_LEVEL` on gfx10.
    always: Field,
    /// The value of [`TILING`] for a linear image.
    linear: u64,
}

const GFX8: Fields = Fields {
    format: field(1, 20, 10),
    width: field(2, 0, 14),
    height: field(2, 14, 14),
    depth: field(4, 0, 13),
    pitch: field(4, 13, 14),
    first_layer: field(5, 0, 13),
    last_layer: field(5, 13, 13),
    first_level: field(3, 12, 4),
    last_level: field(3, 16, 4),
    last_stored_level: ABSENT,
    border_order: ABSENT,
    padded: field(3, 25, 1),
    always: field(1, 30, 1),
    // An index into the kernel's table of tiling modes.
    linear: 8,
};

const GFX9: Fields = Fields {
    pitch: field(4, 13, 16),
    last_layer: ABSENT,
    last_stored_level: field(5, 28, 4),
    border_order: field(4, 29, 3),
    padded: ABSENT,
    always: ABSENT,
    linear: 0,
    ..GFX8
};

const GFX10_1: Fields = Fields {
    format: field(1, 20, 9),
    width: field(1, 30, 14),
    pitch: ABSENT,
    first_layer: field(4, 16, 13),
    last_stored_level: field(5, 4, 4),
    border_order: field(3, 25, 3),
    always: field(2, 31, 1),
    ..GFX9
};

const GFX10_3: Fields = Fields { pitch: field(4, 0, 14), ..GFX10_1 };
const GFX11: Fields = Fields {
    format: field(1, 20, 8),
    last_stored_level: field(1, 16, 4),
    always: ABSENT,
    ..GFX10_3
};

const GFX12: Fields = Fields {
    format: field(1, 17, 8),
    width: field(1, 30, 16),
    height: field(2, 14, 16),
    depth: field(4, 0, 14),
    pitch: field(4, 0, 16),
    first_layer: field(4, 16, 14),
    first_level: field(1, 25, 5),
    last_level: field(3, 15, 5),
    last_stored_level: field(1, 12, 5),
    ..GFX11
};

/// In an image's format on gfx8 and gfx9, the bits that give the packing.
const PACKING_BITS: u32 = 6;

impl Fields {
    fn of(generation: Generation) -> &'static Self {
        match generation {
            Gfx8 => &GFX8,
            Gfx9 => &GFX9,
            Gfx10_1 => &GFX10_1,
            Gfx10_3 => &GFX10_3,
            Gfx11 => &GFX11,
            Gfx12 => &GFX12,
        }
    }

    fn pitch_of(&self, geometry: Geometry) -> Field {
        if geometry.has_slices() && self.pitch.first == self.depth.first {
            ABSENT
        } else {
            self.pitch
        }
    }
}

impl Layout {
    /// The descriptor of an image of this layout at `address`.
    pub fn descriptor(&self, address: u64) -> ImageDescriptor {
        self.descriptor_with_pitch(address, self.row / self.description.format.bytes())
    }

    /// As [`Self::descriptor`], where this is the first of `levels`, which have `rows` in a slice.
    /// `width` is that of the first level that is shown.
    pub(super) fn descriptor_of_levels(
        &self,
        address: u64,
        levels: u32,
        shown: RangeInclusive<u32>,
        rows: u64,
        width: u64,
    ) -> ImageDescriptor {
        // The GPU works out the levels' pitches. gfx9 takes the rows of a slice in that field (L10).
        let mut words =
            self.descriptor_with_pitch(address, if self.generation == Gfx9 { rows } else { 1 });
        let fields = Fields::of(self.generation);
        fields.first_level.set(&mut words, (*shown.start()).into());
        fields.last_level.set(&mut words, (*shown.end()).into());
        fields.last_stored_level.set(&mut words, (levels - 1).into());
        words[10..].copy_from_slice(&[width as u32, levels]);
        words
    }

    fn descriptor_with_pitch(&self, address: u64, pitch: u64) -> ImageDescriptor {
        let Description { geometry, format, sizes } = self.description;
        let mut words = [0; 12];
        words[8..11].copy_from_slice(&[format.channel_type, format.channel_order, sizes[0] as u32]);
        let selects = format.selects.iter().rev().fold(0, |all, select| all << 3 | select);
        SELECTS.set(&mut words, selects.into());
        let kind = match geometry {
            Geometry::Buffer => return self.buffer_descriptor(words, address),
            Geometry::Line => 8,
            Geometry::Plane | Geometry::Depth => 9,
            Geometry::Volume => 10,
            Geometry::LineArray => 12,
            Geometry::PlaneArray | Geometry::DepthArray => 13,
        };
        let (fields, [width, height, slices]) =
            (Fields::of(self.generation), self.description.counts());
        // The GPU ignores the height of a 1D image. ROCr's wraps around before gfx10, and so does ours.
        let last_row = if self.generation <= Gfx9 { sizes[1].wrapping_sub(1) } else { height - 1 };
        for (field, value) in [
            (IMAGE_ADDRESS, address >> 8),
            (TYPE, kind),
            (TILING, fields.linear),
            (fields.format, format.code(self.generation, PACKING_BITS).into()),
            (fields.width, width - 1),
            (fields.height, last_row),
            (fields.depth, slices - 1),
            (fields.pitch_of(geometry), pitch - 1),
            (fields.last_layer, if geometry.is_array() { slices - 1 } else { 0 }),
            (fields.border_order, format.border_order.into()),
            (fields.padded, (self.row.is_power_of_two() && height.is_power_of_two()).into()),
            (fields.always, 1),
        ] {
            field.set(&mut words, value);
        }
        words
    }

    fn buffer_descriptor(&self, mut words: ImageDescriptor, address: u64) -> ImageDescriptor {
        let Description { format, sizes: [width, ..], .. } = self.description;
        let code = format.code(self.generation, 4);
        // Only swizzled buffers heed the element's size in word 3. It is there because ROCr's is.
        let (code, element_size, always) = match self.generation {
            Gfx8 => (code << 3 | code >> 4, field(3, 19, 2), field(3, 27, 1)),
            Gfx9 => (code << 3 | code >> 4, field(3, 21, 2), ABSENT),
            Gfx10_1 | Gfx10_3 => (code, field(3, 21, 2), field(3, 24, 1)),
            Gfx11 | Gfx12 => (code, field(3, 21, 2), ABSENT),
        };
        for (field, value) in [
            (field(0, 0, 48), address),
            (field(1, 16, 14), format.bytes()),
            // Only gfx8 counts the records in bytes, but ROCr does so for all.
            (field(2, 0, 32), width * format.bytes()),
            (field(3, 12, 7), code.into()),
            (element_size, format.bytes()),
            (always, 1),
        ] {
            field.set(&mut words, value);
        }
        words
    }
}

/// The layout of an image that a graphics driver made, from its descriptor.
pub fn foreign_layout(
    generation: Generation,
    description: Description,
    words: &[u32; 8],
) -> Result<Layout, Unsupported> {
    let Description { geometry, format, .. } = description;
    if geometry == Geometry::Buffer {
        return Layout::linear(generation, description, 0, 0);
    }
    let fields = Fields::of(generation);
    let refuse = |what: &str| Err(Unsupported::Format(format!("the image {what}")));
    let tiling = TILING.get(words);
    if tiling != fields.linear {
        return refuse(&format!(
            "is tiled (mode {tiling}), and this runtime has only linear images"
        ));
    }
    if COMPRESSED.get(words) != 0 {
        return refuse("is compressed, and this runtime has only linear images");
    }
    if fields.last_level.get(words) != 0 || fields.first_layer.get(words) != 0 {
        return refuse("has mipmaps, or starts at a later layer than the first");
    }
    let has_code =
        |it: &Format| u64::from(it.code(generation, PACKING_BITS)) == fields.format.get(words);
    if Format::all().find(has_code).map(Format::bytes) != Some(format.bytes()) {
        return refuse(&format!("does not have elements of {} bytes", format.bytes()));
    }
    let implied = Layout::implied(generation, description)?;
    let [width, height, slices] = description.counts();
    let [its_width, its_height, its_slices, pitch] =
        [fields.width, fields.height, fields.depth, fields.pitch_of(geometry)]
            .map(|it| it.get(words) + 1);
    if its_width != width || geometry.limits()[1] > 1 && its_height != height || slices > its_slices
    {
        let its = format!("{its_width} by {its_height}");
        return Err(Unsupported::Size(format!("the image is {its}, or has under {slices} slices")));
    }
    if pitch < width || pitch == 1 {
        return Ok(implied);
    }
    Layout::linear(generation, description, pitch * format.bytes(), 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_descriptor_is_read_back_unless_it_is_tiled() {
        for generation in [Gfx8, Gfx9, Gfx10_1, Gfx10_3, Gfx11, Gfx12] {
            for (geometry, sizes) in
                [(Geometry::Plane, [70, 8, 0, 0]), (Geometry::Volume, [70, 8, 3, 0])]
            {
                let format = Format::find(15, 3, geometry).unwrap();
                let description = Description { geometry, format, sizes };
                let layout = Layout::linear(generation, description, 2048, 0)
                    .or_else(|_| Layout::opaque(generation, description))
                    .unwrap();
                let mut words = *layout.descriptor(0).first_chunk().unwrap();
                let found = foreign_layout(generation, description, &words).unwrap();
                assert_eq!((found.row, found.slice), (layout.row, layout.slice));
                words[3] |= 5 << 20;
                let refusal = foreign_layout(generation, description, &words).unwrap_err();
                assert!(matches!(refusal, Unsupported::Format(why) if why.contains("tiled")));
            }
        }
    }
}
