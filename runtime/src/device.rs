//! One GPU.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use hsa_core::Gpu;
use hsa_core::machine::{Coherence, WORKGROUP_SIZE};
use hsa_core::transfer::Transfers;

use crate::host_calls::DeviceHeap;
use crate::loaded_kernel::MAX_ARGUMENT_BYTES;
use crate::{
    DeviceBuffer, Element, Error, HostBuffer, Module, Queue, QueueBuilder, Result, Runtime,
};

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

/// What a launch on a GPU may ask for, from [`Device::limits`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The work-items of a group, in all and along any axis. A kernel may allow fewer.
    pub group_size: u32,
    /// The work-items of a grid, along each axis.
    pub grid_size: [u32; 3],
    /// The groups of a grid, along each axis.
    pub groups: [u32; 3],
    /// The LDS of a group.
    pub lds_bytes: u32,
    /// The scratch and the stack of a work-item together, with the GPU's own wave size.
    pub scratch_bytes: u32,
    /// The arguments of a kernel, hidden ones included.
    pub argument_bytes: u32,
    /// The waves that a compute unit can hold at once.
    pub waves_per_compute_unit: u32,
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

    /// The name under which it is sold, or its [target](Self::target) if the system has no list of those.
    pub fn name(&self) -> String {
        self.gpu().product_name().unwrap_or_else(|| self.target().to_owned())
    }

    /// Its serial number as `ROCR_VISIBLE_DEVICES` takes it, such as `GPU-0123456789abcdef`. Some GPUs
    /// have none.
    pub fn uuid(&self) -> Option<String> {
        self.gpu().node.uuid()
    }

    /// Its place on the bus, such as `0000:03:00.0`.
    pub fn pci_address(&self) -> String {
        self.gpu().node.pci_address()
    }

    /// The lanes in a wave, unless a kernel [was compiled](crate::Kernel::wave_size) for the other size.
    pub fn wave_size(&self) -> u32 {
        self.gpu().node.properties.wave_front_size
    }

    /// Whether it is part of a CPU, whose memory it shares.
    pub fn is_integrated(&self) -> bool {
        self.gpu().chip.is_apu
    }

    /// What a launch may ask for.
    pub fn limits(&self) -> Limits {
        let (gpu, family) = (self.gpu(), self.gpu().chip.family);
        Limits {
            group_size: WORKGROUP_SIZE,
            grid_size: [u32::MAX; 3],
            groups: [u32::MAX, family.most_groups_across, family.most_groups_across],
            lds_bytes: gpu.counts.lds_bytes,
            scratch_bytes: family.scratch.max_wave_bytes() / self.wave_size().max(1),
            argument_bytes: MAX_ARGUMENT_BYTES,
            waves_per_compute_unit: gpu.node.waves_per_cu(),
        }
    }

    /// Whether it can run [cooperative launches](Queue::dispatch_cooperative).
    pub fn has_cooperative_launches(&self) -> bool {
        self.gpu().node.properties.num_gws != 0
    }

    /// Whether the driver can move [managed memory](Self::alloc_managed) into VRAM.
    pub fn can_migrate_memory(&self) -> bool {
        self.runtime.session().locks().svm.is_available()
    }

    /// The processor to compile for, such as `gfx1100`.
    pub fn target(&self) -> &str {
        self.gpu().shown_target().processor().name()
    }

    /// The processor with the features that code must suit, such as `gfx90a:sramecc+:xnack-`.
    pub fn target_id(&self) -> String {
        self.gpu().shown_target().to_string()
    }

    /// The number of its folder in the driver's topology, `/sys/class/kfd/kfd/topology/nodes`.
    pub fn node(&self) -> u32 {
        self.gpu().node.id
    }

    /// Whether its kernels can use atomics on host memory. HIP's `printf`, `assert` and `malloc` do.
    pub fn has_host_atomics(&self) -> Result<bool> {
        Ok(self.gpu().host_link()?.is_some_and(|link| link.has_64_bit_atomics()))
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
        self.free_unused()?;
        Ok(self.gpu().available_bytes()?)
    }

    /// Loads a code object, or the entry of an offload bundle that suits this GPU.
    ///
    /// It runs none of the code. Global constructors wait for [`Module::construct`], or for the first
    /// submission of one of the module's kernels.
    pub fn load(&self, file: &[u8]) -> Result<Module> {
        self.load_linked(file, &[])
    }

    /// As [`Self::load`], for code that uses variables or functions of modules on this GPU.
    ///
    /// Each symbol that the code leaves undefined comes from the first of `libraries` that defines
    /// it. Such a library stays loaded as long as the new module, whose work counts as the
    /// library's too: [`Module::read_global`] waits for it, and the library's destructors follow it.
    ///
    /// ```
    /// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
    /// # let library_file = std::fs::read("tests/kernels/globals-19.bundle")?;
    /// # let file = std::fs::read("tests/kernels/importer.bundle")?;
    /// // The library defines `steps`, and the kernel `set` stores to it.
    /// let library = device.load(&library_file)?;
    /// let set = device.load_linked(&file, &[&library])?.kernel::<(u32,)>("set")?;
    /// // SAFETY: it writes only that variable.
    /// unsafe { device.queue()?.dispatch(&set, hsa::Launch::new(1, 1), (7,)) }?;
    /// assert_eq!(library.read_global::<u32>("steps")?, [7]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn load_linked(&self, file: &[u8], libraries: &[&Module]) -> Result<Module> {
        Module::load(self, file, libraries)
            .map_err(|error| error.context(format_args!("cannot load the code on {self}")))
    }

    /// Creates a queue.
    pub fn queue(&self) -> Result<Queue> {
        self.queue_builder().build()
    }

    /// Creates a queue with a priority, or on some of the compute units.
    pub fn queue_builder(&self) -> QueueBuilder {
        QueueBuilder::new(self)
    }

    /// Blocks until the work that has been submitted to any of its queues has ended. It fails if the
    /// GPU is lost. The failure of one queue is left to that queue and its fences.
    pub fn synchronize(&self) -> Result<()> {
        self.gpu().check()?;
        let mut timelines = self.runtime.caches().timelines();
        timelines.retain(|(device, _)| *device == self.index);
        let ends: Vec<_> = timelines.iter().map(|(_, it)| (it, it.submitted())).collect();
        ends.into_iter().for_each(|(timeline, number)| _ = timeline.wait_until_ended(number, None));
        self.gpu().check()?;
        self.free_unused()
    }

    /// Allocates `len` zeroed elements in the GPU's memory.
    pub fn alloc<T: Element>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        DeviceBuffer::zeroed(self, len, Coherence::Coarse)
    }

    /// As [`Self::alloc`], but it neither zeroes the memory nor waits for the GPU to. The elements are
    /// unspecified: they may be what this program last kept there. See also [`Queue::alloc`].
    pub fn alloc_unzeroed<T: Element>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        DeviceBuffer::unzeroed(self, len, Coherence::Coarse)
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

    /// As [`Self::alloc_host`], with elements that are unspecified.
    pub fn alloc_host_unzeroed<T: Element>(&self, len: usize) -> Result<HostBuffer<T>> {
        HostBuffer::unzeroed(self, len)
    }

    /// Allocates `len` zeroed elements that the driver moves between the host and VRAM:
    /// [`Queue::prefetch`] takes them to a GPU, and they return when the CPU touches them.
    ///
    /// If the driver [cannot do that](Self::can_migrate_memory), this is [`Self::alloc_host`].
    pub fn alloc_managed<T: Element>(&self, len: usize) -> Result<HostBuffer<T>> {
        HostBuffer::managed(self, len)
    }

    #[inline]
    pub(crate) fn gpu(&self) -> &Gpu {
        &self.runtime.session().gpus()[self.index]
    }

    pub(crate) fn transfers(&self) -> &Transfers {
        self.runtime.session().transfers()
    }

    /// Fails unless this GPU, which `what` is on, is the one that it is used on.
    #[inline]
    pub(crate) fn check_is(&self, user: &Self, what: &str) -> Result<()> {
        if self == user { Ok(()) } else { Err(self.why_not(user, what)) }
    }

    #[cold]
    pub(crate) fn why_not(&self, user: &Self, what: &str) -> Error {
        Error::invalid(match self.runtime.is(&user.runtime) {
            true => format!("{what} is on {self}, and is used on {user}"),
            false => format!("{what} belongs to another runtime"),
        })
    }

    /// The heap of its kernels' `malloc`.
    pub(crate) fn heap(&self) -> Result<Arc<DeviceHeap>> {
        self.runtime.0.heaps[self.index]
            .get_or_build(|| DeviceHeap::new(self).map(Arc::new))
            .cloned()
    }

    /// Frees what was dropped while the GPU used it, and is idle now.
    pub(crate) fn free_unused(&self) -> Result<()> {
        self.gpu().render.check_owner()?;
        self.runtime.trace_finished_work();
        self.runtime.dropped_queues().sweep();
        Ok(())
    }
}

impl PartialEq for Device {
    #[inline]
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
