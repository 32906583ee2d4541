//! The chip table: one card for each target.
//!
//! Where a real card's topology was at hand, the values are its own. Otherwise shapes are those of the
//! product named beside the row, caches and SDMA queues are from the kernel's `kfd_crat.c` and
//! `kfd_device.c`, families and revisions from its `vi.c`, `soc15.c`, `nv.c`, `soc21.c` and `soc24.c`,
//! and firmware versions and address configurations are those of a relative.

use super::chip::{Caches, Chip, ScratchFormat, Sdma, Traps, Xnack};

const MIB: u64 = 1 << 20;

/// The capabilities of gfx9 and later: 64-bit doorbells, SVM, and the debugger with its firmware.
const MODERN: u32 = 0x2803_a280;
const NO_DEBUG_FIRMWARE: u32 = MODERN & !(1 << 29);

/// Radeon VII.
const GFX906: Chip = Chip {
    name: "gfx906",
    codename: "vega20",
    version: 9_00_06,
    device_id: 0x66af,
    pci_revision: 0xc1,
    family: 141,
    external_revision: 0x29,
    address_config: 0x2601_4042,
    capability: 0x2c63_a280,
    debug_properties: 1494,
    firmware: 472,
    compute_units: 60,
    engines: 4,
    xccs: 1,
    arrays_per_engine: 1,
    units_per_array: 16,
    simds_per_unit: 4,
    waves_per_simd: 10,
    wave_size: 64,
    vgpr_bytes_per_unit: 0x40000,
    lds_kib: 64,
    caches: gcn_caches(8192),
    clock_mhz: 1801,
    counter_khz: 25_000,
    vram_bytes: 16_368 * MIB,
    vram_width: 4096,
    vram_mhz: 1000,
    is_apu: false,
    is_numa_node: false,
    has_small_bar: false,
    comes_in_a_hive: false,
    compute_queues: 24,
    most_queues: 127,
    needs_end_of_pipe: true,
    has_gws: true,
    sdma: Sdma {
        firmware: 145,
        engines: 2,
        xgmi_engines: 0,
        queues_per_engine: 8,
        is_usable: true,
        count_bits: 22,
        shortest_submission: 0,
        polls_pass_early: true,
        flushes_hdp: true,
    },
    scratch: ScratchFormat { unit: 1024, size_bits: 13, swizzle: 1 << 31, format: 0x00ea_4fac },
    traps: Traps::Reported,
    xnack: Xnack::Boot,
};

const fn gcn_caches(l2: u32) -> Caches {
    Caches { vector: 16, scalar_shared_by: 3, array: 0, l2, l2_line: 64, l3: 0 }
}

const fn rdna_caches(l2: u32, l3: u32) -> Caches {
    Caches { vector: 16, scalar_shared_by: 2, array: 128, l2, l2_line: 128, l3 }
}

const fn rdna3_caches(l2: u32, l3: u32) -> Caches {
    Caches { vector: 32, array: 256, ..rdna_caches(l2, l3) }
}

/// The chip beside a CPU, with one copy engine.
const fn apu(chip: Chip, sdma_queues: u32) -> Chip {
    Chip {
        is_apu: true,
        vram_bytes: 512 * MIB,
        vram_width: 128,
        vram_mhz: 1600,
        sdma: Sdma { engines: 1, queues_per_engine: sdma_queues, ..chip.sdma },
        ..chip
    }
}

// Each card below gives what sets it apart from the relative that ends its row.
#[rustfmt::skip]
mod cards {
    use crate::machine::chips::*;

    /// Radeon RX 580.
    pub const GFX803: Chip = Chip {
        name: "gfx803", codename: "polaris10", version: 8_00_03, device_id: 0x67df, pci_revision: 0xe7,
        family: 130, external_revision: 0x51, address_config: 0x2201_1003, capability: 0x0040_1280,
        debug_properties: 0, firmware: 730, compute_units: 36, units_per_array: 9,
        caches: Caches { scalar_shared_by: 4, ..gcn_caches(0) }, clock_mhz: 1340,
        vram_bytes: 8192 * MIB, vram_width: 256, vram_mhz: 2000, has_small_bar: true, has_gws: false,
        sdma: Sdma { firmware: 58, queues_per_engine: 2, is_usable: false, ..GFX906.sdma },
        traps: Traps::Unreported, xnack: Xnack::Absent, ..GFX906
    };

