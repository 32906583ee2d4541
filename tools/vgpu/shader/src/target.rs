//! The chips that the interpreter knows.

/// A chip whose machine code the interpreter executes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// Vega 20: GCN 5, wave64 only.
    Gfx906,
    /// Navi 21: RDNA 2.
    Gfx1030,
    /// Navi 31: RDNA 3.
    Gfx1100,
}

impl Target {
    /// Every target.
    pub const ALL: &[Self] = &[Self::Gfx906, Self::Gfx1030, Self::Gfx1100];

    /// The target with this LLVM processor name, such as `gfx1100`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|target| target.name() == name)
    }

    /// The LLVM processor name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gfx906 => "gfx906",
            Self::Gfx1030 => "gfx1030",
            Self::Gfx1100 => "gfx1100",
        }
    }

    pub(crate) fn family(self) -> Family {
        match self {
            Self::Gfx906 => Family::Gfx9,
            Self::Gfx1030 => Family::Gfx10,
            Self::Gfx1100 => Family::Gfx11,
        }
    }

    /// Vector registers in one SIMD, counted in waves of 64 lanes.
    pub(crate) fn vgprs_per_simd(self) -> u32 {
        match self {
            Self::Gfx906 => 256,
            Self::Gfx1030 => 512,
            Self::Gfx1100 => 768,
        }
    }

    /// The unit in which the hardware allocates vector registers to a wave of 64 lanes.
    pub(crate) fn vgpr_granule(self) -> u32 {
        match self {
            Self::Gfx906 => 4,
            Self::Gfx1030 => 8,
            Self::Gfx1100 => 12,
        }
    }
}

/// Chips that share instruction formats and register layouts, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Family {
    Gfx9,
    Gfx10,
    Gfx11,
}

impl Family {
    /// The unit of a wave's scratch size, in bytes (S3).
    pub(crate) fn scratch_unit(self) -> u64 {
        if self >= Self::Gfx11 { 256 } else { 1024 }
    }

    /// Whether the hardware sets up the flat scratch base, instead of the kernel's prologue (S6).
    pub(crate) fn has_architected_flat_scratch(self) -> bool {
        self >= Self::Gfx11
    }

    /// Whether the three work-item ids arrive in `v0`, ten bits each.
    pub(crate) fn packs_work_item_ids(self) -> bool {
        self >= Self::Gfx11
    }
}
