//! The ioctls of `/dev/kfd`, from `linux/kfd_ioctl.h`.
//!
//! The structs are those of interface 1.17. They serve from 1.11 to the newest, because the kernel
//! ignores the tail of a longer struct and zero-extends a shorter one (P6). The debugger's and
//! checkpointing's calls belong to other programs and are left out.

pub(crate) mod events;
pub(crate) mod memory;
pub(crate) mod process;
pub(crate) mod queues;

pub use events::*;
pub use memory::*;
pub use process::*;
pub use queues::*;

use crate::mirror::c_ioctls;

/// The type byte of every KFD request.
pub const IOCTL_TYPE: u8 = b'K';

c_ioctls! {
    b'K', "AMDKFD_IOC_";
    GET_VERSION = read(0x01) GetVersion,
    CREATE_QUEUE = read_write(0x02) CreateQueue,
    DESTROY_QUEUE = read_write(0x03) DestroyQueue,
    SET_MEMORY_POLICY = write(0x04) SetMemoryPolicy,
    GET_CLOCK_COUNTERS = read_write(0x05) GetClockCounters,
    UPDATE_QUEUE = write(0x07) UpdateQueue,
    CREATE_EVENT = read_write(0x08) CreateEvent,
    DESTROY_EVENT = write(0x09) DestroyEvent,
    SET_EVENT = write(0x0a) SetEvent,
    RESET_EVENT = write(0x0b) ResetEvent,
    WAIT_EVENTS = read_write(0x0c) WaitEvents,
    SET_SCRATCH_BACKING_VA = read_write(0x11) SetScratchBackingVa,
    GET_TILE_CONFIG = read_write(0x12) GetTileConfig,
    SET_TRAP_HANDLER = write(0x13) SetTrapHandler,
    GET_PROCESS_APERTURES_NEW = read_write(0x14) GetProcessApertures,
    ACQUIRE_VM = write(0x15) AcquireVm,
    ALLOC_MEMORY_OF_GPU = read_write(0x16) AllocMemory,
    FREE_MEMORY_OF_GPU = write(0x17) FreeMemory,
    MAP_MEMORY_TO_GPU = read_write(0x18) MapMemory,
    UNMAP_MEMORY_FROM_GPU = read_write(0x19) UnmapMemory,
    SET_CU_MASK = write(0x1a) SetCuMask,
    GET_QUEUE_WAVE_STATE = read_write(0x1b) GetQueueWaveState,
    GET_DMABUF_INFO = read_write(0x1c) GetDmabufInfo,
    IMPORT_DMABUF = read_write(0x1d) ImportDmabuf,
    ALLOC_QUEUE_GWS = read_write(0x1e) AllocQueueGws,
    SVM = read_write(0x20) Svm,
    SET_XNACK_MODE = read_write(0x21) SetXnackMode,
    AVAILABLE_MEMORY = read_write(0x23) AvailableMemory,
    EXPORT_DMABUF = read_write(0x24) ExportDmabuf,
    RUNTIME_ENABLE = read_write(0x25) RuntimeEnable,
}
