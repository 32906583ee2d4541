//! Tests of the software GPU's option `check`: what it must find, and what it must not.

mod bugs;
pub mod clang_19;
mod deleted_waits;
mod hazards;
pub mod speed;

use anyhow::Result;
use hsa_loader::Processor;

use crate::compiler::{Build, Workshop};
use crate::suite;

const LEVELS: [&str; 5] = ["0", "2", "1", "3", "s"];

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

/// Returns how many findings a right build of the suite has.
fn expect_none(file: &[u8], build: &Build) -> Result<usize> {
    let findings = suite::findings(file, None)?;
    for finding in &findings {
        println!("FAILED the suite as {build} has no bug, but: {finding}");
    }
    Ok(findings.len())
}

/// Prints a line for each failure, and a summary for each target. Returns how many failed.
///
/// `every_build` runs the suite at each level of optimisation, with each size of wave.
pub fn run(targets: &[Processor], deletions: usize, every_build: bool) -> Result<usize> {
    let workshop = Workshop::new()?;
    workshop.include("all.c", "suite/all.c")?;
    let mut failures = 0;
    for &target in targets {
        failures += bugs::run(&workshop, target)?;
        let has_wave32 = target.version().0 >= 10;
        if has_wave32 {
            failures += hazards::run(&workshop, target)?;
        }

        let levels = if every_build { &LEVELS[..] } else { &LEVELS[..2] };
        let mut builds: Vec<_> = levels.iter().map(|level| build(target, level)).collect();
        if every_build && has_wave32 {
            builds.extend(LEVELS.map(|level| Build { wave64: true, ..build(target, level) }));
        }
        let files = workshop.build_for_gpu("all.c", &builds, sound_compiler(target))?;
        for (build, file) in builds.iter().zip(&files) {
            failures += expect_none(file, build)?;
        }
        failures += deleted_waits::run(&files[1], target, deletions)?;
    }
    Ok(failures)
}
