//! What the chips of one family share. Ids are the facts' sources in the hardware contract.

use super::pm4::CacheControl;
use super::scratch::ScratchRules;
use super::sdma::{BoxFormat, SdmaRules};
use super::texture_unit::Generation;

/// Chips that the runtime drives in the same way.
#[derive(Debug)]
pub struct Family {
    pub queues: QueueRules,
    pub scratch: ScratchRules,
    pub save_area: SaveAreaRules,
    pub sdma: SdmaRules,
    /// L5.
    pub cache_control: CacheControl,
    /// The first firmware that must be told to invalidate code. Earlier ones do it unasked (L5).
    pub caches_code_from_firmware: u32,
    /// Whether a bad command sets the event for resets, and leaves it without data (E10).
    pub reports_bad_opcodes: bool,
    /// Whether a process can choose a more precise mode for matrix instructions (V4).
    pub has_precise_matrices: bool,
    /// Whether the kernel can pass a wave's report on to its queue (X5).
    pub kernel_relays_traps: bool,
    /// Whether the kernel lets `s_trap` enter the trap handler (X3).
    pub enables_traps: bool,
    /// Whether compute units pair up into work-group processors (Q14).
    pub paired_cus: bool,
    /// The most work-groups of one dispatch along y, and along z (A7).
    pub most_groups_across: u32,
    /// Whether kernels read their arguments so much sooner from VRAM that it pays to write them there (D7).
    pub wants_arguments_in_vram: bool,
    /// Whether the L2 cache keeps fine-grained host memory too, until a system-scope fence (M3).
    pub host_caching: HostCaching,
    /// Whether VRAM is offered with system-wide atomics (M3).
    pub extended_fine_vram: bool,
    /// The largest alignment that VRAM is given, so that one entry translates more of it (M19).
    pub largest_fragment: usize,
    /// Absent if there is no texture unit (L7).
    pub images: Option<Generation>,
    /// The copy and fill kernels and the trap handler. They suit every member.
    pub builtins: &'static [u8],
}

/// How a family's command processor takes AQL queues.
#[derive(Clone, Copy, Debug)]
pub struct QueueRules {
    /// Whether a doorbell has 32 bits, takes a count of packets, and must never go back (D3).
    pub legacy_doorbell: bool,
    /// Whether the ring is mapped twice, so that a full one differs from an empty one (Q16).
    pub doubled_ring: bool,
    /// Whether PM4 commands have a packet with a signal, or take a slot as they are (A5).
    pub pm4_packet: bool,
    /// Whether a queue needs an end-of-pipe buffer (Q5).
    pub end_of_pipe_buffer: bool,
}

impl QueueRules {
    /// The size of one doorbell (D1, D3).
    pub(crate) fn doorbell_bytes(&self) -> u64 {
        if self.legacy_doorbell { 4 } else { 8 }
    }
}

/// The doorbells of one process on one GPU (D1).
pub const DOORBELLS: u64 = 1024;

macro_rules! builtins {
    ($name:literal) => {
        include_bytes!(concat!("../../kernels/", $name, ".hsaco"))
    };
}

/// Fiji and Polaris.
pub(super) static GCN3: Family = Family {
    queues: QueueRules {
        legacy_doorbell: true,
        doubled_ring: true,
        pm4_packet: false,
        end_of_pipe_buffer: true,
    },
    scratch: ScratchRules { is_relative: true, flushes_from_firmware: 729, ..GCN5.scratch },
    sdma: SdmaRules { usable: false, ..GCN5.sdma },
    caches_code_from_firmware: 685,
    reports_bad_opcodes: true,
    kernel_relays_traps: false,
    images: Some(Generation::Gfx8),
    builtins: builtins!("gfx803"),
    ..GCN5
};

/// Vega, and the APUs from Raven to Cezanne.
pub(super) static GCN5: Family = Family {
    queues: QueueRules {
        legacy_doorbell: false,
        doubled_ring: false,
        pm4_packet: true,
        end_of_pipe_buffer: true,
    },
    scratch: ScratchRules {
        unit: 1024,
        wave_size_bits: 13,
        waves_count_per_engine: false,
        interleaves_groups: false,
        swizzle_bit: 1 << 31,
        descriptor_word3: 0x00ea_4fac,
        is_relative: false,
        flushes_from_firmware: 0,
        recallable_from_firmware: None,
    },
    save_area: SaveAreaRules {
        waves_per_cu: 40,
        max_waves_per_engine: Some(512),
        control_bytes_per_wave: 8,
        max_control_stack: None,
    },
    sdma: SdmaRules {
        usable: true,
        max_copy: 0x3f_ffff,
        through_l2: false,
        polls_pass_early: true,
        flushes_host_writes: true,
        least_submission: 256,
        first_engine_only_uploads: false,
        upload_engine: None,
        fences_have_scope: false,
        boxes: BoxFormat { pitch_bits: 19, slice_bits: 28, side_bits: 14, depth_bits: 11 },
    },
    cache_control: CacheControl::Coherency,
    caches_code_from_firmware: 0,
    reports_bad_opcodes: false,
    has_precise_matrices: false,
    kernel_relays_traps: true,
    enables_traps: true,
    paired_cus: false,
    most_groups_across: u32::MAX,
    wants_arguments_in_vram: false,
    host_caching: HostCaching::Never,
    extended_fine_vram: true,
    largest_fragment: 2 << 20,
    images: Some(Generation::Gfx9),
    builtins: builtins!("gfx9"),
};

