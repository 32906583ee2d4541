//! What differs from chip to chip, one row each.
//!
//! Topology values are those that real cards report. Cache sizes are from the kernel's
//! `kfd_crat.c`, and families and revisions from its `soc15.c`, `nv.c` and `soc21.c`.

use hsa_vgpu_shader::Target;

/// One kind of cache.
#[derive(Debug)]
pub(crate) struct Cache {
    pub level: u32,
    pub kib: u32,
    pub line_bytes: u32,
    pub instructions: bool,
    /// The compute units that share one instance.
    pub shared_by: u32,
}

/// One model of card.
#[derive(Debug)]
pub(crate) struct Chip {
    pub target: Target,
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
    pub sdma_firmware: u32,

    pub compute_units: u32,
    pub engines: u32,
    pub arrays_per_engine: u32,
    /// Includes fused-off units (Y3).
    pub units_per_array: u32,
    pub simds_per_unit: u32,
    pub waves_per_simd: u32,
    pub wave_size: u32,
    pub vgpr_bytes_per_unit: u32,
    pub caches: &'static [Cache],
    pub clock_mhz: u32,
    /// The rate of the timestamp counter (C2).
    pub counter_khz: u32,

    pub vram_bytes: u64,
    pub vram_width: u32,
    pub vram_mhz: u32,

    pub compute_queues: u32,
    pub sdma_engines: u32,
    pub sdma_queues_per_engine: u32,
    /// The width of a linear copy's count (B4).
    pub sdma_count_bits: u32,

    /// The unit and width of `WAVESIZE` (S3, S4).
    pub scratch_unit: u32,
    pub scratch_size_bits: u32,
    /// The scratch descriptor's second word without the address, and its fourth (S5).
    pub scratch_swizzle: u32,
    pub scratch_format: u32,
}

const fn data(level: u32, kib: u32, line_bytes: u32, shared_by: u32) -> Cache {
    Cache { level, kib, line_bytes, instructions: false, shared_by }
}

const fn code(shared_by: u32) -> Cache {
    Cache { level: 1, kib: 32, line_bytes: 64, instructions: true, shared_by }
}

