//! The kernels of `bugs/hazards.cl`: each is reported on just the chips that have its hazard, and no twin is.

use anyhow::{Context, Result};
use hsa_loader::{CodeObject, Processor};
use hsa_vgpu::{Finding, FindingKind};

use super::bugs::findings;
use super::build;
use crate::compiler::{Build, Workshop};

/// The start of a kernel's name, those of the chips that have its hazard, whether only waves of 64 lanes do, and how
/// the two instructions start, the later first.
const HAZARDS: [(&str, &[&str], bool, [&str; 2]); 11] = [
    ("scalar_write_after_memory", &["gfx101"], false, ["s_mov", "global_load"]),
    ("exec_write_after_memory", &["gfx101"], false, ["s_mov", "ds_swizzle"]),
    ("vector_write_after_scalar_load", &["gfx101"], false, ["v_readfirstlane", "s_load"]),
    (
        "permute_after_exec_compare",
        &["gfx101", "gfx110", "gfx115"],
        false,
        ["v_permlane", "v_cmpx"],
    ),
    ("exec_compare_after_scalar_read", &["gfx101"], false, ["v_cmpx", "s_mov"]),
    ("memory_after_lds_and_branch", &["gfx101"], false, ["global_load", "ds_swizzle"]),
    ("lds_after_memory_and_branch", &["gfx101"], false, ["ds_swizzle", "global_load"]),
    ("scalar_write_of_mask", &["gfx110", "gfx115"], true, ["s_mov_b32 s20", "v_cndmask"]),
    ("transcendental_result", &["gfx110"], false, ["v_mov", "v_sqrt_f32_e32 v22"]),
    ("partly_forwarded_pair", &["gfx110", "gfx115"], true, ["v_or", "v_mov_b32_e32 v20"]),
    ("matrix_result_as_factor", &["gfx11", "gfx12"], false, ["v_wmma", "v_wmma"]),
];

/// Returns how many were missed, or reported where they are none.
pub(super) fn run(workshop: &Workshop, target: Processor) -> Result<usize> {
    workshop.include("hazards.cl", "bugs/hazards.cl")?;
    let (mut hazards, mut failures) = (0, 0);
    for (wave64, is_mended) in [(false, false), (false, true), (true, false), (true, true)] {
        let build = Build { wave64, ..build(target, "2") };
        let flags = [if wave64 { "-DWAVE64" } else { "" }, if is_mended { "-DMENDED" } else { "" }];
        let file = workshop.build_for_gpu("hazards.cl", &[build], &flags)?.remove(0);
        for kernel in CodeObject::parse(&file[..])?.kernels() {
            let name = kernel.name.to_string();
            let row = HAZARDS.iter().find(|row| name.starts_with(row.0));
            let (_, chips, needs_wave64, texts) =
                row.with_context(|| format!("{name} has no row"))?;
            let is_hazard = chips.iter().any(|chip| target.name().starts_with(chip))
                && (wave64 || !needs_wave64)
                && !is_mended;
            let is_expected = |finding: &Finding| {
                let mut sides = finding.sides.iter().zip(texts);
                finding.kind == FindingKind::Hazard
                    && sides.all(|(side, text)| side.instruction.starts_with(text))
            };
            let found = findings(&file, target, &name)?;
            if found.len() != usize::from(is_hazard) || !found.iter().all(is_expected) {
                println!("FAILED {name} as {build} with {flags:?} gives {found:#?}");
                failures += 1;
            }
            hazards += usize::from(is_hazard);
        }
    }
    println!("{target}: {hazards} hazards and their twins, {failures} failures");
    Ok(failures)
}
