//! Checks of `suite/groups.h`.

use anyhow::Result;
use fastrand::Rng;
use hsa::Launch;

use super::{Context, checks, compare};
use crate::gpu::{buffer, value};

checks![
    saxpy,
    reduce,
    tiled_product,
    histogram,
    global_atomics,
    lds_atomics,
    tickets,
    grid_ids,
    cross_lane
];

fn saxpy(context: &mut Context<'_>) -> Result<()> {
    let (mut x, before) = (context.draw(1024, Rng::f32), context.draw(1024, Rng::f32));
    let mut y = before.clone();
    let arguments = [value(2.7f32), buffer(&mut x), buffer(&mut y), value(1000u32)];
    context.program.run("saxpy", Launch::new(1024, 256), arguments)?;
    compare(&y, (0..1024).map(|i| if i < 1000 { 2.7 * x[i] + before[i] } else { before[i] }))
}

fn reduce(context: &mut Context<'_>) -> Result<()> {
    let (mut values, mut sums) = (context.draw(1280, |rng| rng.u32(..1 << 24)), [0u32; 5]);
    context.program.run(
        "reduce",
        Launch::new(1280, 256),
        [buffer(&mut values), buffer(&mut sums)],
    )?;
    compare(&sums, values.chunks(256).map(|group| group.iter().sum()))
}

fn tiled_product(context: &mut Context<'_>) -> Result<()> {
    const N: usize = 37;
    let (mut a, mut b) = (context.draw(N * N, Rng::f32), context.draw(N * N, Rng::f32));
    let mut c = vec![0f32; N * N];
    let arguments = [buffer(&mut a), buffer(&mut b), buffer(&mut c), value(N as u32)];
    context.program.run("tiled_product", Launch::new([48, 48, 1], [16, 16, 1]), arguments)?;
    let cell =
        |i: usize| (0..N).fold(0.0, |sum, k| a[i / N * N + k].mul_add(b[k * N + i % N], sum));
    compare(&c, (0..N * N).map(cell))
}

fn histogram(context: &mut Context<'_>) -> Result<()> {
    let mut bytes = context.draw(5001, |rng| rng.u8(..) & rng.u8(..));
    let mut bins = [0u32; 256];
    let arguments = [buffer(&mut bytes), value(5001u32), buffer(&mut bins)];
    context.program.run("histogram", Launch::new(600, 100), arguments)?;
    compare(&bins, (0..=255).map(|bin| bytes.iter().filter(|&&byte| byte == bin).count() as u32))
}

macro_rules! apply_atomics {
    ($cells:expr, $values:expr, $unsigned:ty, $signed:ty) => {
        $values.iter().map(|&value| value as $unsigned).fold($cells, |c: [$unsigned; 10], v| {
            [
                c[0].wrapping_add(v),
                c[1].wrapping_sub(v),
                c[2] & !(1 << (v % 23)),
                c[3] | 1 << (v % 23),
                c[4] ^ v,
                c[5].min(v),
                c[6].max(v),
                (c[7] as $signed).min(v as $signed) as $unsigned,
                (c[8] as $signed).max(v as $signed) as $unsigned,
                c[9].wrapping_mul(v | 1),
            ]
        })
    };
}

fn atomics(context: &mut Context<'_>, kernel: &str, group: u32) -> Result<()> {
    let mut values = context.draw(100, |rng| rng.u64(..));
    let mut narrow: [u32; 10] = [1, 2, !0, 0, 5, !0, 0, 0, 0, 3];
    let mut wide = narrow.map(|cell| cell as i32 as u64);
    let host = (apply_atomics!(narrow, values, u32, i32), apply_atomics!(wide, values, u64, i64));
    let arguments = [buffer(&mut values), buffer(&mut narrow), buffer(&mut wide)];
    context.program.run(kernel, Launch::new(100, group), arguments)?;
    compare(&narrow, host.0)?;
    compare(&wide, host.1)
}

fn global_atomics(context: &mut Context<'_>) -> Result<()> {
    atomics(context, "global_atomics", 40)
}

fn lds_atomics(context: &mut Context<'_>) -> Result<()> {
    atomics(context, "lds_atomics", 100)
}

fn tickets(context: &mut Context<'_>) -> Result<()> {
    let (mut counters, mut drawn, mut swapped) = ([0u32; 2], vec![0u32; 150], vec![0u32; 150]);
    let (mut total, mut wide_total) = ([0f32], [0f64]);
    let arguments = [
        buffer(&mut counters),
        buffer(&mut drawn),
        buffer(&mut swapped),
        buffer(&mut total),
        buffer(&mut wide_total),
    ];
    context.program.run("tickets", Launch::new(150, 64), arguments)?;
    // In whichever order the work-items came, each value was in the counter exactly once.
    for (mut seen, last) in [drawn, swapped].into_iter().zip(counters) {
        seen.push(last);
        seen.sort_unstable();
        compare(&seen, 0..=150)?;
    }
    compare(&[total[0].into(), wide_total[0]], [11175.0, 5587.5])
}

fn grid_ids(context: &mut Context<'_>) -> Result<()> {
    let mut cells = vec![0u32; 13 * 7 * 6 + 100];
    context.program.run("grid_ids", Launch::new([13, 7, 5], [5, 4, 3]), [buffer(&mut cells)])?;
    let cell = |i: u32| {
        let (x, y, z) = (i % 13, i / 13 % 7, i / 91);
        let fields = [x % 5, y % 4, z % 3, x / 5, y / 4, z / 3, 1];
        if z < 5 { fields.iter().rfold(0, |cell, field| cell << 4 | field) } else { 0 }
    };
    compare(&cells, (0..cells.len() as u32).map(cell))
}

fn cross_lane(context: &mut Context<'_>) -> Result<()> {
    let lanes = context.object.kernel_metadata("cross_lane")?.wavefront_size as usize;
    let (mut values, mut rows) = (context.draw(256, |rng| rng.u32(..)), vec![[0u64; 9]; 256]);
    context.program.run(
        "cross_lane",
        Launch::new(256, 128),
        [buffer(&mut values), buffer(&mut rows)],
    )?;
    let row = |i: usize| {
        let (wave, lane) = (&values[i / lanes * lanes..][..lanes], i % lanes);
        let ballot =
            |test: fn(u32) -> bool| wave.iter().rfold(0, |mask, &v| mask << 1 | u64::from(test(v)));
        let in_half = |index: usize| wave[(lane & 32) | (index % 32)].into();
        [
            (lanes << 8 | lane) as u64,
            wave[0].into(),
            wave[lanes - 3].into(),
            ballot(|v| v & 1 != 0),
            in_half(wave[lane] as usize),
            in_half(lane + 32 - 5),
            in_half(lane ^ 9),
            wave[lane & !15..=lane].iter().fold(0u32, |sum, &v| sum.wrapping_add(v)).into(),
            if wave[lane] % 3 == 0 { ballot(|v| v % 3 == 0 && v & 4 != 0) } else { 0 },
        ]
    };
    compare(&rows, (0..256).map(row))
}
