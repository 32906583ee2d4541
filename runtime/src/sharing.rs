//! Buffers that other processes and other drivers use too.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use hsa_core::machine::Coherence;
use hsa_core::memory::{Dmabuf, GRANULE, ImportRequest, Usage};

use crate::buffer::{Sealed, byte_length};
use crate::storage::Storage;
use crate::uses::UseKind;
use crate::{Device, DeviceBuffer, Element};
use crate::{Error, Result};

impl Device {
    /// As [`Self::alloc`], for a buffer that can be [exported](DeviceBuffer::export). It has whole
    /// pages to itself, so that exporting it exposes nothing else.
    pub fn alloc_shareable<T: Element>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        let (bytes, usage) = (byte_length::<T>(len)?, Usage::data(Coherence::Coarse));
        self.free_unused()?;
        let (memory, alignment) = (self.runtime().session().memory(), align_of::<T>().max(GRANULE));
        let allocation = memory.allocate_shareable(self.gpu(), usage, bytes, alignment)?;
        // SAFETY: the buffer is new, and the allocation has all of it.
        unsafe { self.gpu().clear(allocation.address(), allocation.object().bytes() as u64) }?;
        Ok(DeviceBuffer::from_storage(Storage::new(self, allocation, bytes).shareable(), len))
    }

    /// The first `len` elements of a dmabuf, which [`DeviceBuffer::export`] or a graphics driver
    /// made. It may be the memory of another GPU that this one can access. The buffer keeps the
    /// memory, so the descriptor may be closed.
    ///
    /// The runtime orders only this buffer's own uses. Wait for one side's work before the other's.
    pub fn import<T: Element>(&self, dmabuf: impl AsFd, len: usize) -> Result<DeviceBuffer<T>> {
        let (session, bytes) = (self.runtime().session(), byte_length::<T>(len)?);
        self.free_unused()?;
        let (users, coherence) = (&[&**self.gpu()], Coherence::Coarse);
        let wanted =
            ImportRequest { offset: 0, bytes: bytes.max(1), coherence, users, for_cpu: false };
        // SAFETY: the descriptor is borrowed until the import is done.
        let allocation =
            unsafe { Dmabuf::describe(session.connection(), dmabuf.as_fd().as_raw_fd()) }
                .and_then(|dmabuf| session.importer().import(&dmabuf, &wanted))
                .map_err(|error| error.context("cannot import a buffer"))?;
        Ok(DeviceBuffer::from_storage(Storage::new(self, allocation, bytes).shareable(), len))
    }
}

impl<T: Element> DeviceBuffer<T> {
    /// Waits for all earlier work that uses it, and returns a dmabuf of its memory. Send that over a
    /// Unix socket, or give it to Vulkan or a network card. The memory lasts as long as any holder.
    ///
    /// The buffer must come from [`Device::alloc_shareable`] or [`Device::import`]. Linux 6.1 cannot
    /// export, and 6.12 can.
    pub fn export(&self) -> Result<OwnedFd> {
        let storage = &self.storage;
        if !storage.is_shareable {
            return Err(Error::invalid(
                "cannot export a buffer that may share its pages with others; use alloc_shareable",
            ));
        }
        storage.wait_for_all_shared()?;
        self.span().wait(UseKind::Read)?;
        let exported = self.device().runtime().session().exporter().export(storage.address);
        Ok(exported.map_err(|error| error.context("cannot export a buffer"))?.0)
    }
}
