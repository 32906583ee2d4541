//! Checks of `suite/floats.h`.

use std::array;
use std::f64::consts::TAU;

use anyhow::{Result, ensure};
use fastrand::Rng;
use half::f16;
use hsa::Launch;
use zerocopy::transmute;

use super::table::{bits, integer_pair, row};
use super::{Context, checks, compare};
use crate::gpu::buffer;
use crate::numbers::{float16, float32, float64, integer};

checks![floats_16, floats_32, floats_64, conversions, vectors, vector_memory, approximations];

macro_rules! float_table {
    ($kernel:ident, $float:ty, $draw:ident) => {
        fn $kernel(context: &mut Context<'_>) -> Result<()> {
            let pair = |rng: &mut Rng| [$draw(rng), $draw(rng)].map(|x| x.to_bits().into());
            context.table(stringify!($kernel), pair, |a, b| {
                let (x, y) = (<$float>::from_bits(a as _), <$float>::from_bits(b as _));
                row![
                    x + y,
                    x - y,
                    x * y,
                    x / y,
                    1.0 / x,
                    x.mul_add(y, -x),
                    x.sqrt(),
                    -x.abs() * 4.0,
                    x.copysign(y),
                    x.min(y) + 0.0,
                    x.max(y) + 0.0,
                    x.floor(),
                    x.ceil(),
                    x.trunc(),
                    x.round_ties_even(),
                    x.round(),
                    x * ((1u64 << b % 64) as $float / (1u64 << 32) as $float),
                    bits([x < y, x <= y, x == y, x <= y || x.is_nan() || y.is_nan()]),
                    bits([x.is_nan(), x.is_infinite(), x.is_normal()]),
                ]
            })
        }
    };
}

float_table!(floats_32, f32, float32);
float_table!(floats_64, f64, float64);

/// `x * y + z` with one rounding. The f64 sum is rounded to odd, and so is its f32, which makes the
/// later roundings harmless.
fn fused_half(x: f16, y: f16, z: f16) -> f16 {
    let (product, addend) = (x.to_f64() * y.to_f64(), z.to_f64());
    let sum = product + addend;
    let nearest = sum as f32;
    let lost_in_sum = (product - (sum - (sum - product))) + (addend - (sum - product));
    let lost = (sum - f64::from(nearest)) + lost_in_sum;
    f16::from_f32(match nearest.to_bits() & 1 {
        0 if lost > 0.0 => nearest.next_up(),
        0 if lost < 0.0 => nearest.next_down(),
        _ => nearest,
    })
}

fn floats_16(context: &mut Context<'_>) -> Result<()> {
    let pair = |rng: &mut Rng| {
        array::from_fn(|_| {
            u64::from(float16(rng).to_bits()) << 16 | u64::from(float16(rng).to_bits())
        })
    };
    context.table("floats_16", pair, |a, b| {
        let [x, y] = [a, b].map(|word| [word, word >> 16].map(|bits| f16::from_bits(bits as u16)));
        row![
            x[0] + y[1],
            x[1] * y[0],
            fused_half(x[0], y[0], x[1]),
            f16::from_f32(x[0].to_f32().floor()),
            bits([x[0] < y[0], x[1] == y[1]]),
            x[0] * y[1] - x[0],
            x[1] * y[0] - x[1],
            x[1].to_f32().mul_add(y[0].to_f32(), 0.1),
            f16::from_f32(f32::from(a as i16)),
            f16::from_f32(a as i32 as f32 / 65536.0),
        ]
    })
}

