//! The chips that the interpreter knows. The figures are those of LLVM's AMDGPU target.

use self::Erratum::*;

/// Declares [`Target`]. A row names the chip, its table in `decode/opcodes` and its [`Design`].
macro_rules! targets {
    ($($variant:ident: $name:literal, $opcodes:literal, $design:expr;)+) => {
        /// A chip whose machine code the interpreter executes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Target {
            $(#[doc = concat!("`", $name, "`.")] $variant,)+
        }

        impl Target {
            /// Every target.
            pub const ALL: &[Self] = &[$(Self::$variant),+];
        }

        static ROWS: [(&str, &str, Design); Target::ALL.len()] = [$(($name, $opcodes, $design)),+];
    };
}

targets! {
    Gfx803: "gfx803", "gfx803", GCN3;
    Gfx900: "gfx900", "gfx900", GCN5;
    Gfx902: "gfx902", "gfx900", GCN5;
    Gfx904: "gfx904", "gfx904", GCN5;
    Gfx906: "gfx906", "gfx906", GCN5;
    Gfx909: "gfx909", "gfx900", GCN5;
    Gfx90c: "gfx90c", "gfx900", GCN5;
    Gfx908: "gfx908", "gfx908", CDNA1;
    Gfx90a: "gfx90a", "gfx90a", CDNA2;
    Gfx942: "gfx942", "gfx942", CDNA3;
    Gfx950: "gfx950", "gfx950", CDNA4;
    Gfx1010: "gfx1010", "gfx1010", RDNA1;
    Gfx1011: "gfx1011", "gfx1011", RDNA1;
    Gfx1012: "gfx1012", "gfx1011", RDNA1;
    Gfx1013: "gfx1013", "gfx1013", RDNA1;
    Gfx1030: "gfx1030", "gfx1030", RDNA2;
    Gfx1031: "gfx1031", "gfx1030", RDNA2;
    Gfx1032: "gfx1032", "gfx1030", RDNA2;
    Gfx1033: "gfx1033", "gfx1030", RDNA2;
    Gfx1034: "gfx1034", "gfx1030", RDNA2;
    Gfx1035: "gfx1035", "gfx1030", RDNA2;
    Gfx1036: "gfx1036", "gfx1030", RDNA2;
    Gfx1100: "gfx1100", "gfx1100", RDNA3_LARGE;
    Gfx1101: "gfx1101", "gfx1100", RDNA3_LARGE;
    Gfx1102: "gfx1102", "gfx1100", RDNA3;
    Gfx1103: "gfx1103", "gfx1100", RDNA3;
    Gfx1150: "gfx1150", "gfx1150", RDNA3_5;
    Gfx1151: "gfx1151", "gfx1150", RDNA3_5_LARGE;
    Gfx1152: "gfx1152", "gfx1150", RDNA3_5;
    Gfx1153: "gfx1153", "gfx1150", RDNA3_5;
    Gfx1154: "gfx1154", "gfx1150", RDNA3_5;
    Gfx1170: "gfx1170", "gfx1170", GFX11_7;
    Gfx1171: "gfx1171", "gfx1170", GFX11_7;
    Gfx1172: "gfx1172", "gfx1170", GFX11_7;
    Gfx1200: "gfx1200", "gfx1200", RDNA4;
    Gfx1201: "gfx1201", "gfx1200", RDNA4;
}

/// What sets a chip's compute units apart, beside its opcodes.
#[derive(Clone, Copy)]
pub(crate) struct Design {
    pub family: Family,
    /// Vector registers in one SIMD, counted in waves of 64 lanes.
    pub vgprs_per_simd: u32,
    /// The unit in which the hardware allocates vector registers to a wave of 64 lanes.
    pub vgpr_granule: u32,
    pub accumulators: Accumulators,
    /// A matrix instruction needs a whole copy of its factors in every 16 lanes.
    pub copies_matrices: bool,
    /// Matrix instructions on 16-bit floats take denormal factors and results for zero.
    pub flushes_16_bit_matrices: bool,
    /// `blgp` negates the operands of a double-precision matrix instruction.
    pub negates_f64_matrices: bool,
    /// The most LDS that a work-group can have, in bytes.
    pub lds_bytes: u32,
    /// The unit in which LDS is allocated, in bytes.
    pub lds_granule: u32,
    /// The three work-item ids arrive in `v0`, ten bits each.
    pub packs_work_item_ids: bool,
    /// The hardware sets up the flat scratch base, instead of the kernel's prologue (S6).
    pub architected_flat_scratch: bool,
    /// Kernel arguments can arrive in user SGPRs (A4).
    pub preloads_arguments: bool,
    pub cache_bits: CacheBits,
    /// `ttmp11` has the packet's index beside the wave's number, and `ttmp6` does not.
    pub packet_index_in_ttmp11: bool,
    /// The descriptor of a 1D or 2D image has its pitch (L8).
    pub states_image_pitch: bool,
    /// The mode register has the bits `IEEE` and `DX10_CLAMP`.
    pub has_nan_modes: bool,
    errata: &'static [Erratum],
}

/// A hazard that only some chips from gfx10 on have. `check/hazards` says what each is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Erratum {
    ScalarWriteAfterMemory,
    VectorWriteAfterScalarLoad,
    PermuteAfterExecCompare,
    ExecCompareAfterScalarRead,
    BranchBetweenLdsAndMemory,
    ScalarWriteOfMask,
    TranscendentalResult,
    PartlyForwardedPair,
    MatrixResultAsFactor,
}

