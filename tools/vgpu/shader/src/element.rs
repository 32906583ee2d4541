//! The numbers that matrix instructions and scaled conversions pack into registers.
//!
//! A lane's registers are one string of bits, cut into slots of an element's width. Double precision holds every
//! element exactly, so all of them are computed in it.

use crate::bits::{join, ones};
use crate::float::{Brain, Float, Half, power_of_two};
use crate::instruction::Type;
use crate::minifloat::Minifloat;
use crate::row::{LANES, Row};
use crate::vectors::with_wide_vectors;

/// One slot of half a wave.
pub(crate) type Values = [f64; LANES];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Element {
    F64,
    F32,
    /// Single precision, of whose fraction only ten bits count.
    Xf32,
    F16,
    Bf16,
    Mini(Minifloat),
    Integer {
        bits: u8,
        signed: bool,
    },
}

impl Element {
    /// The element that a mnemonic calls `name`. Integers are signed.
    pub(crate) fn find(name: &str) -> Option<Self> {
        Some(match name {
            "f64" => Self::F64,
            "f32" => Self::F32,
            "xf32" => Self::Xf32,
            "f16" => Self::F16,
            "bf16" => Self::Bf16,
            "i32" => Self::Integer { bits: 32, signed: true },
            "i8" | "iu8" => Self::Integer { bits: 8, signed: true },
            "iu4" => Self::Integer { bits: 4, signed: true },
            _ => Self::Mini(Minifloat::find(name)?),
        })
    }

    #[inline]
    pub(crate) fn bits(self) -> usize {
        match self {
            Self::F64 => 64,
            Self::F32 | Self::Xf32 => 32,
            Self::F16 | Self::Bf16 => 16,
            Self::Mini(format) => format.bits() as usize,
            Self::Integer { bits, .. } => bits.into(),
        }
    }

    /// The registers that this many slots take.
    pub(crate) fn dwords(self, slots: usize) -> u8 {
        (slots * self.bits()).div_ceil(32) as u8
    }

    /// The type as which an inline constant stands for one.
    pub(crate) fn ty(self) -> Type {
        match self {
            Self::F64 => Type::F64,
            Self::F32 | Self::Xf32 => Type::F32,
            Self::F16 => Type::F16,
            Self::Bf16 => Type::Bf16,
            Self::Mini(_) | Self::Integer { .. } => Type::B32,
        }
    }

    /// Decodes a slot of the registers that start at `rows`.
    #[inline(never)]
    pub(crate) fn read(self, rows: &[Row], slot: usize, values: &mut Values) {
        let bits = self.bits();
        let (rows, shift) = (&rows[slot * bits / 32..], slot * bits % 32);
        with_wide_vectors(
            values,
            #[inline(always)]
            move |values, vectors| {
                let mut codes = rows[0];
                codes.update(|word| word >> shift);
                if shift > 0 && shift + bits > 32 {
                    (0..LANES).for_each(|lane| codes[lane] |= rows[1][lane] << (32 - shift));
                }
                match self {
                    Self::F64 => {
                        let high = &rows[1];
                        fill(values, |lane| f64::from_bits(join(codes[lane], high[lane])));
                    }
                    Self::F32 => fill(values, |lane| f32::from_bits(codes[lane]).into()),
                    Self::Xf32 => fill(values, |lane| f32::from_bits(codes[lane] & !0x1fff).into()),
                    Self::F16 => {
                        let singles = vectors.widen(&codes.low_halves());
                        fill(values, |lane| singles[lane].into());
                    }
                    Self::Bf16 => fill(values, |lane| Brain(codes[lane] as u16).wide()),
                    Self::Mini(format) => {
                        let table = format.values();
                        fill(values, |lane| table[usize::from(codes[lane] as u8)].into());
                    }
                    Self::Integer { signed, .. } => {
                        let (mask, sign) =
                            (ones(bits as u32) as u32, u32::from(signed) << (bits - 1));
                        fill(values, |lane| {
                            ((codes[lane] & mask ^ sign).wrapping_sub(sign) as i32).into()
                        });
                    }
                }
            },
        );
    }

