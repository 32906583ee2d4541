//! Where kernels' arguments lie.
//!
//! The CPU writes them and every wave reads them, so they are uncached. That is in host memory, unless
//! the chip is one for which AMD's HIP has found VRAM faster, and the CPU can reach that.

use hsa_core::memory::{Allocation, Location, Pool, Usage};
use hsa_core::sync::flush_device_writes;

use crate::{Device, Result};

pub(crate) fn allocate(device: &Device, bytes: usize) -> Result<Allocation> {
    let gpu = device.gpu();
    let in_vram = gpu.chip.family.wants_arguments_in_vram && gpu.node.has_large_bar();
    let location = if in_vram { Location::Gpu(gpu.index) } else { Location::Host };
    let (pool, memory) =
        (Pool { location, usage: Usage::CONTROL }, device.runtime().session().memory());
    Ok(memory.allocate_aligned(
        pool,
        bytes,
        crate::loaded_kernel::MAX_ARGUMENT_ALIGNMENT as usize,
    )?)
}

/// Has what the CPU wrote there arrive, before a packet that names it can (D7).
///
/// # Safety
///
/// `address` is that of a block in memory from [`allocate`], which lies at `location`.
#[inline(always)]
pub(crate) unsafe fn publish(location: Location, address: u64) {
    if location != Location::Host {
        // SAFETY: the caller vouches for the block, which is aligned and mapped for the CPU.
        unsafe { flush_device_writes(address) };
    }
}
