//! Tests of the software GPU's option `check`: what it must find, and what it must not.

mod bugs;
mod deleted_waits;

use anyhow::Result;
use hsa_loader::Processor;

use crate::compiler::{Build, Workshop};
use crate::suite;

/// Clang 19 leaves out waits that gfx12 needs, which is a finding.
fn sound_compiler(target: Processor) -> &'static [&'static str] {
    if target.version().0 >= 12 {
        &["--llvm=21", "-mllvm=-amdgpu-internalize-symbols"]
    } else {
        &[]
    }
}

fn build(target: Processor, optimisation: &'static str) -> Build {
    Build { target, optimisation, wave64: target.version().0 < 10, version: 4 }
}

/// Prints a line for each failure, and a summary for each target. Returns how many failed.
pub fn run(targets: &[Processor], deletions: usize) -> Result<usize> {
    let workshop = Workshop::new()?;
    workshop.include("all.c", "suite/all.c")?;
    let mut failures = 0;
    for &target in targets {
        failures += bugs::run(&workshop, target)?;

        let builds = [build(target, "0"), build(target, "2")];
        let files = workshop.build_for_gpu("all.c", &builds, sound_compiler(target))?;
        for (build, file) in builds.iter().zip(&files) {
            for finding in suite::findings(file, None)? {
                println!("FAILED the suite as {build} has no bug, but: {finding}");
                failures += 1;
            }
        }
        failures += deleted_waits::run(&files[1], target, deletions)?;
    }
    Ok(failures)
}
