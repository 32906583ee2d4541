//! VRAM that has no address (I3).

use std::os::fd::OwnedFd;
use std::sync::Arc;

use kfd_sys::kfd::{AllocMemory, FreeMemory};

use crate::Result;
use crate::raw::memory::{Dmabuf, Location, Memory, Pool, Usage, dmabuf};
use crate::raw::process::{Gpu, Process};

/// It is freed once this, its mappings and its dmabufs are gone.
pub struct Physical {
    pub(super) process: Arc<Process>,
    handle: u64,
    /// The index of the GPU that holds it.
    pub gpu: usize,
    pub bytes: usize,
    pub usage: Usage,
}

impl Physical {
    /// `bytes` is whole pages.
    pub fn create(memory: &Memory, gpu: &Gpu, bytes: usize, usage: Usage) -> Result<Self> {
        let process = memory.process.clone();
        process.check_virtual_memory()?;
        let flags = usage.vram_flags(gpu.node.has_large_bar());
        let allocate = || {
            let (size, gpu_id) = (bytes as u64, gpu.gpu_id());
            let mut request = AllocMemory { size, gpu_id, flags, ..AllocMemory::default() };
            // SAFETY: the request holds no address.
            unsafe { process.kfd.call(&mut request) }.map(|()| request.handle)
        };
        let pool = Pool { location: Location::Gpu(gpu.index), usage };
        let handle = memory.reclaiming(allocate).map_err(|it| memory.explain(it, pool, bytes))?;
        Ok(Self { process, handle, gpu: gpu.index, bytes, usage })
    }

    /// The driver does not say how the memory is cached, so `usage` is the caller's guess.
    pub fn import(process: &Arc<Process>, dmabuf: &Dmabuf, usage: Usage) -> Result<Self> {
        process.check_virtual_memory()?;
        let handle = dmabuf.open(process, 0)?;
        Ok(Self { process: process.clone(), handle, gpu: dmabuf.owner, bytes: dmabuf.bytes, usage })
    }

    pub fn export(&self) -> Result<OwnedFd> {
        dmabuf::export(&self.process, self.handle)
    }
}

impl Drop for Physical {
    fn drop(&mut self) {
        // SAFETY: it has no address, and each mapping keeps its own reference in the kernel.
        _ = unsafe { self.process.kfd.call(&mut FreeMemory { handle: self.handle }) };
    }
}
