//! What a range of addresses has turned out to be, and who reaches it.

use std::sync::Arc;

use crate::driver::Adapter;
use crate::machine::GpuIndex;
use crate::memory::vmem::Accessor;
use crate::memory::{Allocation, BufferObject, Location};

/// The memory at one end of a transfer.
#[derive(Clone)]
pub enum Place {
    Vram {
        address: u64,
        gpu: GpuIndex,
        mapped_on: MappedOn,
    },
    /// Host memory that every GPU reaches, perhaps at a second address.
    Host {
        address: u64,
        gpu_address: u64,
    },
    /// The program's ordinary memory, which only the CPU is known to reach.
    Pageable {
        address: u64,
    },
    /// Pageable memory that one GPU is known to reach.
    Shared {
        address: u64,
        gpu: GpuIndex,
    },
}

/// Which GPUs have some VRAM mapped.
#[derive(Clone)]
pub enum MappedOn {
    Object(Arc<BufferObject>),
    Virtual(Arc<[Accessor]>),
}

impl MappedOn {
    #[inline]
    fn includes(&self, gpu: &Adapter) -> bool {
        match self {
            Self::Object(object) => object.is_mapped_on(gpu),
            Self::Virtual(users) => users.contains(&Accessor::Gpu(gpu.index)),
        }
    }
}

impl Place {
    /// The start of an allocation.
    pub fn of(allocation: &Allocation) -> Self {
        Self::in_pool(allocation.address(), allocation.pool().location, allocation.object())
    }

    #[inline(always)]
    pub(crate) fn in_pool(address: u64, location: Location, object: &Arc<BufferObject>) -> Self {
        match location {
            Location::Host => Self::Host { address, gpu_address: address },
            Location::Gpu(gpu) => {
                Self::Vram { address, gpu, mapped_on: MappedOn::Object(object.clone()) }
            }
        }
    }

    /// The place that is `bytes` further on, within the range that was looked up.
    pub fn offset(&self, bytes: u64) -> Self {
        let mut place = self.clone();
        match &mut place {
            Self::Vram { address, .. }
            | Self::Shared { address, .. }
            | Self::Pageable { address } => *address += bytes,
            Self::Host { address, gpu_address } => {
                *address += bytes;
                *gpu_address += bytes;
            }
        }
        place
    }

    /// The GPU whose VRAM it is.
    #[inline]
    pub fn owner(&self) -> Option<GpuIndex> {
        match *self {
            Self::Vram { gpu, .. } => Some(gpu),
            _ => None,
        }
    }

    pub(super) fn cpu_address(&self) -> Option<u64> {
        match *self {
            Self::Vram { .. } => None,
            Self::Host { address, .. }
            | Self::Shared { address, .. }
            | Self::Pageable { address } => Some(address),
        }
    }

    #[inline(always)]
    pub(super) fn address_on(&self, gpu: &Adapter) -> Option<u64> {
        match self {
            Self::Vram { address, mapped_on, .. } => mapped_on.includes(gpu).then_some(*address),
            Self::Host { gpu_address, .. } => Some(*gpu_address),
            Self::Shared { address, gpu: user } => (*user == gpu.index).then_some(*address),
            Self::Pageable { .. } => None,
        }
    }
}
