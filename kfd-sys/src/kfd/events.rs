//! Calls that manage events.

use zerocopy::{transmute, transmute_ref};

use crate::mirror::{c_constants, c_structs};

c_structs! {
    plain
    CreateEvent = "struct kfd_ioctl_create_event_args", 32 {
        0 event_page_offset: u64,
        8 event_trigger_data: u32,
        12 event_type: u32,
        16 auto_reset: u32,
        20 node_id: u32,
        24 event_id: u32,
        28 event_slot_index: u32,
    }
    DestroyEvent = "struct kfd_ioctl_destroy_event_args", 8 {
        0 event_id: u32,
        4 pad: u32,
    }
    SetEvent = "struct kfd_ioctl_set_event_args", 8 {
        0 event_id: u32,
        4 pad: u32,
    }
    ResetEvent = "struct kfd_ioctl_reset_event_args", 8 {
        0 event_id: u32,
        4 pad: u32,
    }
    WaitEvents = "struct kfd_ioctl_wait_events_args", 24 {
        0 events_ptr: u64,
        8 num_events: u32,
        12 wait_for_all: u32,
        16 timeout: u32,
        20 wait_result: u32,
    }
    /// `payload` is a union: a signal event's age in its first word, or one of the exceptions.
    EventData = "struct kfd_event_data", 48 {
        0 payload as "memory_exception_data": [u64; 4],
        32 kfd_event_data_ext: u64,
        40 event_id: u32,
        44 pad: u32,
    }
    MemoryException = "struct kfd_hsa_memory_exception_data", 32 {
        0 not_present as "failure.NotPresent": u32,
        4 read_only as "failure.ReadOnly": u32,
        8 no_execute as "failure.NoExecute": u32,
        12 imprecise as "failure.imprecise": u32,
        16 va: u64,
        24 gpu_id: u32,
        28 error_type as "ErrorType": u32,
    }
    HwException = "struct kfd_hsa_hw_exception_data", 16 {
        0 reset_type: u32,
        4 reset_cause: u32,
        8 memory_lost: u32,
        12 gpu_id: u32,
    }
}

impl EventData {
    /// The payload of a memory event.
    pub fn memory_exception(&self) -> &MemoryException {
        transmute_ref!(&self.payload)
    }

    /// The payload of a hardware exception event.
    pub fn hw_exception(&self) -> HwException {
        transmute!([self.payload[0], self.payload[1]])
    }
}

/// The [`WaitEvents::timeout`] that never expires (E7).
pub const WAIT_FOREVER: u32 = u32::MAX;

c_constants! {
    /// Values of [`CreateEvent::event_type`].
    event_type: u32 = "KFD_IOC_EVENT_" {
        SIGNAL = 0,
        HW_EXCEPTION = 3,
        DEBUG_EVENT = 5,
        MEMORY = 8,
    }
    /// The number of slots in the event page (E3).
    event_limit: u32 = "KFD_" {
        SIGNAL_EVENT_LIMIT = 4096,
    }
    /// Values of [`WaitEvents::wait_result`].
    wait_result: u32 = "KFD_IOC_WAIT_RESULT_" {
        COMPLETE = 0,
        TIMEOUT = 1,
        FAIL = 2,
    }
    /// Values of [`HwException::reset_cause`].
    reset_cause: u32 = "KFD_HW_EXCEPTION_" {
        GPU_HANG = 0,
        ECC = 1,
    }
    /// Values of [`MemoryException::error_type`].
    memory_error: u32 = "KFD_MEM_ERR_" {
        NO_RAS = 0,
        SRAM_ECC = 1,
        POISON_CONSUMED = 2,
        GPU_HANG = 3,
    }
}
