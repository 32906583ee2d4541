//! Dot products of the elements packed in two registers, added to a third.

use super::integer::{to_i32, to_u32};
use super::lanes::{Lane, lanewise, rowwise};
use super::vector::{Denormals, Operation};
use crate::bits::field;
use crate::float::{Brain, Float, Half};
use crate::instruction::Type;
use crate::row::LANES;

pub(super) fn find(name: &str) -> Option<Operation> {
    // The parameter has a bit for each source whose elements are signed. The `iu` forms take it from the encoding.
    let signed = |operation| Operation { parameter: 3, ..operation };
    Some(match name {
        "dot2_f32_f16" => of_halves(),
        "dot2_f32_bf16" => {
            lanewise!(hot |a: [Brain; 2], b: [Brain; 2], c: f32| -> f32 { float(a, b, c) })
        }
        "dot2_f16_f16" => {
            lanewise!(hot |a: [Half; 2], b: [Half; 2], c: Half| -> Half { float(a, b, c) })
                .with_denormals(Denormals::Read)
        }
        "dot2_bf16_bf16" => {
            lanewise!(hot |a: [Brain; 2], b: [Brain; 2], c: Brain| -> Brain { float(a, b, c) })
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

#[inline(always)]
fn float<E: Float, F: Float>(a: [E; 2], b: [E; 2], c: F) -> F {
    F::nearest(a[0].wide() * b[0].wide() + a[1].wide() * b[1].wide() + c.wide())
}

/// The commonest, with the host's own conversions.
fn of_halves() -> Operation {
    rowwise!(
        widest([Type::PackedF16, Type::PackedF16, Type::F32].as_slice(), Some(Type::F32), false),
        |[a, b, c, _], outputs, _, vectors| {
            let (a, b) = (vectors.widen(&a[0].halves()), vectors.widen(&b[0].halves()));
            // Products of halves are exact in single precision.
            let product = |index: usize| f64::from(a[index] * b[index]);
            for lane in 0..LANES {
                let sum = product(2 * lane) + product(2 * lane + 1) + f32::read(c, lane).wide();
                (sum as f32).write(&mut outputs.result, lane);
            }
        }
    )
}

fn unsigned_sum<const WIDTH: u32>() -> Operation {
    lanewise!(hot [context] |a: u32, b: u32, c: u32| -> u32 {
        to_u32(integer::<WIDTH>(a, b, 0) as u64 + u64::from(c), context.clamp)
    })
}

fn signed_sum<const WIDTH: u32>() -> Operation {
    lanewise!(hot [context] |a: u32, b: u32, c: i32| -> i32 {
        let sum = integer::<WIDTH>(a, b, context.parameter);
        match context.clamp {
            _ if WIDTH == 16 => to_i32(sum + i64::from(c), context.clamp),
            true => c.saturating_add(sum as i32),
            false => c.wrapping_add(sum as i32),
        }
    })
}

/// Elements of fewer than 16 bits are summed in 32, of which the host's vectors hold twice as many.
#[inline(always)]
fn integer<const WIDTH: u32>(a: u32, b: u32, signs: u8) -> i64 {
    let (mut narrow, mut wide) = (0i32, 0i64);
    let [a_sign, b_sign] =
        [signs & 1, signs >> 1 & 1].map(|signed| i32::from(signed) << (WIDTH - 1));
    for index in 0..32 / WIDTH {
        let a = (field(a, index * WIDTH, WIDTH) as i32 ^ a_sign) - a_sign;
        let b = (field(b, index * WIDTH, WIDTH) as i32 ^ b_sign) - b_sign;
        narrow = narrow.wrapping_add(a.wrapping_mul(b));
        wide += i64::from(a) * i64::from(b);
    }
    if WIDTH < 16 { narrow.into() } else { wide }
}
