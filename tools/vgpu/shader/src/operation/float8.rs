//! The 8-bit floating-point formats.
//!
//! `fp8` has four bits of exponent and `bf8` five. gfx942's variants, `fp8z` and `bf8z`, have a bias greater by
//! one, no infinity, and their only NaN in the place of minus zero. Later chips follow the Open Compute Project.

use super::floating::INVALID;
use super::lanes::lanewise;
use super::vector::{Form, Operation};
use crate::bits::join;
use crate::float::Float;

#[derive(Clone, Copy)]
struct Format {
    fraction: u32,
    bias: i32,
    /// The greatest magnitude that is finite.
    largest: u8,
    infinity: Option<u8>,
    /// The code that conversions give for NaN.
    nan: u8,
}

const SIGN: u8 = 0x80;
const FORMATS: [(&str, Format); 4] = [
    ("fp8", Format { fraction: 3, bias: 7, largest: 0x7e, infinity: None, nan: 0x7f }),
    ("bf8", Format { fraction: 2, bias: 15, largest: 0x7b, infinity: Some(0x7c), nan: 0x7e }),
    ("fp8z", Format { fraction: 3, bias: 8, largest: 0x7f, infinity: None, nan: SIGN }),
    ("bf8z", Format { fraction: 2, bias: 16, largest: 0x7f, infinity: None, nan: SIGN }),
];

/// The parameter has the position in [`FORMATS`] of each 8-bit operand, two bits each.
pub(super) fn find(name: &str) -> Option<Operation> {
    let position = |name| FORMATS.iter().position(|(known, _)| *known == name).map(|at| at as u8);
    let (parameter, operation) = match name.split('_').collect::<Vec<_>>()[..] {
        ["cvt", "f32", from] => (
            position(from)?,
            lanewise!([context] |a: u32| -> f32 { format(context.parameter).decode(a as u8) })
                .with_form(Form::FromByte),
        ),
        ["cvt", "pk", "f32", from] => (
            position(from)?,
            lanewise!([context] |a: u16| -> u64 {
                let [low, high] = a.to_le_bytes().map(|byte| format(context.parameter).decode(byte));
                join(low.to_bits(), high.to_bits())
            })
            .with_form(Form::FromBytes),
        ),
        ["cvt", "pk", to, "f32"] => (
            position(to)?,
            lanewise!([context] |a: f32, b: f32| -> u16 {
                u16::from_le_bytes([a, b].map(|value| format(context.parameter).encode(value, context.mode.saturates())))
            }),
        ),
        ["dot4", "f32", first, second] => (
            position(first)? | position(second)? << 2,
            lanewise!([context] |a: u32, b: u32, c: f32| -> f32 { dot(a, b, c, context.parameter) }),
        ),
        _ => return None,
    };
    Some(Operation { parameter, ..operation })
}

fn format(parameter: u8) -> Format {
    FORMATS[usize::from(parameter & 3)].1
}

#[inline(never)]
fn dot(a: u32, b: u32, c: f32, formats: u8) -> f32 {
    let pairs = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
    let product = |(a, b)| format(formats).decode(a).wide() * format(formats >> 2).decode(b).wide();
    pairs.map(product).fold(c.wide(), |sum, product| sum + product) as f32
}

impl Format {
    #[inline(never)]
    fn decode(self, code: u8) -> f32 {
        let magnitude = code & !SIGN;
        let value = if Some(magnitude) == self.infinity {
            f32::INFINITY
        } else if magnitude > self.largest || code == self.nan {
            return INVALID as f32;
        } else {
            let exponent = i32::from(magnitude >> self.fraction).max(1);
            let units = i32::from(magnitude) - ((exponent - 1) << self.fraction);
            units as f32 * self.unit(exponent)
        };
        if code & SIGN != 0 { -value } else { value }
    }

    /// Rounds to nearest. A finite value that is too large gives the largest if `saturate`.
    #[inline(never)]
    fn encode(self, value: f32, saturate: bool) -> u8 {
        let sign = if value.negative() { SIGN } else { 0 };
        if value.is_nan() {
            return sign | self.nan;
        }
        let exponent = (value.biased_exponent() - 127 + self.bias).clamp(1, 64);
        let units = (value.abs() / self.unit(exponent)).round_ties_even() as u8;
        match u32::from(units) + ((exponent as u32 - 1) << self.fraction) {
            0 if self.nan == SIGN => 0,
            magnitude if magnitude <= self.largest.into() => sign | magnitude as u8,
            _ if saturate && value.is_finite() => sign | self.largest,
            _ => sign | self.infinity.unwrap_or(self.nan),
        }
    }

    /// The distance between the values that have this biased exponent.
    fn unit(self, exponent: i32) -> f32 {
        f32::from_bits(((exponent - self.bias - self.fraction as i32 + 127) as u32) << 23)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_has_its_published_range() {
        let ranges = FORMATS.map(|(_, format)| (format.decode(1), format.decode(format.largest)));
        let smallest = |power: u32| 1.0 / (1u32 << power) as f32;
        assert_eq!(
            ranges,
            [
                (smallest(9), 448.0),
                (smallest(16), 57344.0),
                (smallest(10), 240.0),
                (smallest(17), 57344.0)
            ]
        );
    }

    #[test]
    fn values_round_to_the_nearest_code_and_ties_to_even() {
        for (name, format) in FORMATS {
            for code in 0..format.largest {
                let (value, next) = (format.decode(code), format.decode(code + 1));
                let middle = (value + next) / 2.0;
                let found = [value, middle.next_down(), middle, middle.next_up(), -next]
                    .map(|value| format.encode(value, false));
                assert_eq!(
                    found,
                    [code, code, (code + 1) & !1, code + 1, SIGN | (code + 1)],
                    "{name}"
                );
            }
            assert_eq!(format.encode(1e30, true), format.largest, "{name}");
            assert!(!format.decode(format.encode(1e30, false)).is_finite(), "{name}");
            assert!(format.decode(format.encode(f32::NAN, true)).is_nan(), "{name}");
            assert_eq!(format.decode(format.encode(-0.0, false)), 0.0, "{name}");
        }
    }
}
