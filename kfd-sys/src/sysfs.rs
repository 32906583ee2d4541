//! Values in the topology tree, from `linux/kfd_sysfs.h`.

use crate::mirror::{c_constants, c_flags};

c_constants! {
    /// A memory bank's `heap_type` (Y5).
    heap_type: u32 = "HSA_MEM_HEAP_TYPE_" {
        SYSTEM = 0,
        FB_PUBLIC = 1,
        FB_PRIVATE = 2,
    }
    /// A link's `type`.
    link_type: u32 = "HSA_IOLINK_TYPE_" {
        HYPERTRANSPORT = 1,
        PCIEXPRESS = 2,
        QPI_1_1 = 5,
        INFINIBAND = 9,
        XGMI = 11,
    }
}

c_flags! {
    /// Bits of a node's `capability` (Y4). The masks cover numbers.
    Capabilities: u32 = "HSA_CAP_" {
        WATCH_POINTS_TOTALBITS_MASK = 0xf00,
        ASIC_REVISION_MASK = 0x03c0_0000,
        SRAM_EDCSUPPORTED = 1 << 26,
        SVMAPI_SUPPORTED = 1 << 27,
        FLAGS_COHERENTHOSTACCESS = 1 << 28,
        TRAP_DEBUG_FIRMWARE_SUPPORTED = 1 << 29,
    }
    /// Bits of a cache's `type`.
    CacheType: u32 = "HSA_CACHE_TYPE_" {
        DATA = 1,
        INSTRUCTION = 2,
        CPU = 4,
        HSACU = 8,
    }
    /// Bits of a link's `flags` (Y5).
    LinkFlags: u32 = "HSA_IOLINK_FLAGS_" {
        ENABLED = 1,
        NON_COHERENT = 2,
        NO_ATOMICS_32_BIT = 4,
        NO_ATOMICS_64_BIT = 8,
        NO_PEER_TO_PEER_DMA = 16,
    }
}

impl Capabilities {
    /// The number under one of the masks.
    pub fn field(self, mask: Self) -> u32 {
        (self & mask).bits() >> mask.bits().trailing_zeros()
    }
}
