//! Floating-point vector arithmetic.
//!
//! Where the hardware promises one unit in the last place (reciprocals, roots, logarithms, sines), the
//! result here is the host's double-precision one, rounded to nearest.

use std::f64::consts::{LN_2, TAU};

use super::lanes::{Context, Lane, lanewise};
use super::vector::{Denormals, Form, Operation};
use crate::float::{Float, Half, INVALID, Rounding, power_of_two};
use crate::instruction::Type;
use crate::mode::Mode;

pub(super) fn find(name: &str) -> Option<Operation> {
    particular(name).or_else(|| match name.rsplit_once('_')? {
        (stem, "f16") => general::<Half>(stem).or_else(|| narrow::<Half>(stem)),
        (stem, "f32") => general::<f32>(stem).or_else(|| narrow::<f32>(stem)),
        (stem, "f64") => general::<f64>(stem),
        _ => None,
    })
}

/// Operations that exist in one precision only, or that the host does faster in it.
fn particular(name: &str) -> Option<Operation> {
    let single = |stem, fast: Operation| Some(fast.or_directed(general::<f32>(stem)?));
    let double = |stem, fast: Operation| Some(fast.or_directed(general::<f64>(stem)?));
    let half = |stem, fast: Operation| Some(fast.or_directed(general::<Half>(stem)?));
    let mixed_half = |word| {
        lanewise!(hot [context] |a: f32, b: f32, c: f32| -> Half {
            Half::from_single(a.mul_add(b, c), context.mode.saturates())
        })
        .or_directed(lanewise!([context] |a: f32, b: f32, c: f32| -> Half {
            halve(fma(a, b, c, context).wide(), context)
        }))
        .with_form(Form::Mixed(Some(word)))
    };
    let unfused_half = |word| {
        lanewise!([context] |a: f32, b: f32, c: f32| -> Half {
            halve(((a.flushed() * b.flushed()).flushed() + c.flushed()).flushed().wide(), context)
        })
        .with_form(Form::Mixed(Some(word)))
    };
    Some(match name {
        "add_f32" => single("add", lanewise!(hot |a: f32, b: f32| -> f32 { a + b }))?,
        "sub_f32" => single("sub", lanewise!(hot |a: f32, b: f32| -> f32 { a - b }))?,
        "subrev_f32" => single("subrev", lanewise!(hot |a: f32, b: f32| -> f32 { b - a }))?,
        "mul_f32" => single("mul", lanewise!(hot |a: f32, b: f32| -> f32 { a * b }))?,
        "fma_f32" => single("fma", lanewise!(hot |a: f32, b: f32, c: f32| -> f32 { a.mul_add(b, c) }))?,
        "add_f64" => double("add", lanewise!(hot |a: f64, b: f64| -> f64 { a + b }))?,
        "mul_f64" => double("mul", lanewise!(hot |a: f64, b: f64| -> f64 { a * b }))?,
        "fma_f64" => double("fma", lanewise!(hot |a: f64, b: f64, c: f64| -> f64 { a.mul_add(b, c) }))?,
        // Single precision is wide enough that rounding these twice to nearest changes nothing.
        "add_f16" => half("add", lanewise!(hot [context] |a: Half, b: Half| -> Half {
            Half::from_single(a.single() + b.single(), context.mode.saturates())
        }))?,
        "sub_f16" => half("sub", lanewise!(hot [context] |a: Half, b: Half| -> Half {
            Half::from_single(a.single() - b.single(), context.mode.saturates())
        }))?,
        "mul_f16" => half("mul", lanewise!(hot [context] |a: Half, b: Half| -> Half {
            Half::from_single(a.single() * b.single(), context.mode.saturates())
        }))?,
        "fma_f16" => half("fma", lanewise!(hot [context] |a: Half, b: Half, c: Half| -> Half {
            a.mul_add(b, c, context.mode.saturates())
        }))?,
        "trunc_f32" => lanewise!(hot |a: f32| -> f32 { a.trunc() }),
        "floor_f32" => lanewise!(hot |a: f32| -> f32 { a.floor() }),
        "rndne_f32" => lanewise!(hot |a: f32| -> f32 { a.round_ties_even() }),
        "mad_f32" => lanewise!(hot |a: f32, b: f32, c: f32| -> f32 { (a * b).flushed() + c })
            .or_directed(narrow::<f32>("mad")?)
            .with_denormals(Denormals::Flushed),
        "fma_mix_f32" => particular("fma_f32")?.with_form(Form::Mixed(None)),
        "fma_mixlo_f16" => mixed_half(0),
        "fma_mixhi_f16" => mixed_half(1),
        "mad_mix_f32" => particular("mad_f32")?.with_form(Form::Mixed(None)),
        "mad_mixlo_f16" => unfused_half(0),
        "mad_mixhi_f16" => unfused_half(1),
        // In Direct3D 9, zero times anything is zero.
        "mul_dx9_zero_f32" => lanewise!([context] |a: f32, b: f32| -> f32 { dx9_product(a, b, context) }),
        "fma_dx9_zero_f32" => lanewise!([context] |a: f32, b: f32, c: f32| -> f32 {
            if a == 0.0 || b == 0.0 { c } else { fma(a, b, c, context) }
        }),
        "mad_dx9_zero_f32" => lanewise!([context] |a: f32, b: f32, c: f32| -> f32 {
            f32::sum(dx9_product(a, b, context).flushed().wide(), c.wide(), context.mode.rounding::<f32>())
        })
        .with_denormals(Denormals::Flushed),
        "mullit_f32" => lanewise!([context] |a: f32, b: f32, c: f32| -> f32 {
            if b > f32::MIN && c > 0.0 { dx9_product(a, b, context) } else { f32::MIN }
        }),
        "rcp_iflag_f32" => general::<f32>("rcp")?,
        "ldexp_f16" => lanewise!([context] |a: Half, by: i16| -> Half { ldexp(a, by.into(), context) }),
        "ldexp_f32" => lanewise!([context] |a: f32, by: i32| -> f32 { ldexp(a, by, context) }),
        "ldexp_f64" => lanewise!([context] |a: f64, by: i32| -> f64 { ldexp(a, by, context) }),
        "frexp_exp_i16_f16" => lanewise!(|a: Half| -> i16 { frexp_exponent(a.wide()) as i16 }),
        "frexp_exp_i32_f32" => lanewise!(|a: f32| -> i32 { frexp_exponent(a.wide()) }),
        "frexp_exp_i32_f64" => lanewise!(|a: f64| -> i32 { frexp_exponent(a) }),
        "pack_b32_f16" => lanewise!(hot |a: Half, b: Half| -> [Half; 2] { [a, b] }),
        "cubeid_f32" => lanewise!(|x: f32, y: f32, z: f32| -> f32 { cube(x, y, z)[0] }),
        "cubesc_f32" => lanewise!(|x: f32, y: f32, z: f32| -> f32 { cube(x, y, z)[1] }),
        "cubetc_f32" => lanewise!(|x: f32, y: f32, z: f32| -> f32 { cube(x, y, z)[2] }),
        "cubema_f32" => lanewise!(|x: f32, y: f32, z: f32| -> f32 { cube(x, y, z)[3] }),
        _ => return None,
    })
}

