//! Values in the topology tree, from `linux/kfd_sysfs.h`.

use crate::mirror::c_constants;

c_constants! {
    /// Bits of a node's `capability` (Y4).
    capability: u32 = "HSA_CAP_" {
        WATCH_POINTS_TOTALBITS_MASK = 0xf00,
        ASIC_REVISION_MASK = 0x03c0_0000,
        ASIC_REVISION_SHIFT = 22,
        SRAM_EDCSUPPORTED = 1 << 26,
        SVMAPI_SUPPORTED = 1 << 27,
        FLAGS_COHERENTHOSTACCESS = 1 << 28,
        TRAP_DEBUG_FIRMWARE_SUPPORTED = 1 << 29,
    }
    /// A memory bank's `heap_type` (Y5).
    heap_type: u32 = "HSA_MEM_HEAP_TYPE_" {
        SYSTEM = 0,
        FB_PUBLIC = 1,
        FB_PRIVATE = 2,
    }
    /// Bits of a cache's `type`.
    cache_type: u32 = "HSA_CACHE_TYPE_" {
        DATA = 1,
        INSTRUCTION = 2,
        CPU = 4,
        HSACU = 8,
    }
    /// A link's `type`.
    link_type: u32 = "HSA_IOLINK_TYPE_" {
        HYPERTRANSPORT = 1,
        PCIEXPRESS = 2,
        QPI_1_1 = 5,
        INFINIBAND = 9,
        XGMI = 11,
    }
    /// Bits of a link's `flags` (Y5).
    link_flag: u32 = "HSA_IOLINK_FLAGS_" {
        ENABLED = 1,
        NON_COHERENT = 2,
        NO_ATOMICS_32_BIT = 4,
        NO_ATOMICS_64_BIT = 8,
        NO_PEER_TO_PEER_DMA = 16,
    }
}
