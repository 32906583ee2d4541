//! Puts a code object's image into memory (L3-L5).

use std::sync::Arc;

use hsa_loader::{CodeObject, ImageSymbols};
use kfd_sys::Notice;

use super::imports::Imports;
use crate::context::GpuContext;
use crate::error::Result;
use crate::machine::Coherence;
use crate::memory::{Allocation, Location, Memory, Pool, Usage};
use crate::sync::flush_vram_writes;
use crate::transfer::{Place, Request, Transfers};

/// A code object's image, and its symbols. Its owner keeps it while a GPU may run or read it.
///
/// The file is not kept, since a library's can have hundreds of megabytes.
pub struct LoadedCode {
    pub symbols: Arc<ImageSymbols>,
    pub image: Allocation,
}

impl LoadedCode {
    pub(crate) fn on_gpu(
        transfers: &Transfers,
        gpu: &GpuContext,
        object: &CodeObject<'_>,
        imports: &Imports,
    ) -> Result<Self> {
        let pool =
            Pool { location: Location::Gpu(gpu.index), usage: Usage::code(Coherence::Coarse) };
        let loaded = Self::allocate(&gpu.context.memory, pool, object)?;
        loaded.upload(transfers, gpu, object, imports).map(|()| loaded)
    }

    /// Loads variables that all GPUs share, into host memory.
    pub fn on_host(
        memory: &Arc<Memory>,
        object: &CodeObject<'_>,
        imports: &Imports,
    ) -> Result<Self> {
        let pool = Pool { location: Location::Host, usage: Usage::data(Coherence::Fine) };
        let loaded = Self::allocate(memory, pool, object)?;
        let (address, bytes) = (loaded.image.address(), loaded.image.bytes());
        // SAFETY: it is new host memory of this length.
        let image = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, bytes) };
        imports.write_image(object, image, address).map(|()| loaded)
    }

    /// The address of a function or variable that it defines, for a later object to import.
    pub fn export(&self, name: &str) -> Option<u64> {
        let symbol = self.symbols.symbol_at(self.symbols.symbol_index(name.as_bytes())?)?;
        Some(self.image.address() + symbol.offset?)
    }

    fn allocate(memory: &Arc<Memory>, pool: Pool, object: &CodeObject<'_>) -> Result<Self> {
        let (bytes, alignment) = (object.image_size() as usize, object.image_alignment() as usize);
        let image = memory.allocate_aligned(pool, bytes, alignment)?;
        let (symbols, target) = (Arc::new(object.image_symbols()), object.target());
        tracing::debug!(%target, bytes, "loaded a code object at {:#x}", image.address());
        image.note_code(&symbols);
        memory.notify(Notice::Loaded { address: image.address(), file: object.bytes() });
        Ok(Self { symbols, image })
    }

    fn upload(
        &self,
        transfers: &Transfers,
        gpu: &GpuContext,
        object: &CodeObject<'_>,
        imports: &Imports,
    ) -> Result<()> {
        let (to, initialized) = (Place::of(&self.image), object.initialized_size());
        let staging =
            (!gpu.node.has_large_bar()).then(|| transfers.allocate_staging(gpu, initialized));
        let staging = staging.transpose()?;
        // The CPU writes past the GPU's caches, whose older stores would then land on top (M3).
        if staging.is_none() && gpu.context.memory.has_freed_any() {
            transfers.write_back(gpu)?;
        }
        let written = staging.as_deref().unwrap_or(&self.image).address();
        // SAFETY: the CPU reaches either allocation, which is new and at least this long.
        let image =
            unsafe { std::slice::from_raw_parts_mut(written as *mut u8, initialized as usize) };
        imports.write_image(object, image, self.image.address())?;
        if !gpu.notices_aborts() {
            gpu.traps()?.redirect_aborts(object, image);
        }
        match &staging {
            None => flush_vram_writes(image),
            // SAFETY: both allocations outlive the copy, and nothing else knows of them.
            Some(staging) => unsafe {
                transfers.copy(&Request::line(to.clone(), Place::of(staging), initialized))
            }?,
        }
        if let bytes @ 1.. = object.image_size() - initialized {
            // SAFETY: the range is the rest of the new image.
            unsafe { transfers.fill(&to.offset(initialized), [0; 16], bytes) }?;
        }
        transfers.invalidate_code(gpu)
    }
}
