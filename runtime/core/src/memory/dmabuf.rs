//! Buffers as descriptors, which other processes and other drivers understand (I1, I2).
//!
//! Any thread may call anything here.

use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;

use kfd_sys::kfd::{AllocFlags, GetDmabufInfo, ImportDmabuf};

use super::handle::BufferHandle;
use super::object::BufferObject;
use super::pool::Location;
use crate::driver::{Connection, Region};
use crate::error::{Error, Result};
use crate::machine::GpuIndex;

/// The most that the driver keeps with a buffer.
const METADATA_BYTES: usize = 256;
/// What the driver says of a descriptor, which someone else owns.
pub struct Dmabuf {
    fd: RawFd,
    /// The GPU that holds it. For GTT, it may be any GPU.
    pub(super) owner: GpuIndex,
    pub(super) is_vram: bool,
    pub(super) bytes: usize,
    /// What a graphics driver has noted about its layout.
    metadata: Box<[u8]>,
}

impl Dmabuf {
    /// Any number may be asked about.
    ///
    /// # Safety
    ///
    /// While the answer is used, the number is not given to another file.
    pub unsafe fn describe(connection: &Connection, fd: RawFd) -> Result<Self> {
        let mut metadata = [0; METADATA_BYTES];
        let mut request = GetDmabufInfo {
            metadata_ptr: metadata.as_mut_ptr() as u64,
            metadata_size: METADATA_BYTES as u32,
            dmabuf_fd: fd as u32,
            ..GetDmabufInfo::default()
        };
        // SAFETY: the kernel writes at most `metadata_size` bytes, during the call.
        unsafe { connection.kfd.call(&mut request) }.map_err(|error| {
            match error.raw_os_error() {
                Some(libc::EINVAL | libc::EBADF) => {
                    Error::invalid(format!("descriptor {fd} is no dmabuf of an AMD GPU's memory"))
                }
                _ => error,
            }
        })?;
        let is_vram = !request.flags.contains(AllocFlags::GTT);
        // For GTT the driver may name a GPU that has nothing to do with it, and any can import (I2).
        let stand_in = connection.gpus.first().filter(|_| !is_vram);
        let owner = connection.gpu_with_id(request.gpu_id).or(stand_in).ok_or_else(|| {
            Error::invalid("the memory belongs to a GPU that this process cannot open")
        })?;
        Ok(Self {
            fd,
            owner: owner.index,
            is_vram,
            bytes: request.size as usize,
            metadata: metadata.iter().take(request.metadata_size as usize).copied().collect(),
        })
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn location(&self) -> Location {
        if self.is_vram { Location::Gpu(self.owner) } else { Location::Host }
    }

    pub fn metadata(&self) -> &[u8] {
        &self.metadata
    }

    /// Gives it a handle in this process, for mappings at `address`. Its owner imports it (I2).
    pub(crate) fn open(&self, connection: &Connection, address: u64) -> Result<BufferHandle> {
        let (gpu_id, dmabuf_fd) = (connection.gpus[self.owner].gpu_id(), self.fd as u32);
        let request = ImportDmabuf { va_addr: address, handle: 0, gpu_id, dmabuf_fd };
        let handle = connection.kfd.ask(request)?.handle;
        connection.shares_memory.store(true, Relaxed);
        Ok(BufferHandle(handle))
    }

    /// Puts it in `region`, which is as long. No GPU has it mapped yet.
    pub(crate) fn map_into(&self, mut region: Region, for_cpu: bool) -> Result<BufferObject> {
        if for_cpu {
            region.map_dmabuf(self.fd, 0, true)?;
        }
        let handle = self.open(region.connection(), region.address())?;
        Ok(BufferObject::imported(region, handle, self.is_vram.then_some(self.owner)))
    }
}
