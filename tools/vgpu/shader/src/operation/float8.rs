//! The plain conversions and the dot products of 8-bit floats.

use super::lanes::lanewise;
use super::vector::{Form, Operation};
use crate::bits::join;
use crate::float::Float;
use crate::minifloat::Minifloat;

/// The parameter has the [`Minifloat`] of each 8-bit operand, two bits each.
pub(super) fn find(name: &str) -> Option<Operation> {
    let position = |name| Minifloat::find(name).map(|format| format.0);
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
                u16::from_le_bytes([a, b].map(|value| format(context.parameter).encode(value.wide(), context.mode.saturates())))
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

fn format(parameter: u8) -> Minifloat {
    Minifloat(parameter & 3)
}

#[inline(never)]
fn dot(a: u32, b: u32, c: f32, formats: u8) -> f32 {
    let pairs = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
    let product = |(a, b)| format(formats).decode(a).wide() * format(formats >> 2).decode(b).wide();
    pairs.map(product).fold(c.wide(), |sum, product| sum + product) as f32
}
