//! The chip table. Code asks it for a fact, never for a chip's name. Ids are the facts' sources in
//! the hardware contract.

use super::pm4::CacheControl;
use super::save_area::SaveAreaRules;
use super::scratch::ScratchRules;
use super::sdma::SdmaRules;

/// What the chips of one family share.
#[derive(Debug)]
pub struct Family {
    pub scratch: ScratchRules,
    pub save_area: SaveAreaRules,
    pub sdma: SdmaRules,
    /// L5.
    pub cache_control: CacheControl,
    /// Whether compute units pair up into work-group processors (Q14).
    pub paired_cus: bool,
    /// The copy and fill kernels and the trap handler, built for the family's generic target.
    pub builtins: &'static [u8],
}

/// One processor.
#[derive(Debug)]
pub struct Chip {
    pub name: &'static str,
    /// `gfx_target_version` (Y3).
    pub version: u32,
    pub family: &'static Family,
    /// The vector register file of one compute unit, in bytes (Q8).
    pub vgpr_bytes: u32,
}

static GCN5: Family = Family {
    scratch: ScratchRules {
        unit: 1024,
        wave_size_bits: 13,
        waves_count_per_engine: false,
        interleaves_groups: false,
        swizzle_bit: 1 << 31,
        descriptor_word3: 0x00ea_4fac,
    },
    save_area: SaveAreaRules {
        waves_per_cu: 40,
        max_waves_per_engine: Some(512),
        control_bytes_per_wave: 8,
        max_control_stack: None,
    },
    sdma: SdmaRules { max_copy: 0x3f_ffff, through_l2: false, doubles_polls: true },
    cache_control: CacheControl::Coherency,
    paired_cus: false,
    builtins: include_bytes!("../../../kernels/gfx9.hsaco"),
};

static RDNA2: Family = Family {
    scratch: ScratchRules {
        interleaves_groups: true,
        descriptor_word3: 0x2181_4fac,
        ..GCN5.scratch
    },
    save_area: SaveAreaRules {
        waves_per_cu: 32,
        max_waves_per_engine: None,
        control_bytes_per_wave: 12,
        max_control_stack: Some(0x7000),
    },
    sdma: SdmaRules { max_copy: 0x3fff_ffff, through_l2: true, doubles_polls: false },
    cache_control: CacheControl::Gcr,
    paired_cus: true,
    builtins: include_bytes!("../../../kernels/gfx10-3.hsaco"),
};

static RDNA3: Family = Family {
    scratch: ScratchRules {
        unit: 256,
        wave_size_bits: 15,
        waves_count_per_engine: true,
        interleaves_groups: true,
        swizzle_bit: 1 << 30,
        descriptor_word3: 0x2081_4fac,
    },
    save_area: SaveAreaRules { max_control_stack: None, ..RDNA2.save_area },
    builtins: include_bytes!("../../../kernels/gfx11.hsaco"),
    ..RDNA2
};

pub(super) static CHIPS: &[Chip] = &[
    Chip { name: "gfx906", version: 9_00_06, family: &GCN5, vgpr_bytes: 0x40000 },
    Chip { name: "gfx1030", version: 10_03_00, family: &RDNA2, vgpr_bytes: 0x40000 },
    Chip { name: "gfx1100", version: 11_00_00, family: &RDNA3, vgpr_bytes: 0x60000 },
];

impl Chip {
    /// The chip with this `gfx_target_version`, if the runtime drives it.
    pub fn find(version: u32) -> Option<&'static Self> {
        CHIPS.iter().find(|chip| chip.version == version)
    }

    /// Every chip that the runtime drives.
    pub fn all() -> &'static [Self] {
        CHIPS
    }
}
