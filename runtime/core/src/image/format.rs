//! HSA's image formats: which exist, what the GPU calls them, and how a colour becomes an element.

use self::Number::{Float, Sint, Snorm, Srgb, Uint, Unorm};
use super::geometry::Geometry;
use crate::machine::Generation;

/// How a component's bits stand for a number, with the code of gfx8 and gfx9.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Number {
    Unorm = 0,
    Snorm = 1,
    Uint = 4,
    Sint = 5,
    Float = 7,
    Srgb = 9,
}

/// The components' widths, from the lowest bit, and the codes for them: the data format of gfx8 and
/// gfx9, then where the run of their formats starts on gfx10, and from gfx11 on.
type Packing = (&'static [u32], [u32; 3]);

/// Elements of 32-bit components lack the first four formats of a run, so theirs start 4 early.
static PACKINGS: [Packing; 12] = [
    (&[8], [1, 1, 1]),
    (&[16], [2, 7, 7]),
    (&[8, 8], [3, 14, 14]),
    (&[32], [4, 16, 16]),
    (&[16, 16], [5, 23, 23]),
    (&[10, 10, 10, 2], [9, 50, 36]),
    (&[8, 8, 8, 8], [10, 56, 42]),
    (&[32, 32], [11, 58, 44]),
    (&[16, 16, 16, 16], [12, 65, 51]),
    (&[32, 32, 32, 32], [14, 71, 57]),
    (&[5, 6, 5], [16, 133, 68]),
    (&[5, 5, 5, 1], [17, 134, 69]),
];

// What a shader gets in a channel: a constant, or one of the element's components.
const ZERO: u32 = 0;
const ONE: u32 = 1;
const X: u32 = 4;
const Y: u32 = 5;
const Z: u32 = 6;
const W: u32 = 7;

// The values of `hsa_ext_image_channel_order_t` that the GPU has.
const A: u32 = 0;
const R: u32 = 1;
const RG: u32 = 3;
const RA: u32 = 5;
const RGB: u32 = 6;
const RGBA: u32 = 8;
const BGRA: u32 = 9;
const ARGB: u32 = 10;
const SRGBA: u32 = 14;
const INTENSITY: u32 = 16;
const LUMINANCE: u32 = 17;
const DEPTH: u32 = 18;
const ORDERS: u32 = 20;

/// `hsa_ext_image_channel_type_t`: a component's width and number, or a whole element's widths.
const CHANNEL_TYPES: [(&[u32], Number); 16] = [
    (&[8], Snorm),
    (&[16], Snorm),
    (&[8], Unorm),
    (&[16], Unorm),
    (&[24], Unorm),
    (&[5, 5, 5, 1], Unorm),
    (&[5, 6, 5], Unorm),
    (&[10, 10, 10, 2], Unorm),
    (&[8], Sint),
    (&[16], Sint),
    (&[32], Sint),
    (&[8], Uint),
    (&[16], Uint),
    (&[32], Uint),
    (&[16], Float),
    (&[32], Float),
];

/// A format that the GPU has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// HSA's numbers for it, which kernels can ask for.
    pub channel_type: u32,
    pub(crate) channel_order: u32,
    /// For red, green, blue and alpha.
    pub(super) selects: [u32; 4],
    /// Tells the GPU which component of a border colour is alpha.
    pub(super) border_order: u32,
    packing: &'static Packing,
    number: Number,
}

impl Format {
    /// The format with HSA's numbers, if images of this geometry can have it.
    pub fn find(channel_type: u32, channel_order: u32, geometry: Geometry) -> Option<Self> {
        let &(widths, number) = CHANNEL_TYPES.get(channel_type as usize)?;
        let (is_plain, is_integer) = (widths.len() == 1, matches!(number, Uint | Sint));
        let (selects, border_order) = match (channel_order, widths, number) {
            (A, ..) if is_plain => ([ZERO, ZERO, ZERO, X], 3),
            (R, ..) if is_plain => ([X, ZERO, ZERO, ONE], 1),
            (RG, ..) if is_plain => ([X, Y, ZERO, ONE], 0),
            (RA, ..) if is_plain => ([X, ZERO, ZERO, Y], 1),
            (RGB, ..) if !is_plain => ([Z, Y, X, ONE], 4),
            (RGBA, [_], _) | (SRGBA, [8], Unorm) => ([X, Y, Z, W], 0),
            (BGRA, [8], _) => ([Z, Y, X, W], 4),
            (ARGB, [8], _) => ([Y, Z, W, X], 3),
            (INTENSITY, [_], _) if !is_integer => ([X, X, X, X], 0),
            (LUMINANCE, [_], _) if !is_integer => ([X, X, X, ONE], 1),
            (DEPTH, [16], Unorm) | (DEPTH, [32], Float) => ([X, ZERO, ZERO, ZERO], 1),
            _ => return None,
        };
        let components = (selects.iter().max()? - X + 1) as usize;
        let packing = PACKINGS.iter().find(|(all, _)| match widths {
            [width] => all.len() == components && all.iter().all(|other| other == width),
            _ => *all == widths,
        })?;
        let number = if channel_order == SRGBA { Srgb } else { number };
        let suits = match geometry {
            // A buffer's descriptor has no room for these formats' codes.
            Geometry::Buffer => number != Srgb && widths[0] != 5,
            Geometry::Depth | Geometry::DepthArray => channel_order == DEPTH,
            _ => true,
        };
        suits.then_some(Self {
            channel_type,
            channel_order,
            selects,
            border_order,
            packing,
            number,
        })
    }

