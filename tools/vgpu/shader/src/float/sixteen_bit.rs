//! The 16-bit floats, and their conversions to nearest.
//!
//! These use only integers and single-precision sums, and choose between values instead of branching. So loops
//! over them vectorise, and every host gives the same bits.

use super::{Float, Format};

/// IEEE binary16.
#[derive(Clone, Copy)]
pub(crate) struct Half(pub u16);

/// The upper half of an `f32`.
#[derive(Clone, Copy)]
pub(crate) struct Brain(pub u16);

const SIGN: u32 = 1 << 31;
const INFINITY: u32 = f32::INFINITY.to_bits();
/// The bits of a single-precision fraction that half precision lacks.
const DROPPED: u32 = 13;
/// The difference between the two formats' biases, in an exponent's place.
const REBIAS: u32 = (127 - 15) << 23;
/// The least normal value of half precision, as an `f32`'s bits.
const LEAST_NORMAL: u32 = REBIAS + (1 << 23);

impl Half {
    #[inline(always)]
    pub(crate) fn single(self) -> f32 {
        let bits = u32::from(self.0) << 16;
        let aligned = (bits & !SIGN) >> (16 - DROPPED);
        let denormal = f32::from_bits(aligned + LEAST_NORMAL) - f32::from_bits(LEAST_NORMAL);
        let special = if aligned as i32 >= 0x7c00 << DROPPED { INFINITY } else { 0 };
        let magnitude =
            if (aligned as i32) < 1 << 23 { denormal.to_bits() } else { aligned + REBIAS };
        f32::from_bits(bits & SIGN | magnitude | special)
    }

    /// As an arithmetic operation would read it.
    #[inline(always)]
    pub(crate) fn quiet_single(self) -> f32 {
        if self.nan() { self.quieted() } else { self }.single()
    }

    /// With `saturate`, a finite value that is too large gives the largest.
    #[inline(always)]
    pub(crate) fn from_single(value: f32, saturate: bool) -> Self {
        let (sign, bits) = (value.to_bits() & SIGN, value.to_bits() & !SIGN);
        let normal =
            drop_bits(bits.wrapping_sub(REBIAS), DROPPED).min(0x7c00 - u32::from(saturate));
        // A sum with one half has its last bit where the denormals have theirs.
        let denormal = (f32::from_bits(bits) + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
        let special = bits >> DROPPED & 0x7fff | if value.is_nan() { 0x200 } else { 0 };
        let finite = if (bits as i32) < LEAST_NORMAL as i32 { denormal } else { normal };
        Self((sign >> 16 | if (bits as i32) < INFINITY as i32 { finite } else { special }) as u16)
    }

    #[inline(always)]
    pub(crate) fn nearest_within(value: f64, saturate: bool) -> Self {
        Self::from_single(single_to_odd(value), saturate)
    }

    /// `self` × `b` + `c`, rounded once.
    #[inline(always)]
    pub(crate) fn mul_add(self, b: Self, c: Self, saturate: bool) -> Self {
        // The product is exact.
        Self::from_single(Self::sum_to_odd(self.single() * b.single(), c.single()), saturate)
    }

    /// A sum that is rounded only once, if it is then rounded to half precision.
    #[inline(always)]
    pub(crate) fn sum_to_odd(a: f32, b: f32) -> f32 {
        // Knuth's two-sum finds exactly what the sum loses.
        let sum = a + b;
        let from_b = sum - a;
        to_odd(sum, (a - (sum - from_b)) + (b - from_b))
    }
}

impl Brain {
    #[inline(always)]
    pub(crate) fn single(self) -> f32 {
        f32::from_bits(u32::from(self.0) << 16)
    }

