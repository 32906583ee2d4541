//! The ioctls of a render node, from `drm/drm.h` and `drm/amdgpu_drm.h`.

use crate::mirror::{c_constants, c_flags, c_ioctls, c_structs};

/// The type byte of every DRM request.
pub const IOCTL_TYPE: u8 = b'd';

c_structs! {
    plain
    Version = "struct drm_version", 64 {
        0 version_major: i32,
        4 version_minor: i32,
        8 patchlevel_and_padding as "version_patchlevel": [i32; 2],
        16 name_len: u64,
        24 name: u64,
        32 date_len: u64,
        40 date: u64,
        48 desc_len: u64,
        56 desc: u64,
    }
    /// `parameters` is a union that depends on the query.
    Info = "struct drm_amdgpu_info", 32 {
        0 return_pointer: u64,
        8 return_size: u32,
        12 query: u32,
        16 parameters as "read_mmr_reg": [u32; 4],
    }
    /// The start of the answer to [`query::MEMORY`], which describes VRAM.
    HeapInfo = "struct drm_amdgpu_heap_info", 32 {
        0 total_heap_size: u64,
        8 usable_heap_size: u64,
        16 heap_usage: u64,
        24 max_allocation: u64,
    }
    /// The answer to [`query::DEV_INFO`]. Older kernels fill only its start.
    DeviceInfo = "struct drm_amdgpu_info_device", 440 {
        0 device_id: u32,
        4 chip_rev: u32,
        8 external_rev: u32,
        12 pci_rev: u32,
        16 family: u32,
        20 num_shader_engines: u32,
        24 num_shader_arrays_per_engine: u32,
        28 gpu_counter_freq: u32,
        32 max_engine_clock: u64,
        40 max_memory_clock: u64,
        48 cu_active_number: u32,
        52 cu_ao_mask: u32,
        56 cu_bitmap: [[u32; 4]; 4],
        120 enabled_rb_pipes_mask: u32,
        124 num_rb_pipes: u32,
        128 num_hw_gfx_contexts: u32,
        132 pcie_gen: u32,
        136 ids_flags: IdsFlags,
        144 virtual_address_offset: u64,
        152 virtual_address_max: u64,
        160 virtual_address_alignment: u32,
        164 pte_fragment_size: u32,
        168 gart_page_size: u32,
        172 ce_ram_size: u32,
        176 vram_type: u32,
        180 vram_bit_width: u32,
        184 graphics as "vce_harvest_config": [u32; 14],
        240 wave_front_size: u32,
        244 num_shader_visible_vgprs: u32,
        248 num_cu_per_sh: u32,
        252 num_tcc_blocks: u32,
        256 geometry as "gs_vgt_table_depth": [u32; 3],
        268 pcie_num_lanes: u32,
        272 cu_ao_bitmap: [[u32; 4]; 4],
        336 high_va_offset: u64,
        344 high_va_max: u64,
        352 tile_steering as "pa_sc_tile_steering_override": [u32; 2],
        360 tcc_disabled_mask: u64,
        368 min_engine_clock: u64,
        376 min_memory_clock: u64,
        384 tcp_cache_size: u32,
        388 num_sqc_per_wgp: u32,
        392 sqc_data_cache_size: u32,
        396 sqc_inst_cache_size: u32,
        400 gl1c_cache_size: u32,
        404 gl2c_cache_size: u32,
        408 mall_size: u64,
        416 tail as "enabled_rb_pipes_mask_hi": [u32; 6],
    }
    GemClose = "struct drm_gem_close", 8 {
        0 handle: u32,
        4 pad: u32,
    }
    PrimeExport = "struct drm_prime_handle", 12 {
        0 handle: u32,
        4 flags: u32,
        8 fd: i32,
    }
    /// A file has one handle for a buffer, however often it imports it (I3).
    PrimeImport = "struct drm_prime_handle", 12 {
        0 handle: u32,
        4 flags: u32,
        8 fd: i32,
    }
    /// The answer, a handle, replaces `bo_size`.
    GemCreate = "union drm_amdgpu_gem_create", 32 {
        0 bo_size as "in.bo_size": u64,
        8 alignment as "in.alignment": u64,
        16 domains as "in.domains": Domains,
        24 domain_flags as "in.domain_flags": CreateFlags,
    }
    /// A handle goes in, and the buffer's offset in the render node comes out.
    GemMmap = "union drm_amdgpu_gem_mmap", 8 {
        0 handle_or_offset as "out.addr_ptr": u64,
    }
    GemMetadata = "struct drm_amdgpu_gem_metadata", 288 {
        0 handle: u32,
        4 op: u32,
        8 flags as "data.flags": u64,
        16 tiling_info as "data.tiling_info": u64,
        24 data_size_bytes as "data.data_size_bytes": u32,
        28 data_and_padding as "data.data": [[u32; 13]; 5],
    }
    GemOp = "struct drm_amdgpu_gem_op", 16 {
        0 handle: u32,
        4 op: u32,
        8 value: u64,
    }
    GemVa = "struct drm_amdgpu_gem_va", 40 {
        0 handle: u32,
        4 pad as "_pad": u32,
        8 operation: u32,
        12 flags: VaFlags,
        16 va_address: u64,
        24 offset_in_bo: u64,
        32 map_size: u64,
    }
}

