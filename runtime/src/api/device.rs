//! One GPU.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::host_calls::DeviceHeap;
use super::{DeviceBuffer, Element, HostBuffer, Module, Queue, Runtime};
use crate::Result;
use crate::raw::builtins::Transfer;
use crate::raw::copy::{Engines, Route};
use crate::raw::memory::Coherence;
use crate::raw::process::Gpu;

/// Blocking copies pass through host memory in pieces of this size.
const STAGING_BYTES: usize = 4 << 20;

/// A GPU. Clones are cheap.
///
/// ```
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// println!("compile kernels with -mcpu={}", device.target());
/// let before = device.available_memory()?;
/// let buffer = device.alloc::<f32>(1 << 20)?;
/// assert!(device.available_memory()? < before);
/// assert_eq!(*buffer.device(), device);
/// # Ok::<(), hsa::Error>(())
/// ```
#[derive(Clone)]
pub struct Device {
    runtime: Runtime,
    index: usize,
}

impl Device {
    pub(super) fn new(runtime: Runtime, index: usize) -> Self {
        Self { runtime, index }
    }

    /// The runtime that it belongs to.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// Its place in [`Runtime::devices`].
    pub fn index(&self) -> usize {
        self.index
    }

    /// The processor to compile for, such as `gfx1100`.
    pub fn target(&self) -> &str {
        self.runtime.raw().target(self.gpu()).processor().name()
    }

    /// The number of compute units.
    pub fn compute_units(&self) -> u32 {
        self.gpu().shape.compute_units
    }

    /// The size of its memory in bytes.
    pub fn total_memory(&self) -> u64 {
        self.gpu().total_memory(self.runtime.raw().process())
    }

    /// The bytes of its memory that could still be allocated.
    pub fn available_memory(&self) -> Result<u64> {
        self.collect()?;
        self.runtime.raw().available_memory(self.gpu())
    }

    /// Loads a code object, or the entry of an offload bundle that suits this GPU.
    ///
    /// It runs the code's global constructors, and fails if they do. So load only code that you
    /// trust, as you would a shared library.
    pub fn load(&self, file: &[u8]) -> Result<Module> {
        Module::load(self, file)
    }

    /// Creates a queue.
    pub fn queue(&self) -> Result<Queue> {
        Queue::new(self)
    }

    /// Allocates `len` zeroed elements in the GPU's memory.
    pub fn alloc<T: Element>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        DeviceBuffer::zeroed(self, len, Coherence::Coarse)
    }

    /// As [`Self::alloc`], but fine-grained: kernels on different queues see each other's writes
    /// and atomics while they run. Access to it can be slower. Between GPUs, that holds only
    /// over xGMI.
    pub fn alloc_fine_grained<T: Element>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        DeviceBuffer::zeroed(self, len, Coherence::Fine)
    }

    /// Allocates a copy of `data` in the GPU's memory.
    pub fn upload<T: Element>(&self, data: &[T]) -> Result<DeviceBuffer<T>> {
        DeviceBuffer::from_slice(self, data)
    }

    /// Allocates `len` zeroed elements of pinned host memory, which every GPU of the runtime reaches.
    pub fn alloc_host<T: Element>(&self, len: usize) -> Result<HostBuffer<T>> {
        HostBuffer::zeroed(self, len)
    }

    #[inline]
    pub(super) fn gpu(&self) -> &Gpu {
        let raw = self.runtime.raw();
        &raw.process().gpus[raw.context().view.gpus[self.index]]
    }

    pub(super) fn engines(&self) -> &Engines {
        self.runtime.raw().engines(self.gpu())
    }

    /// The heap of its kernels' `malloc`.
    pub(super) fn heap(&self) -> Result<Arc<DeviceHeap>> {
        self.runtime.0.heaps[self.index]
            .get_or_build(|| DeviceHeap::new(self).map(Arc::new))
            .cloned()
    }

    /// Frees what was dropped while the GPU used it, and is idle now.
    pub(super) fn collect(&self) -> Result<()> {
        self.gpu().render.check_owner()?;
        self.runtime.0.retired.sweep();
        Ok(())
    }

    /// Copies from the host, and waits.
    ///
    /// # Safety
    ///
    /// This GPU has that many bytes at `address`, which no Rust reference covers.
    pub(super) unsafe fn write(&self, address: u64, data: &[u8]) -> Result<()> {
        self.staged(data.len(), |staging, done, bytes| {
            // SAFETY: the staging memory is idle and has room. The caller vouches for the rest.
            unsafe {
                staging.copy_from_nonoverlapping(data[done..].as_ptr(), bytes);
                let (to, from) = (address + done as u64, staging as u64);
                self.engines()
                    .run(Route::ToDevice, Transfer::Copy { to, from, bytes: bytes as u64 })
            }
        })
    }

    /// Copies to the host, and waits.
    ///
    /// # Safety
    ///
    /// This GPU has that many bytes at `address`.
    pub(super) unsafe fn read(&self, address: u64, data: &mut [u8]) -> Result<()> {
        self.staged(data.len(), |staging, done, bytes| {
            let (to, from) = (staging as u64, address + done as u64);
            // SAFETY: as in `write`.
            unsafe {
                self.engines()
                    .run(Route::ToHost, Transfer::Copy { to, from, bytes: bytes as u64 })?;
                staging.copy_to_nonoverlapping(data[done..].as_mut_ptr(), bytes);
            }
            Ok(())
        })
    }

    /// Calls `step` with staging memory, and the offset and length of each piece of `total` bytes.
    fn staged(
        &self,
        total: usize,
        mut step: impl FnMut(*mut u8, usize, usize) -> Result<()>,
    ) -> Result<()> {
        self.gpu().check()?;
        let staging = self.runtime.raw().allocate_staging(self.gpu(), total.min(STAGING_BYTES))?;
        (0..total)
            .step_by(STAGING_BYTES)
            .try_for_each(|done| {
                step(staging.address() as *mut u8, done, STAGING_BYTES.min(total - done))
            })
            .inspect_err(|_| self.engines().keep_until_shutdown(staging))
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.runtime.is(&other.runtime) && self.index == other.index
    }
}

impl Eq for Device {}

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.index.hash(state);
    }
}

/// As `GPU 0 (gfx1100)`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.gpu().fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
