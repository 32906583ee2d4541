//! Checks of `suite/control.h`.

use std::array;

use anyhow::Result;
use hsa::Launch;
use zerocopy::IntoBytes;

use super::table::{UNWRITTEN, integer_pair, row};
use super::{Context, checks, compare};
use crate::gpu::{buffer, value};

checks![
    divergent_loops,
    switches,
    private_arrays,
    struct_copies,
    memory_builtins,
    spills,
    generic_pointers,
    recursion,
    function_pointers
];

fn divergent_loops(context: &mut Context<'_>) -> Result<()> {
    fn nested(a: u64, b: u64) -> u64 {
        let mut sum = 0;
        for i in (0..b % 9).filter(|i| a >> i & 1 == 0) {
            for j in (i..12).take_while(|j| b >> j & 7 != 5) {
                if sum > 150 {
                    return sum;
                }
                sum += i * j + 1;
            }
        }
        sum + 1000
    }
    context.table("divergent_loops", integer_pair, |a, b| {
        let next = |&n: &u64| (n != 1).then(|| if n & 1 == 1 { 3 * n + 1 } else { n / 2 });
        let steps = std::iter::successors(Some(a % 200 + 1), next).count() as u64 - 1;
        row![steps, nested(a, b), if a % 3 == 0 { UNWRITTEN } else { 1 }]
    })
}

fn switches(context: &mut Context<'_>) -> Result<()> {
    context.table("switches", integer_pair, |a, b| {
        let value = (0..8).fold(b as u32, |value, i| {
            let changed = match a >> (4 * i) & 15 {
                0 => value.wrapping_add(17),
                1 => value.wrapping_mul(3) ^ 0x5555,
                2 => value ^ 0x5555,
                3 | 4 => value >> 1,
                7 => return value,
                12 => !value,
                _ => value.wrapping_sub(i),
            };
            changed.wrapping_add(1)
        });
        row![value, [31, 28, 99, 30, 0, 7, 0][b as usize % 7]]
    })
}

fn private_arrays(context: &mut Context<'_>) -> Result<()> {
    context.table("private_arrays", integer_pair, |a, b| {
        let mut values: [i16; 24] = array::from_fn(|i| (a >> i).wrapping_mul(b | 1) as i16);
        values.sort_unstable();
        row![
            values[b as usize % 24],
            values.iter().filter(|&&value| u64::from(value as u16) % 5 == a % 5).count() as u64,
            a.wrapping_add((a % 80 + 80 - b % 80) % 80),
        ]
    })
}

fn struct_copies(context: &mut Context<'_>) -> Result<()> {
    let mut input: Vec<[u8; 103]> = context.draw(70, |rng| array::from_fn(|_| rng.u8(..)));
    let mut output = vec![[0u8; 103]; 70];
    context.program.run(
        "struct_copies",
        Launch::new(70, 64),
        [buffer(&mut input), buffer(&mut output)],
    )?;
    let advance = |mut record: [u8; 103]| {
        let [tag, count @ ..] = [0, 1, 2, 3, 4].map(|i| record[i]);
        let word = &mut record[5..].as_chunks_mut().0[usize::from(tag % 12)];
        *word =
            u64::from_le_bytes(*word).wrapping_add(u32::from_le_bytes(count).into()).to_le_bytes();
        record[101] ^= tag;
        record
    };
    compare(&output, input.into_iter().map(advance))
}

fn memory_builtins(context: &mut Context<'_>) -> Result<()> {
    context.table("memory_builtins", integer_pair, |a, b| {
        let (mut words, mut row) = ([a, b, !a, !b], vec![UNWRITTEN; 4]);
        let (bytes, a, b) = (words.as_mut_bytes(), a as usize, b as usize);
        bytes.copy_within(b % 8..b % 8 + (a >> 3) % 20, a % 8);
        bytes[20..][..(b >> 3) % 12].fill((b >> 8) as u8);
        row.as_mut_bytes()[..13 + a % 19].copy_from_slice(&bytes[..13 + a % 19]);
        row
    })
}

fn spills(context: &mut Context<'_>) -> Result<()> {
    let before: Vec<[u32; 260]> = context.draw(100, |rng| array::from_fn(|_| rng.u32(..)));
    let mut rows = before.clone();
    context.program.run("spills", Launch::new(100, 64), [buffer(&mut rows), value(3u32)])?;
    let mix = |mut state: [u32; 260]| {
        for (round, i) in (0..3).flat_map(|round| (0..260).map(move |i| (round, i))) {
            state[i] = state[i].wrapping_mul(5).wrapping_add(state[(i + 7) % 260] ^ round);
        }
        state
    };
    compare(&rows, before.into_iter().map(mix))
}

fn generic_pointers(context: &mut Context<'_>) -> Result<()> {
    let (mut in_global, mut out): (Vec<u32>, _) = ((300..364).collect(), vec![[0u32; 3]; 64]);
    context.program.run(
        "generic_pointers",
        Launch::new(64, 64),
        [buffer(&mut in_global), buffer(&mut out)],
    )?;
    let after = |i: u32, place: u32| if i % 3 == place { 7 } else { 100 * (place + 1) + i };
    compare(&out, (0..64).map(|i| [100 * (i % 3 + 1) + i, after(i, 0), after(i, 1)]))?;
    compare(&in_global, (0..64).map(|i| after(i, 2)))
}

fn recursion(context: &mut Context<'_>) -> Result<()> {
    fn descend(above: [u64; 4], depth: usize) -> u64 {
        let frame =
            array::from_fn(|i| above[(i + depth) % 4].wrapping_mul(3).wrapping_add(i as u64));
        if depth == 0 { frame[0] } else { descend(frame, depth - 1) ^ frame[depth % 4] }
    }
    context.table("recursion", integer_pair, |a, b| {
        let fibonacci = [0, 1, 1, 2, 3, 5, 8, 13, 21, 34][a as usize % 10];
        row![fibonacci, descend([a, b, 1, 2], b as usize % 30)]
    })
}

fn function_pointers(context: &mut Context<'_>) -> Result<()> {
    context.table("function_pointers", integer_pair, |a, b| {
        row![[a.wrapping_add(b), a.wrapping_mul(b), a % (b | 1)][a as usize % 3], b.wrapping_mul(b)]
    })
}