/// Radeon RX 7900 XTX (the default), Radeon RX 6900 XT and Radeon VII.
pub(crate) static CHIPS: &[Chip] = &[
    Chip {
        target: Target::Gfx1100,
        codename: "ip discovery",
        version: 11_00_00,
        device_id: 0x744c,
        pci_revision: 0xc8,
        family: 145,
        external_revision: 0x01,
        address_config: 0x545,
        capability: 0x2807_a280,
        debug_properties: 1495,
        firmware: 2140,
        sdma_firmware: 20,
        compute_units: 96,
        engines: 6,
        arrays_per_engine: 2,
        units_per_array: 8,
        simds_per_unit: 2,
        waves_per_simd: 16,
        wave_size: 32,
        vgpr_bytes_per_unit: 0x60000,
        caches: &[
            data(1, 32, 128, 1),
            code(2),
            data(1, 16, 64, 2),
            data(1, 256, 128, 8),
            data(2, 6144, 128, 96),
            data(3, 98304, 64, 96),
        ],
        clock_mhz: 2482,
        counter_khz: 100_000,
        vram_bytes: 24_560 << 20,
        vram_width: 384,
        vram_mhz: 1249,
        compute_queues: 8,
        sdma_engines: 2,
        sdma_queues_per_engine: 6,
        sdma_count_bits: 30,
        scratch_unit: 256,
        scratch_size_bits: 15,
        scratch_swizzle: 1 << 30,
        scratch_format: 0x2081_4fac,
    },
    Chip {
        target: Target::Gfx1030,
        codename: "sienna_cichlid",
        version: 10_03_00,
        device_id: 0x73bf,
        pci_revision: 0xc0,
        family: 143,
        external_revision: 0x29,
        address_config: 0x444,
        capability: 0x2843_a280,
        debug_properties: 1495,
        firmware: 122,
        sdma_firmware: 83,
        compute_units: 80,
        engines: 4,
        arrays_per_engine: 2,
        units_per_array: 10,
        simds_per_unit: 2,
        waves_per_simd: 16,
        wave_size: 32,
        vgpr_bytes_per_unit: 0x40000,
        caches: &[
            data(1, 16, 128, 1),
            code(2),
            data(1, 16, 64, 2),
            data(1, 128, 128, 10),
            data(2, 4096, 128, 80),
            data(3, 131_072, 64, 80),
        ],
        clock_mhz: 2660,
        counter_khz: 100_000,
        vram_bytes: 16_368 << 20,
        vram_width: 256,
        vram_mhz: 1000,
        compute_queues: 8,
        sdma_engines: 4,
        sdma_queues_per_engine: 8,
        sdma_count_bits: 30,
        scratch_unit: 1024,
        scratch_size_bits: 13,
        scratch_swizzle: 1 << 31,
        scratch_format: 0x2181_4fac,
    },
    Chip {
        target: Target::Gfx906,
        codename: "vega20",
        version: 9_00_06,
        device_id: 0x66af,
        pci_revision: 0xc1,
        family: 141,
        external_revision: 0x29,
        address_config: 0x2601_3042,
        capability: 0x2c63_a280,
        debug_properties: 1494,
        firmware: 472,
        sdma_firmware: 145,
        compute_units: 60,
        engines: 4,
        arrays_per_engine: 1,
        units_per_array: 16,
        simds_per_unit: 4,
        waves_per_simd: 10,
        wave_size: 64,
        vgpr_bytes_per_unit: 0x40000,
        caches: &[data(1, 16, 64, 1), code(3), data(1, 16, 64, 3), data(2, 8192, 64, 60)],
        clock_mhz: 1801,
        counter_khz: 25_000,
        vram_bytes: 16_368 << 20,
        vram_width: 4096,
        vram_mhz: 1000,
        compute_queues: 24,
        sdma_engines: 2,
        sdma_queues_per_engine: 8,
        sdma_count_bits: 22,
        scratch_unit: 1024,
        scratch_size_bits: 13,
        scratch_swizzle: 1 << 31,
        scratch_format: 0x00ea_4fac,
    },
];

/// The sizes of a queue's context-save area (Q7 to Q9).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SaveArea {
    pub control_stack: u32,
    /// Includes the control stack.
    pub context: u32,
    pub debugger: u32,
}

impl Chip {
    /// 9, 10 or 11.
    pub fn generation(&self) -> u32 {
        self.version / 1_00_00
    }

    pub fn waves_per_unit(&self) -> u32 {
        self.simds_per_unit * self.waves_per_simd
    }

    /// Whether SDMA reads and writes through L2, and so needs GCR packets (B9).
    pub fn sdma_uses_l2(&self) -> bool {
        self.generation() >= 10
    }

    pub fn save_area(&self) -> SaveArea {
        let (waves, bytes_per_wave) = match self.generation() {
            ..10 => ((40 * self.compute_units).min(512 * self.engines), 8),
            _ => (32 * self.compute_units, 12),
        };
        let cap = if self.generation() == 10 { 0x7000 } else { u32::MAX };
        let control_stack = (48 + waves * bytes_per_wave).next_multiple_of(4096).min(cap);
        let per_unit = self.vgpr_bytes_per_unit + 0x4000 + 0x10000 + 0x1000;
        SaveArea {
            control_stack,
            context: control_stack + (self.compute_units * per_unit).next_multiple_of(4096),
            debugger: (waves * 32).next_multiple_of(64),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn save_areas_are_those_that_amds_runtime_passes() {
        let sizes: Vec<_> =
            CHIPS.iter().map(Chip::save_area).map(|s| (s.context, s.control_stack)).collect();
        assert_eq!(sizes, [(0x2be_a000, 0xa000), (0x1a9_7000, 0x7000), (0x13f_1000, 0x5000)]);
    }
}
