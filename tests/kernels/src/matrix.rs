//! The suite in every combination of language, optimisation, code object version and wave size.

use anyhow::Result;
use hsa_loader::Processor;

use crate::compiler::{Build, Workshop};
use crate::suite;

/// Builds and runs each combination, and prints a line for it. Returns how many failed.
pub fn run(targets: &[Processor], gpu_flags: &[String], seed: u64) -> Result<usize> {
    let flags: Vec<_> = gpu_flags.iter().map(String::as_str).collect();
    let workshop = Workshop::new()?;
    let mut failures = 0;
    for &target in targets {
        let mut builds = Vec::new();
        for optimisation in ["0", "2"] {
            for version in 4..=6 {
                let wave_sizes =
                    [false, true].into_iter().filter(|&wave64| wave64 || target.version().0 >= 10);
                builds.extend(wave_sizes.map(|wave64| Build {
                    target,
                    optimisation,
                    wave64,
                    version,
                }));
            }
        }
        for name in ["all.c", "all.cl"] {
            workshop.include(name, &format!("suite/{name}"))?;
            for (build, file) in builds.iter().zip(workshop.build_for_gpu(name, &builds, &flags)?) {
                match suite::run(&file, seed) {
                    Ok(count) => println!("ok     {name} {build}: {count} kernels"),
                    Err(error) => {
                        println!("FAILED {name} {build}, seed {seed}: {error:#}");
                        failures += 1;
                    }
                }
            }
        }
    }
    Ok(failures)
}