impl Design {
    /// Whether waves of this many lanes suffer from `erratum`.
    pub(crate) fn has(&self, erratum: Erratum, lanes: usize) -> bool {
        self.errata.contains(&erratum)
            && (lanes == 64 || !matches!(erratum, ScalarWriteOfMask | PartlyForwardedPair))
    }
}

const GCN3: Design = Design {
    family: Family::Gfx8,
    vgprs_per_simd: 256,
    vgpr_granule: 4,
    accumulators: Accumulators::None,
    copies_matrices: false,
    flushes_16_bit_matrices: false,
    negates_f64_matrices: false,
    lds_bytes: 64 << 10,
    lds_granule: 512,
    packs_work_item_ids: false,
    architected_flat_scratch: false,
    preloads_arguments: false,
    cache_bits: CacheBits::Levels,
    packet_index_in_ttmp11: false,
    states_image_pitch: true,
    has_nan_modes: true,
    errata: &[],
};
const GCN5: Design = Design { family: Family::Gfx9, ..GCN3 };
const CDNA1: Design = Design { accumulators: Accumulators::Separate, ..GCN5 };
const CDNA2: Design = Design {
    vgprs_per_simd: 512,
    vgpr_granule: 8,
    accumulators: Accumulators::Unified,
    flushes_16_bit_matrices: true,
    packs_work_item_ids: true,
    preloads_arguments: true,
    cache_bits: CacheBits::LevelsAndSystem,
    ..CDNA1
};
const CDNA3: Design = Design {
    flushes_16_bit_matrices: false,
    negates_f64_matrices: true,
    architected_flat_scratch: true,
    cache_bits: CacheBits::Scope,
    packet_index_in_ttmp11: true,
    ..CDNA2
};
const CDNA4: Design = Design { lds_bytes: 160 << 10, lds_granule: 1280, ..CDNA3 };
const RDNA1: Design = Design {
    family: Family::Gfx10,
    vgprs_per_simd: 512,
    states_image_pitch: false,
    errata: &[
        ScalarWriteAfterMemory,
        VectorWriteAfterScalarLoad,
        PermuteAfterExecCompare,
        ExecCompareAfterScalarRead,
        BranchBetweenLdsAndMemory,
    ],
    ..GCN5
};
const RDNA2: Design = Design { vgpr_granule: 8, states_image_pitch: true, errata: &[], ..RDNA1 };
const RDNA3: Design = Design {
    family: Family::Gfx11,
    copies_matrices: true,
    packs_work_item_ids: true,
    architected_flat_scratch: true,
    errata: &[
        PermuteAfterExecCompare,
        ScalarWriteOfMask,
        TranscendentalResult,
        PartlyForwardedPair,
        MatrixResultAsFactor,
    ],
    ..RDNA2
};
const RDNA3_LARGE: Design = Design { vgprs_per_simd: 768, vgpr_granule: 12, ..RDNA3 };
const RDNA3_5: Design = Design {
    errata: &[
        PermuteAfterExecCompare,
        ScalarWriteOfMask,
        PartlyForwardedPair,
        MatrixResultAsFactor,
    ],
    ..RDNA3
};
const RDNA3_5_LARGE: Design = Design { errata: RDNA3_5.errata, ..RDNA3_LARGE };
const GFX11_7: Design = Design {
    copies_matrices: false,
    has_nan_modes: false,
    errata: &[MatrixResultAsFactor],
    ..RDNA3
};
const RDNA4: Design = Design {
    family: Family::Gfx12,
    copies_matrices: false,
    cache_bits: CacheBits::ScopeAndHint,
    has_nan_modes: false,
    errata: &[MatrixResultAsFactor],
    ..RDNA3_LARGE
};

/// Where a wave's accumulation registers come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Accumulators {
    None,
    /// A second file, of which a wave gets as many as it gets vector registers.
    Separate,
    /// The upper part of the wave's vector registers. Memory instructions can use them too.
    Unified,
}

/// What a vector memory instruction says about caches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CacheBits {
    /// `glc`, `slc` and, from gfx10 on, `dlc`.
    Levels,
    /// `glc`, `slc` and `scc`.
    LevelsAndSystem,
    /// `sc0`, `nt` and `sc1`.
    Scope,
    /// The fields `scope` and `th`.
    ScopeAndHint,
}

impl Target {
    /// The target with this LLVM processor name, such as `gfx1100`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|target| target.name() == name)
    }

    /// The LLVM processor name.
    pub fn name(self) -> &'static str {
        ROWS[self as usize].0
    }

    /// The name of its opcode table.
    pub(crate) fn opcodes(self) -> &'static str {
        ROWS[self as usize].1
    }

    #[inline]
    pub(crate) fn design(self) -> &'static Design {
        &ROWS[self as usize].2
    }

    #[inline]
    pub(crate) fn family(self) -> Family {
        self.design().family
    }
}

/// Chips that share instruction formats and register layouts, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Family {
    Gfx8,
    Gfx9,
    Gfx10,
    Gfx11,
    Gfx12,
}

impl Family {
    /// GCN and CDNA, which have only waves of 64 lanes, and the older of the two sets of formats.
    #[inline]
    pub(crate) fn is_gcn(self) -> bool {
        self <= Self::Gfx9
    }

    /// Whether a formatted store takes the channels that it lacks from its first, and not for zero.
    pub(crate) fn repeats_first_channel(self) -> bool {
        self >= Self::Gfx12
    }

    /// The unit of a wave's scratch size, in bytes (S3).
    pub(crate) fn scratch_unit(self) -> u64 {
        if self >= Self::Gfx11 { 256 } else { 1024 }
    }
}
