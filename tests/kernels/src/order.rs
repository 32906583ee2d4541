//! The kernels of `order/races.cl`: without the checker, each must be wrong, and its mended twin right.

use anyhow::{Result, ensure};
use fastrand::Rng;
use hsa::Launch;
use hsa_loader::{CodeObject, Processor};

use crate::compiler::{Build, Workshop};
use crate::gpu::{Program, buffer};

const GROUP: usize = 256;

/// The right element `t` of group `g`'s output, from the inputs of every group.
type Answer = fn(&[[u32; GROUP]], usize, usize) -> u32;

fn sum(values: impl IntoIterator<Item = u32>) -> u32 {
    values.into_iter().sum()
}

fn only_if(is_written: bool, value: u32) -> u32 {
    if is_written { value } else { 0 }
}

const REDUCTION: Answer = |all, g, t| only_if(t == 0, sum(all[g]));
const PRODUCT: Answer = |all, g, t| {
    let factors = |term| (all[g][t / 16 * 16 + term], all[g][16 * term + t % 16]);
    sum((0..16).map(factors).flat_map(|(a, b)| (0..4).map(move |k| (a + k) * (b + 2 * k))))
};
const HISTOGRAM: Answer = |all, g, t| only_if(t < 64, sum(all[g].into_iter().skip(t).step_by(64)));
const COUNT: Answer = |all, g, t| only_if(t == 0, HISTOGRAM(all, g, t));

const ANSWERS: [(&str, Answer); 19] = [
    ("reverse", |all, g, t| all[g][255 - t]),
    ("shift_up", |all, g, t| all[g][t.saturating_sub(1)]),
    ("shift_down", |all, g, t| all[g][255.min(t + 1)]),
    ("broadcast_first", |all, g, _| all[g][0]),
    ("broadcast_last", |all, g, _| all[g][255]),
    ("reduce_unfilled", REDUCTION),
    ("reduce_to_first", REDUCTION),
    ("reduce_to_last", REDUCTION),
    ("reuse_after_reducing", |all, g, t| sum(all[g]) + all[g][255 - t]),
    ("scan", |all, g, t| all[g][..=t].iter().sum()),
    ("product_unfilled", PRODUCT),
    ("product_overwritten", PRODUCT),
    ("count_in_lds", COUNT),
    ("histogram_in_lds", HISTOGRAM),
    ("count_of_waves", COUNT),
    ("histogram_of_waves", HISTOGRAM),
    ("count_of_groups", |all, g, t| only_if(g + t == 0, all.as_flattened().iter().sum())),
    ("histogram_of_groups", |all, g, t| only_if(g == 0, sum(all.iter().map(|it| it[t])))),
    ("maximum_of_groups", |all, g, t| {
        only_if(g == 0, all.iter().fold(0, |most, it| most.max(it[t])))
    }),
];

fn output(program: &mut Program, kernel: &str, input: &mut [[u32; GROUP]]) -> Result<Vec<u32>> {
    let mut output = vec![0; input.len() * GROUP];
    let launch = Launch::new(output.len() as u32, GROUP as u32);
    program.run(kernel, launch, [buffer(&mut output), buffer(input)])?;
    Ok(output)
}

/// Prints a line for each failure, and a summary for each build. Returns how many failed.
pub fn run(targets: &[Processor]) -> Result<usize> {
    let workshop = Workshop::new()?;
    workshop.include("races.cl", "order/races.cl")?;
    let mut failures = 0;
    for &target in targets {
        let wave64 = target.version().0 < 10;
        let builds =
            ["0", "2"].map(|optimisation| Build { target, optimisation, wave64, version: 4 });
        let buggy = workshop.build_for_gpu("races.cl", &builds, &[])?;
        let mended = workshop.build_for_gpu("races.cl", &builds, &["-DMENDED"])?;
        for (index, build) in builds.iter().enumerate() {
            let kernels = CodeObject::parse(&buggy[index][..])?.kernels().count();
            ensure!(kernels == ANSWERS.len(), "each kernel must have exactly one answer");
            let missed = compare(&buggy[index], "", false)?;
            let broken = ["", "seed=7", "in-step"].map(|it| compare(&mended[index], it, true));
            let broken = broken.into_iter().sum::<Result<usize>>()?;
            println!("{build}: {kernels} kernels, {missed} runs hide a bug, {broken} break a twin");
            failures += missed + broken;
        }
        check_seeds(&buggy[1])?;
        check_in_step(&buggy[1])?;
    }
    Ok(failures)
}

/// Runs every kernel on grids of several sizes. Returns how many runs were not as `is_mended` says.
fn compare(file: &[u8], options: &str, is_mended: bool) -> Result<usize> {
    let (mut program, mut rng) = (Program::load_with(file, options)?, Rng::with_seed(1));
    let mut failures = 0;
    for (kernel, answer) in ANSWERS {
        for groups in [1, 2, 3, 12] {
            if groups == 1 && kernel.ends_with("_of_groups") {
                continue;
            }
            let mut input = vec![[0; GROUP]; groups];
            input.as_flattened_mut().fill_with(|| rng.u32(1..1000));
            let right = (0..groups * GROUP).map(|at| answer(&input, at / GROUP, at % GROUP));
            let right: Vec<_> = right.collect();
            let is_right = output(&mut program, kernel, &mut input)? == right;
            if is_right != is_mended {
                let what = if is_mended { "wrong though mended" } else { "right by luck" };
                println!("FAILED {kernel} on {groups} groups is {what}");
                failures += 1;
            }
        }
    }
    Ok(failures)
}

/// A race within a group comes out alike for one seed, and otherwise for some other.
fn check_seeds(file: &[u8]) -> Result<()> {
    let with_seed = |seed: u32| {
        let mut program = Program::load_with(file, &format!("seed={seed}"))?;
        output(&mut program, "reverse", &mut [std::array::from_fn(|t| t as u32); 12])
    };
    ensure!(with_seed(5)? == with_seed(5)?, "one seed gives two results");
    ensure!(with_seed(5)? != with_seed(6)?, "two seeds give one result");
    Ok(())
}

/// Waves that run in step all fill LDS before any reads it, so a missing barrier between the two does no harm.
fn check_in_step(file: &[u8]) -> Result<()> {
    let mut program = Program::load_with(file, "in-step")?;
    let reversed = output(&mut program, "reverse", &mut [std::array::from_fn(|t| t as u32)])?;
    ensure!(reversed.into_iter().eq((0..GROUP as u32).rev()), "a wave in step overtook another");
    Ok(())
}
