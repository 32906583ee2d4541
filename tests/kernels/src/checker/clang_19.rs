//! Clang 19 leaves out every `s_wait_alu` that gfx12 needs. This counts how much of its code is reported.

use anyhow::Result;
use hsa_loader::CodeObject;
use hsa_vgpu::FindingKind;

use super::{LEVELS, build, expect_none, sound_compiler};
use crate::compiler::{Build, Workshop};
use crate::suite;

/// Runs each kernel of each build alone, and the same builds by clang 21. Returns how many findings those have, and
/// one more unless 95 in 100 of clang 19's kernels are reported.
pub fn run(every_build: bool) -> Result<usize> {
    let (workshop, target) = (Workshop::new()?, "gfx1201".parse()?);
    let builds = LEVELS.map(|level| build(target, level));
    let builds = [builds, builds.map(|it| Build { wave64: true, ..it })].concat();
    let (sources, builds) = if every_build {
        (&["all.c", "all.cl"][..], &builds[..])
    } else {
        (&["all.c"][..], &builds[1..2])
    };
    let (mut reported, mut kernels, mut failures) = (0, 0, 0);
    for source in sources {
        workshop.include(source, &format!("suite/{source}"))?;
        let older = workshop.build_for_gpu(source, builds, &[])?;
        let later = workshop.build_for_gpu(source, builds, sound_compiler(target))?;
        for (build, (older, later)) in builds.iter().zip(older.iter().zip(&later)) {
            failures += expect_none(later, build)?;
            for kernel in CodeObject::parse(&older[..])?.kernels() {
                let found = suite::findings(older, Some(kernel.name))?;
                match found.iter().any(|finding| finding.kind == FindingKind::Hazard) {
                    true => reported += 1,
                    false => println!("{} in {source} as {build} is not reported", kernel.name),
                }
                kernels += 1;
            }
        }
    }
    println!(
        "{reported} of clang 19's {kernels} kernels are reported, and clang 21's have {failures} findings"
    );
    Ok(failures + usize::from(100 * reported < 95 * kernels))
}
