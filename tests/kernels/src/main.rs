//! The kernel tests that need clang 19.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand, value_parser};
use hsa_kernel_tests::{bench, checker, matrix, order, random};
use hsa_loader::Processor;

const ALL: [&str; 13] = [
    "gfx803", "gfx900", "gfx904", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010",
    "gfx1030", "gfx1100", "gfx1151", "gfx1201",
];

/// Compiles kernels with clang 19, runs them on the software GPU and compares with the host.
#[derive(Parser)]
struct Arguments {
    /// The GPUs to emulate
    #[arg(long, global = true, value_delimiter = ',', default_value = "gfx906,gfx1030,gfx1100")]
    targets: Vec<Processor>,
    /// Emulate 13 GPUs whose instruction sets differ, from gfx803 to gfx1201
    #[arg(long, global = true, conflicts_with = "targets")]
    all: bool,
    /// One more flag for the GPU's compiler alone, such as --llvm=21; may be repeated
    #[arg(long, global = true, allow_hyphen_values = true, value_name = "FLAG")]
    gpu_flag: Vec<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the suite as C and OpenCL C, at -O0 and -O2, as v4 to v6, with each wave size
    Matrix {
        /// Chooses the inputs
        #[arg(long, default_value_t = 1)]
        seed: u64,
    },
    /// Run generated kernels
    Random {
        /// Chooses the sequence of kernels
        #[arg(long, default_value_t = 1)]
        seed: u64,
        /// How many kernels to run on each target
        #[arg(long, default_value_t = 50, value_parser = value_parser!(u32).range(1..))]
        count: u32,
        /// The number of the first kernel
        #[arg(long, default_value_t = 0)]
        first: u32,
    },
    /// Run buggy kernels, their mended twins and the suite with the option `check`
    Checker {
        /// How many waits to delete from the suite, one at a time, on each target
        #[arg(long, default_value_t = 100)]
        deletions: usize,
        /// Run the suite at each level of optimisation, with each wave size
        #[arg(long)]
        every_build: bool,
    },
    /// Count how much of clang 19's code for gfx1201 the option `check` reports
    #[command(name = "clang-19")]
    Clang19 {
        /// Use C and OpenCL C, each level of optimisation and each wave size
        #[arg(long)]
        every_build: bool,
    },
    /// Time some kernels with the option `check` and without
    CheckerSpeed,
    /// Run kernels that lack a barrier or an atomic, which must go wrong without `check`
    Order,
    /// Time a matrix product beside the same loop on one host core
    Bench {
        /// The rows and columns of each matrix
        #[arg(long, default_value_t = 500, value_parser = value_parser!(u32).range(1..=8192))]
        size: u32,
        /// How many runs to take the fastest of
        #[arg(long, default_value_t = 5)]
        runs: u32,
    },
}

fn main() -> Result<ExitCode> {
    let Arguments { mut targets, all, gpu_flag, command } = Arguments::parse();
    if all {
        targets = ALL.into_iter().map(str::parse).collect::<Result<_, _>>()?;
    }
    let failures = match command {
        Command::Matrix { seed } => matrix::run(&targets, &gpu_flag, seed)?,
        Command::Random { seed, count, first } => {
            let numbers = first as usize..first as usize + count as usize;
            let options = random::Options { seed, numbers, targets, gpu_flags: gpu_flag };
            let failures = random::run(&options)?;
            println!(
                "{count} kernels of seed {seed} on each of {:?}: {failures} differences",
                options.targets
            );
            failures
        }
        Command::Checker { deletions, every_build } => {
            checker::run(&targets, deletions, every_build)?
        }
        Command::Clang19 { every_build } => checker::clang_19::run(every_build)?,
        Command::CheckerSpeed => checker::speed::run(&targets).map(|()| 0)?,
        Command::Order => order::run(&targets)?,
        Command::Bench { size, runs } => bench::run(&targets, size, runs).map(|()| 0)?,
    };
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