    /// Radeon RX Vega 64.
    pub const GFX900: Chip = Chip {
        name: "gfx900", codename: "vega10", version: 9_00_00, device_id: 0x687f, external_revision: 0x01,
        address_config: 0x2a11_4042, capability: MODERN | 1 << 22, firmware: 33_240, compute_units: 64,
        caches: gcn_caches(4096), clock_mhz: 1630, counter_khz: 27_000,
        vram_bytes: 8176 * MIB, vram_width: 2048, vram_mhz: 945,
        sdma: Sdma { firmware: 434, queues_per_engine: 2, shortest_submission: 256, ..GFX906.sdma },
        ..GFX906
    };
    /// Ryzen 5 2400G.
    pub const GFX902: Chip = Chip {
        name: "gfx902", codename: "raven", version: 9_00_02, device_id: 0x15dd, pci_revision: 0xc6,
        family: 142, address_config: 0x2400_0042, capability: MODERN, firmware: 472,
        compute_units: 11, engines: 1, units_per_array: 11, caches: gcn_caches(1024), clock_mhz: 1250,
        counter_khz: 25_000, ..apu(GFX900, 2)
    };
    /// Radeon Pro Vega 20.
    pub const GFX904: Chip = Chip {
        name: "gfx904", codename: "vega12", version: 9_00_04, device_id: 0x69af, pci_revision: 0xc0,
        external_revision: 0x15, address_config: 0x2410_4041, firmware: 472, compute_units: 20,
        units_per_array: 5, caches: gcn_caches(2048), clock_mhz: 1283,
        vram_bytes: 4080 * MIB, vram_width: 1024, vram_mhz: 740, ..GFX900
    };
    /// Athlon 3000G. The kernel reports this chip as gfx902; here it has the version of its own name.
    pub const GFX909: Chip = Chip {
        name: "gfx909", version: 9_00_09, device_id: 0x15d8, pci_revision: 0xcc, external_revision: 0x81,
        address_config: 0x2601_3041, compute_units: 3, units_per_array: 3, clock_mhz: 1100, ..GFX902
    };
    /// Ryzen 7 4750G.
    pub const GFX90C: Chip = Chip {
        name: "gfx90c", codename: "renoir", version: 9_00_12, device_id: 0x1636, pci_revision: 0xd8,
        external_revision: 0x91, compute_units: 8, units_per_array: 8, clock_mhz: 2100,
        counter_khz: 100_000, ..GFX902
    };

    /// Instinct MI100.
    pub const GFX908: Chip = Chip {
        name: "gfx908", codename: "arcturus", version: 9_00_08, device_id: 0x738c, pci_revision: 0x01,
        external_revision: 0x33, firmware: 67, compute_units: 120, engines: 8,
        vgpr_bytes_per_unit: 0x80000, clock_mhz: 1502, vram_bytes: 32_752 * MIB, vram_mhz: 1200,
        sdma: Sdma { firmware: 18, xgmi_engines: 6, ..GFX906.sdma }, ..GFX906
    };
    /// Instinct MI210.
    pub const GFX90A: Chip = Chip {
        name: "gfx90a", codename: "aldebaran", version: 9_00_10, device_id: 0x740f, pci_revision: 0x02,
        external_revision: 0x3d, capability: 0x2c77_a280, debug_properties: 470, firmware: 92,
        compute_units: 104, units_per_array: 14, waves_per_simd: 8,
        caches: Caches { scalar_shared_by: 2, l2_line: 128, ..gcn_caches(8192) }, clock_mhz: 1700,
        vram_bytes: 65_520 * MIB, vram_mhz: 1600,
        sdma: Sdma { firmware: 9, xgmi_engines: 3, count_bits: 30, polls_pass_early: false, ..GFX906.sdma },
        xnack: Xnack::PerProcess, ..GFX908
    };
    /// Instinct MI300X.
    pub const GFX942: Chip = Chip {
        name: "gfx942", codename: "ip discovery", version: 9_04_02, device_id: 0x74a1, pci_revision: 0,
        external_revision: 0x47, debug_properties: 1511, firmware: 194,
        compute_units: 304, engines: 32, xccs: 8, units_per_array: 10,
        caches: Caches { vector: 32, l2: 4096, l3: 262_144, ..GFX90A.caches }, clock_mhz: 2100,
        counter_khz: 100_000, vram_bytes: 196_592 * MIB, vram_width: 8192, vram_mhz: 1300,
        comes_in_a_hive: true, most_queues: 255, needs_end_of_pipe: false,
        sdma: Sdma { firmware: 19, xgmi_engines: 14, count_bits: 22, ..GFX90A.sdma }, ..GFX90A
    };
    /// Instinct MI300A.
    pub const MI300A: Chip = Chip {
        device_id: 0x74a0, capability: 0x3c67_a280, compute_units: 228, engines: 24, xccs: 6,
        is_apu: true, is_numa_node: true, vram_bytes: 0, sdma: Sdma { xgmi_engines: 10, ..GFX942.sdma },
        ..GFX942
    };
    /// Instinct MI350X.
    pub const GFX950: Chip = Chip {
        name: "gfx950", version: 9_05_00, device_id: 0x75a0, pci_revision: 0xc0, firmware: 44,
        compute_units: 256, units_per_array: 9, lds_kib: 160, clock_mhz: 2200,
        vram_bytes: 294_896 * MIB, vram_mhz: 2000, needs_end_of_pipe: true, ..GFX942
    };

