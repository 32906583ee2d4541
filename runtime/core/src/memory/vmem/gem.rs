//! Mappings that a GPU's render node makes, at any address and with any rights (I3).
//!
//! Any thread may call anything here.

use kfd_sys::drm::{GemVa, VaFlags, va_op};

use super::physical::Physical;
use super::retry::twice;
use crate::driver::Adapter;
use crate::error::Result;
use crate::memory::gem_handle::{open, release};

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
    let handle = open(gpu, &memory.export_for_render_nodes()?)?;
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
