//! What a range of addresses has turned out to be, and who reaches it.

use std::sync::Arc;

use crate::raw::memory::BufferObject;
use crate::raw::memory::vmem::User;
use crate::raw::process::Gpu;

/// One end of a transfer.
#[derive(Clone)]
pub enum Place {
    Vram {
        address: u64,
        gpu: usize,
        reach: Reach,
    },
    Host {
        address: u64,
        gpu_address: u64,
    },
    Pageable {
        address: u64,
    },
    /// Pageable memory that one GPU is known to reach.
    Shared {
        address: u64,
        gpu: usize,
    },
}

/// Which GPUs have some VRAM mapped.
#[derive(Clone)]
pub enum Reach {
    Object(Arc<BufferObject>),
    Virtual(Arc<[User]>),
}

impl Reach {
    #[inline]
    fn includes(&self, gpu: &Gpu) -> bool {
        match self {
            Self::Object(object) => object.is_mapped_on(gpu),
            Self::Virtual(users) => users.contains(&User::Gpu(gpu.index)),
        }
    }
}

impl Place {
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

    #[inline]
    pub fn owner(&self) -> Option<usize> {
        match *self {
            Self::Vram { gpu, .. } => Some(gpu),
            _ => None,
        }
    }

    pub(in crate::raw) fn cpu_address(&self) -> Option<u64> {
        match *self {
            Self::Vram { .. } => None,
            Self::Host { address, .. }
            | Self::Shared { address, .. }
            | Self::Pageable { address } => Some(address),
        }
    }

    #[inline(always)]
    pub(in crate::raw) fn address_on(&self, gpu: &Gpu) -> Option<u64> {
        match self {
            Self::Vram { address, reach, .. } => reach.includes(gpu).then_some(*address),
            Self::Host { gpu_address, .. } => Some(*gpu_address),
            Self::Shared { address, gpu: user } => (*user == gpu.index).then_some(*address),
            Self::Pageable { .. } => None,
        }
    }
}
