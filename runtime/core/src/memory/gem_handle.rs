//! The handles that a GPU's render node has for buffers (I3).
//!
//! Any thread may call anything here. The kernel does not count its handles, so opening and closing
//! them must not interleave, and both hold the lock of the counts.

use kfd_sys::drm::{GemClose, PrimeImport};

use crate::driver::{Adapter, DriverFile};
use crate::error::Result;

/// `dmabuf` is in the descriptor table of the render nodes.
pub(super) fn open(gpu: &Adapter, dmabuf: &DriverFile) -> Result<u32> {
    let mut counts = gpu.gem_handles.lock();
    let in_libdrm = gpu.libdrm.as_ref().map(|it| it.import(dmabuf.fd())).transpose()?;
    let answer = gpu.render.ask(PrimeImport { fd: dmabuf.fd(), ..Default::default() })?;
    let users = counts.entry(answer.handle).or_default();
    (users.mappings, users.in_libdrm) = (users.mappings + 1, in_libdrm);
    Ok(answer.handle)
}

pub(super) fn release(gpu: &Adapter, handle: u32) {
    let mut counts = gpu.gem_handles.lock();
    let users = counts.entry(handle).or_default();
    users.mappings = users.mappings.saturating_sub(1);
    if users.mappings == 0 && counts.remove(&handle).is_some_and(|it| it.in_libdrm.is_none()) {
        // SAFETY: nothing is mapped with it.
        _ = unsafe { gpu.render.call(&mut GemClose { handle, pad: 0 }) };
    }
}