/// Operations of all three precisions.
fn general<F: Float + Lane>(stem: &str) -> Option<Operation> {
    Some(match stem {
        "add" => {
            lanewise!([context] |a: F, b: F| -> F { F::sum(a.wide(), b.wide(), context.mode.rounding::<F>()) })
        }
        "sub" => lanewise!([context] |a: F, b: F| -> F { difference(a, b, context) }),
        "subrev" => lanewise!([context] |a: F, b: F| -> F { difference(b, a, context) }),
        "mul" => {
            lanewise!([context] |a: F, b: F| -> F { F::product(a.wide(), b.wide(), context.mode.rounding::<F>()) })
        }
        "fma" => lanewise!([context] |a: F, b: F, c: F| -> F { fma(a, b, c, context) }),
        "min" => lanewise!(hot [context] |a: F, b: F| -> F { min(a, b, context.mode) }),
        "max" => lanewise!(hot [context] |a: F, b: F| -> F { max(a, b, context.mode) }),
        "minimum" => lanewise!(|a: F, b: F| -> F { minimum(a, b) }),
        "maximum" => lanewise!(|a: F, b: F| -> F { maximum(a, b) }),
        "trunc" => lanewise!(|a: F| -> F { through(a, f64::trunc) }),
        "ceil" => lanewise!(|a: F| -> F { through(a, f64::ceil) }),
        "floor" => lanewise!(|a: F| -> F { through(a, f64::floor) }),
        "rndne" => lanewise!(|a: F| -> F { through(a, f64::round_ties_even) }),
        "fract" => lanewise!([context] |a: F| -> F { fract(a, context) }),
        "frexp_mant" => {
            lanewise!(|a: F| -> F {
                F::scaled(a.wide(), -frexp_exponent(a.wide()), Rounding::NEAREST)
            })
        }
        "rcp" => approximation(lanewise!(hot |a: F| -> F { F::nearest(1.0 / a.wide()) })),
        "sqrt" => approximation(lanewise!(hot |a: F| -> F { F::nearest(a.wide().sqrt()) })),
        "rsq" => approximation(lanewise!(hot |a: F| -> F { F::nearest(1.0 / a.wide().sqrt()) })),
        _ => return None,
    })
}