c_constants! {
    /// Values of [`Info::query`].
    query: u32 = "AMDGPU_INFO_" {
        ACCEL_WORKING = 0x00,
        READ_MMR_REG = 0x15,
        DEV_INFO = 0x16,
        NUM_EVICTIONS = 0x18,
        MEMORY = 0x19,
    }
    /// Values of [`GemMetadata::op`].
    metadata_op: u32 = "AMDGPU_GEM_METADATA_OP_" {
        SET_METADATA = 1,
        GET_METADATA = 2,
    }
    /// Values of [`GemOp::op`].
    gem_op: u32 = "AMDGPU_GEM_OP_" {
        GET_GEM_CREATE_INFO = 0,
    }
    /// Values of [`GemVa::operation`].
    va_op: u32 = "AMDGPU_VA_OP_" {
        MAP = 1,
        UNMAP = 2,
        REPLACE = 4,
    }
}

c_flags! {
    /// Bits of [`DeviceInfo::ids_flags`].
    IdsFlags: u64 = "AMDGPU_IDS_FLAGS_" {
        FUSION = 1,
    }
    /// Bits of [`GemCreate::domains`].
    Domains: u64 = "AMDGPU_GEM_DOMAIN_" {
        GTT = 2,
        VRAM = 4,
    }
    /// Bits of [`GemCreate::domain_flags`].
    CreateFlags: u64 = "AMDGPU_GEM_CREATE_" {
        CPU_ACCESS_REQUIRED = 1 << 0,
        CPU_GTT_USWC = 1 << 2,
        VRAM_CLEARED = 1 << 3,
    }
    /// Bits of [`GemVa::flags`].
    VaFlags: u32 = "AMDGPU_VM_" {
        DELAY_UPDATE = 1 << 0,
        PAGE_READABLE = 1 << 1,
        PAGE_WRITEABLE = 1 << 2,
        PAGE_EXECUTABLE = 1 << 3,
        PAGE_PRT = 1 << 4,
        MTYPE_MASK = 0xf << 5,
        PAGE_NOALLOC = 1 << 9,
    }
}

c_ioctls! {
    b'd', "DRM_IOCTL_";
    VERSION = read_write(0x00) Version,
    GEM_CLOSE = write(0x09) GemClose,
    PRIME_HANDLE_TO_FD = read_write(0x2d) PrimeExport,
    PRIME_FD_TO_HANDLE = read_write(0x2e) PrimeImport,
    AMDGPU_GEM_CREATE = read_write(0x40) GemCreate,
    AMDGPU_GEM_MMAP = read_write(0x41) GemMmap,
    AMDGPU_INFO = write(0x45) Info,
    AMDGPU_GEM_METADATA = read_write(0x46) GemMetadata,
    AMDGPU_GEM_VA = write(0x48) GemVa,
    AMDGPU_GEM_OP = read_write(0x50) GemOp,
}
