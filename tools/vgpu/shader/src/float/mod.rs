//! IEEE 754 arithmetic that the host lacks: half precision, and rounding in a chosen direction.

mod sixteen_bit;

use std::cmp::Ordering;

pub(crate) use self::sixteen_bit::{Brain, Half};
use crate::bits::ones;

/// The NaN that an invalid operation gives.
pub(crate) const INVALID: f64 = f64::from_bits(0xfff8 << 48);

/// For an `exponent` in the normal range.
#[inline]
pub(crate) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// In the order of the mode register's encoding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Direction {
    #[default]
    NearestEven,
    Up,
    Down,
    Zero,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Rounding {
    pub direction: Direction,
    /// Overflow gives the largest finite value.
    pub saturate: bool,
}

impl Rounding {
    pub(crate) const NEAREST: Self = Self { direction: Direction::NearestEven, saturate: false };
    pub(crate) const ZERO: Self = Self { direction: Direction::Zero, saturate: false };
}

/// The field widths of a binary format.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Format {
    pub exponent: u32,
    pub fraction: u32,
}

/// `magnitude` × 2^`exponent`, with a sign. The magnitude is below 2^127.
#[derive(Clone, Copy)]
struct Exact {
    negative: bool,
    magnitude: u128,
    exponent: i32,
}

impl Exact {
    fn of(value: f64) -> Self {
        let biased = value.biased_exponent();
        let magnitude = value.to_bits() & ones(52) | u64::from(biased != 0) << 52;
        Self {
            negative: value.is_sign_negative(),
            magnitude: magnitude.into(),
            exponent: biased.max(1) - 1075,
        }
    }

    /// The sum, whose lowest bit stands for everything that was shifted out.
    fn plus(self, other: Self, direction: Direction) -> Self {
        let cancelled = Self { negative: direction == Direction::Down, magnitude: 0, exponent: 0 };
        match (self.magnitude, other.magnitude) {
            (0, 0) if self.negative != other.negative => return cancelled,
            (_, 0) => return self,
            (0, _) => return other,
            _ => {}
        }
        let [a, b] = [self, other].map(|term| {
            let shift = term.magnitude.leading_zeros() - 2;
            Self {
                magnitude: term.magnitude << shift,
                exponent: term.exponent - shift as i32,
                ..term
            }
        });
        let (large, small) =
            if (a.exponent, a.magnitude) >= (b.exponent, b.magnitude) { (a, b) } else { (b, a) };
        let shift = (large.exponent - small.exponent).min(127) as u32;
        let aligned =
            small.magnitude >> shift | u128::from(small.magnitude.trailing_zeros() < shift);
        let magnitude = if large.negative == small.negative {
            large.magnitude + aligned
        } else {
            large.magnitude - aligned
        };
        if magnitude == 0 { cancelled } else { Self { magnitude, ..large } }
    }
}

impl Format {
    pub(crate) const fn bias(self) -> i32 {
        (1 << (self.exponent - 1)) - 1
    }

    pub(crate) const fn sign(self) -> u64 {
        1 << (self.exponent + self.fraction)
    }

    pub(crate) const fn infinity(self) -> u64 {
        ones(self.exponent) << self.fraction
    }

    pub(crate) const fn quiet_bit(self) -> u64 {
        1 << (self.fraction - 1)
    }

    fn round(self, value: Exact, rounding: Rounding) -> u64 {
        let sign = if value.negative { self.sign() } else { 0 };
        if value.magnitude == 0 {
            return sign;
        }
        let away =
            rounding.direction == if value.negative { Direction::Down } else { Direction::Up };
        let nearest = rounding.direction == Direction::NearestEven;
        let top = (value.magnitude.ilog2() as i32 + value.exponent).max(1 - self.bias());
        let shift = top - self.fraction as i32 - value.exponent;
        let kept = if shift <= 0 {
            (value.magnitude << -shift) as u64
        } else if shift >= 128 {
            u64::from(away)
        } else {
            let (kept, rest) =
                ((value.magnitude >> shift) as u64, value.magnitude & ((1 << shift) - 1));
            let past_half = match rest.cmp(&(1 << (shift - 1))) {
                Ordering::Equal => kept & 1 != 0,
                order => order.is_gt(),
            };
            kept + u64::from(nearest && past_half || away && rest != 0)
        };
        // The leading bit of `kept` carries into the exponent field.
        let bits = (((top.min(self.bias() + 1) + self.bias() - 1) as u64) << self.fraction) + kept;
        let largest = self.infinity() - u64::from(rounding.saturate || !(nearest || away));
        sign | bits.min(largest)
    }