    /// Radeon RX 6900 XT.
    pub const GFX1030: Chip = Chip {
        name: "gfx1030", codename: "sienna_cichlid", version: 10_03_00, device_id: 0x73bf,
        pci_revision: 0xc0, family: 143, address_config: 0x444, capability: MODERN | 1 << 22,
        debug_properties: 1495, firmware: 122, compute_units: 80, arrays_per_engine: 2,
        units_per_array: 10, simds_per_unit: 2, waves_per_simd: 16, wave_size: 32,
        caches: rdna_caches(4096, 131_072), clock_mhz: 2660, counter_khz: 100_000, vram_width: 256,
        compute_queues: 8, sdma: Sdma { firmware: 83, engines: 4, count_bits: 30, polls_pass_early: false, ..GFX906.sdma },
        scratch: ScratchFormat { format: 0x2181_4fac, ..GFX906.scratch }, xnack: Xnack::Absent, ..GFX906
    };
    /// Radeon RX 5700 XT.
    pub const GFX1010: Chip = Chip {
        name: "gfx1010", codename: "navi10", version: 10_01_00, device_id: 0x731f, pci_revision: 0xc1,
        external_revision: 0x02, address_config: 0x0010_0044, firmware: 151, compute_units: 40,
        engines: 2, waves_per_simd: 20, caches: rdna_caches(4096, 0), clock_mhz: 2100,
        vram_bytes: 8176 * MIB, vram_mhz: 875, has_gws: false,
        sdma: Sdma { firmware: 35, flushes_hdp: false, polls_pass_early: false, ..GFX906.sdma }, ..GFX1030
    };
    /// Radeon Pro V520.
    pub const GFX1011: Chip = Chip {
        name: "gfx1011", codename: "navi12", version: 10_01_01, device_id: 0x7360, pci_revision: 0xc3,
        external_revision: 0x0b, compute_units: 36, clock_mhz: 1600, vram_width: 2048, ..GFX1010
    };
    /// Radeon RX 5500 XT.
    pub const GFX1012: Chip = Chip {
        name: "gfx1012", codename: "navi14", version: 10_01_02, device_id: 0x7340, pci_revision: 0xc5,
        external_revision: 0x15, address_config: 0x43, compute_units: 22, engines: 1,
        units_per_array: 12, caches: rdna_caches(2048, 0), clock_mhz: 1900, vram_width: 128, ..GFX1010
    };
    /// BC-250.
    pub const GFX1013: Chip = Chip {
        name: "gfx1013", codename: "cyan_skillfish", version: 10_01_03, device_id: 0x13fe,
        pci_revision: 0, external_revision: 0x82, capability: NO_DEBUG_FIRMWARE, compute_units: 24,
        clock_mhz: 2000, sdma: Sdma { is_usable: false, ..GFX1010.sdma }, ..apu(GFX1010, 8)
    };
    /// Radeon RX 6750 XT.
    pub const GFX1031: Chip = Chip {
        name: "gfx1031", codename: "navy_flounder", version: 10_03_01, device_id: 0x73df,
        external_revision: 0x32, address_config: 0x343, capability: MODERN, compute_units: 40, engines: 2,
        caches: rdna_caches(3072, 98_304), clock_mhz: 2880, vram_bytes: 12_272 * MIB, vram_width: 192,
        sdma: Sdma { engines: 2, ..GFX1030.sdma }, ..GFX1030
    };
    /// Radeon RX 6650 XT.
    pub const GFX1032: Chip = Chip {
        name: "gfx1032", codename: "dimgrey_cavefish", version: 10_03_02, device_id: 0x73ef,
        pci_revision: 0xc1, external_revision: 0x3c, compute_units: 32, units_per_array: 8,
        caches: rdna_caches(2048, 32_768), clock_mhz: 2765, vram_bytes: 8176 * MIB, vram_width: 128,
        vram_mhz: 1094, ..GFX1031
    };
    /// The Steam Deck's.
    pub const GFX1033: Chip = Chip {
        name: "gfx1033", codename: "vangogh", version: 10_03_03, device_id: 0x163f, pci_revision: 0xae,
        family: 144, external_revision: 0x01, address_config: 0x142, compute_units: 8, engines: 1,
        arrays_per_engine: 1, caches: rdna_caches(1024, 0), clock_mhz: 1600, ..apu(GFX1032, 2)
    };
    /// Radeon RX 6500 XT.
    pub const GFX1034: Chip = Chip {
        name: "gfx1034", codename: "beige_goby", version: 10_03_04, device_id: 0x743f,
        external_revision: 0x46, address_config: 0x242, compute_units: 16, engines: 1,
        caches: rdna_caches(1024, 16_384), vram_bytes: 4080 * MIB, vram_width: 64,
        sdma: Sdma { engines: 1, ..GFX1030.sdma }, ..GFX1032
    };
    /// Radeon 680M.
    pub const GFX1035: Chip = Chip {
        name: "gfx1035", codename: "yellow_carp", version: 10_03_05, device_id: 0x1681,
        pci_revision: 0xc7, family: 146, address_config: 0x242, capability: NO_DEBUG_FIRMWARE,
        compute_units: 12, arrays_per_engine: 2, units_per_array: 6, caches: rdna_caches(2048, 0),
        clock_mhz: 2200, ..GFX1033
    };
    /// Radeon 610M.
    pub const GFX1036: Chip = Chip {
        name: "gfx1036", codename: "ip discovery", version: 10_03_06, device_id: 0x164e,
        pci_revision: 0xd8, family: 149, address_config: 0x42, firmware: 21, compute_units: 2,
        units_per_array: 2, caches: rdna_caches(256, 0), clock_mhz: 2200, ..GFX1033
    };