    pub(super) fn all() -> impl Iterator<Item = Self> {
        let with_order = |order| {
            (0..CHANNEL_TYPES.len() as u32)
                .filter_map(move |it| Self::find(it, order, Geometry::Plane))
        };
        (0..ORDERS).flat_map(with_order)
    }

    /// The size of an element.
    pub(crate) fn bytes(self) -> u64 {
        u64::from(self.packing.0.iter().sum::<u32>() / 8)
    }

    /// Its mask of `hsa_ext_image_capability_t`: read-only, write-only, and both in one kernel.
    pub fn capabilities(self) -> u32 {
        match self.channel_order {
            SRGBA => 0b001,
            DEPTH => 0b011,
            _ => 0b111,
        }
    }

    /// How many words give a colour.
    pub fn channels(self) -> usize {
        if self.channel_order == DEPTH { 1 } else { 4 }
    }

    /// The format's code. Before gfx10, the number's code follows the packing's `packing_bits`.
    pub(super) fn code(self, generation: Generation, packing_bits: u32) -> u32 {
        let [separate, gfx10, gfx11] = self.packing.1;
        let (first, srgb) = match generation {
            Generation::Gfx8 | Generation::Gfx9 => {
                return separate | (self.number as u32) << packing_bits;
            }
            Generation::Gfx10_1 | Generation::Gfx10_3 => (gfx10, 130),
            Generation::Gfx11 | Generation::Gfx12 => (gfx11, 66),
        };
        match self.number {
            Srgb => srgb,
            Float => first + 6,
            number => first + number as u32,
        }
    }

    /// The element for a colour, in the first [`Self::bytes`]. Values out of range saturate.
    pub(super) fn element(self, colour: &[u32]) -> [u8; 16] {
        let (mut element, mut low) = (0_u128, 0);
        for (component, &width) in (X..).zip(self.packing.0) {
            if let Some(channel) = self.selects.iter().position(|&select| select == component) {
                let bits = self.component(colour[channel], channel, width);
                element |= u128::from(bits & u32::MAX >> (32 - width)) << low;
            }
            low += width;
        }
        element.to_le_bytes()
    }

    fn component(self, value: u32, channel: usize, width: u32) -> u32 {
        let top = u32::MAX >> (32 - width);
        let (real, signed_top) = (f64::from(f32::from_bits(value)), (top / 2) as i32);
        let scaled = |real: f64, least, top: f64| (real.clamp(least, 1.0) * top).round_ties_even();
        match self.number {
            Srgb if channel < 3 => scaled(to_srgb(real), 0.0, top.into()) as u32,
            Unorm | Srgb => scaled(real, 0.0, top.into()) as u32,
            Snorm => scaled(real, -1.0, signed_top.into()) as i32 as u32,
            Uint => value.min(top),
            Sint => (value as i32).clamp(-signed_top - 1, signed_top) as u32,
            Float if width == 16 => half::f16::from_f32(f32::from_bits(value)).to_bits().into(),
            Float => value,
        }
    }

    /// What becomes of red, green and blue in a copy to `other`, if only one of the two is sRGB.
    pub(super) fn conversion_to(self, other: Self) -> Option<[u8; 256]> {
        let curve = match (self.channel_order, other.channel_order) {
            _ if self.channel_type != other.channel_type => return None,
            (SRGBA, RGBA) => from_srgb,
            (RGBA, SRGBA) => to_srgb,
            _ => return None,
        };
        Some(std::array::from_fn(|level| (curve(level as f64 / 255.0) * 255.0).round() as u8))
    }
}

fn to_srgb(linear: f64) -> f64 {
    if linear < 0.003_130_8 { 12.92 * linear } else { 1.055 * linear.powf(1.0 / 2.4) - 0.055 }
}

fn from_srgb(level: f64) -> f64 {
    if level <= 0.040_45 { level / 12.92 } else { ((level + 0.055) / 1.055).powf(2.4) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_saturate_and_land_in_their_components() {
        let floats = [1.0, 0.5, -2.0, f32::NAN].map(f32::to_bits);
        let integers = [300, -300, 7, -7].map(i32::cast_unsigned);
        for (channel_type, order, colour, expected) in [
            (2, RGBA, floats, 0x0000_80ff_u128),
            (2, BGRA, floats, 0x00ff_8000),
            (2, ARGB, floats, 0x0080_ff00),
            (2, SRGBA, floats, 0x0000_bcff),
            (0, RGBA, floats, 0x0081_407f),
            (5, RGB, floats, 31 << 10 | 16 << 5),
            (6, RGB, floats, 31 << 11 | 32 << 5),
            (7, RGB, floats, 1023 << 20 | 512 << 10),
            (14, RG, floats, 0x3800_3c00),
            (15, INTENSITY, floats, 0x3f80_0000),
            (8, RGBA, integers, 0xf907_807f),
            (11, RGBA, integers, 0xff07_ffff),
            (10, RA, integers, 0xffff_fff9_0000_012c),
        ] {
            let format = Format::find(channel_type, order, Geometry::Plane).unwrap();
            assert_eq!(format.element(&colour), expected.to_le_bytes(), "{format:?}");
        }
    }
}