    /// `value` × 2^`scale` in this format.
    #[inline(never)]
    pub(crate) fn encode(self, value: f64, scale: i32, rounding: Rounding) -> u64 {
        if value.is_finite() {
            let exact = Exact::of(value);
            return self.round(
                Exact { exponent: exact.exponent + scale.clamp(-4096, 4096), ..exact },
                rounding,
            );
        }
        let sign = if value.is_sign_negative() { self.sign() } else { 0 };
        let payload = (value.to_bits() & ones(52)) >> (52 - self.fraction);
        sign | self.infinity() | if value.is_nan() { payload | self.quiet_bit() } else { 0 }
    }

    /// The value of `bits`, in a format narrower than `f64`.
    pub(crate) fn decode(self, bits: u64) -> f64 {
        let sign = u64::from(bits & self.sign() != 0) << 63;
        let aligned = (bits & (self.sign() - 1)) << (52 - self.fraction);
        if bits & self.infinity() == self.infinity() {
            return f64::from_bits(sign | aligned | f64::FORMAT.infinity());
        }
        let magnitude = if bits & self.infinity() == 0 {
            let unit = f64::from_bits(((1024 - self.bias() - self.fraction as i32) as u64) << 52);
            ((bits & ones(self.fraction)) as f64 * unit).to_bits()
        } else {
            aligned + (((1023 - self.bias()) as u64) << 52)
        };
        f64::from_bits(sign | magnitude)
    }

    /// (`a` × `b` + `c`) × 2^`scale`, rounded once.
    #[inline(never)]
    fn fused(self, [a, b, c]: [f64; 3], scale: i32, rounding: Rounding) -> u64 {
        if !(a.is_finite() && b.is_finite() && c.is_finite()) {
            return self.encode(a.mul_add(b, c), 0, rounding);
        }
        let [a, b, c] = [a, b, c].map(Exact::of);
        let product = Exact {
            negative: a.negative != b.negative,
            magnitude: a.magnitude * b.magnitude,
            exponent: a.exponent + b.exponent,
        };
        let sum = product.plus(c, rounding.direction);
        self.round(Exact { exponent: sum.exponent + scale, ..sum }, rounding)
    }
}

/// A floating-point type of the GPU.
pub(crate) trait Float: Copy {
    const FORMAT: Format;

    fn bits(self) -> u64;
    fn with_bits(bits: u64) -> Self;
    fn wide(self) -> f64;
    fn nearest(value: f64) -> Self;

    #[inline]
    fn rounded(value: f64, rounding: Rounding) -> Self {
        Self::scaled(value, 0, rounding)
    }

    #[inline]
    fn scaled(value: f64, scale: i32, rounding: Rounding) -> Self {
        Self::with_bits(Self::FORMAT.encode(value, scale, rounding))
    }

    #[inline]
    fn fused(terms: [f64; 3], scale: i32, rounding: Rounding) -> Self {
        Self::with_bits(Self::FORMAT.fused(terms, scale, rounding))
    }

    #[inline]
    fn sum(a: f64, b: f64, rounding: Rounding) -> Self {
        Self::fused([a, 1.0, b], 0, rounding)
    }

    #[inline]
    fn product(a: f64, b: f64, rounding: Rounding) -> Self {
        let zero = if a.is_sign_negative() == b.is_sign_negative() { 0.0 } else { -0.0 };
        Self::fused([a, b, zero], 0, rounding)
    }

    #[inline]
    fn negative(self) -> bool {
        self.bits() & Self::FORMAT.sign() != 0
    }

    #[inline]
    fn magnitude(self) -> u64 {
        self.bits() & (Self::FORMAT.sign() - 1)
    }

    #[inline]
    fn biased_exponent(self) -> i32 {
        (self.magnitude() >> Self::FORMAT.fraction) as i32
    }

    #[inline]
    fn nan(self) -> bool {
        self.magnitude() > Self::FORMAT.infinity()
    }

    #[inline]
    fn signalling(self) -> bool {
        self.nan() && self.bits() & Self::FORMAT.quiet_bit() == 0
    }

    #[inline]
    fn quieted(self) -> Self {
        Self::with_bits(self.bits() | Self::FORMAT.quiet_bit())
    }

    /// Zero of the same sign, in place of a denormal.
    #[inline]
    fn flushed(self) -> Self {
        if self.biased_exponent() == 0 {
            Self::with_bits(self.bits() & Self::FORMAT.sign())
        } else {
            self
        }
    }
}

macro_rules! host_float {
    ($type:ty, $exponent:literal, $fraction:literal) => {
        impl Float for $type {
            const FORMAT: Format = Format { exponent: $exponent, fraction: $fraction };

            #[inline]
            fn bits(self) -> u64 {
                self.to_bits().into()
            }

            #[inline]
            fn with_bits(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }

            #[inline]
            fn wide(self) -> f64 {
                self.into()
            }

            #[inline]
            fn nearest(value: f64) -> Self {
                value as _
            }
        }
    };
}
host_float!(f32, 8, 23);
host_float!(f64, 11, 52);
