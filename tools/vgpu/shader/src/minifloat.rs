//! The floating-point formats of eight bits and fewer.
//!
//! `fp8` has four bits of exponent and `bf8` five. gfx942's variants, `fp8z` and `bf8z`, have a bias greater by
//! one, no infinity, and their only NaN in the place of minus zero. Later chips follow the Open Compute Project,
//! whose formats of six and four bits have only finite values.

use std::sync::LazyLock;

use crate::float::{Float, INVALID};

/// A position in the table of formats.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Minifloat(pub u8);

struct Format {
    name: &'static str,
    bits: u32,
    fraction: u32,
    bias: i32,
    /// The greatest magnitude that is finite.
    largest: u8,
    infinity: Option<u8>,
    /// The code that conversions give for NaN.
    nan: Option<u8>,
}

const MINUS_ZERO: u8 = 0x80;

#[rustfmt::skip]
const FORMATS: [Format; 7] = [
    Format { name: "fp8", bits: 8, fraction: 3, bias: 7, largest: 0x7e, infinity: None, nan: Some(0x7f) },
    Format { name: "bf8", bits: 8, fraction: 2, bias: 15, largest: 0x7b, infinity: Some(0x7c), nan: Some(0x7e) },
    Format { name: "fp8z", bits: 8, fraction: 3, bias: 8, largest: 0x7f, infinity: None, nan: Some(MINUS_ZERO) },
    Format { name: "bf8z", bits: 8, fraction: 2, bias: 16, largest: 0x7f, infinity: None, nan: Some(MINUS_ZERO) },
    Format { name: "fp6", bits: 6, fraction: 3, bias: 1, largest: 0x1f, infinity: None, nan: None },
    Format { name: "bf6", bits: 6, fraction: 2, bias: 3, largest: 0x1f, infinity: None, nan: None },
    Format { name: "fp4", bits: 4, fraction: 1, bias: 1, largest: 0x7, infinity: None, nan: None },
];

impl Minifloat {
    pub(crate) fn find(name: &str) -> Option<Self> {
        FORMATS.iter().position(|format| format.name == name).map(|at| Self(at as u8))
    }

    fn format(self) -> &'static Format {
        &FORMATS[usize::from(self.0)]
    }

    pub(crate) fn bits(self) -> u32 {
        self.format().bits
    }

    /// The bits of its fraction, and its exponent's bias.
    pub(crate) fn precision(self) -> (u32, i32) {
        (self.format().fraction, self.format().bias)
    }

    /// The value of each byte. Bits above the format's own are ignored.
    pub(crate) fn values(self) -> &'static [f32; 256] {
        static VALUES: LazyLock<[[f32; 256]; FORMATS.len()]> = LazyLock::new(|| {
            FORMATS.each_ref().map(|format| std::array::from_fn(|code| format.decode(code as u8)))
        });
        &VALUES[usize::from(self.0)]
    }

    pub(crate) fn decode(self, code: u8) -> f32 {
        self.values()[usize::from(code)]
    }

    /// Rounds to nearest. A finite value that is too large gives the largest if `saturate`, and so does anything
    /// for which the format has no other code.
    #[inline(never)]
    pub(crate) fn encode(self, value: f64, saturate: bool) -> u8 {
        let format = self.format();
        let sign = if value.negative() { format.sign() } else { 0 };
        let nan = format.nan.unwrap_or(format.largest);
        if value.is_nan() {
            return sign | nan;
        }
        let exponent = (value.biased_exponent() - 1023 + format.bias).clamp(1, 64);
        let units = (value.abs() / format.unit(exponent)).round_ties_even() as u8;
        match u32::from(units) + ((exponent as u32 - 1) << format.fraction) {
            0 if nan == MINUS_ZERO => 0,
            magnitude if magnitude <= format.largest.into() => sign | magnitude as u8,
            _ if saturate && value.is_finite() => sign | format.largest,
            _ => sign | format.infinity.unwrap_or(nan),
        }
    }
}

impl Format {
    fn sign(&self) -> u8 {
        1 << (self.bits - 1)
    }

    fn decode(&self, code: u8) -> f32 {
        let magnitude = code & (self.sign() - 1);
        let value = if Some(magnitude) == self.infinity {
            f32::INFINITY
        } else if magnitude > self.largest || Some(code) == self.nan {
            return INVALID as f32;
        } else {
            let exponent = i32::from(magnitude >> self.fraction).max(1);
            let units = i32::from(magnitude) - ((exponent - 1) << self.fraction);
            units as f32 * self.unit(exponent) as f32
        };
        if code & self.sign() != 0 { -value } else { value }
    }

    /// The distance between the values that have this biased exponent.
    fn unit(&self, exponent: i32) -> f64 {
        crate::float::power_of_two(exponent - self.bias - self.fraction as i32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_has_its_published_range() {
        let ranges = FORMATS.map(|format| (format.decode(1), format.decode(format.largest)));
        let smallest = |power: u32| 1.0 / (1u32 << power) as f32;
        assert_eq!(
            ranges,
            [
                (smallest(9), 448.0),
                (smallest(16), 57344.0),
                (smallest(10), 240.0),
                (smallest(17), 57344.0),
                (0.125, 7.5),
                (0.0625, 28.0),
                (0.5, 6.0),
            ]
        );
    }

    #[test]
    fn values_round_to_the_nearest_code_and_ties_to_even() {
        for format @ &Format { name, largest, nan, .. } in &FORMATS {
            let mini = Minifloat::find(name).unwrap();
            for code in 0..largest {
                let (value, next) = (mini.decode(code).wide(), mini.decode(code + 1).wide());
                let middle = (value + next) / 2.0;
                let found = [value, middle.next_down(), middle, middle.next_up(), -next]
                    .map(|value| mini.encode(value, false));
                assert_eq!(
                    found,
                    [code, code, (code + 1) & !1, code + 1, format.sign() | (code + 1)],
                    "{name}"
                );
            }
            assert_eq!(mini.encode(1e30, true), largest, "{name}");
            assert_eq!(mini.decode(mini.encode(-0.0, false)), 0.0, "{name}");
            if nan.is_some() {
                assert!(!mini.decode(mini.encode(1e30, false)).is_finite(), "{name}");
                assert!(mini.decode(mini.encode(f64::NAN, true)).is_nan(), "{name}");
            } else {
                assert_eq!(mini.encode(f64::INFINITY, false), largest, "{name}");
            }
        }
    }
}
