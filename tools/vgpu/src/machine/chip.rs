//! What differs from chip to chip. The rows are in [`chips`](super::chips).

use hsa_vgpu_shader::ComputeUnit;
use kfd_sys::sysfs::Capabilities;

/// The sizes of a chip's caches in KiB. A level that it lacks has 0.
#[derive(Clone, Copy, Debug)]
pub struct Caches {
    /// Each compute unit's vector cache.
    pub vector: u32,
    /// The compute units that share an instruction cache and a scalar cache.
    pub scalar_shared_by: u32,
    /// Each shader array's.
    pub array: u32,
    /// Each XCC's.
    pub l2: u32,
    /// In bytes.
    pub l2_line: u32,
    pub l3: u32,
}

/// Who decides whether faulting accesses are retried (P5).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Xnack {
    Absent,
    /// The kernel's `noretry` parameter.
    Boot,
    PerProcess,
}

/// What the kernel does with `s_trap` and with waves' reports (X3, X5).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traps {
    /// The handler runs, and the kernel passes on no exception.
    Unreported,
    Reported,
    /// Waves run privileged, so `s_trap` does nothing and they report for themselves.
    Disabled,
}

/// The copy engines.
#[derive(Clone, Copy, Debug)]
pub struct Sdma {
    pub firmware: u32,
    pub engines: u32,
    /// Further engines, which serve the links of a hive.
    pub xgmi_engines: u32,
    pub queues_per_engine: u32,
    /// Whether a process can rely on its own queues (B3).
    pub is_usable: bool,
    /// The width of a linear copy's count (B4).
    pub count_bits: u32,
    /// The fewest bytes of packets for one ring of the doorbell (B6).
    pub shortest_submission: u64,
    /// Whether a poll may pass before its condition holds (B7).
    pub polls_pass_early: bool,
    /// Whether the HDP flush packet works (B10).
    pub flushes_hdp: bool,
}

/// How a queue describes its scratch.
#[derive(Clone, Copy, Debug)]
pub struct ScratchFormat {
    /// The unit and width of `WAVESIZE` (S3, S4).
    pub unit: u32,
    pub size_bits: u32,
    /// The descriptor's second word without the address, and its fourth (S5).
    pub swizzle: u32,
    pub format: u32,
}

/// One model of card, or one partition of it.
#[derive(Clone, Copy, Debug)]
pub struct Chip {
    /// LLVM's name, by which the interpreter knows it too.
    pub name: &'static str,
    pub codename: &'static str,
    /// `gfx_target_version` (Y3).
    pub version: u32,
    pub device_id: u32,
    pub pci_revision: u32,
    pub family: u32,
    pub external_revision: u32,
    pub address_config: u32,
    pub capability: u32,
    pub debug_properties: u32,
    pub firmware: u32,

    /// Units and engines span all XCCs (Y3).
    pub compute_units: u32,
    pub engines: u32,
    pub xccs: u32,
    pub arrays_per_engine: u32,
    /// Includes fused-off units (Y3).
    pub units_per_array: u32,
    pub simds_per_unit: u32,
    pub waves_per_simd: u32,
    pub wave_size: u32,
    pub vgpr_bytes_per_unit: u32,
    pub lds_kib: u32,
    pub caches: Caches,
    pub clock_mhz: u32,
    /// The rate of the timestamp counter (C2).
    pub counter_khz: u32,

    /// On an APU, what the firmware sets aside.
    pub vram_bytes: u64,
    pub vram_width: u32,
    pub vram_mhz: u32,
    pub is_apu: bool,
    /// Whether it is an APU with no VRAM at all, whose memory is one of the host's NUMA nodes (M14).
    pub is_numa_node: bool,
    pub has_small_bar: bool,
    /// Whether these cards always come joined by xGMI.
    pub comes_in_a_hive: bool,

