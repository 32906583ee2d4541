//! The helpers from which compilers build exact division and trigonometric range reduction.
//!
//! A division scales its operands away from the ends of the exponent range (`div_scale`), refines a
//! reciprocal, undoes the scaling in the last step (`div_fmas`) and then patches the special cases (`div_fixup`).

use super::lanes::{Context, Lane, lanewise};
use super::vector::{Denormals, Operation};
use crate::float::{Float, Half, INVALID, Rounding};

pub(super) fn find(name: &str) -> Option<Operation> {
    Some(match name {
        "div_scale_f32" => scale_operation::<f32>(),
        "div_scale_f64" => scale_operation::<f64>(),
        "div_fmas_f32" => unscale_operation::<f32>(),
        "div_fmas_f64" => unscale_operation::<f64>(),
        "div_fixup_f16" => fix_up_operation::<Half>(),
        "div_fixup_f32" => fix_up_operation::<f32>(),
        "div_fixup_f64" => fix_up_operation::<f64>(),
        "trig_preop_f64" => {
            lanewise!(|a: f64, segment: u32| -> f64 { two_over_pi_segment(a, segment) })
        }
        _ => return None,
    })
}

/// A floating-point type whose divisions are scaled.
trait Scaled: Float + Lane {
    /// The power of two by which operands are scaled.
    const STEP: i32;
    /// The difference of exponents from which a quotient counts as nearly overflowing or underflowing.
    const EXTREME_QUOTIENT: i32;

    fn host_fma(a: Self, b: Self, c: Self) -> Self;
}

impl Scaled for f32 {
    const STEP: i32 = 64;
    const EXTREME_QUOTIENT: i32 = 96;

    fn host_fma(a: Self, b: Self, c: Self) -> Self {
        a.mul_add(b, c)
    }
}

impl Scaled for f64 {
    const STEP: i32 = 128;
    const EXTREME_QUOTIENT: i32 = 768;

    fn host_fma(a: Self, b: Self, c: Self) -> Self {
        a.mul_add(b, c)
    }
}

fn scale_operation<F: Scaled>() -> Operation {
    lanewise!(|value: F, denominator: F, numerator: F| -> (F, bool) {
        scale(value, denominator, numerator)
    })
}

/// `value` is one of the other two. The flag says that the quotient is scaled as well.
fn scale<F: Scaled>(value: F, denominator: F, numerator: F) -> (F, bool) {
    let times = |power| F::scaled(value.wide(), power, Rounding::NEAREST);
    let only =
        |operand: F, power| if value.bits() == operand.bits() { times(power) } else { value };
    let difference = numerator.biased_exponent() - denominator.biased_exponent();
    let is_extreme = difference.abs() >= F::EXTREME_QUOTIENT;
    let has_tiny_reciprocal = denominator.biased_exponent() >= 2 * F::FORMAT.bias() - 1;
    // The remainder of so small a numerator would be lost.
    let has_tiny_numerator = numerator.biased_exponent() <= F::FORMAT.fraction as i32 + 1;

    let scaled = match is_extreme {
        _ if numerator.magnitude() == 0 || denominator.magnitude() == 0 => F::nearest(INVALID),
        true if difference > 0 => only(denominator, F::STEP),
        true if has_tiny_reciprocal => only(denominator, -F::STEP),
        true => only(numerator, F::STEP),
        false if has_tiny_reciprocal => times(-F::STEP),
        false if has_tiny_numerator || denominator.biased_exponent() == 0 => times(F::STEP),
        false => value,
    };
    (scaled, is_extreme)
}

fn unscale_operation<F: Scaled>() -> Operation {
    lanewise!([context] |a: F, b: F, quotient: F, scaled: bool| -> F {
        if !scaled && context.mode.rounds_like_the_host() {
            F::host_fma(a, b, quotient)
        } else {
            // A large quotient was scaled down and a tiny one up, each by less than would cross one.
            let step = if quotient.biased_exponent() > F::FORMAT.bias() { F::STEP } else { -F::STEP };
            F::fused([a.wide(), b.wide(), quotient.wide()], if scaled { step } else { 0 }, context.mode.rounding::<F>())
        }
    })
    .with_denormals(Denormals::Read)
}

fn fix_up_operation<F: Float + Lane>() -> Operation {
    lanewise!([context] |quotient: F, denominator: F, numerator: F| -> F {
        fix_up(quotient, denominator, numerator, context)
    })
}

fn fix_up<F: Float>(quotient: F, denominator: F, numerator: F, context: Context) -> F {
    let negative = denominator.negative() != numerator.negative();
    let signed = |magnitude| F::with_bits(magnitude | if negative { F::FORMAT.sign() } else { 0 });
    let out_of_range =
        |power| F::scaled(if negative { -1.0 } else { 1.0 }, power, context.mode.rounding::<F>());
    let infinity = F::FORMAT.infinity();
    let underflow = -F::FORMAT.bias() - F::FORMAT.fraction as i32;
    match (numerator.magnitude(), denominator.magnitude()) {
        _ if numerator.nan() => numerator.quieted(),
        _ if denominator.nan() => denominator.quieted(),
        (n, d) if n == d && (n == 0 || n == infinity) => F::nearest(INVALID),
        (n, d) if d == 0 || n == infinity => signed(infinity),
        (n, d) if n == 0 || d == infinity => signed(0),
        _ if numerator.biased_exponent() - denominator.biased_exponent() < underflow => {
            out_of_range(i32::MIN)
        }
        _ if quotient.magnitude() >= infinity => out_of_range(i32::MAX),
        _ => signed(quotient.magnitude()),
    }
}

/// The first 1201 bits of 2/π, after the binary point.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9836e4e441529,
    0xfc2757d1f534ddc0,
    0xdb6295993c439041,
    0xfe5163abdebbc561,
    0xb7246e3a424dd2e0,
    0x06492eea09d1921c,
    0xfe1deb1cb129a73e,
    0xe88235f52ebb4484,
    0xe99c7026b45f7e41,
    0x3991d639835339f4,
    0x9c845f8bbdf9283b,
    0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f,
    0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea,
    0x6bfb5fb11f8d5d08,
    0x56033046fc7b0000,
];

/// The `segment`th run of 53 bits of 2/π among those that matter to the fraction of `value` × 2/π.
#[inline(never)]
fn two_over_pi_segment(value: f64, segment: u32) -> f64 {
    let exponent = value.biased_exponent();
    let skipped = (segment & 31) as i32 * 53 + (exponent - 1077).max(0);
    let word = |index: usize| u128::from(TWO_OVER_PI.get(index).copied().unwrap_or(0));
    let first = skipped as usize / 64;
    let bits = (word(first) << 64 | word(first + 1)) << (skipped % 64) >> 75;
    f64::scaled(bits as f64, if exponent >= 1968 { 128 } else { 0 } - 53 - skipped, Rounding::ZERO)
}
