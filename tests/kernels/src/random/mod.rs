//! Generated C kernels, compiled for the GPU and for the host, whose results must be identical.
//!
//! The host's build traps on undefined behaviour, which keeps the generator honest.

mod expressions;
mod kernel;
mod statements;
mod types;

use std::fs;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use hsa::Launch;
use hsa_loader::Processor;
use zerocopy::IntoBytes;

use crate::compiler::{Build, Workshop, breaks_casts_in_calls, source};
use crate::gpu::{Program, buffer, value};
use kernel::{GROUPS, Kernel};

/// How many kernels are compiled together. A kernel's number decides its batch and so its flags.
const BATCH: usize = 10;

/// Which kernels to try, and where.
pub struct Options {
    /// Chooses the sequence of kernels.
    pub seed: u64,
    /// Their numbers in that sequence.
    pub numbers: Range<usize>,
    /// The GPUs.
    pub targets: Vec<Processor>,
    /// More flags for the GPU's compiler.
    pub gpu_flags: Vec<String>,
}

/// Runs the kernels and prints each difference. Returns how many runs differed.
pub fn run(options: &Options) -> Result<usize> {
    let Range { start, end } = options.numbers;
    let mut failures = 0;
    for batch in start / BATCH..end.div_ceil(BATCH) {
        let numbers = start.max(batch * BATCH)..end.min((batch + 1) * BATCH);
        let workshop = Workshop::new()?;
        let result = run_batch(options, batch, numbers.clone(), &workshop);
        if !matches!(result, Ok(0)) {
            println!("the sources and objects are kept in {}", workshop.keep().display());
        }
        failures += result?;
        if numbers.end % 100 == 0 && numbers.end < end {
            println!(
                "{} of {} kernels done, {failures} differences",
                numbers.end - start,
                end - start
            );
        }
    }
    Ok(failures)
}

fn build_for(batch: usize, target: Processor) -> Build {
    // The lengths have no common factor, so 30 batches cover every combination.
    let version = [5, 4, 6][batch % 3];
    Build {
        target,
        optimisation: ["2", "0", "3", "1", "s"][batch % 5],
        wave64: batch % 2 == 1 || target.version().0 < 10,
        version: if breaks_casts_in_calls(target, version) { 4 } else { version },
    }
}

fn run_batch(
    options: &Options,
    batch: usize,
    numbers: Range<usize>,
    workshop: &Workshop,
) -> Result<usize> {
    let kernels: Vec<_> = numbers.map(|number| Kernel::generate(options.seed, number)).collect();
    let expected = run_on_host(&kernels, workshop)?;
    let builds: Vec<_> = options.targets.iter().map(|&target| build_for(batch, target)).collect();
    let flags: Vec<_> =
        ["-w"].into_iter().chain(options.gpu_flags.iter().map(|f| &f[..])).collect();
    let files = workshop.build_for_gpu("batch.c", &builds, &flags)?;

    let mut failures = 0;
    for (build, file) in builds.iter().zip(files) {
        let mut program = Program::load(&file)?;
        for (kernel, host) in kernels.iter().zip(&expected) {
            let (mut inputs, mut outputs) = (kernel.inputs.clone(), vec![0u64; host.len()]);
            let (small, large) = kernel.scalars;
            let arguments = [buffer(&mut inputs), buffer(&mut outputs), value(small), value(large)];
            let launch = Launch::new((GROUPS * kernel.group_size) as u32, kernel.group_size as u32);
            let failure = match program.run(&kernel.name, launch, arguments) {
                Ok(()) => kernel.difference(&outputs, host),
                Err(fault) => {
                    program = Program::load(&file)?;
                    Some(format!("{fault:#}"))
                }
            };
            if let Some(failure) = failure {
                println!("FAILED {} of seed {}, {build}: {failure}", kernel.name, options.seed);
                failures += 1;
            }
        }
    }
    Ok(failures)
}

/// Writes `batch.c`, and returns the outputs of each kernel in it.
fn run_on_host(kernels: &[Kernel], workshop: &Workshop) -> Result<Vec<Vec<u64>>> {
    let mut text = format!("#include {:?}\n\n", source("random/prelude.h"));
    text.extend(kernels.iter().map(|kernel| &kernel.source[..]));
    text += "#define LAUNCHES";
    for Kernel { name, group_size, scalars: (small, large), .. } in kernels {
        text += &format!(" \\\n    LAUNCH({name}, {GROUPS}, {group_size}, {small}u, {large}ul)");
    }
    fs::write(workshop.path("batch.c"), text + "\n")?;
    let inputs: Vec<_> = kernels.iter().map(|kernel| &kernel.inputs[..]).collect();
    fs::write(workshop.path("inputs.bin"), inputs.concat())?;

    let flags =
        ["-O0", "-w", "-I.", "-fsanitize=undefined,float-cast-overflow", "-fsanitize-trap=all"];
    let printed = workshop.run_on_host(&source("random/host.c"), &flags, &[])?;
    let mut rest = &printed[..];
    let mut results = Vec::new();
    for kernel in kernels {
        let mut outputs = vec![0u64; kernel.output_words()];
        let bytes = rest.split_off(..outputs.len() * 8).context("the host printed too little")?;
        outputs.as_mut_bytes().copy_from_slice(bytes);
        results.push(outputs);
    }
    ensure!(rest.is_empty(), "the host printed too much");
    Ok(results)
}
