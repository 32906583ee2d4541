//! Calls that set up a process.

use crate::mirror::{c_constants, c_flags, c_structs};

c_structs! {
    plain
    GetVersion = "struct kfd_ioctl_get_version_args", 8 {
        0 major_version: u32,
        4 minor_version: u32,
    }
    AcquireVm = "struct kfd_ioctl_acquire_vm_args", 8 {
        0 drm_fd: u32,
        4 gpu_id: u32,
    }
    Apertures = "struct kfd_process_device_apertures", 56 {
        0 lds_base: u64,
        8 lds_limit: u64,
        16 scratch_base: u64,
        24 scratch_limit: u64,
        32 gpuvm_base: u64,
        40 gpuvm_limit: u64,
        48 gpu_id: u32,
        52 pad: u32,
    }
    GetProcessApertures = "struct kfd_ioctl_get_process_apertures_new_args", 16 {
        0 apertures_ptr as "kfd_process_device_apertures_ptr": u64,
        8 num_of_nodes: u32,
        12 pad: u32,
    }
    SetMemoryPolicy = "struct kfd_ioctl_set_memory_policy_args", 32 {
        0 alternate_aperture_base: u64,
        8 alternate_aperture_size: u64,
        16 gpu_id: u32,
        20 default_policy: u32,
        24 alternate_policy: u32,
        28 misc_process_flag as "pad": u32,
    }
    GetClockCounters = "struct kfd_ioctl_get_clock_counters_args", 40 {
        0 gpu_clock_counter: u64,
        8 cpu_clock_counter: u64,
        16 system_clock_counter: u64,
        24 system_clock_freq: u64,
        32 gpu_id: u32,
        36 pad: u32,
    }
    SetScratchBackingVa = "struct kfd_ioctl_set_scratch_backing_va_args", 16 {
        0 va_addr: u64,
        8 gpu_id: u32,
        12 pad: u32,
    }
    GetTileConfig = "struct kfd_ioctl_get_tile_config_args", 40 {
        0 tile_config_ptr: u64,
        8 macro_tile_config_ptr: u64,
        16 num_tile_configs: u32,
        20 num_macro_tile_configs: u32,
        24 gpu_id: u32,
        28 gb_addr_config: u32,
        32 num_banks: u32,
        36 num_ranks: u32,
    }
    SetTrapHandler = "struct kfd_ioctl_set_trap_handler_args", 24 {
        0 tba_addr: u64,
        8 tma_addr: u64,
        16 gpu_id: u32,
        20 pad: u32,
    }
    SetXnackMode = "struct kfd_ioctl_set_xnack_mode_args", 4 {
        0 xnack_enabled: i32,
    }
    RuntimeEnable = "struct kfd_ioctl_runtime_enable_args", 16 {
        0 r_debug: u64,
        8 mode_mask: RuntimeMode,
        12 capabilities_mask: u32,
    }
}

c_constants! {
    /// Values for [`SetMemoryPolicy`].
    cache_policy: u32 = "KFD_IOC_CACHE_POLICY_" {
        COHERENT = 0,
        NONCOHERENT = 1,
    }
}

c_flags! {
    /// Bits of [`RuntimeEnable::mode_mask`].
    RuntimeMode: u32 = "KFD_RUNTIME_ENABLE_MODE_" {
        ENABLE_MASK = 1,
        TTMP_SAVE_MASK = 2,
    }
}

impl SetMemoryPolicy {
    /// A bit of `misc_process_flag`, from interface 1.18. The headers that are checked are older.
    pub const MFMA_HIGH_PRECISION: u32 = 1;
}
