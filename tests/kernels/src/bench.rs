//! A matrix product on the software GPU, with all its checks, beside the same C loop on one core.

use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use hsa::Launch;
use hsa_loader::Processor;
use zerocopy::{FromBytes, IntoBytes};

use crate::compiler::{Build, Workshop, source};
use crate::gpu::{Program, Times, buffer, value};

const SOURCE: &str = "bench/product.c";

/// Prints the fastest of `runs` products of two `size` by `size` matrices on each processor.
pub fn run(targets: &[Processor], size: u32, runs: u32) -> Result<()> {
    let cells = (size as usize).pow(2);
    let mut rng = Rng::with_seed(1);
    let mut inputs: Vec<_> = (0..2 * cells).map(|_| rng.f32()).collect();
    let workshop = Workshop::new()?;
    fs::write(workshop.path("inputs.bin"), inputs.as_bytes())?;
    workshop.include("product.c", SOURCE)?;

    let mut expected = Vec::new();
    let host = fastest(runs, || {
        let flags = ["-O2", "-fno-vectorize", "-fno-slp-vectorize"];
        let printed = workshop.run_on_host(&source(SOURCE), &flags, &[size.to_string()])?;
        let ([wall, cpu], product) =
            <[f64; 2]>::read_from_prefix(&printed).ok().context("the host printed too little")?;
        expected = product.to_vec();
        Ok(Times { wall, cpu })
    })?;

    let cores = thread::available_parallelism()?;
    println!("{size} x {size} f32 matrices, fastest of {runs} runs, {cores} cores available");
    println!(
        "{:8} {:>9} {:>9} {:>11} {:>10} {:>10}",
        "", "wall ms", "CPU ms", "wall ratio", "CPU ratio", "cores used"
    );
    let print = |name: &str, Times { wall, cpu }: Times| {
        let (wall_ratio, cpu_ratio, cores) = (wall / host.wall, cpu / host.cpu, cpu / wall);
        println!(
            "{name:8} {:9.1} {:9.1} {wall_ratio:11.1} {cpu_ratio:10.1} {cores:10.2}",
            wall * 1e3,
            cpu * 1e3
        );
    };
    print("host", host);

    let (a, b) = inputs.split_at_mut(cells);
    for &target in targets {
        let build =
            Build { target, optimisation: "2", wave64: target.version().0 < 10, version: 5 };
        let files = workshop.build_for_gpu("product.c", &[build], &[])?;
        let mut program = Program::load(&files[0])?;
        let times = fastest(runs, || {
            let mut c = vec![0f32; cells];
            let launch = Launch::new([size, size, 1], [16, 16, 1]);
            let times = program.time(
                "product",
                launch,
                [buffer(a), buffer(b), buffer(&mut c), value(size)],
            )?;
            ensure!(c.as_bytes() == expected, "the product on {target} differs from the host's");
            Ok(times)
        })?;
        print(target.name(), times);
    }
    Ok(())
}

fn fastest(runs: u32, mut run: impl FnMut() -> Result<Times>) -> Result<Times> {
    let times = (0..runs).map(|_| run()).collect::<Result<Vec<_>>>()?;
    times
        .into_iter()
        .min_by(|a, b| a.wall.total_cmp(&b.wall))
        .context("there must be one run at least")
}
