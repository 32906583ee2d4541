//! The signal and queue structs that the command processor, kernels and clients all read, from
//! `amd_hsa_signal.h` and `amd_hsa_queue.h`. They change under a shared reference, so every field
//! is atomic.

use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};

use crate::mirror::{c_constants, c_flags, c_structs};

c_structs! {
    shared
    /// A signal's handle is its address (E4). A doorbell's `value` is the doorbell's address.
    #[repr(align(64))]
    Signal = "amd_signal_t", 64 {
        0 kind: AtomicI64,
        8 value: AtomicI64,
        16 event_mailbox_ptr: AtomicU64,
        24 event_id: AtomicU32,
        28 reserved1: AtomicU32,
        32 start_ts: AtomicU64,
        40 end_ts: AtomicU64,
        48 queue_ptr: AtomicU64,
        56 reserved3: [AtomicU32; 2],
    }
    /// It starts with the public `hsa_queue_t` (A1). The last fields serve only asynchronous
    /// scratch reclaim (S8).
    #[repr(align(64))]
    Queue = "amd_queue_t", 256 {
        0 queue_type as "hsa_queue.type": AtomicU32,
        4 features as "hsa_queue.features": AtomicU32,
        8 base_address as "hsa_queue.base_address": AtomicU64,
        16 doorbell_signal as "hsa_queue.doorbell_signal": AtomicU64,
        24 size as "hsa_queue.size": AtomicU32,
        28 reserved0 as "hsa_queue.reserved1": AtomicU32,
        32 id as "hsa_queue.id": AtomicU64,
        40 caps: AtomicU32,
        44 reserved1: [AtomicU32; 3],
        56 write_dispatch_id: AtomicU64,
        64 group_segment_aperture_base_hi: AtomicU32,
        68 private_segment_aperture_base_hi: AtomicU32,
        72 max_cu_id: AtomicU32,
        76 max_wave_id: AtomicU32,
        80 max_legacy_doorbell_dispatch_id_plus_1: AtomicU64,
        88 legacy_doorbell_lock: AtomicU32,
        92 reserved2: [AtomicU32; 9],
        128 read_dispatch_id: AtomicU64,
        136 read_dispatch_id_field_base_byte_offset: AtomicU32,
        140 compute_tmpring_size: AtomicU32,
        144 scratch_resource_descriptor: [AtomicU32; 4],
        160 scratch_backing_memory_location: AtomicU64,
        168 scratch_backing_memory_byte_size: AtomicU64,
        176 scratch_wave64_lane_byte_size: AtomicU32,
        180 queue_properties: AtomicU32,
        184 scratch_last_used_index: AtomicU64,
        192 queue_inactive_signal: AtomicU64,
        200 alternate_scratch as "reserved4": [AtomicU64; 7],
    }
}

c_constants! {
    /// Values of [`Signal::kind`].
    signal_kind: i64 = "AMD_SIGNAL_KIND_" {
        INVALID = 0,
        USER = 1,
        DOORBELL = -1,
        LEGACY_DOORBELL = -2,
    }
    /// Values of [`Queue::queue_type`].
    queue_type: u32 = "HSA_QUEUE_TYPE_" {
        MULTI = 0,
        SINGLE = 1,
        COOPERATIVE = 2,
    }
}

c_flags! {
    /// Bits of [`Queue::queue_properties`].
    QueueProperties: u32 = "AMD_QUEUE_PROPERTIES_" {
        IS_PTR64 = 1 << 1,
        ENABLE_PROFILING = 1 << 3,
        USE_SCRATCH_ONCE = 1 << 4,
    }
    /// Bits of [`Queue::features`].
    QueueFeatures: u32 = "HSA_QUEUE_FEATURE_" {
        KERNEL_DISPATCH = 1,
        AGENT_DISPATCH = 2,
    }
}
