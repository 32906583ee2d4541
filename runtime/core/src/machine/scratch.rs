//! Sizes and describes a queue's scratch memory (S3-S6, S9).

use kfd_sys::aql::Dispatch;

use super::counts::Counts;

/// A family's scratch encoding.
#[derive(Clone, Copy, Debug)]
pub struct ScratchRules {
    /// A wave's size is a multiple of this (S3).
    pub unit: u32,
    /// The width of `WAVESIZE` (S4).
    pub wave_size_bits: u32,
    /// Whether `WAVES` counts one shader engine's waves, not one XCC's (S4).
    pub waves_count_per_engine: bool,
    /// Whether an engine is handed up to 256 lanes or 16 groups at a time.
    pub interleaves_groups: bool,
    /// S5.
    pub swizzle_bit: u32,
    /// S5.
    pub descriptor_word3: u32,
    /// Whether its location is an offset from a base that the process declares (S6).
    pub is_relative: bool,
    /// The first firmware that flushes a dispatch's scratch before it gives that back (S7).
    pub flushes_from_firmware: u32,
    /// The first firmware that gives a queue's scratch back whenever it is asked to (S8).
    pub recallable_from_firmware: Option<u32>,
}

/// The scratch that a queue has, or is about to get.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scratch {
    pub wave_bytes: u32,
    pub waves_per_engine: u32,
    /// Whether the GPU gives it back after one dispatch (S7).
    pub use_once: bool,
}

/// The scratch fields of `amd_queue_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScratchFields {
    pub tmpring_size: u32,
    pub descriptor: [u32; 4],
    pub bytes_per_xcc: u64,
    pub wave64_lane_bytes: u32,
}

/// How many of a dispatch's waves must have scratch at once (S9).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waves {
    /// One group's on each shader engine will do, if memory is short.
    Any,
    /// As many as the hardware can give scratch to.
    Most,
    /// Its groups wait for each other, so it would hang without one of them.
    All,
}

const MAX_WAVES_FIELD: u32 = 0xfff;

impl Scratch {
    pub fn total_bytes(&self, counts: Counts) -> u64 {
        u64::from(self.wave_bytes) * u64::from(self.waves_per_engine * counts.shader_engines)
    }
}

impl ScratchRules {
    /// The most scratch that one wave can have.
    pub fn max_wave_bytes(&self) -> u32 {
        ((1 << self.wave_size_bits) - 1) * self.unit
    }

    /// A wave's scratch for a private segment of `lane_bytes`, unless that is too much.
    pub(crate) fn wave_bytes(&self, lane_bytes: u32, lanes: u32) -> Option<u32> {
        let bytes = (u64::from(lane_bytes) * u64::from(lanes)).next_multiple_of(self.unit.into());
        u32::try_from(bytes).ok().filter(|&bytes| bytes <= self.max_wave_bytes())
    }

    /// The ways to serve a dispatch, best first. Scratch for every wave that the GPU can hold is
    /// kept if it fits in `keep_limit`. The others serve one dispatch, with ever fewer groups as far
    /// as `waves` allows.
    pub(crate) fn candidates(
        &self,
        counts: Counts,
        dispatch: &Dispatch,
        lanes: u32,
        keep_limit: u64,
        waves: Waves,
    ) -> Vec<Scratch> {
        let Some(wave_bytes @ 1..) = self.wave_bytes(dispatch.private_segment_size, lanes) else {
            return Vec::new();
        };
        let engines_per_xcc = counts.shader_engines / counts.xccs;
        // The descriptor's size field has 32 bits.
        let addressable = u32::MAX / wave_bytes / engines_per_xcc;
        let resident =
            counts.compute_units.div_ceil(counts.shader_engines) * counts.scratch_waves_per_cu;

        let mut candidates = Vec::new();
        let kept = Scratch { wave_bytes, waves_per_engine: resident, use_once: false };
        if kept.total_bytes(counts) <= keep_limit && resident <= addressable {
            candidates.push(kept);
        }

        let group = dispatch.workgroup_size.map(|size| u64::from(size.max(1)));
        let group_lanes: u64 = group.iter().product();
        let group_waves = group_lanes.div_ceil(lanes.into());
        let groups = (dispatch.grid_size.iter().zip(group))
            .fold(1, |groups: u64, (&grid, group)| {
                groups.saturating_mul(u64::from(grid).div_ceil(group))
            });
        let mut groups_per_engine = groups_on_largest_engine(counts, groups);
        if self.interleaves_groups {
            groups_per_engine = groups_per_engine.max(256_u64.div_ceil(group_lanes).min(16));
        }
        groups_per_engine = groups_per_engine.min(u64::from(resident) / group_waves);
        let addressable_groups = u64::from(addressable) / group_waves;
        if waves == Waves::All && groups_per_engine > addressable_groups {
            return candidates;
        }
        groups_per_engine = groups_per_engine.min(addressable_groups);
        while groups_per_engine > 0 {
            let waves_per_engine = (groups_per_engine * group_waves) as u32;
            candidates.push(Scratch { wave_bytes, waves_per_engine, use_once: true });
            groups_per_engine = if waves == Waves::Any { groups_per_engine / 2 } else { 0 };
        }
        candidates
    }

