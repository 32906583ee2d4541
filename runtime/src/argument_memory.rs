//! Where kernels' arguments lie.
//!
//! The CPU writes them and every wave reads them, so they are uncached. That is in host memory, unless
//! the chip is one for which AMD's HIP has found VRAM faster, and the CPU can reach that.

use std::num::NonZeroU64;

use hsa_core::memory::{Allocation, Location, Pool, Usage};
use hsa_core::sync::{device_store_fence, flush_device_writes};

use crate::loaded_kernel::MAX_ARGUMENT_ALIGNMENT;
use crate::{Device, Result};

const LINE: usize = 64;

/// The address of a spare word behind some arguments, if the CPU's stores to them cross PCIe.
#[derive(Clone, Copy, Default)]
pub(crate) struct Flush(Option<NonZeroU64>);

pub(crate) fn allocate(device: &Device, bytes: usize) -> Result<(Allocation, Flush)> {
    let gpu = device.gpu();
    let in_vram = gpu.chip.family.wants_arguments_in_vram && gpu.node.has_large_bar();
    let location = if in_vram { Location::Gpu(gpu.index) } else { Location::Host };
    let (pool, needs_flush) =
        (Pool { location, usage: Usage::CONTROL }, in_vram && !gpu.has_coherent_host_link()?);
    let (length, alignment) =
        (bytes + usize::from(needs_flush) * LINE, MAX_ARGUMENT_ALIGNMENT as usize);
    let memory = device.runtime().session().memory().allocate_aligned(pool, length, alignment)?;
    let spare = NonZeroU64::new(memory.address() + bytes as u64).filter(|_| needs_flush);
    Ok((memory, Flush(spare)))
}

impl Flush {
    /// Has what the CPU wrote arrive, before a packet that names it can. One more store follows the
    /// others, and a read of that same word cannot pass it (D7).
    ///
    /// # Safety
    ///
    /// The memory that it came with still exists, and nothing else runs it now.
    #[inline(always)]
    pub unsafe fn run(self) {
        if let Some(spare) = self.0 {
            device_store_fence();
            // SAFETY: the word is aligned, mapped for the CPU, and no part of any block.
            unsafe {
                (spare.get() as *mut u32).write_volatile(0);
                flush_device_writes(spare.get());
            }
        }
    }
}
