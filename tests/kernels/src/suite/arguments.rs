//! Checks of `suite/arguments.h`.

use anyhow::Result;
use hsa::Launch;
use zerocopy::{Immutable, IntoBytes};

use super::{Context, checks, compare};
use crate::gpu::{Argument, buffer, value};

checks![by_value, lds_pointers, hidden_arguments, globals];

#[derive(Clone, Copy, IntoBytes, Immutable)]
#[repr(C)]
struct Settings {
    tag: u8,
    step: i8,
    weights: [u16; 3],
    scale: f64,
    table: [i32; 6],
}

fn by_value(context: &mut Context<'_>) -> Result<()> {
    let table = std::array::from_fn(|_| context.rng.i32(-9999..9999));
    let settings = Settings { tag: 200, step: -3, weights: [5, 40_000, 77], scale: 1e9, table };
    let mut out = [0i64; 70];
    let arguments = [
        value(-7i8),
        value(60_000u16),
        value(settings),
        value(2.5f32),
        value(-1i64 << 40),
        buffer(&mut out),
    ];
    context.program.run("by_value", Launch::new(70, 64), arguments)?;
    let host = |i: usize| {
        let entry = table[i % 6] - if i % 5 == i % 6 { 7 } else { 0 };
        i64::from(entry) * i64::from(settings.weights[i % 3]) - 600 + 60_000 - (1 << 40)
            + 2_500_000_000
    };
    compare(&out, (0..70).map(host))
}

fn lds_pointers(context: &mut Context<'_>) -> Result<()> {
    let mut out = [0u64; 153];
    let arguments = [Argument::Lds(51), buffer(&mut out), Argument::Lds(51 * 8)];
    context.program.run("lds_pointers", Launch::new(153, 51), arguments)?;
    let host = |i: u64| (51 - i % 51) | (i / 51 * 51 + (i + 1) % 51) << 32 | ((i + 2) % 51) << 8;
    compare(&out, (0..153).map(host))
}

fn hidden_arguments(context: &mut Context<'_>) -> Result<()> {
    // Offsets are spelled out as the ABI gives them, so as not to repeat a mistake of the loader's.
    let global_offsets = [0u8; 24];
    let host = match context.object.version() {
        4 => global_offsets.to_vec(),
        _ => {
            let (full_groups, sizes, remainders) = ([2u32, 1, 3], [5u16, 4, 2], [3u16, 2, 1]);
            let (reserved, dimensions) = ([0; 16], 3u16);
            [
                full_groups.as_bytes(),
                sizes.as_bytes(),
                remainders.as_bytes(),
                &reserved,
                &global_offsets,
                dimensions.as_bytes(),
            ]
            .concat()
        }
    };
    let mut out = vec![0xffu8; host.len()];
    let launch = Launch::new([13, 6, 7], [5, 4, 2]);
    context.program.run(
        "hidden_arguments",
        launch,
        [buffer(&mut out), value(host.len() as u32)],
    )?;
    compare(&out, host)
}

fn globals(context: &mut Context<'_>) -> Result<()> {
    let words: [&[u8]; 3] = [b"this", b"needs", b"relocation"];
    (1..=2).try_for_each(|visit| {
        let mut out = [0u32; 64];
        context.program.run("globals", Launch::new(64, 32), [buffer(&mut out)])?;
        let host =
            |i: usize| usize::from(words[i % 3][i % 4]) + (i % 8).pow(2) + visit * 1000 + 50_000;
        compare(&out, (0..64).map(|i| host(i) as u32))
    })
}
