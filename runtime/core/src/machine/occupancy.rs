//! How many waves of a kernel one SIMD can hold. The figures are those of LLVM's AMDGPU back end.

use hsa_loader::{KernelDescriptor, KernelMetadata, Processor};

use super::chips::Chip;

/// `WGP_MODE` in `COMPUTE_PGM_RSRC1`. Older metadata does not repeat it.
const PAIRED_UNITS: u32 = 1 << 29;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Vgprs,
    Sgprs,
    Lds,
    WorkGroupSize,
}

#[derive(Debug, PartialEq)]
pub struct Occupancy {
    pub waves_per_simd: u32,
    pub max_waves_per_simd: u32,
    /// Each resource that alone would allow no more. Empty at the maximum.
    pub limited_by: Vec<Limit>,
    /// So many whole work-groups fit on so many compute units.
    groups: u32,
    units: u32,
}

impl Occupancy {
    /// How many work-groups a GPU holds at once.
    pub fn resident_groups(&self, compute_units: u32) -> u32 {
        compute_units / self.units * self.groups
    }
}

/// What a launch of a kernel takes.
#[derive(Clone, Copy)]
pub struct Demand {
    pub wave_size: u32,
    /// With the AGPRs, where they share the register file.
    pub vgprs: u32,
    pub sgprs: u32,
    pub lds_bytes: u32,
    pub group_size: u32,
    /// Whether a work-group may spread over a pair of compute units.
    pub paired_units: bool,
}

impl Demand {
    /// With the kernel's largest work-group, and no dynamic LDS.
    pub fn of(descriptor: &KernelDescriptor, metadata: &KernelMetadata) -> Self {
        let required = metadata.required_workgroup_size;
        Self {
            wave_size: descriptor.wavefront_size(),
            vgprs: metadata.vgpr_count,
            sgprs: metadata.sgpr_count,
            lds_bytes: descriptor.group_segment_size,
            group_size: required.map_or(metadata.max_flat_workgroup_size, |sides| {
                sides.into_iter().fold(1, u32::saturating_mul)
            }),
            paired_units: descriptor.compute_pgm_rsrc1 & PAIRED_UNITS != 0,
        }
    }
}

/// One compute unit. Registers are counted for a 64-lane wave.
struct Unit {
    simds: u32,
    waves_per_simd: u32,
    vgprs: u32,
    vgpr_granule: u32,
    /// The most SGPRs with which 10, 9, 8 and so on waves fit. Empty if they never limit.
    sgpr_steps: &'static [u32],
    lds_bytes: u32,
}

/// The work-groups of several waves that a compute unit has barriers for.
const BARRIERS: u32 = 16;

fn unit(processor: Processor) -> Unit {
    let gcn = Unit {
        simds: 4,
        waves_per_simd: 10,
        vgprs: 256,
        vgpr_granule: 4,
        sgpr_steps: &[80, 88, 100],
        lds_bytes: 64 << 10,
    };
    let cdna = Unit { waves_per_simd: 8, vgprs: 512, vgpr_granule: 8, ..gcn };
    let rdna = Unit { simds: 2, waves_per_simd: 16, sgpr_steps: &[], ..cdna };
    match processor.version() {
        (7, ..) => Unit { sgpr_steps: &[48, 56, 64, 72, 80], ..gcn },
        (9, 5, _) => Unit { lds_bytes: 160 << 10, ..cdna },
        (9, 0, 10) | (9, 4, _) => cdna,
        (..=9, ..) => gcn,
        (10, 1, _) => Unit { waves_per_simd: 20, vgpr_granule: 4, ..rdna },
        _ if Chip::has_large_register_file(processor) => {
            Unit { vgprs: 768, vgpr_granule: 12, ..rdna }
        }
        _ => rdna,
    }
}

pub fn occupancy(processor: Processor, demand: Demand) -> Occupancy {
    let unit = unit(processor);
    let most = unit.waves_per_simd;
    let is_rdna = Chip::has_wave32(processor);
    let halves = if is_rdna && demand.wave_size == 32 { 2 } else { 1 };
    let units = if is_rdna && demand.paired_units { 2 } else { 1 };
    let simds = unit.simds * units;

    let granules = demand.vgprs.max(1).div_ceil(unit.vgpr_granule * halves);
    let sgpr_steps = unit.sgpr_steps.iter().filter(|&&step| demand.sgprs > step).count() as u32;
    let group_waves = demand.group_size.div_ceil(demand.wave_size).max(1);
    let waves_of = |groups: u32| groups.saturating_mul(group_waves).div_ceil(simds);
    let barriers = if group_waves == 1 { u32::MAX } else { BARRIERS * units };
    let lds_groups = (unit.lds_bytes * units).checked_div(demand.lds_bytes).unwrap_or(u32::MAX);
    let limits = [
        (Limit::Vgprs, unit.vgprs / unit.vgpr_granule / granules),
        (Limit::Sgprs, if sgpr_steps == 0 { most } else { 10 - sgpr_steps }),
        (Limit::Lds, waves_of(lds_groups)),
        (Limit::WorkGroupSize, waves_of((most * simds / group_waves).min(barriers))),
    ];
    let waves = limits.iter().fold(most, |waves, &(_, limit)| waves.min(limit));
    let binding = limits.into_iter().filter(|&(_, limit)| limit == waves && waves < most);
    Occupancy {
        waves_per_simd: waves,
        max_waves_per_simd: most,
        limited_by: binding.map(|(resource, _)| resource).collect(),
        groups: (waves * simds / group_waves).min(lds_groups).min(barriers),
        units,
    }
}

#[cfg(test)]
mod tests {
    use super::Limit::*;
    use super::*;

    const SMALL: Demand = Demand {
        wave_size: 64,
        vgprs: 8,
        sgprs: 16,
        lds_bytes: 0,
        group_size: 256,
        paired_units: true,
    };

    #[test]
    fn each_resource_limits_in_turn() {
        let wave32 = Demand { wave_size: 32, ..SMALL };
        for (target, demand, waves, limits) in [
            ("gfx906", SMALL, 10, &[][..]),
            ("gfx906", Demand { vgprs: 25, ..SMALL }, 9, &[Vgprs]),
            ("gfx906", Demand { vgprs: 32, sgprs: 96, ..SMALL }, 8, &[Vgprs, Sgprs]),
            ("gfx906", Demand { lds_bytes: 20 << 10, ..SMALL }, 3, &[Lds]),
            ("gfx906", Demand { group_size: 1024, ..SMALL }, 8, &[WorkGroupSize]),
            ("gfx90a", Demand { vgprs: 129, ..SMALL }, 3, &[Vgprs]),
            ("gfx1030", Demand { sgprs: 106, ..wave32 }, 16, &[]),
            ("gfx1030", Demand { lds_bytes: 64 << 10, ..wave32 }, 4, &[Lds]),
            ("gfx1100", Demand { vgprs: 97, ..wave32 }, 12, &[Vgprs]),
            ("gfx1102", Demand { vgprs: 97, ..wave32 }, 9, &[Vgprs]),
            ("gfx906", Demand { vgprs: u32::MAX, group_size: 0, ..SMALL }, 0, &[Vgprs]),
        ] {
            let found = occupancy(target.parse().unwrap(), demand);
            assert_eq!((found.waves_per_simd, &found.limited_by[..]), (waves, limits), "{target}");
        }
    }
}
