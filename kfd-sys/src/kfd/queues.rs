//! Calls that manage queues.

use crate::mirror::{c_constants, c_structs};

c_structs! {
    plain
    CreateQueue = "struct kfd_ioctl_create_queue_args", 96 {
        0 ring_base_address: u64,
        8 write_pointer_address: u64,
        16 read_pointer_address: u64,
        24 doorbell_offset: u64,
        32 ring_size: u32,
        36 gpu_id: u32,
        40 queue_type: u32,
        44 queue_percentage: u32,
        48 queue_priority: u32,
        52 queue_id: u32,
        56 eop_buffer_address: u64,
        64 eop_buffer_size: u64,
        72 ctx_save_restore_address: u64,
        80 ctx_save_restore_size: u32,
        84 ctl_stack_size: u32,
        88 sdma_engine_id: u32,
        92 pad: u32,
    }
    DestroyQueue = "struct kfd_ioctl_destroy_queue_args", 8 {
        0 queue_id: u32,
        4 pad: u32,
    }
    UpdateQueue = "struct kfd_ioctl_update_queue_args", 24 {
        0 ring_base_address: u64,
        8 queue_id: u32,
        12 ring_size: u32,
        16 queue_percentage: u32,
        20 queue_priority: u32,
    }
    SetCuMask = "struct kfd_ioctl_set_cu_mask_args", 16 {
        0 queue_id: u32,
        4 num_cu_mask: u32,
        8 cu_mask_ptr: u64,
    }
    GetQueueWaveState = "struct kfd_ioctl_get_queue_wave_state_args", 24 {
        0 ctl_stack_address: u64,
        8 ctl_stack_used_size: u32,
        12 save_area_used_size: u32,
        16 queue_id: u32,
        20 pad: u32,
    }
    AllocQueueGws = "struct kfd_ioctl_alloc_queue_gws_args", 16 {
        0 queue_id: u32,
        4 num_gws: u32,
        8 first_gws: u32,
        12 pad: u32,
    }
    /// It starts each XCC's part of a save area (Q10).
    SaveAreaHeader = "struct kfd_context_save_area_header", 40 {
        0 wave_state: [u32; 4],
        16 debug_offset: u32,
        20 debug_size: u32,
        24 err_payload_addr: u64,
        32 err_event_id: u32,
        36 reserved1: u32,
    }
}

c_constants! {
    /// Values of [`CreateQueue::queue_type`].
    queue_type: u32 = "KFD_IOC_QUEUE_TYPE_" {
        COMPUTE = 0,
        SDMA = 1,
        COMPUTE_AQL = 2,
        SDMA_XGMI = 3,
        SDMA_BY_ENG_ID = 4,
    }
    /// Limits of [`CreateQueue`] (Q1).
    queue_limit: u32 = "KFD_" {
        MAX_QUEUE_PERCENTAGE = 100,
        MAX_QUEUE_PRIORITY = 15,
        MIN_QUEUE_RING_SIZE = 1024,
    }
    /// Queue exception codes. The error word gets bit `code - 1` (X2).
    exception: u32 = "EC_QUEUE_" {
        WAVE_ABORT = 1,
        WAVE_TRAP = 2,
        WAVE_MATH_ERROR = 3,
        WAVE_ILLEGAL_INSTRUCTION = 4,
        WAVE_MEMORY_VIOLATION = 5,
        WAVE_APERTURE_VIOLATION = 6,
        PACKET_DISPATCH_DIM_INVALID = 16,
        PACKET_DISPATCH_GROUP_SEGMENT_SIZE_INVALID = 17,
        PACKET_DISPATCH_CODE_INVALID = 18,
        PACKET_UNSUPPORTED = 20,
        PACKET_DISPATCH_WORK_GROUP_SIZE_INVALID = 21,
        PACKET_DISPATCH_REGISTER_INVALID = 22,
        PACKET_VENDOR_UNSUPPORTED = 23,
    }
}
