//! Dot products of the elements packed in two registers, added to a third.

use super::integer::{to_i32, to_u32};
use super::lanes::lanewise;
use super::vector::{Denormals, Operation};
use crate::bits::{field, signed_field};
use crate::float::{Brain, Float, Half};

pub(super) fn find(name: &str) -> Option<Operation> {
    // The parameter has a bit for each source whose elements are signed. The `iu` forms take it from the encoding.
    let signed = |operation| Operation { parameter: 3, ..operation };
    Some(match name {
        "dot2_f32_f16" => lanewise!(|a: [Half; 2], b: [Half; 2], c: f32| -> f32 { float(a, b, c) }),
        "dot2_f32_bf16" => {
            lanewise!(|a: [Brain; 2], b: [Brain; 2], c: f32| -> f32 { float(a, b, c) })
        }
        "dot2_f16_f16" => {
            lanewise!(|a: [Half; 2], b: [Half; 2], c: Half| -> Half { float(a, b, c) })
                .with_denormals(Denormals::Read)
        }
        "dot2_bf16_bf16" => {
            lanewise!(|a: [Brain; 2], b: [Brain; 2], c: Brain| -> Brain { float(a, b, c) })
        }
        "dot2_u32_u16" => unsigned_sum::<16>(),
        "dot4_u32_u8" => unsigned_sum::<8>(),
        "dot8_u32_u4" => unsigned_sum::<4>(),
        "dot2_i32_i16" => signed(signed_sum::<16>()),
        "dot4_i32_i8" => signed(signed_sum::<8>()),
        "dot8_i32_i4" => signed(signed_sum::<4>()),
        "dot4_i32_iu8" => signed_sum::<8>(),
        "dot8_i32_iu4" => signed_sum::<4>(),
        _ => return None,
    })
}

#[inline(never)]
fn float<E: Float, F: Float>(a: [E; 2], b: [E; 2], c: F) -> F {
    F::nearest(a[0].wide() * b[0].wide() + a[1].wide() * b[1].wide() + c.wide())
}

fn unsigned_sum<const WIDTH: u32>() -> Operation {
    lanewise!([context] |a: u32, b: u32, c: u32| -> u32 {
        to_u32(integer(a, b, WIDTH, 0) as u64 + u64::from(c), context.clamp)
    })
}

fn signed_sum<const WIDTH: u32>() -> Operation {
    lanewise!([context] |a: u32, b: u32, c: i32| -> i32 {
        to_i32(integer(a, b, WIDTH, context.parameter) + i64::from(c), context.clamp)
    })
}

#[inline(never)]
fn integer(a: u32, b: u32, width: u32, signs: u8) -> i64 {
    let element = |word, low, signed: bool| -> i64 {
        if signed { signed_field(word, low, width).into() } else { field(word, low, width).into() }
    };
    (0..32)
        .step_by(width as usize)
        .map(|low| element(a, low, signs & 1 != 0) * element(b, low, signs & 2 != 0))
        .sum()
}