    /// Rounds to nearest, and replaces a slot in the given `lanes`. With `saturate`, a finite value beyond an
    /// integer's range, or that of half precision or less, gives the end of that range.
    #[inline(never)]
    pub(crate) fn write(
        self,
        values: &Values,
        saturate: bool,
        rows: &mut [Row],
        slot: usize,
        lanes: u32,
    ) {
        /// Adding this leaves a whole number in the lowest bits of the sum's fraction.
        const ALIGN: f64 = (3u64 << 51) as f64;
        let mut codes = Row::default();
        with_wide_vectors(
            &mut codes,
            #[inline(always)]
            move |codes, _| match self {
                Self::F64 => fill(codes, |lane| values[lane].to_bits() as u32),
                Self::F32 | Self::Xf32 => fill(codes, |lane| (values[lane] as f32).to_bits()),
                Self::F16 => {
                    fill(codes, |lane| Half::nearest_within(values[lane], saturate).0.into())
                }
                Self::Bf16 => fill(codes, |lane| Brain::nearest(values[lane]).0.into()),
                Self::Mini(format) => {
                    fill(codes, |lane| format.encode(values[lane], saturate).into())
                }
                Self::Integer { .. } => {
                    let (least, most) = if saturate {
                        (i32::MIN.into(), i32::MAX.into())
                    } else {
                        (f64::MIN, f64::MAX)
                    };
                    fill(codes, |lane| (values[lane].clamp(least, most) + ALIGN).to_bits() as u32);
                }
            },
        );
        let bits = self.bits();
        let (rows, shift) = (&mut rows[slot * bits / 32..], slot * bits % 32);
        let mask = ones(bits as u32) << shift;
        rows[0].merge(&Row(codes.map(|code| code << shift)), lanes, mask as u32);
        if self == Self::F64 {
            rows[1].merge(
                &Row(values.map(|value| (value.to_bits() >> 32) as u32)),
                lanes,
                u32::MAX,
            );
        } else if shift + bits > 32 {
            rows[1].merge(&Row(codes.map(|code| code >> (32 - shift))), lanes, (mask >> 32) as u32);
        }
    }

    /// The bits of a float's fraction, and its exponent's bias.
    fn precision(self) -> (u32, i32) {
        let format = match self {
            Self::Mini(format) => return format.precision(),
            _ => self.ty().format().unwrap_or(Brain::FORMAT),
        };
        (format.fraction, format.bias())
    }

    /// The least magnitude that is not denormal.
    pub(crate) fn least_normal(self) -> f64 {
        power_of_two(1 - self.precision().1)
    }

    /// One of the two neighbours of `value` in this format. The top bits of `random` are added to those bits of a
    /// single-precision fraction that do not fit, and the sum is cut short.
    pub(crate) fn round_stochastically(self, value: f64, random: u32) -> f64 {
        if !value.is_finite() {
            return value;
        }
        let (fraction, bias) = self.precision();
        let unit = power_of_two((value.biased_exponent() - 1023).max(1 - bias) - fraction as i32);
        let dropped = f32::FORMAT.fraction - fraction;
        let addend = f64::from(random >> (32 - dropped)) * power_of_two(-(dropped as i32));
        ((value.abs() / unit + addend).floor() * unit).copysign(value)
    }
}

/// The factor that an 8-bit exponent stands for.
pub(crate) fn scale(exponent: u8) -> f64 {
    if exponent == u8::MAX { f64::NAN } else { power_of_two(i32::from(exponent) - 127) }
}

#[inline(always)]
fn fill<T>(lanes: &mut [T; LANES], value: impl Fn(usize) -> T) {
    for (lane, place) in lanes.iter_mut().enumerate() {
        *place = value(lane);
    }
}