    pub compute_queues: u32,
    /// For one process (Q12).
    pub most_queues: usize,
    /// Whether an AQL queue needs an end-of-pipe buffer (Q5).
    pub needs_end_of_pipe: bool,
    /// Whether the kernel has global wave sync to give (Q15).
    pub has_gws: bool,
    pub sdma: Sdma,
    pub scratch: ScratchFormat,
    pub traps: Traps,
    pub xnack: Xnack,
}

/// The sizes of one XCC's part of a queue's context-save area (Q7 to Q9).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SaveArea {
    pub control_stack: u32,
    /// Includes the control stack.
    pub context: u32,
    pub debugger: u32,
}

impl Chip {
    /// The major version, such as 11.
    pub fn generation(&self) -> u32 {
        self.version / 1_00_00
    }

    /// Whether this is a design from before Vega. It has 32-bit doorbells (D3), rings that are mapped
    /// twice (Q16), raw PM4 in its queues (A5), few addresses, which also decide coherence (V3, V4),
    /// scratch at an offset (S6), tiling tables, and no HDP page (D8).
    pub fn is_legacy(&self) -> bool {
        self.generation() < 9
    }

    /// Whether its firmware invalidates code before each dispatch, and so is never told to (L5).
    pub fn invalidates_code_unasked(&self) -> bool {
        self.is_legacy() && self.firmware & 0x3ff < 685
    }

    /// Whether its firmware gives a queue's scratch back whenever the runtime asks (S8).
    pub fn reclaims_scratch(&self) -> bool {
        matches!((self.version / 100, self.firmware & 0x3ff), (9_04, 177..) | (9_05, 24..))
    }

    /// The compute units of each shader engine. Where they do not divide evenly, some have one more.
    pub fn units_of_engines(&self) -> impl Iterator<Item = u32> {
        let (units, engines) = (self.compute_units, self.engines);
        (0..engines).map(move |engine| units / engines + u32::from(engine < units % engines))
    }

    /// Its compute units, in the order of the bits in KFD's masks (Q14): they go round the XCCs first,
    /// then the engines and then the arrays, and from gfx10 on in pairs.
    pub fn units(&self) -> impl Iterator<Item = ComputeUnit> + use<> {
        let (xccs, engines, arrays) = (self.xccs, self.engines_per_xcc(), self.arrays_per_engine);
        let together = if self.is_rdna() { 2 } else { 1 };
        (0..self.compute_units).map(move |bit| {
            let turn = bit / together;
            ComputeUnit {
                xcc: turn % xccs,
                engine: turn / xccs % engines,
                array: turn / xccs / engines % arrays,
                number: turn / xccs / engines / arrays * together + bit % together,
            }
        })
    }

    pub fn waves_per_unit(&self) -> u32 {
        self.simds_per_unit * self.waves_per_simd
    }

    pub fn engines_per_xcc(&self) -> u32 {
        self.engines / self.xccs
    }

    /// Whether SDMA reads and writes through L2, and so needs GCR packets (B9).
    pub fn sdma_uses_l2(&self) -> bool {
        self.generation() >= 10
    }

    /// Whether compute units come in pairs, and caches have 128-byte lines and are controlled by GCR.
    pub fn is_rdna(&self) -> bool {
        self.generation() >= 10
    }

    /// Whether `WAVES` counts for each shader engine (S4).
    pub fn counts_scratch_per_engine(&self) -> bool {
        self.generation() >= 11
    }

    /// Whether MES schedules its queues, and so needs their write pointers mapped.
    pub fn has_mes(&self) -> bool {
        self.generation() >= 11
    }

    /// How many of each copy engine's queues the kernel keeps. Their doorbells come first (D1).
    pub fn reserved_sdma_queues(&self) -> u32 {
        if self.has_mes() { 2 } else { 0 }
    }

    /// Whether a group's ids in y and z have 16 bits (A7).
    pub fn has_short_group_ids(&self) -> bool {
        self.generation() >= 12
    }

