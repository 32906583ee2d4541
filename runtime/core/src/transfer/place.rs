//! What a range of addresses has turned out to be, and who reaches it.

use std::sync::Arc;

use crate::address::{GpuAddress, HostAddress};
use crate::driver::Adapter;
use crate::machine::GpuIndex;
use crate::memory::vmem::Accessor;
use crate::memory::{Allocation, BufferObject, Location};

/// The memory at one end of a transfer.
#[derive(Clone)]
pub enum Place {
    Vram {
        address: GpuAddress,
        gpu: GpuIndex,
        mapped_on: MappedOn,
    },
    /// Host memory that every GPU reaches, perhaps at a second address.
    Host {
        address: HostAddress,
        gpu_address: GpuAddress,
    },
    /// The program's ordinary memory, which only the CPU is known to reach.
    Pageable {
        address: HostAddress,
    },
    /// Pageable memory that one GPU is known to reach.
    Opened {
        address: HostAddress,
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
    /// An address that [`super::Transfers::locate`] has yet to look up.
    #[inline]
    pub fn unknown(address: u64) -> Self {
        Self::Pageable { address: HostAddress(address) }
    }

    /// The start of an allocation.
    pub fn of(allocation: &Allocation) -> Self {
        Self::in_pool(allocation.address(), allocation.pool().location, allocation.object())
    }

    #[inline(always)]
    pub(crate) fn in_pool(address: u64, location: Location, object: &Arc<BufferObject>) -> Self {
        match location {
            Location::Host => {
                Self::Host { address: HostAddress(address), gpu_address: GpuAddress(address) }
            }
            Location::Gpu(gpu) => Self::Vram {
                address: GpuAddress(address),
                gpu,
                mapped_on: MappedOn::Object(object.clone()),
            },
        }
    }

    /// The place that is `bytes` further on, within the range that was looked up.
    pub fn offset(&self, bytes: u64) -> Self {
        let mut place = self.clone();
        match &mut place {
            Self::Vram { address, .. } => address.0 += bytes,
            Self::Opened { address, .. } | Self::Pageable { address } => address.0 += bytes,
            Self::Host { address, gpu_address } => {
                address.0 += bytes;
                gpu_address.0 += bytes;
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

    pub(super) fn host_address(&self) -> Option<HostAddress> {
        match *self {
            Self::Vram { .. } => None,
            Self::Host { address, .. }
            | Self::Opened { address, .. }
            | Self::Pageable { address } => Some(address),
        }
    }

    #[inline(always)]
    pub(super) fn address_on(&self, gpu: &Adapter) -> Option<GpuAddress> {
        match self {
            Self::Vram { address, mapped_on, .. } => mapped_on.includes(gpu).then_some(*address),
            Self::Host { gpu_address, .. } => Some(*gpu_address),
            Self::Opened { address, gpu: user } => {
                (*user == gpu.index).then_some(address.in_place())
            }
            Self::Pageable { .. } => None,
        }
    }
}
