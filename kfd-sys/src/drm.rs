//! The ioctls of a render node, from `drm/drm.h` and `drm/amdgpu_drm.h`.

use crate::mirror::{c_constants, c_ioctls, c_structs};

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
        136 ids_flags: u64,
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
}

c_constants! {
    /// Values of [`Info::query`].
    query: u32 = "AMDGPU_INFO_" {
        ACCEL_WORKING = 0x00,
        READ_MMR_REG = 0x15,
        DEV_INFO = 0x16,
        MEMORY = 0x19,
    }
    /// Bits of [`DeviceInfo::ids_flags`].
    ids_flag: u64 = "AMDGPU_IDS_FLAGS_" {
        FUSION = 1,
    }
}

c_ioctls! {
    b'd', "DRM_IOCTL_";
    VERSION = read_write(0x00) Version,
    AMDGPU_INFO = write(0x45) Info,
}