/// Operations that have no double-precision form.
fn narrow<F: Float + Lane>(stem: &str) -> Option<Operation> {
    Some(match stem {
        "mad" => lanewise!([context] |a: F, b: F, c: F| -> F {
            let rounding = context.mode.rounding::<F>();
            F::sum(F::product(a.wide(), b.wide(), rounding).flushed().wide(), c.wide(), rounding)
        })
        .with_denormals(Denormals::Flushed),
        "min3" => {
            lanewise!([context] |a: F, b: F, c: F| -> F { min(min(a, b, context.mode), c, context.mode) })
        }
        "max3" => {
            lanewise!(hot [context] |a: F, b: F, c: F| -> F { max(max(a, b, context.mode), c, context.mode) })
        }
        "minmax" => {
            lanewise!([context] |a: F, b: F, c: F| -> F { max(min(a, b, context.mode), c, context.mode) })
        }
        "maxmin" => {
            lanewise!([context] |a: F, b: F, c: F| -> F { min(max(a, b, context.mode), c, context.mode) })
        }
        "minimum3" => lanewise!(|a: F, b: F, c: F| -> F { minimum(minimum(a, b), c) }),
        "maximum3" => lanewise!(|a: F, b: F, c: F| -> F { maximum(maximum(a, b), c) }),
        "minimummaximum" => lanewise!(|a: F, b: F, c: F| -> F { maximum(minimum(a, b), c) }),
        "maximumminimum" => lanewise!(|a: F, b: F, c: F| -> F { minimum(maximum(a, b), c) }),
        "med3" => lanewise!([context] |a: F, b: F, c: F| -> F { median(a, b, c, context.mode) }),
        "exp" => approximation(lanewise!(hot |a: F| -> F {
            if a.nan() { a.quieted() } else { F::nearest(exp2(a.wide())) }
        })),
        "log" => approximation(lanewise!(|a: F| -> F { through(a, log2) })),
        "sin" => lanewise!(|a: F| -> F {
            through(a, |turns| if turns == 0.0 { turns } else { sine(turns, 0) })
        }),
        "cos" => lanewise!(|a: F| -> F { through(a, |turns| sine(turns, 1)) }),
        _ => return None,
    })
}

/// The single-precision approximations have no denormals, whatever the mode.
fn approximation(operation: Operation) -> Operation {
    if operation.result == Some(Type::F32) {
        operation.with_denormals(Denormals::Flushed)
    } else {
        operation
    }
}

#[inline(never)]
fn through<F: Float>(value: F, function: fn(f64) -> f64) -> F {
    if value.nan() { value.quieted() } else { F::nearest(function(value.wide())) }
}

fn halve(value: f64, context: Context) -> Half {
    Half::rounded(value, context.mode.rounding::<Half>())
}

/// Within a few units of a double's last place, in the range of single precision. Unlike the host's, it vectorises.
#[inline(always)]
fn exp2(power: f64) -> f64 {
    /// Adding this leaves a whole number in the lowest bits of the sum's fraction.
    const ALIGN: f64 = (3u64 << 51) as f64;
    /// The coefficients of Taylor's series.
    const TERMS: [f64; 13] = {
        let (mut terms, mut degree) = ([1.0; 13], 1);
        while degree < terms.len() {
            terms[degree] = terms[degree - 1] * LN_2 / degree as f64;
            degree += 1;
        }
        terms
    };
    let power = power.clamp(-256.0, 256.0);
    let whole = power + ALIGN;
    let rest = power - (whole - ALIGN);
    let series = TERMS.iter().rev().fold(0.0, |sum, term| sum * rest + term);
    f64::from_bits(series.to_bits().wrapping_add(whole.to_bits() << 52))
}

fn log2(value: f64) -> f64 {
    if value < 0.0 { INVALID } else { value.log2() }
}

/// The sine of `turns` whole turns and `quarters` quarter turns, exact at every quarter.
fn sine(turns: f64, quarters: i32) -> f64 {
    if !turns.is_finite() {
        return INVALID;
    }
    let turns = turns.fract();
    let nearest = (turns * 4.0).round();
    let angle = (turns - nearest / 4.0) * TAU;
    match (nearest as i32 + quarters) & 3 {
        0 => 0.0 + angle.sin(),
        1 => angle.cos(),
        2 => 0.0 - angle.sin(),
        _ => -angle.cos(),
    }
}

