//! VRAM or host memory that has no address (I3).

use std::os::fd::OwnedFd;
use std::sync::Arc;

use kfd_sys::kfd::{AllocFlags, AllocMemory, FreeMemory};

use super::permission::Accessor;
use crate::driver::{Connection, DriverFile};
use crate::error::{Error, Result};
use crate::machine::GpuIndex;
use crate::memory::allocator::Memory;
use crate::memory::dmabuf::Dmabuf;
use crate::memory::handle::{BufferHandle, export_dmabuf};
use crate::memory::identity::{Identity, exportable};
use crate::memory::pool::{Location, Pool, Usage};

/// It is freed once this, its mappings and its dmabufs are gone.
pub struct Physical {
    pub(super) connection: Arc<Connection>,
    handle: BufferHandle,
    /// If this process allocated it.
    identity: Option<Identity>,
    /// The GPU that holds it. Even host memory belongs to one.
    pub(super) gpu: GpuIndex,
    pub location: Location,
    pub bytes: usize,
    pub usage: Usage,
}

impl Physical {
    /// `bytes` is whole pages.
    pub fn create(memory: &Memory, pool: Pool, bytes: usize) -> Result<Self> {
        let connection = memory.connection.clone();
        connection.interface.check_virtual_memory()?;
        let (Pool { location, usage }, gpus) = (pool, &connection.gpus);
        let (gpu, flags) = match location {
            // A userptr has an address from the start, and cannot be exported.
            Location::Host => (&gpus[0], AllocFlags::GTT | usage.flags()),
            Location::Gpu(gpu) => (&gpus[gpu], usage.vram_flags(gpus[gpu].node.has_large_bar())),
        };
        let allocate = || {
            let (size, gpu_id) = (bytes as u64, gpu.gpu_id());
            let mut request = AllocMemory { size, gpu_id, flags, ..AllocMemory::default() };
            // SAFETY: the request holds no address.
            unsafe { connection.kfd.call(&mut request) }.map(|()| request)
        };
        let create = || {
            let answer = memory
                .reclaiming(location, allocate)
                .map_err(|it| memory.explain(it, pool, bytes))?;
            let (connection, handle) = (connection.clone(), BufferHandle(answer.handle));
            let identity = Some(Identity::new(gpu, answer.mmap_offset));
            Ok(Self { connection, handle, identity, gpu: gpu.index, location, bytes, usage })
        };
        exportable(create, |new| {
            new.identity.as_ref().is_some_and(|it| it.is_lost(&connection, new.handle))
        })
    }

    /// The driver does not say how the memory is cached, so `usage` is the caller's guess.
    pub fn import(connection: &Arc<Connection>, dmabuf: &Dmabuf, usage: Usage) -> Result<Self> {
        connection.interface.check_virtual_memory()?;
        let handle = dmabuf.open(connection, 0)?;
        Ok(Self {
            connection: connection.clone(),
            handle,
            identity: None,
            gpu: dmabuf.owner,
            location: dmabuf.location(),
            bytes: dmabuf.bytes,
            usage,
        })
    }

    pub fn export(&self) -> Result<OwnedFd> {
        self.check_identity()?;
        export_dmabuf(&self.connection, self.handle)
    }

    /// As [`Self::export`], in the descriptor table of the render nodes.
    pub(super) fn export_for_render_nodes(&self) -> Result<DriverFile> {
        self.check_identity()?;
        self.connection.kfd_beside_render_nodes().export_dmabuf(self.handle.0)
    }

    fn check_identity(&self) -> Result<()> {
        self.identity.iter().try_for_each(|it| it.check(&self.connection, self.handle))
    }

    /// Fails unless there is a link over which `user` reaches the memory. The driver would accept
    /// such a mapping, and then keep moving the memory between VRAM and the host (I3).
    pub(super) fn check_link(&self, user: Accessor) -> Result<()> {
        let (gpus, owner) = (&self.connection.gpus, &self.connection.gpus[self.gpu]);
        let refuse = |user| Error::invalid(format!("{user} cannot reach the memory of {owner}"));
        match user {
            _ if self.location == Location::Host => Ok(()),
            Accessor::Cpu if !owner.node.has_large_bar() => Err(refuse("the CPU".to_owned())),
            Accessor::Gpu(index) if !gpus[index].reaches(owner)? => {
                Err(refuse(gpus[index].to_string()))
            }
            _ => Ok(()),
        }
    }
}

impl Drop for Physical {
    fn drop(&mut self) {
        // SAFETY: it has no address, and each mapping keeps its own reference in the kernel.
        _ = unsafe { self.connection.kfd.call(&mut FreeMemory { handle: self.handle.0 }) };
    }
}