fn conversions(context: &mut Context<'_>) -> Result<()> {
    let pair = |rng: &mut Rng| [float64(rng).to_bits(), integer(rng)];
    context.table("conversions", pair, |a, b| {
        let x = f64::from_bits(a);
        let within = |fits: bool| if fits { x } else { 0.0 };
        let [small, large] = [2e9, 9e18].map(|limit| within(x.abs() < limit));
        let [small_positive, large_positive] =
            [4e9, 1e19].map(|end| within((0.0..end).contains(&x)));
        row![
            x as f32,
            f64::from(f32::from_bits(b as u32)),
            f32::from((b >> 8) as u8),
            b as i32 as f32,
            b as u32 as f32,
            b as i64 as f32,
            b as f32,
            f64::from(b as i32),
            f64::from(b as u32),
            b as i64 as f64,
            b as f64,
            small as i32,
            small as f32 as i32,
            large as i64,
            large as f32 as i64,
            small_positive as u32,
            small_positive as f32 as u32,
            large_positive as u64,
            large_positive as f32 as u64,
        ]
    })
}

fn vectors(context: &mut Context<'_>) -> Result<()> {
    context.table("vectors", integer_pair, |a, b| {
        let lanes = |lane: &dyn Fn(usize) -> u16| -> u64 { transmute!([0, 1, 2, 3].map(lane)) };
        let bytes = a.to_le_bytes();
        let [x, y]: [[u16; 4]; 2] = transmute!([a, b]);
        let [p, q]: [[i16; 4]; 2] = transmute!([a, b]);
        let mut reals: [f32; 4] = array::from_fn(|i| f32::from(p[i]) * f32::from(y[i]));
        reals[b as usize % 4] = 0.5;
        let order = [7, 0, 6, 1, 5, 2, 4, 3];
        row![
            u64::from_le_bytes(array::from_fn(|i| bytes[i].wrapping_add(bytes[order[i]]))),
            bytes[b as usize % 8],
            lanes(&|i| x[i].wrapping_mul(y[i]).wrapping_add(x[3 - i])),
            lanes(&|i| (p[i] >> (q[i] & 15)) as u16),
            lanes(&|i| p[i].max(q[i]) as u16),
            lanes(&|i| x[i].saturating_sub(y[i])),
            lanes(&|i| if p[i] < q[i] { u16::MAX } else { 0 }),
            reals[0] + reals[1] + reals[2] + reals[3],
        ]
    })
}

fn vector_memory(context: &mut Context<'_>) -> Result<()> {
    let mut input: Vec<[f32; 4]> = context.draw(128, |rng| array::from_fn(|_| rng.f32()));
    let before: Vec<[u32; 4]> = context.draw(128, |rng| array::from_fn(|_| rng.u32(..)));
    let (mut output, mut triples) = (vec![[0f32; 4]; 128], before.clone());
    let arguments = [buffer(&mut input), buffer(&mut output), buffer(&mut triples)];
    context.program.run("vector_memory", Launch::new(128, 64), arguments)?;
    compare(&output, (0..128).map(|i| array::from_fn(|j| input[i ^ 63][3 - j] * 2.0)))?;
    // The fourth element of a three-element vector is padding.
    let triples: Vec<_> = triples.iter().map(|&[x, y, z, _]| [x, y, z]).collect();
    compare(&triples, before.iter().map(|&[x, y, z, _]| [y, z, x]))
}

fn approximations(context: &mut Context<'_>) -> Result<()> {
    let mut input = context.draw(100, |rng| 0.01 + rng.f32() * 8.0);
    let mut output = vec![[f32::NAN; 7]; 100];
    context.program.run(
        "approximations",
        Launch::new(100, 64),
        [buffer(&mut input), buffer(&mut output)],
    )?;
    for (x, row) in input.into_iter().map(f64::from).zip(output) {
        // The sine and cosine instructions take whole turns.
        let host =
            [x.exp2(), x.exp(), x.ln(), 1.0 / x, 1.0 / x.sqrt(), (x * TAU).sin(), (x * TAU).cos()];
        let close =
            |(gpu, host): (f32, f64)| (f64::from(gpu) - host).abs() < 1e-6 * host.abs().max(1.0);
        ensure!(
            row.into_iter().zip(host).all(close),
            "for {x} the GPU gave {row:?} and the host {host:?}"
        );
    }
    Ok(())
}
