//! Puts code into a GPU's memory (L3-L5).

use hsa_loader::CodeObject;

use super::Runtime;
use super::builtins::Transfer;
use super::copy::Route;
use super::memory::{Allocation, Coherence, Location, Pool, Usage};
use super::process::Gpu;
use super::sync::{device_fence, device_store_fence};
use crate::Result;

impl Runtime {
    /// Room for a code object's image. Its address lets other objects link to this one.
    pub fn place_code(&self, gpu: &Gpu, object: &CodeObject<'_>) -> Result<Allocation> {
        let pool =
            Pool { location: Location::Gpu(gpu.index), usage: Usage::code(Coherence::Coarse) };
        let (bytes, alignment) = (object.image_size() as usize, object.image_alignment() as usize);
        self.memory().allocate_aligned(pool, bytes, alignment)
    }

    /// Links the image, uploads it and makes it ready to run. `resolve` gives external addresses.
    ///
    /// # Safety
    ///
    /// `place` came from [`Self::place_code`] for this GPU and object, and nothing uses it yet.
    pub unsafe fn upload_code(
        &self,
        gpu: &Gpu,
        object: &CodeObject<'_>,
        place: &Allocation,
        resolve: impl FnMut(&str) -> Option<u64>,
    ) -> Result<()> {
        let engines = self.engines(gpu);
        let (to, initialized) = (place.address(), object.initialized_size());
        let staging = match gpu.node.has_large_bar() {
            true => None,
            false => Some(self.allocate_staging(gpu, initialized as usize)?),
        };
        // The CPU writes past the GPU's caches, whose older stores would then land on top (M3).
        if staging.is_none() && self.memory().has_freed_any() {
            engines.write_back()?;
        }
        let written = staging.as_ref().unwrap_or(place).address();
        // SAFETY: the CPU reaches either allocation, which is this long and which nothing else uses.
        let image =
            unsafe { std::slice::from_raw_parts_mut(written as *mut u8, initialized as usize) };
        object.write_image(image, to, resolve)?;
        match staging {
            None => flush_vram_writes(image),
            Some(staging) => {
                let copy = Transfer::Copy { to, from: written, bytes: initialized };
                // SAFETY: both allocations outlive the copy.
                unsafe { engines.run(Route::Shader, copy) }
                    .inspect_err(|_| engines.keep_until_shutdown(staging))?;
            }
        }
        if let bytes @ 1.. = object.image_size() - initialized {
            // SAFETY: the range is the rest of `place`.
            unsafe {
                engines.run(
                    Route::Shader,
                    Transfer::Fill { to: to + initialized, pattern: [0; 16], bytes },
                )
            }?;
        }
        engines.invalidate_code()
    }
}

/// Waits until the CPU's writes have reached VRAM. A read cannot pass them on the bus (D7).
fn flush_vram_writes(written: &mut [u8]) {
    let Some(last) = written.last_mut().map(std::ptr::from_mut) else { return };
    device_store_fence();
    // SAFETY: it points into the slice. Volatile, since only the bus traffic matters.
    unsafe {
        last.write_volatile(last.read_volatile());
        device_fence();
        last.read_volatile();
    }
}
