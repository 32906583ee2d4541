//! Calls that manage memory.

use crate::mirror::{c_constants, c_flags, c_structs};

c_structs! {
    plain
    AllocMemory = "struct kfd_ioctl_alloc_memory_of_gpu_args", 40 {
        0 va_addr: u64,
        8 size: u64,
        16 handle: u64,
        24 mmap_offset: u64,
        32 gpu_id: u32,
        36 flags: AllocFlags,
    }
    FreeMemory = "struct kfd_ioctl_free_memory_of_gpu_args", 8 {
        0 handle: u64,
    }
    MapMemory = "struct kfd_ioctl_map_memory_to_gpu_args", 24 {
        0 handle: u64,
        8 device_ids_array_ptr: u64,
        16 n_devices: u32,
        20 n_success: u32,
    }
    UnmapMemory = "struct kfd_ioctl_unmap_memory_from_gpu_args", 24 {
        0 handle: u64,
        8 device_ids_array_ptr: u64,
        16 n_devices: u32,
        20 n_success: u32,
    }
    AvailableMemory = "struct kfd_ioctl_get_available_memory_args", 16 {
        0 available: u64,
        8 gpu_id: u32,
        12 pad: u32,
    }
    GetDmabufInfo = "struct kfd_ioctl_get_dmabuf_info_args", 32 {
        0 size: u64,
        8 metadata_ptr: u64,
        16 metadata_size: u32,
        20 gpu_id: u32,
        24 flags: AllocFlags,
        28 dmabuf_fd: u32,
    }
    ImportDmabuf = "struct kfd_ioctl_import_dmabuf_args", 24 {
        0 va_addr: u64,
        8 handle: u64,
        16 gpu_id: u32,
        20 dmabuf_fd: u32,
    }
    ExportDmabuf = "struct kfd_ioctl_export_dmabuf_args", 16 {
        0 handle: u64,
        8 flags: u32,
        12 dmabuf_fd: u32,
    }
    /// `nattr` [`SvmAttribute`]s follow it, and the request's size includes them (M15).
    Svm = "struct kfd_ioctl_svm_args", 24 {
        0 start_addr: u64,
        8 size: u64,
        16 op: u32,
        20 nattr: u32,
    }
    SvmAttribute = "struct kfd_ioctl_svm_attribute", 8 {
        0 kind as "type": u32,
        4 value: u32,
    }
}

c_constants! {
    /// Byte offsets in the MMIO page (D8).
    mmio: usize = "KFD_MMIO_REMAP_" {
        HDP_MEM_FLUSH_CNTL = 0,
        HDP_REG_FLUSH_CNTL = 4,
    }
    /// Values of [`Svm::op`].
    svm_op: u32 = "KFD_IOCTL_SVM_OP_" {
        SET_ATTR = 0,
        GET_ATTR = 1,
    }
    /// Values of [`SvmAttribute::kind`].
    svm_attribute: u32 = "KFD_IOCTL_SVM_ATTR_" {
        PREFERRED_LOC = 0,
        PREFETCH_LOC = 1,
        ACCESS = 2,
        ACCESS_IN_PLACE = 3,
        NO_ACCESS = 4,
        SET_FLAGS = 5,
        CLR_FLAGS = 6,
        GRANULARITY = 7,
    }
    /// Locations of an SVM range that are not a GPU.
    svm_location: u32 = "KFD_IOCTL_SVM_LOCATION_" {
        SYSMEM = 0,
        UNDEFINED = u32::MAX,
    }
}

c_flags! {
    /// Bits of [`AllocMemory::flags`].
    AllocFlags: u32 = "KFD_IOC_ALLOC_MEM_FLAGS_" {
        VRAM = 1 << 0,
        GTT = 1 << 1,
        USERPTR = 1 << 2,
        DOORBELL = 1 << 3,
        MMIO_REMAP = 1 << 4,
        CONTIGUOUS = 1 << 23,
        EXT_COHERENT = 1 << 24,
        UNCACHED = 1 << 25,
        COHERENT = 1 << 26,
        AQL_QUEUE_MEM = 1 << 27,
        NO_SUBSTITUTE = 1 << 28,
        PUBLIC = 1 << 29,
        EXECUTABLE = 1 << 30,
        WRITABLE = 1 << 31,
    }
    /// Flags of an SVM range.
    SvmFlags: u32 = "KFD_IOCTL_SVM_FLAG_" {
        HOST_ACCESS = 0x01,
        COHERENT = 0x02,
        HIVE_LOCAL = 0x04,
        GPU_RO = 0x08,
        GPU_EXEC = 0x10,
        GPU_READ_MOSTLY = 0x20,
        GPU_ALWAYS_MAPPED = 0x40,
        EXT_COHERENT = 0x80,
    }
}