    /// Radeon RX 7900 XTX.
    pub const GFX1100: Chip = Chip {
        name: "gfx1100", codename: "ip discovery", version: 11_00_00, device_id: 0x744c,
        pci_revision: 0xc8, family: 145, external_revision: 0x01, address_config: 0x545,
        capability: 0x2807_a280, firmware: 2140, compute_units: 96, engines: 6, units_per_array: 8,
        vgpr_bytes_per_unit: 0x60000, caches: rdna3_caches(6144, 98_304), clock_mhz: 2482,
        vram_bytes: 24_560 * MIB, vram_width: 384, vram_mhz: 1249,
        sdma: Sdma { firmware: 20, engines: 2, queues_per_engine: 6, ..GFX1030.sdma },
        scratch: ScratchFormat { unit: 256, size_bits: 15, swizzle: 1 << 30, format: 0x2081_4fac },
        traps: Traps::Disabled, ..GFX1030
    };
    /// Radeon RX 7800 XT.
    pub const GFX1101: Chip = Chip {
        name: "gfx1101", version: 11_00_01, device_id: 0x747e, external_revision: 0x20,
        address_config: 0x444, capability: MODERN, compute_units: 60, engines: 3, units_per_array: 10,
        caches: rdna3_caches(4096, 65_536), clock_mhz: 2254, vram_bytes: 16_368 * MIB, vram_width: 256,
        ..GFX1100
    };
    /// Radeon PRO W7500.
    pub const GFX1102: Chip = Chip {
        name: "gfx1102", version: 11_00_02, device_id: 0x7489, pci_revision: 0, external_revision: 0x10,
        address_config: 0x343, capability: MODERN, firmware: 2590, compute_units: 28, engines: 2,
        vgpr_bytes_per_unit: 0x40000, caches: rdna3_caches(2048, 32_768), clock_mhz: 1700,
        vram_bytes: 8176 * MIB, vram_width: 128, vram_mhz: 674, ..GFX1100
    };
    /// Radeon 780M.
    pub const GFX1103: Chip = Chip {
        name: "gfx1103", version: 11_00_03, device_id: 0x15bf, pci_revision: 0xc4, family: 148,
        external_revision: 0x01, address_config: 0x242, firmware: 67, compute_units: 12, engines: 1,
        units_per_array: 6, caches: rdna3_caches(2048, 0), clock_mhz: 2700, ..apu(GFX1102, 6)
    };
    /// Radeon 890M.
    pub const GFX1150: Chip = Chip {
        name: "gfx1150", version: 11_05_00, device_id: 0x150e, pci_revision: 0xc1, family: 150,
        firmware: 31, compute_units: 16, units_per_array: 8, clock_mhz: 2900, traps: Traps::Reported,
        ..GFX1103
    };
    /// Radeon 8060S.
    pub const GFX1151: Chip = Chip {
        name: "gfx1151", version: 11_05_01, device_id: 0x1586, external_revision: 0xc1,
        address_config: 0x343, compute_units: 40, engines: 2, units_per_array: 10,
        vgpr_bytes_per_unit: 0x60000, caches: rdna3_caches(2048, 32_768), vram_width: 256, ..GFX1150
    };
    /// Radeon 860M.
    pub const GFX1152: Chip = Chip {
        name: "gfx1152", version: 11_05_02, device_id: 0x1114, pci_revision: 0xc2,
        external_revision: 0x40, address_config: 0x142, compute_units: 8, arrays_per_engine: 1,
        caches: rdna3_caches(1024, 0), ..GFX1150
    };
    /// Radeon 820M.
    pub const GFX1153: Chip = Chip {
        name: "gfx1153", version: 11_05_03, device_id: 0x1902, external_revision: 0x50,
        compute_units: 2, units_per_array: 4, ..GFX1152
    };
    /// The next four are in no product that we know, so they have a relative's shape and made-up
    /// PCI ids. Only LLVM names the last.
    pub const GFX1154: Chip = Chip {
        name: "gfx1154", version: 11_05_04, device_id: 0x7ff0, external_revision: 0x01, ..GFX1152
    };
    pub const GFX1170: Chip = Chip {
        name: "gfx1170", version: 11_07_00, device_id: 0x7ff1, family: 154, external_revision: 0x0f, ..GFX1152
    };
    pub const GFX1171: Chip = Chip {
        name: "gfx1171", version: 11_07_01, device_id: 0x7ff2, external_revision: 0x40, ..GFX1170
    };
    pub const GFX1172: Chip = Chip { name: "gfx1172", version: 11_07_02, device_id: 0x7ff3, ..GFX1171 };

