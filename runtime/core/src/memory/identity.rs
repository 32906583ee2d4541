//! Makes sure that the dmabuf of a buffer which this process has allocated is that buffer (I2).
//!
//! The driver finds a buffer for its first export by a number, which freeing other shared memory, in
//! any process, can take away or give to another buffer. Later exports repeat the first. So memory
//! that is likely to be shared is exported as soon as it exists, and no dmabuf is used unchecked.
//!
//! Any thread may call anything here.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use kfd_sys::drm::GemMmap;

use super::gem_handle;
use super::handle::BufferHandle;
use crate::driver::{Adapter, Connection};
use crate::error::{Error, ErrorKind, Result};
use crate::machine::GpuIndex;

/// How many new buffers are given up, while other threads keep freeing at just the wrong moment.
const MOST_REPLACED: usize = 32;

pub(super) struct Identity {
    owner: GpuIndex,
    /// Where the buffer appears in its owner's render node, as no other does.
    mmap_offset: u64,
    /// Relaxed: a thread that misses it only checks again.
    is_confirmed: AtomicBool,
}

/// Creates a buffer again for as long as its first export finds it lost.
pub(super) fn exportable<T>(
    create: impl Fn() -> Result<T>,
    is_lost: impl Fn(&T) -> bool,
) -> Result<T> {
    let is_final = |created: &Result<T>| !created.as_ref().is_ok_and(&is_lost);
    (0..MOST_REPLACED).map(|_| create()).find(is_final).unwrap_or_else(create)
}

impl Identity {
    pub fn new(owner: &Adapter, mmap_offset: u64) -> Self {
        Self { owner: owner.index, mmap_offset, is_confirmed: AtomicBool::new(false) }
    }

    /// Exports it to find out. Any other failure is left for [`Self::check`] to report.
    pub fn is_lost(&self, connection: &Connection, handle: BufferHandle) -> bool {
        matches!(self.confirm(connection, handle), Ok(false))
    }

    /// Fails unless every export of `handle` gives this buffer.
    pub fn check(&self, connection: &Connection, handle: BufferHandle) -> Result<()> {
        let message = "the driver lost track of this memory when other shared memory was freed; \
            copy it to a new allocation of over 2 MiB, and share that";
        self.confirm(connection, handle)?
            .then_some(())
            .ok_or_else(|| Error::new(ErrorKind::System, message))
    }

    fn confirm(&self, connection: &Connection, handle: BufferHandle) -> Result<bool> {
        if self.is_confirmed.load(Relaxed) {
            return Ok(true);
        }
        connection.interface.check_dmabufs()?;
        let dmabuf = match connection.kfd_beside_render_nodes().export_dmabuf(handle.0) {
            // The number names nothing, or a userptr.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EPERM)) => {
                return Ok(false);
            }
            other => other?,
        };
        let gpu = &connection.gpus[self.owner];
        let imported = gem_handle::open(gpu, &dmabuf)?;
        let answer = gpu.render.ask(GemMmap { handle_or_offset: imported.into() });
        gem_handle::release(gpu, imported);
        let is_same = answer?.handle_or_offset == self.mmap_offset;
        self.is_confirmed.store(is_same, Relaxed);
        Ok(is_same)
    }
}
