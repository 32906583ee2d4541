//! Buffers that other processes and other drivers use too.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use super::buffer::{Sealed, byte_length};
use super::storage::Storage;
use super::uses::Access;
use super::{Device, DeviceBuffer, Element};
use crate::raw::builtins::Transfer;
use crate::raw::copy::Route;
use crate::raw::memory::{Coherence, Dmabuf, GRANULE, Import, Usage};
use crate::{Error, Result};

impl Device {
    /// As [`Self::alloc`], for a buffer that can be [exported](DeviceBuffer::export). It has whole
    /// pages to itself, so that exporting it exposes nothing else.
    pub fn alloc_shareable<T: Element>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        let (bytes, usage) = (byte_length::<T>(len)?, Usage::data(Coherence::Coarse));
        self.collect()?;
        let (memory, alignment) = (self.runtime().raw().memory(), align_of::<T>().max(GRANULE));
        let allocation = memory.allocate_shareable(self.gpu(), usage, bytes, alignment)?;
        let (to, bytes) = (allocation.address(), allocation.object().bytes() as u64);
        let storage = Storage::new(self, allocation).shareable();
        // SAFETY: the memory is new, and no reference ever covers a GPU's memory.
        unsafe {
            self.engines().run(Route::ToDevice, Transfer::Fill { to, pattern: [0; 16], bytes })
        }
        .inspect_err(|_| storage.keep_after_failed_copy(self))?;
        Ok(DeviceBuffer::from_storage(storage, len))
    }

    /// The first `len` elements of a dmabuf, which [`DeviceBuffer::export`] or a graphics driver
    /// made. It may be the memory of another GPU that this one can access. The buffer keeps the
    /// memory, so the descriptor may be closed.
    ///
    /// The runtime orders only this buffer's own uses. Wait for one side's work before the other's.
    pub fn import<T: Element>(&self, dmabuf: impl AsFd, len: usize) -> Result<DeviceBuffer<T>> {
        let (raw, bytes) = (self.runtime().raw(), byte_length::<T>(len)?);
        self.collect()?;
        let (users, coherence) = (&[self.gpu()], Coherence::Coarse);
        let wanted = Import { offset: 0, bytes: bytes.max(1), coherence, users, for_cpu: false };
        let allocation = Dmabuf::describe(raw.process(), dmabuf.as_fd().as_raw_fd())
            .and_then(|dmabuf| raw.memory().import(&dmabuf, &wanted))
            .map_err(|error| error.context("cannot import a buffer"))?;
        Ok(DeviceBuffer::from_storage(Storage::new(self, allocation).shareable(), len))
    }
}

impl<T: Element> DeviceBuffer<T> {
    /// Waits for all earlier work that uses it, and returns a dmabuf of its memory. Send that over a
    /// Unix socket, or give it to Vulkan or a network card. The memory lasts as long as any holder.
    ///
    /// The buffer must come from [`Device::alloc_shareable`] or [`Device::import`]. Linux 6.1 cannot
    /// export, and 6.12 can.
    pub fn export(&self) -> Result<OwnedFd> {
        let storage = self.storage();
        if !storage.is_shareable {
            return Err(Error::invalid(
                "cannot export a buffer that may share its pages with others; use alloc_shareable",
            ));
        }
        storage.wait_for_all_shared()?;
        storage.wait(Access::Read)?;
        let exported = self.device().runtime().raw().memory().export(storage.address);
        exported.map(|(dmabuf, _)| dmabuf).map_err(|error| error.context("cannot export a buffer"))
    }
}
