//! The data formats through which typed buffer and image instructions load and store.

use crate::bits::{field, ones, signed_field};
use crate::float::{Float, Format, Half, Rounding};
use crate::target::Family;

/// How a component's bits stand for a number.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Number {
    Unorm,
    Snorm,
    Uscaled,
    Sscaled,
    Uint,
    Sint,
    Float,
}

use Number::{Sint, Snorm, Sscaled, Uint, Unorm, Uscaled};

const ANY: &[Number] = &[Unorm, Snorm, Uscaled, Sscaled, Uint, Sint, Number::Float];
const FIXED: &[Number] = &[Unorm, Snorm, Uscaled, Sscaled, Uint, Sint];
const UNSCALED: &[Number] = &[Unorm, Snorm, Uint, Sint];
const WIDE: &[Number] = &[Uint, Sint, Number::Float];
const FLOAT: &[Number] = &[Number::Float];

/// The components' widths in gfx9's order of data formats, and the numbers that gfx10 and gfx11 have for them.
/// Those two count through all the pairs.
const LAYOUTS: [(&[u32], [&[Number]; 2]); 14] = [
    (&[8], [FIXED; 2]),
    (&[16], [ANY; 2]),
    (&[8, 8], [FIXED; 2]),
    (&[32], [WIDE; 2]),
    (&[16, 16], [ANY; 2]),
    (&[11, 11, 10], [ANY, FLOAT]),
    (&[10, 11, 11], [ANY, FLOAT]),
    (&[2, 10, 10, 10], [FIXED, UNSCALED]),
    (&[10, 10, 10, 2], [FIXED; 2]),
    (&[8, 8, 8, 8], [FIXED; 2]),
    (&[32, 32], [WIDE; 2]),
    (&[16, 16, 16, 16], [ANY; 2]),
    (&[32, 32, 32], [WIDE; 2]),
    (&[32, 32, 32, 32], [WIDE; 2]),
];

/// What a store writes: each component comes from the first channel that a load would put it in.
pub(crate) fn unselect(selects: [u32; 4], channels: [u32; 4]) -> [u32; 4] {
    [4, 5, 6, 7].map(|component| {
        selects.iter().position(|&select| select == component).map_or(0, |place| channels[place])
    })
}

#[derive(Clone, Copy)]
pub(crate) struct Texel {
    widths: &'static [u32],
    number: Number,
    /// Registers hold components in 16 bits.
    short: bool,
}

impl Texel {
    /// The format with this `code`. On gfx9 that is the data format, with the number format from bit 4.
    pub(crate) fn new(family: Family, code: u32, short: bool) -> Option<Self> {
        let (widths, number) = if family.is_gcn() {
            let (widths, [numbers, _]) = LAYOUTS.get(field(code, 0, 4).checked_sub(1)? as usize)?;
            let number =
                if code >> 4 == 7 { Number::Float } else { *FIXED.get(code as usize >> 4)? };
            (*widths, numbers.contains(&number).then_some(number)?)
        } else {
            let column = usize::from(family >= Family::Gfx11);
            let pairs = LAYOUTS
                .iter()
                .flat_map(|(widths, numbers)| numbers[column].iter().map(|&n| (*widths, n)));
            pairs.into_iter().nth(code.checked_sub(1)? as usize)?
        };
        Some(Self { widths, number, short })
    }

    /// A format that only images have.
    pub(crate) fn unorm(widths: &'static [u32]) -> Self {
        Self { widths, number: Unorm, short: false }
    }

    pub(crate) fn shortened(self) -> Self {
        Self { short: true, ..self }
    }

    pub(crate) fn bytes(self) -> u8 {
        (self.widths.iter().sum::<u32>() / 8) as u8
    }

    /// Each component's first bit and width.
    fn components(self) -> impl Iterator<Item = (u32, u32)> {
        self.widths
            .iter()
            .scan(0, |next, &width| Some((std::mem::replace(next, *next + width), width)))
    }

    fn register_format(self) -> Format {
        if self.short { Half::FORMAT } else { f32::FORMAT }
    }

    /// A float of fewer than 16 bits is a half without its sign and its last digits.
    fn float_format(width: u32) -> Format {
        if width == 32 {
            f32::FORMAT
        } else {
            Format { exponent: 5, fraction: (width - 5).min(10) }
        }
    }

    pub(crate) fn one(self) -> u32 {
        if matches!(self.number, Uint | Sint) { 1 } else { self.to_register(1.0) }
    }

    fn to_register(self, value: f64) -> u32 {
        self.register_format().encode(value, 0, Rounding::NEAREST) as u32
    }

    /// The register values of an element's components. Missing ones are zero, but for the fourth, which is one.
    pub(crate) fn unpack(self, element: [u32; 4]) -> [u32; 4] {
        let mut values = [0, 0, 0, self.one()];
        for (value, (low, width)) in values.iter_mut().zip(self.components()) {
            let word = element[low as usize / 32];
            let (unsigned, signed) =
                (field(word, low % 32, width), signed_field(word, low % 32, width));
            *value = match self.number {
                Uint => unsigned,
                Sint => signed as u32,
                Unorm => self.to_register(f64::from(unsigned) / ones(width) as f64),
                Snorm => self.to_register((f64::from(signed) / ones(width - 1) as f64).max(-1.0)),
                Uscaled => self.to_register(unsigned.into()),
                Sscaled => self.to_register(signed.into()),
                Number::Float if width == 32 && !self.short => unsigned,
                Number::Float => {
                    self.to_register(Self::float_format(width).decode(unsigned.into()))
                }
            };
        }
        values
    }

    /// The reverse of [`unpack`](Self::unpack). Values out of a component's range saturate.
    pub(crate) fn pack(self, values: [u32; 4]) -> [u32; 4] {
        let mut element = [0; 4];
        for (value, (low, width)) in values.into_iter().zip(self.components()) {
            let real = self.register_format().decode(value.into());
            let (top, signed_top) = (ones(width) as f64, ones(width - 1) as f64);
            let unsigned = |number: f64| number.clamp(0.0, top) as u32;
            let signed = |number: f64| number.clamp(-signed_top - 1.0, signed_top) as i32 as u32;
            let bits = match self.number {
                Uint => unsigned(value.into()),
                Sint => signed(signed_field(value, 0, if self.short { 16 } else { 32 }).into()),
                Unorm => unsigned((real * top).round_ties_even()),
                Snorm => signed((real.clamp(-1.0, 1.0) * signed_top).round_ties_even()),
                Uscaled => unsigned(real),
                Sscaled => signed(real),
                Number::Float if width == 32 && !self.short => value,
                Number::Float if width < 16 && real < 0.0 => 0,
                Number::Float => {
                    Self::float_format(width).encode(real, 0, Rounding::NEAREST) as u32
                }
            };
            element[low as usize / 32] |= field(bits, 0, width) << (low % 32);
        }
        element
    }
}
