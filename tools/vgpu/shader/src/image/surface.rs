//! An image's descriptor, read as the texture unit reads it.

use std::ops::Range;

use super::Shape;
use crate::bits::{bit, field, join};
use crate::operation::texel::Texel;
use crate::target::{Family, Target};

/// What is wrong with a descriptor: the contract's rule if one says so, and the end of a sentence
/// about the instruction.
pub(crate) type Flaw = (Option<&'static str>, String);

/// A linear image.
pub(crate) struct Surface {
    pub shape: Shape,
    /// The mipmap levels that the descriptor shows. There is at least one.
    pub levels: Vec<Level>,
    pub texel: Texel,
    pub is_srgb: bool,
    /// For each channel: 0 is zero, 1 is one, and 4 to 7 are the texel's components.
    pub selects: [u32; 4],
    slice: u64,
}

pub(crate) struct Level {
    /// The width, the height, and the depth or number of layers.
    pub sizes: [u32; 3],
    base: u64,
    row: u64,
}

/// The texel with a format's `code`, and whether its colours are sRGB.
fn format(family: Family, code: u32) -> Option<(Texel, bool)> {
    let unorm = |widths, is_srgb| Some((Texel::unorm(widths), is_srgb));
    let [srgb_8, srgb_88, srgb_8888, rgb_565, argb_1555] = match family {
        Family::Gfx8 | Family::Gfx9 => [9 << 6 | 1, 9 << 6 | 3, 9 << 6 | 10, 16, 17],
        Family::Gfx10 => [128, 129, 130, 133, 134],
        _ => [64, 65, 66, 68, 69],
    };
    match code {
        _ if code == srgb_8 => unorm(&[8], true),
        _ if code == srgb_88 => unorm(&[8, 8], true),
        _ if code == srgb_8888 => unorm(&[8, 8, 8, 8], true),
        _ if code == rgb_565 => unorm(&[5, 6, 5], false),
        _ if code == argb_1555 => unorm(&[5, 5, 5, 1], false),
        // The rest are buffers' formats, which before gfx10 have two bits less for the packing.
        _ if !family.is_gcn() => Some((Texel::new(family, code, false)?, false)),
        _ if field(code, 4, 2) == 0 => {
            Some((Texel::new(family, code & 15 | code >> 6 << 4, false)?, false))
        }
        _ => None,
    }
}

impl Surface {
    pub(crate) fn read(target: Target, words: [u32; 8]) -> Result<Self, Flaw> {
        let family = target.family();
        let (is_gfx8, is_gcn, is_gfx12) =
            (family == Family::Gfx8, family.is_gcn(), family >= Family::Gfx12);
        let broken = |what: String| Err((Some("L7"), format!("uses {what}")));
        let left_out = |what: String| {
            Err((None, format!("uses {what}, which the software GPU does not implement")))
        };

        let (kind, tiling) = (words[3] >> 28, field(words[3], 20, 5));
        if kind < 8 || family == Family::Gfx10 && !bit(words[2], 31) {
            return broken(format!("{words:08x?}, which is no image descriptor"));
        }
        // On gfx8 it is an index into the kernel's table of modes.
        if tiling != if is_gfx8 { 8 } else { 0 } || bit(words[6], 21) {
            let what = if bit(words[6], 21) { "compressed" } else { "tiled" };
            return broken(format!(
                "a {what} image (mode {tiling}), and the software GPU has only linear ones"
            ));
        }
        let Some(shape) = Shape::of(kind - 8) else {
            return left_out("a cube or a multisampled image".into());
        };
        let (first_level, last_level) = match is_gfx12 {
            true => (field(words[1], 25, 5), field(words[3], 15, 5)),
            false => (field(words[3], 12, 4), field(words[3], 16, 4)),
        };
        let last_stored = match family {
            Family::Gfx8 if first_level | last_level != 0 => {
                return left_out("an image with mipmaps on gfx8".into());
            }
            Family::Gfx8 => 0,
            Family::Gfx9 => field(words[5], 28, 4),
            Family::Gfx10 => field(words[5], 4, 4),
            _ if is_gfx12 => field(words[1], 12, 5),
            _ => field(words[1], 16, 4),
        };
        if first_level > last_level || last_level > last_stored {
            let what =
                format!("uses the levels {first_level} to {last_level} of 0 to {last_stored}");
            return Err((Some("L10"), what));
        }
        let code = match family {
            _ if is_gcn => field(words[1], 20, 10),
            Family::Gfx10 => field(words[1], 20, 9),
            _ => field(words[1], if is_gfx12 { 17 } else { 20 }, 8),
        };
        let Some((texel, is_srgb)) = format(family, code).filter(|it| it.0.bytes() != 12) else {
            return left_out(format!("image format {code}"));
        };

        let side_bits = if is_gfx12 { 16 } else { 14 };
        let across = if is_gcn { words[2] } else { (join(words[1], words[2]) >> 30) as u32 };
        let width = field(across, 0, side_bits) + 1;
        let height = if shape.axes > 1 { field(words[2], 14, side_bits) + 1 } else { 1 };
        let last_slice = field(words[4], 0, 13 + u32::from(is_gfx12));
        let (first_slice, last_slice) = match shape {
            Shape { axes: 3, .. } => (0, last_slice),
            Shape { layered: false, .. } => (0, 0),
            _ if is_gfx8 => (field(words[5], 0, 13), field(words[5], 13, 13)),
            _ if is_gcn => (field(words[5], 0, 13), last_slice),
            _ => (field(words[4], 16, 13 + u32::from(is_gfx12)), last_slice),
        };
        let Some(more_slices) = last_slice.checked_sub(first_slice) else {
            return broken(format!("an array of the layers {first_slice} to {last_slice}"));
        };

        // From gfx10 on, the pitch takes the depth's place, and counts only if it exceeds the width.
        let bytes = u64::from(texel.bytes());
        let has_slices = shape.layered || shape.axes == 3;
        let stated = match family {
            _ if is_gcn => Some(field(words[4], 13, if is_gfx8 { 14 } else { 16 }) + 1),
            _ if has_slices || !target.design().states_image_pitch => None,
            _ => Some(field(words[4], 0, side_bits) + 1).filter(|&pitch| pitch > width),
        };
        let unit = if is_gfx8 { 64.max(8 * bytes) } else { 256 >> u32::from(is_gfx12) };
        let least = u64::from(width) * bytes;
        let has_mipmaps = last_stored != 0;
        let row = stated
            .filter(|_| !has_mipmaps)
            .map_or(least.next_multiple_of(unit), |pitch| u64::from(pitch) * bytes);
        if row < least || row % unit != 0 {
            let what = format!("rows of {least} bytes at a pitch of {row}, whose unit is {unit}");
            return Err((Some("L8"), format!("uses {what}")));
        }
        // Each stored level's pitch and its room in a slice, for which sizes are halved upwards (L10).
        let room = |level: u32| {
            let halved = |size: u32| u64::from(size).div_ceil(1 << level);
            let row = if is_gcn || level == 0 {
                row
            } else {
                (halved(width) * bytes).next_multiple_of(unit)
            };
            (row, halved(height) * if is_gfx12 { row.next_multiple_of(256) } else { row })
        };
        let room_of = |levels: Range<u32>| levels.map(|level| room(level).1).sum::<u64>();
        let slice = room_of(0..last_stored + 1);
        if has_mipmaps && stated.map(u64::from) != is_gcn.then_some(slice / row) {
            return Err((
                Some("L10"),
                format!("uses mipmaps with {stated:?} in the field for a pitch"),
            ));
        }
        let slice_unit = if is_gfx8 { 256.max(64 * bytes) } else { 256 };
        if last_slice > 0 && slice % slice_unit != 0 {
            let what = format!("uses slices of {slice} bytes, whose unit is {slice_unit}");
            return Err((Some("L8"), what));
        }

        let address = ((join(words[0], words[1]) << 24) as i64 >> 16) as u64;
        let level = |level: u32| {
            let halved = |size: u32| (size >> level).max(1);
            let slices = if shape.layered { more_slices + 1 } else { halved(more_slices + 1) };
            let before = room_of(if is_gcn { 0..level } else { level + 1..last_stored + 1 });
            let base = address.wrapping_add(u64::from(first_slice) * slice + before);
            Level { sizes: [halved(width), halved(height), slices], base, row: room(level).0 }
        };
        Ok(Self {
            shape,
            levels: (first_level..=last_level).map(level).collect(),
            texel,
            is_srgb,
            selects: [0, 3, 6, 9].map(|low| field(words[3], low, 3)),
            slice,
        })
    }

    /// Where a texel is, unless it lies outside. Coordinates that the image lacks are ignored.
    pub(crate) fn address(&self, level: usize, [x, y, slice]: [i64; 3]) -> Option<u64> {
        let level = self.levels.get(level)?;
        let y = if self.shape.axes > 1 { y } else { 0 };
        let slice = if self.shape.layered || self.shape.axes == 3 { slice } else { 0 };
        let steps = [self.texel.bytes().into(), level.row, self.slice];
        let mut parts = [x, y, slice].into_iter().zip(level.sizes).zip(steps);
        parts.try_fold(level.base, |address, ((place, size), step)| {
            (0..size.into()).contains(&place).then(|| address.wrapping_add(place as u64 * step))
        })
    }

    pub(crate) fn is_integer(&self) -> bool {
        self.texel.one() == 1
    }

    /// Red, green, blue and alpha, from the components of a texel or a border.
    pub(crate) fn channels(&self, components: [u32; 4]) -> [u32; 4] {
        self.selects.map(|select| match select {
            1 => self.texel.one(),
            4.. => components[select as usize - 4],
            _ => 0,
        })
    }

    /// The components of a texel in memory.
    pub(crate) fn components(&self, element: [u32; 4]) -> [u32; 4] {
        let mut components = self.texel.unpack(element);
        for component in components.iter_mut().take(if self.is_srgb { 3 } else { 0 }) {
            let level = f64::from(f32::from_bits(*component));
            let light =
                if level > 0.04045 { ((level + 0.055) / 1.055).powf(2.4) } else { level / 12.92 };
            *component = (light as f32).to_bits();
        }
        components
    }
}