    /// Radeon RX 9070 XT.
    pub const GFX1201: Chip = Chip {
        name: "gfx1201", version: 12_00_01, device_id: 0x7550, pci_revision: 0xc0, family: 152,
        external_revision: 0x50, capability: 0x6803_a280, firmware: 3250, compute_units: 64, engines: 4,
        units_per_array: 8, caches: Caches { array: 0, ..rdna3_caches(8192, 65_536) }, clock_mhz: 2400,
        vram_bytes: 16_304 * MIB, vram_mhz: 1258, compute_queues: 4,
        sdma: Sdma { firmware: 36_502, ..GFX1100.sdma },
        scratch: ScratchFormat { size_bits: 18, ..GFX1100.scratch }, traps: Traps::Reported, ..GFX1101
    };
    /// Radeon RX 9060 XT.
    pub const GFX1200: Chip = Chip {
        name: "gfx1200", version: 12_00_00, device_id: 0x7590, external_revision: 0x40,
        address_config: 0x343, compute_units: 32, engines: 2,
        caches: Caches { l2: 4096, l3: 32_768, ..GFX1201.caches }, clock_mhz: 2620, vram_width: 128,
        ..GFX1201
    };

    pub const CHIPS: &[Chip] = &[
        GFX803,
        GFX900, GFX902, GFX904, GFX906, GFX908, GFX909, GFX90A, GFX90C, GFX942, GFX950,
        GFX1010, GFX1011, GFX1012, GFX1013,
        GFX1030, GFX1031, GFX1032, GFX1033, GFX1034, GFX1035, GFX1036,
        GFX1100, GFX1101, GFX1102, GFX1103, GFX1150, GFX1151, GFX1152, GFX1153, GFX1154,
        GFX1170, GFX1171, GFX1172,
        GFX1200, GFX1201,
    ];
}

pub(crate) use cards::{CHIPS, GFX1100 as DEFAULT, MI300A};

/// A chip that no runtime knows. The driver serves it, and no kernel runs on it.
pub(crate) const FUTURE: Chip = Chip {
    name: "future",
    version: 19_00_00,
    device_id: 0x7fff,
    family: 199,
    vgpr_bytes_per_unit: 0x40000,
    ..cards::GFX1201
};

pub(crate) fn named(name: &str) -> Option<&'static Chip> {
    // It shares its target's name with the MI300X.
    let product = (name == "mi300a").then_some(&MI300A);
    product.or_else(|| CHIPS.iter().chain([&FUTURE]).find(|chip| chip.name == name))
}
