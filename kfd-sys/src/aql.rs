//! AQL packets, from `hsa.h` and `hsa_ext_amd.h`.

use crate::mirror::{c_constants, c_structs};

/// The size of every packet.
pub const PACKET_SIZE: usize = 64;

c_structs! {
    plain
    Dispatch = "hsa_kernel_dispatch_packet_t", 64 {
        0 header: u16,
        2 setup: u16,
        4 workgroup_size as "workgroup_size_x": [u16; 3],
        10 reserved0: u16,
        12 grid_size as "grid_size_x": [u32; 3],
        24 private_segment_size: u32,
        28 group_segment_size: u32,
        32 kernel_object: u64,
        40 kernarg_address: u64,
        48 reserved2: u64,
        56 completion_signal: u64,
    }
    /// A barrier-OR packet has the same layout.
    Barrier = "hsa_barrier_and_packet_t", 64 {
        0 header: u16,
        2 reserved0: u16,
        4 reserved1: u32,
        8 dep_signal: [u64; 5],
        48 reserved2: u64,
        56 completion_signal: u64,
    }
    BarrierValue = "hsa_amd_barrier_value_packet_t", 64 {
        0 header as "header.header": u16,
        2 format as "header.AmdFormat": u8,
        3 reserved as "header.reserved": u8,
        4 reserved0: u32,
        8 signal: u64,
        16 value: i64,
        24 mask: i64,
        32 cond: u32,
        36 reserved1: u32,
        40 reserved2: u64,
        48 reserved3: u64,
        56 completion_signal: u64,
    }
}

c_constants! {
    /// The low byte of a header.
    packet_type: u16 = "HSA_PACKET_TYPE_" {
        VENDOR_SPECIFIC = 0,
        INVALID = 1,
        KERNEL_DISPATCH = 2,
        BARRIER_AND = 3,
        AGENT_DISPATCH = 4,
        BARRIER_OR = 5,
    }
    /// Bit positions in a header.
    header_shift: u16 = "HSA_PACKET_HEADER_" {
        BARRIER = 8,
        SCACQUIRE_FENCE_SCOPE = 9,
        SCRELEASE_FENCE_SCOPE = 11,
    }
    /// The values of a header's two fence fields.
    fence_scope: u16 = "HSA_FENCE_SCOPE_" {
        NONE = 0,
        AGENT = 1,
        SYSTEM = 2,
    }
    /// Values of [`BarrierValue::cond`].
    condition: u32 = "HSA_SIGNAL_CONDITION_" {
        EQ = 0,
        NE = 1,
        LT = 2,
        GTE = 3,
    }
    /// The third byte of a vendor packet. Format 1, which no header names, carries PM4 (A5).
    vendor_format: u8 = "HSA_AMD_PACKET_TYPE_" {
        BARRIER_VALUE = 2,
    }
}