    /// Whether a copy of rows has wider coordinates, and a narrower pitch.
    pub fn has_wide_sdma_windows(&self) -> bool {
        self.generation() >= 12
    }

    /// Whether compute queues take the memory policy, although addresses do not decide coherence (V4).
    pub fn computes_with_memory_policy(&self) -> bool {
        self.generation() == 10
    }

    /// The bases of the LDS and scratch apertures (V3).
    pub fn apertures(&self) -> [u64; 2] {
        if self.is_legacy() { [1 << 61, 1 << 61 | 1 << 32] } else { [1 << 48, 2 << 48] }
    }

    pub fn has_sram_ecc(&self) -> bool {
        Capabilities::from_bits_retain(self.capability).contains(Capabilities::SRAM_EDCSUPPORTED)
    }

    pub fn turn_sram_ecc_off(&mut self) {
        self.capability &= !Capabilities::SRAM_EDCSUPPORTED.bits();
    }

    pub fn save_area(&self) -> SaveArea {
        let units = self.compute_units / self.xccs;
        let (waves, bytes_per_wave) = match self.generation() {
            ..10 => ((40 * units).min(512 * self.engines_per_xcc()), 8),
            _ => (32 * units, 12),
        };
        let cap = if self.generation() == 10 { 0x7000 } else { u32::MAX };
        let control_stack = (48 + waves * bytes_per_wave).next_multiple_of(4096).min(cap);
        let per_unit = self.vgpr_bytes_per_unit + 0x4000 + (self.lds_kib << 10) + 0x1000;
        SaveArea {
            control_stack,
            context: control_stack + (units * per_unit).next_multiple_of(4096),
            debugger: (waves * 32).next_multiple_of(64),
        }
    }

    /// One of `count` equal partitions, unless the XCCs do not divide so.
    pub fn partition(&self, count: u32) -> Option<Self> {
        let copy_engines = (self.sdma.engines + self.sdma.xgmi_engines) / count;
        let engines = copy_engines.min(self.sdma.engines);
        (self.xccs > 1 && self.xccs.is_multiple_of(count)).then(|| Self {
            compute_units: self.compute_units / count,
            engines: self.engines / count,
            xccs: self.xccs / count,
            vram_bytes: self.vram_bytes / u64::from(count),
            sdma: Sdma { engines, xgmi_engines: copy_engines - engines, ..self.sdma },
            ..*self
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::chips::{CHIPS, named};
    use super::*;

    fn sizes(chip: &Chip) -> (u32, u32) {
        (chip.save_area().context, chip.save_area().control_stack)
    }

    #[test]
    fn save_areas_are_those_that_amds_runtime_passes() {
        assert_eq!(
            ["gfx1100", "gfx1030", "gfx906"].map(|name| sizes(named(name).unwrap())),
            [(0x2be_a000, 0xa000), (0x1a9_7000, 0x7000), (0x13f_1000, 0x5000)]
        );
    }

    #[test]
    fn save_areas_are_those_that_real_cards_publish() {
        let polaris12 = Chip { compute_units: 8, engines: 2, ..*named("gfx803").unwrap() };
        assert_eq!(sizes(&polaris12), (2_789_376, 4096));
        assert_eq!(sizes(named("gfx942").unwrap()), (23_203_840, 12288));
        assert_eq!(sizes(named("gfx1201").unwrap()), (30_699_520, 28672));
    }

    #[test]
    fn each_row_agrees_with_its_name_and_has_room_for_its_units() {
        for chip in CHIPS {
            let (major, minor, step) =
                (chip.generation(), chip.version / 100 % 100, chip.version % 100);
            assert_eq!(chip.name, format!("gfx{major}{minor:x}{step:x}"));
            let room = chip.engines * chip.arrays_per_engine * chip.units_per_array;
            assert!(chip.compute_units <= room, "{}", chip.name);
        }
    }
}