    #[inline(always)]
    pub(crate) fn from_single(value: f32) -> Self {
        let bits = value.to_bits();
        Self(if value.is_nan() { bits >> 16 | 0x40 } else { drop_bits(bits, 16) } as u16)
    }
}

/// Shifts right, and rounds to nearest with ties to even.
#[inline(always)]
fn drop_bits(bits: u32, count: u32) -> u32 {
    bits.wrapping_add((1 << (count - 1)) - 1 + (bits >> count & 1)) >> count
}

/// Of the two neighbours of an exact value, which differs from `nearest` in the direction of `error`, the one whose
/// last bit is set. That is never a tie in a narrower format, so rounding it again gives what rounding once would.
#[inline(always)]
fn to_odd(nearest: f32, error: f32) -> f32 {
    let is_inexact = u32::from((error < 0.0) | (error > 0.0));
    let is_smaller = (nearest.to_bits() ^ error.to_bits()) >> 31 & is_inexact;
    f32::from_bits(nearest.to_bits().wrapping_sub(is_smaller) | is_inexact)
}

#[inline(always)]
fn single_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    let error = if value < nearest.into() { -1.0 } else { f32::from(value > nearest.into()) };
    to_odd(nearest, error)
}

macro_rules! sixteen_bit_float {
    ($type:ty, $exponent:literal, $fraction:literal, $nearest:expr) => {
        impl Float for $type {
            const FORMAT: Format = Format { exponent: $exponent, fraction: $fraction };

            #[inline(always)]
            fn bits(self) -> u64 {
                self.0.into()
            }

            #[inline(always)]
            fn with_bits(bits: u64) -> Self {
                Self(bits as u16)
            }

            #[inline(always)]
            fn wide(self) -> f64 {
                self.single().into()
            }

            #[inline(always)]
            fn nearest(value: f64) -> Self {
                $nearest(value)
            }
        }
    };
}
sixteen_bit_float!(Half, 5, 10, |value| Half::nearest_within(value, false));
sixteen_bit_float!(Brain, 8, 7, |value| Brain::from_single(single_to_odd(value)));

#[cfg(test)]
mod tests {
    use rustc_apfloat::{Float as _, FloatConvert, ieee};

    use super::*;
    use crate::float::Rounding;

    #[test]
    fn every_half_widens_exactly() {
        for bits in 0..=u16::MAX {
            let expected: ieee::Single =
                ieee::Half::from_bits(bits.into()).convert(&mut false).value;
            let found = Half(bits).single();
            let found = if found.is_nan() { found.quieted() } else { found };
            assert_eq!(u128::from(found.to_bits()), expected.to_bits(), "{bits:#x}");
        }
    }

    /// Each value of `F`, the middle between it and the next, and the closest doubles to both.
    fn boundaries<F: Float>() -> impl Iterator<Item = f64> {
        let values = (1..=u16::MAX.into()).flat_map(|bits| {
            let (before, value) = (F::with_bits(bits - 1).wide(), F::with_bits(bits).wide());
            let step = before - F::with_bits(bits.saturating_sub(2)).wide();
            [value, (before + value) / 2.0, before + step / 2.0]
        });
        values
            .chain([1e-300, -1e-300, 1e300])
            .flat_map(|value| [value.next_down(), value, value.next_up()])
    }

    #[test]
    fn narrowing_agrees_with_exact_rounding_at_every_boundary() {
        for value in boundaries::<Half>() {
            for saturate in [false, true] {
                let expected = Half::rounded(value, Rounding { saturate, ..Rounding::NEAREST });
                assert_eq!(Half::nearest_within(value, saturate).0, expected.0, "{value:e}");
            }
        }
        for value in boundaries::<Brain>() {
            assert_eq!(
                Brain::nearest(value).0,
                Brain::rounded(value, Rounding::NEAREST).0,
                "{value:e}"
            );
        }
    }

    #[test]
    fn a_tiny_addend_breaks_a_product_that_is_a_tie() {
        // 3 × (1 + 2^-10) is halfway between two values, and single precision cannot hold 2^-24 beside it.
        let with = |addend| Half(0x4200).mul_add(Half(0x3c01), Half(addend), false).0;
        assert_eq!([with(0x8001), with(0), with(1)], [0x4201, 0x4202, 0x4202]);
    }
}
