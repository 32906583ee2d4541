//! Mappings that a GPU's render node makes, at any address and with any rights (I3).
//!
//! Any thread may call anything here. The kernel does not count its handles, so opening and closing
//! them must not interleave, and both hold the lock of the counts.

use kfd_sys::drm::{GemClose, GemVa, PrimeImport, VaFlags, va_op};

use super::physical::Physical;
use super::retry::twice;
use crate::driver::Adapter;
use crate::error::Result;

/// Maps `memory` from `offset` on, and returns the handle for [`unmap`].
///
/// # Safety
///
/// The caller has reserved the range, and keeps it until it is unmapped.
pub unsafe fn map(
    gpu: &Adapter,
    (memory, offset): (&Physical, u64),
    (address, bytes): (u64, usize),
    writable: bool,
) -> Result<u32> {
    let handle = open(gpu, memory)?;
    let writing = if writable { VaFlags::PAGE_WRITEABLE } else { VaFlags::empty() };
    let mut request = GemVa {
        handle,
        operation: va_op::MAP,
        flags: VaFlags::PAGE_READABLE | VaFlags::PAGE_EXECUTABLE | writing,
        va_address: address,
        offset_in_bo: offset,
        map_size: bytes as u64,
        ..GemVa::default()
    };
    // SAFETY: the caller keeps the range reserved.
    unsafe { gpu.render.call(&mut request) }.inspect_err(|_| release(gpu, handle))?;
    Ok(handle)
}

pub fn unmap(gpu: &Adapter, handle: u32, (address, bytes): (u64, usize)) -> Result<()> {
    let (operation, va_address, map_size) = (va_op::UNMAP, address, bytes as u64);
    let request = GemVa { handle, operation, va_address, map_size, ..GemVa::default() };
    // SAFETY: a late access faults.
    twice(|| unsafe { gpu.render.call(&mut { request }) })?;
    release(gpu, handle);
    Ok(())
}

fn open(gpu: &Adapter, memory: &Physical) -> Result<u32> {
    let dmabuf = memory.export_for_render_nodes()?;
    let mut counts = gpu.gem_handles.lock();
    let in_libdrm = gpu.libdrm.as_ref().map(|it| it.import(dmabuf.fd())).transpose()?;
    let answer = gpu.render.ask(PrimeImport { fd: dmabuf.fd(), ..Default::default() })?;
    let users = counts.entry(answer.handle).or_default();
    (users.mappings, users.in_libdrm) = (users.mappings + 1, in_libdrm);
    Ok(answer.handle)
}

fn release(gpu: &Adapter, handle: u32) {
    let mut counts = gpu.gem_handles.lock();
    let users = counts.entry(handle).or_default();
    users.mappings = users.mappings.saturating_sub(1);
    if users.mappings == 0 && counts.remove(&handle).is_some_and(|it| it.in_libdrm.is_none()) {
        // SAFETY: nothing is mapped with it.
        _ = unsafe { gpu.render.call(&mut GemClose { handle, pad: 0 }) };
    }
}