fn difference<F: Float>(a: F, b: F, context: Context) -> F {
    F::fused([b.wide(), -1.0, a.wide()], 0, context.mode.rounding::<F>())
}

fn fma<F: Float>(a: F, b: F, c: F, context: Context) -> F {
    F::fused([a.wide(), b.wide(), c.wide()], 0, context.mode.rounding::<F>())
}

fn dx9_product(a: f32, b: f32, context: Context) -> f32 {
    if a == 0.0 || b == 0.0 {
        0.0
    } else {
        f32::product(a.wide(), b.wide(), context.mode.rounding::<f32>())
    }
}

fn ldexp<F: Float>(value: F, by: i32, context: Context) -> F {
    if F::FORMAT != Half::FORMAT
        && context.mode.rounds_like_the_host()
        && (-1022..=1023).contains(&by)
    {
        return F::nearest(value.wide() * power_of_two(by));
    }
    F::scaled(value.wide(), by, context.mode.rounding::<F>())
}

#[inline(never)]
fn frexp_exponent(value: f64) -> i32 {
    match value.biased_exponent() {
        2047 => 0,
        0 => value.magnitude().checked_ilog2().map_or(0, |top| top as i32 - 1073),
        biased => biased - 1022,
    }
}

/// Never reaches one, even for the smallest negative value.
#[inline(never)]
fn fract<F: Float>(value: F, context: Context) -> F {
    let fraction = F::sum(value.wide(), -value.wide().floor(), context.mode.rounding::<F>());
    if fraction.wide() == 1.0 { F::with_bits(fraction.bits() - 1) } else { fraction }
}

/// `a` if `first` says so of the two as ordered integers, else `b`. A NaN loses unless it signals in IEEE mode.
#[inline(always)]
fn choose<F: Float>(a: F, b: F, mode: Mode, first: impl Fn(i64, i64) -> bool) -> F {
    let rank = |value: F| {
        if value.negative() { !(value.magnitude() as i64) } else { value.magnitude() as i64 }
    };
    if !(a.nan() || b.nan()) {
        if first(rank(a), rank(b)) { a } else { b }
    } else if mode.ieee() && a.signalling() {
        a.quieted()
    } else if mode.ieee() && b.signalling() {
        b.quieted()
    } else if b.nan() {
        a
    } else {
        b
    }
}

#[inline(always)]
fn min<F: Float>(a: F, b: F, mode: Mode) -> F {
    choose(a, b, mode, |a, b| a < b)
}

#[inline(always)]
fn max<F: Float>(a: F, b: F, mode: Mode) -> F {
    choose(a, b, mode, |a, b| a > b)
}

/// The minimum of IEEE 754-2019, in which a NaN wins.
#[inline(never)]
fn minimum<F: Float>(a: F, b: F) -> F {
    either_nan(a, b).unwrap_or_else(|| min(a, b, Mode::default()))
}

#[inline(never)]
fn maximum<F: Float>(a: F, b: F) -> F {
    either_nan(a, b).unwrap_or_else(|| max(a, b, Mode::default()))
}

fn either_nan<F: Float>(a: F, b: F) -> Option<F> {
    let first = |is: fn(F) -> bool| [a, b].into_iter().find(|&value| is(value));
    first(F::signalling).or_else(|| first(F::nan)).map(F::quieted)
}

#[inline(never)]
fn median<F: Float>(a: F, b: F, c: F, mode: Mode) -> F {
    let low = min(a, b, mode);
    if a.nan() || b.nan() || c.nan() {
        min(low, c, mode)
    } else {
        max(low, min(max(a, b, mode), c, mode), mode)
    }
}

/// A direction's cube map face, its two coordinates there, and twice its major axis.
#[inline(never)]
fn cube(x: f32, y: f32, z: f32) -> [f32; 4] {
    if z.abs() >= x.abs() && z.abs() >= y.abs() {
        if z < 0.0 { [5.0, -x, -y, 2.0 * z] } else { [4.0, x, -y, 2.0 * z] }
    } else if y.abs() >= x.abs() {
        if y < 0.0 { [3.0, x, -z, 2.0 * y] } else { [2.0, x, z, 2.0 * y] }
    } else if x < 0.0 {
        [1.0, z, -y, 2.0 * x]
    } else {
        [0.0, -z, -y, 2.0 * x]
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn powers_of_two_round_as_the_hosts_do() {
        let whole = (-300..300).map(|power| power as f32);
        for power in (0..u32::MAX).step_by(9973).map(f32::from_bits).chain(whole) {
            let (found, expected) = (super::exp2(power.into()), f64::from(power).exp2());
            assert!(power.is_nan() || found as f32 == expected as f32, "2^{power}");
        }
    }
}
