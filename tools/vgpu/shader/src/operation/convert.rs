//! Conversions. Those to integers saturate and turn NaN into zero, as Rust's `as` does.

use super::lanes::{Context, Lane, lanewise, rowwise};
use super::vector::Operation;
use crate::bits::signed_field;
use crate::float::{Brain, Float, Half, Rounding};
use crate::instruction::Type;
use crate::row::Row;

pub(super) fn find(name: &str) -> Option<Operation> {
    let byte = |parameter| Operation {
        parameter,
        ..lanewise!(hot [context] |a: u32| -> f32 {
            f32::from((a >> (8 * u32::from(context.parameter))) as u8)
        })
    };
    Some(match name.strip_prefix("cvt_")? {
        "f32_i32" => {
            lanewise!(hot |a: i32| -> f32 { a as f32 }).or_directed(rounding::<i32, f32>())
        }
        "f32_u32" => {
            lanewise!(hot |a: u32| -> f32 { a as f32 }).or_directed(rounding::<u32, f32>())
        }
        "f32_f64" => {
            lanewise!(hot |a: f64| -> f32 { a as f32 }).or_directed(rounding::<f64, f32>())
        }
        "f16_f32" => to_half::<f32>(),
        "f16_i16" => to_half::<i16>(),
        "f16_u16" => to_half::<u16>(),
        "f32_f16" => rowwise!(
            widest ([Type::F16].as_slice(), Some(Type::F32), false),
            |[a, ..], outputs, _, vectors| {
                let singles = vectors.widen(&a[0].low_halves());
                outputs.result[0] = Row::from_fn(|lane| singles[lane].to_bits());
            }
        ),
        "f32_bf16" => lanewise!(hot |a: Brain| -> f32 { a.single() }),
        "pk_f16_f32" => lanewise!(hot [context] |a: f32, b: f32| -> [Half; 2] {
            [Half::from_single(a, context.mode.saturates()), Half::from_single(b, context.mode.saturates())]
        })
        .or_directed(lanewise!([context] |a: f32, b: f32| -> [Half; 2] {
            [round(a.wide(), context), round(b.wide(), context)]
        })),
        "pk_bf16_f32" => lanewise!(hot |a: f32, b: f32| -> [Brain; 2] {
            [Brain::from_single(a), Brain::from_single(b)]
        }),
        "f64_i32" => lanewise!(hot |a: i32| -> f64 { a.into() }),
        "f64_u32" => lanewise!(hot |a: u32| -> f64 { a.into() }),
        "f64_f32" => lanewise!(hot |a: f32| -> f64 { a.into() }),
        "i32_f32" => lanewise!(|a: f32| -> i32 { a as i32 }),
        "u32_f32" => lanewise!(|a: f32| -> u32 { a as u32 }),
        "i32_f64" => lanewise!(|a: f64| -> i32 { a as i32 }),
        "u32_f64" => lanewise!(|a: f64| -> u32 { a as u32 }),
        "i16_f16" => lanewise!(|a: Half| -> i16 { a.wide() as i16 }),
        "u16_f16" => lanewise!(|a: Half| -> u16 { a.wide() as u16 }),
        "i32_i16" => lanewise!(|a: i16| -> i32 { a.into() }),
        "u32_u16" => lanewise!(|a: u16| -> u32 { a.into() }),
        "nearest_i32_f32" => lanewise!(|a: f32| -> i32 { (a.wide() + 0.5).floor() as i32 }),
        "floor_i32_f32" => lanewise!(|a: f32| -> i32 { a.floor() as i32 }),
        "off_f32_i4" => lanewise!(|a: u32| -> f32 { signed_field(a, 0, 4) as f32 / 16.0 }),
        "f32_ubyte0" => byte(0),
        "f32_ubyte1" => byte(1),
        "f32_ubyte2" => byte(2),
        "f32_ubyte3" => byte(3),
        "norm_i16_f16" => lanewise!(|a: Half| -> u16 { snorm(a.wide()) }),
        "norm_u16_f16" => lanewise!(|a: Half| -> u16 { unorm(a.wide()) }),
        "pk_rtz_f16_f32" => lanewise!(|a: f32, b: f32| -> [Half; 2] {
            [Half::rounded(a.wide(), Rounding::ZERO), Half::rounded(b.wide(), Rounding::ZERO)]
        }),
        "pk_norm_i16_f32" => {
            lanewise!(|a: f32, b: f32| -> u32 { pack(snorm(a.wide()), snorm(b.wide())) })
        }
        "pk_norm_u16_f32" => {
            lanewise!(|a: f32, b: f32| -> u32 { pack(unorm(a.wide()), unorm(b.wide())) })
        }
        "pk_norm_i16_f16" => {
            lanewise!(|a: Half, b: Half| -> u32 { pack(snorm(a.wide()), snorm(b.wide())) })
        }
        "pk_norm_u16_f16" => {
            lanewise!(|a: Half, b: Half| -> u32 { pack(unorm(a.wide()), unorm(b.wide())) })
        }
        "pk_i16_f32" => {
            lanewise!(|a: f32, b: f32| -> u32 { pack(a as i16 as u16, b as i16 as u16) })
        }
        "pk_u16_f32" => lanewise!(|a: f32, b: f32| -> u32 { pack(a as u16, b as u16) }),
        "pk_u16_u32" => {
            lanewise!(|a: u32, b: u32| -> u32 { pack(a.min(0xffff) as u16, b.min(0xffff) as u16) })
        }
        "pk_i16_i32" => lanewise!(|a: i32, b: i32| -> u32 {
            pack(a.clamp(-0x8000, 0x7fff) as u16, b.clamp(-0x8000, 0x7fff) as u16)
        }),
        "pk_u8_f32" => lanewise!(|a: f32, byte: u32, into: u32| -> u32 {
            let low = (byte & 3) * 8;
            into & !(0xff << low) | u32::from(a.round_ties_even() as u8) << low
        }),
        "pkaccum_u8_f32" => find("cvt_pk_u8_f32")?.with_form(super::vector::Form::Accumulate),
        _ => return None,
    })
}

fn to_half<T: Lane + Into<f32> + Into<f64>>() -> Operation {
    lanewise!(hot [context] |a: T| -> Half { Half::from_single(a.into(), context.mode.saturates()) })
        .or_directed(rounding::<T, Half>())
}

fn rounding<T: Lane + Into<f64>, F: Float + Lane>() -> Operation {
    lanewise!([context] |a: T| -> F { round(a.into(), context) })
}

fn round<F: Float>(value: f64, context: Context) -> F {
    F::rounded(value, context.mode.rounding::<F>())
}

fn pack(low: u16, high: u16) -> u32 {
    u32::from(low) | u32::from(high) << 16
}

#[inline(never)]
fn snorm(value: f64) -> u16 {
    (value.clamp(-1.0, 1.0) * 32767.0).round_ties_even() as i16 as u16
}

#[inline(never)]
fn unorm(value: f64) -> u16 {
    (value * 65535.0).round_ties_even() as u16
}
