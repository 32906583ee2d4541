//! One GPU.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use hsa_core::Gpu;
use hsa_core::machine::Coherence;
use hsa_core::transfer::Transfers;

use crate::Result;
use crate::host_calls::DeviceHeap;
use crate::{DeviceBuffer, Element, HostBuffer, Module, Queue, Runtime};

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
    pub(crate) fn new(runtime: Runtime, index: usize) -> Self {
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
        self.gpu().shown_target().processor().name()
    }

    /// The number of compute units.
    pub fn compute_units(&self) -> u32 {
        self.gpu().counts.compute_units
    }

    /// The size of its memory in bytes.
    pub fn total_memory(&self) -> u64 {
        self.gpu().total_bytes()
    }

    /// The bytes of its memory that could still be allocated.
    pub fn available_memory(&self) -> Result<u64> {
        self.collect()?;
        Ok(self.gpu().available_bytes()?)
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
    pub(crate) fn gpu(&self) -> &Gpu {
        &self.runtime.session().gpus()[self.index]
    }

    pub(crate) fn transfers(&self) -> &Transfers {
        self.runtime.session().transfers()
    }

    /// The heap of its kernels' `malloc`.
    pub(crate) fn heap(&self) -> Result<Arc<DeviceHeap>> {
        self.runtime.0.heaps[self.index]
            .get_or_build(|| DeviceHeap::new(self).map(Arc::new))
            .cloned()
    }

    /// Frees what was dropped while the GPU used it, and is idle now.
    pub(crate) fn collect(&self) -> Result<()> {
        self.gpu().render.check_owner()?;
        self.runtime.0.retired.sweep();
        Ok(())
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
