//! A kernel, with the types of its parameters.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use hsa_core::machine::{Demand, occupancy};
use kfd_sys::aql::Dispatch;

use crate::Result;
use crate::loaded_kernel::LoadedKernel;
use crate::signature::signature;
use crate::{Launch, Module, Params};

/// A kernel whose parameters are `P`. Clones are cheap, and keep its module loaded.
///
/// ```
/// use hsa::{In, Kernel, Launch, Out};
///
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// # let module = device.load(&std::fs::read("examples/kernels/saxpy.bundle")?)?;
/// // kernel void saxpy(float a, global const float *x, global float *y)
/// let saxpy: Kernel<(f32, In<f32>, Out<f32>)> = module.kernel("saxpy")?;
/// let (x, mut y) = (device.upload(&[1.0; 100])?, device.alloc(100)?);
/// let launch = Launch::new(100, saxpy.max_group_size());
/// // SAFETY: each work-item touches one element of each buffer.
/// unsafe { device.queue()?.dispatch(&saxpy, launch, (2.0, &x, &mut y)) }?;
/// assert_eq!(y.to_vec()?, [2.0; 100]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Kernel<P> {
    pub(crate) loaded: Arc<LoadedKernel>,
    parameters: PhantomData<fn(P)>,
}

/// How many of a kernel's waves run side by side. More of them hide more of memory's latency.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Occupancy {
    /// What the kernel's registers, LDS and group size leave room for.
    pub waves_per_simd: u32,
    /// What this GPU allows any kernel.
    pub max_waves_per_simd: u32,
    /// How many of its groups the whole GPU holds at once. A cooperative launch can have no more.
    pub resident_groups: u32,
}

impl<P: Params> Kernel<P> {
    pub(crate) fn new(
        module: &Module,
        kernel: hsa_loader::Kernel<'_>,
        metadata: hsa_loader::KernelMetadata,
    ) -> Result<Self> {
        let loaded = Arc::new(LoadedKernel::new(module, kernel, metadata, P::passings())?);
        Ok(Self { loaded, parameters: PhantomData })
    }
}

impl<P> Kernel<P> {
    /// Its name. A C++ name is mangled.
    pub fn name(&self) -> &str {
        &self.loaded.metadata.name
    }

    /// The lanes in each of its waves: 32 or 64.
    pub fn wave_size(&self) -> u32 {
        self.loaded.descriptor.wavefront_size()
    }

    /// The most work-items that it allows in a group.
    pub fn max_group_size(&self) -> u32 {
        self.loaded.max_group_size
    }

    /// How full this launch can keep the GPU. The LDS of [`Local`](super::Local) arguments counts
    /// only if it is given as [`Launch::lds`]. It fails if the launch would.
    pub fn occupancy(&self, launch: Launch) -> Result<Occupancy> {
        Ok(Occupancy::of(&self.loaded, &self.loaded.packet::<()>(&launch, &())?))
    }

    /// The vector registers of each work-item.
    pub fn vector_registers(&self) -> u32 {
        self.loaded.metadata.vgpr_count
    }

    /// The LDS that each group has before a launch adds to it.
    pub fn lds_bytes(&self) -> u32 {
        self.loaded.descriptor.group_segment_size
    }

    /// The scratch that each work-item has before a launch adds a stack.
    pub fn scratch_bytes(&self) -> u32 {
        self.loaded.descriptor.private_segment_size
    }
}

impl Occupancy {
    pub(crate) fn of(kernel: &LoadedKernel, packet: &Dispatch) -> Self {
        let gpu = kernel.module.device().gpu();
        let demand = Demand {
            group_size: packet.workgroup_size.into_iter().map(u32::from).product(),
            lds_bytes: packet.group_segment_size,
            ..Demand::of(&kernel.descriptor, &kernel.metadata)
        };
        let found = occupancy(gpu.target.processor(), demand);
        Self {
            waves_per_simd: found.waves_per_simd,
            max_waves_per_simd: found.max_waves_per_simd,
            resident_groups: found.resident_groups(gpu.counts.compute_units),
        }
    }
}

impl<P> Clone for Kernel<P> {
    fn clone(&self) -> Self {
        Self { loaded: self.loaded.clone(), parameters: PhantomData }
    }
}

/// Its name and parameters, as its metadata declares them.
impl<P> fmt::Display for Kernel<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&signature(&self.loaded.metadata, |name| name.into()))
    }
}

impl<P> fmt::Debug for Kernel<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