pub(super) static VEGA20: Family =
    Family { sdma: SdmaRules { least_submission: 0, ..GCN5.sdma }, ..GCN5 };

pub(super) static CDNA1: Family = Family { builtins: builtins!("gfx908"), ..VEGA20 };

pub(super) static CDNA2: Family = Family {
    sdma: SdmaRules {
        max_copy: 0x3fff_ffff,
        polls_pass_early: false,
        first_engine_only_uploads: true,
        upload_engine: Some(0),
        ..VEGA20.sdma
    },
    builtins: builtins!("gfx90a"),
    ..VEGA20
};

pub(super) static CDNA3: Family = Family {
    queues: QueueRules { end_of_pipe_buffer: false, ..VEGA20.queues },
    scratch: ScratchRules { recallable_from_firmware: Some(177), ..VEGA20.scratch },
    sdma: SdmaRules { polls_pass_early: false, upload_engine: Some(1), ..VEGA20.sdma },
    wants_arguments_in_vram: true,
    host_caching: HostCaching::OnApus,
    images: None,
    builtins: builtins!("gfx942"),
    ..VEGA20
};

pub(super) static CDNA4: Family = Family {
    queues: VEGA20.queues,
    scratch: ScratchRules { recallable_from_firmware: Some(24), ..VEGA20.scratch },
    has_precise_matrices: true,
    host_caching: HostCaching::Always,
    largest_fragment: 1 << 30,
    builtins: builtins!("gfx950"),
    ..CDNA3
};

pub(super) static RDNA1: Family = Family {
    sdma: SdmaRules { max_copy: 0x3f_ffff, flushes_host_writes: false, ..RDNA2.sdma },
    images: Some(Generation::Gfx10_1),
    builtins: builtins!("gfx10-1"),
    ..RDNA2
};

pub(super) static CYAN_SKILLFISH: Family =
    Family { sdma: SdmaRules { usable: false, ..RDNA1.sdma }, ..RDNA1 };

pub(super) static RDNA2: Family = Family {
    scratch: ScratchRules {
        interleaves_groups: true,
        descriptor_word3: 0x2181_4fac,
        ..VEGA20.scratch
    },
    save_area: SaveAreaRules {
        waves_per_cu: 32,
        max_waves_per_engine: None,
        control_bytes_per_wave: 12,
        max_control_stack: Some(0x7000),
    },
    sdma: SdmaRules {
        max_copy: 0x3fff_ffff,
        through_l2: true,
        polls_pass_early: false,
        ..VEGA20.sdma
    },
    cache_control: CacheControl::Gcr,
    paired_cus: true,
    images: Some(Generation::Gfx10_3),
    builtins: builtins!("gfx10-3"),
    ..VEGA20
};

pub(super) static RDNA3: Family = Family {
    scratch: ScratchRules {
        unit: 256,
        wave_size_bits: 15,
        waves_count_per_engine: true,
        swizzle_bit: 1 << 30,
        descriptor_word3: 0x2081_4fac,
        ..RDNA2.scratch
    },
    save_area: SaveAreaRules { max_control_stack: None, ..RDNA2.save_area },
    enables_traps: false,
    images: Some(Generation::Gfx11),
    builtins: builtins!("gfx11"),
    ..RDNA2
};

pub(super) static RDNA3_5: Family = Family { enables_traps: true, ..RDNA3 };

/// Driven as gfx1150 is. Its instructions differ, so `gfx11-generic` leaves it out.
pub(super) static GFX11_7: Family = Family { builtins: builtins!("gfx11-7"), ..RDNA3_5 };

pub(super) static RDNA4: Family = Family {
    scratch: ScratchRules { wave_size_bits: 18, ..RDNA3.scratch },
    sdma: SdmaRules {
        fences_have_scope: true,
        boxes: BoxFormat { pitch_bits: 16, slice_bits: 32, side_bits: 16, depth_bits: 14 },
        ..RDNA3_5.sdma
    },
    most_groups_across: 1 << 16,
    host_caching: HostCaching::Always,
    extended_fine_vram: false,
    images: Some(Generation::Gfx12),
    builtins: builtins!("gfx12"),
    ..RDNA3_5
};

#[derive(Clone, Copy, Debug)]
pub enum HostCaching {
    Never,
    OnApus,
    Always,
}

/// A family's part in Q7.
#[derive(Clone, Copy, Debug)]
pub struct SaveAreaRules {
    pub waves_per_cu: u32,
    pub max_waves_per_engine: Option<u32>,
    pub control_bytes_per_wave: u32,
    pub max_control_stack: Option<u32>,
}
