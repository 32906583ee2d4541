//! How a chip lays out images, as the kernel reports it (L7).

use super::chip::Chip;

/// The values of `GB_TILE_MODE` and `GB_MACROTILE_MODE`, and the memory's banks and ranks.
#[derive(Default)]
pub(crate) struct Tiling {
    pub modes: [u32; 32],
    pub macro_modes: [u32; 16],
    pub banks: u32,
    pub ranks: u32,
}

/// What the kernel's `gfx_v8_0.c` programs on Polaris 10.
#[rustfmt::skip]
const POLARIS: Tiling = Tiling {
    modes: [
        0x0080_0310, 0x0080_0b10, 0x0080_1310, 0x0080_1b10, 0x0080_2b10, 0x0080_2b08, 0x0080_2b14,
        0x0080_2954, 0x0000_0304, 0x0200_0308, 0x0200_0310, 0x0600_0314, 0x0600_0154, 0x0240_0308,
        0x0240_0310, 0x0240_0330, 0x0640_0314, 0x0640_0154, 0x0040_030c, 0x0100_030c, 0x0100_031c,
        0x0100_0334, 0x0100_0324, 0x0100_0164, 0x0040_031c, 0x0100_0320, 0x0100_0338, 0x02c0_0308,
        0x02c0_0310, 0x06c0_0314, 0x06c0_0154, 0,
    ],
    macro_modes: [
        0xe8, 0xe8, 0xe8, 0xe8, 0xd4, 0xc0, 0xc0, 0, 0xec, 0xe8, 0xd4, 0xd0, 0x80, 0x40, 0x40, 0,
    ],
    banks: 2,
    ranks: 0,
};

impl Tiling {
    /// From gfx9 on, the kernel leaves everything zero.
    pub fn of(chip: &Chip) -> Self {
        if chip.is_legacy() { POLARIS } else { Self::default() }
    }
}

/// One of the registers that libdrm reads, by its offset in words.
pub(crate) fn register(chip: &Chip, offset: u32) -> Option<u32> {
    let tiling = Tiling::of(chip);
    Some(match offset {
        // GB_ADDR_CONFIG, which has this offset for libdrm on every chip.
        0x263e => chip.address_config,
        _ if !chip.is_legacy() => return None,
        // MC_ARB_RAMCFG.
        0x9d8 => tiling.banks | tiling.ranks << 2,
        // CC_RB_BACKEND_DISABLE, and the two PA_SC_RASTER_CONFIG.
        0x263d => 0,
        0xa0d4 => 0x1600_0012,
        0xa0d5 => 0x2a,
        0x2644..0x2664 => tiling.modes[offset as usize - 0x2644],
        0x2664..0x2674 => tiling.macro_modes[offset as usize - 0x2664],
        _ => return None,
    })
}