    /// Describes `scratch` at `base`. The default scratch at 0 describes none.
    pub(crate) fn fields(&self, counts: Counts, scratch: Scratch, base: u64) -> ScratchFields {
        let bytes_per_xcc = scratch.total_bytes(counts) / u64::from(counts.xccs);
        let engines =
            if self.waves_count_per_engine { 1 } else { counts.shader_engines / counts.xccs };
        let waves = scratch.waves_per_engine.min(MAX_WAVES_FIELD / engines) * engines;
        ScratchFields {
            tmpring_size: waves | (scratch.wave_bytes / self.unit) << 12,
            descriptor: [
                base as u32,
                (base >> 32) as u32 | self.swizzle_bit,
                bytes_per_xcc as u32,
                self.descriptor_word3,
            ],
            bytes_per_xcc,
            wave64_lane_bytes: scratch.wave_bytes / 64,
        }
    }
}

/// Every engine gets the same scratch, but some may have a compute unit more than others. Each time
/// that all units take a group, those engines take one more (S11).
fn groups_on_largest_engine(counts: Counts, groups: u64) -> u64 {
    let (units, engines) = (u64::from(counts.compute_units), u64::from(counts.shader_engines));
    (groups / units * units.div_ceil(engines)).saturating_add((groups % units).div_ceil(engines))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::chips::example;

    const KEEP: u64 = 140 << 20;

    fn dispatch(private_segment_size: u32, grid: u32, group: u16) -> Dispatch {
        let (workgroup_size, grid_size) = ([group, 1, 1], [grid, 1, 1]);
        Dispatch { private_segment_size, workgroup_size, grid_size, ..Dispatch::default() }
    }

    #[test]
    fn waves_count_per_engine_only_from_gfx11() {
        for (name, lanes, tmpring, bytes) in [
            ("gfx906", 64, 1920 | 7 << 12, 1920 * 7168),
            ("gfx1030", 32, 2560 | 4 << 12, 2560 * 4096),
            ("gfx942", 64, 1280 | 7 << 12, 1280 * 7168),
            ("gfx1100", 32, 512 | 13 << 12, 3072 * 3328),
            ("gfx1201", 32, 512 | 13 << 12, 2048 * 3328),
        ] {
            let (chip, counts) = example(name);
            let rules = chip.family.scratch;
            let kept = rules.candidates(counts, &dispatch(100, 64, 64), lanes, KEEP, Waves::Any)[0];
            let fields = rules.fields(counts, kept, 0x7f12_3400_0000);
            assert!(!kept.use_once);
            assert_eq!((fields.tmpring_size, fields.descriptor[2]), (tmpring, bytes), "{name}");
        }
    }

    #[test]
    fn large_scratch_serves_one_dispatch_and_shrinks_by_whole_groups() {
        let (chip, counts) = example("gfx1100");
        let all = chip.family.scratch.candidates(
            counts,
            &dispatch(16448, 36 * 96, 96),
            32,
            KEEP,
            Waves::Any,
        );
        assert!(all.iter().all(|scratch| scratch.use_once));
        let waves: Vec<u32> = all.iter().map(|scratch| scratch.waves_per_engine).collect();
        assert_eq!(waves, [18, 9, 3]);
    }

    #[test]
    fn a_cooperative_grid_gets_room_for_the_largest_engine_or_none() {
        let (chip, counts) = example("gfx942");
        let waves = |lane_bytes, groups: u32| {
            let dispatch = dispatch(lane_bytes, groups * 64, 64);
            let all = chip.family.scratch.candidates(counts, &dispatch, 64, KEEP, Waves::All);
            all.iter().map(|scratch| scratch.waves_per_engine).collect::<Vec<_>>()
        };
        // Half of its 32 engines have ten compute units, and half have nine.
        assert_eq!([31, 304, 305, 608].map(|groups| waves(1024, groups)), [[1], [10], [11], [20]]);
        assert_eq!(waves(100_000, 304 * 20), [0; 0]);
    }

    #[test]
    fn no_candidate_exceeds_what_the_fields_can_say() {
        let (chip, counts) = example("gfx1030");
        let rules = chip.family.scratch;
        assert_eq!(rules.max_wave_bytes(), 8_387_584);
        assert_eq!(rules.candidates(counts, &dispatch(262_144, 64, 64), 32, KEEP, Waves::Any), []);
        let largest =
            rules.candidates(counts, &dispatch(262_112, u32::MAX, 64), 32, u64::MAX, Waves::Any)[0];
        assert!(largest.use_once && largest.total_bytes(counts) <= u32::MAX.into());
    }
}
