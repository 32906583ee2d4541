//! Work as a value.

use std::fmt;
use std::sync::Arc;

use kfd_sys::aql::Dispatch;

use crate::args::sealed::Token;
use crate::loaded_kernel::LoadedKernel;
use crate::plan::{DispatchPlan, Plan, TransferPlan};
use crate::storage::Storage;
use crate::uses::UseKind;
use crate::{Args, Buffer, Device, Element, Kernel, Launch, Result, Untyped};

/// A dispatch, copy or fill that is checked once, and can be submitted again and again.
///
/// Making one runs nothing. [`Queue::enqueue`](crate::Queue::enqueue) and
/// [`Batch::enqueue`](crate::Batch::enqueue) submit it, on any queue of its GPU, and each time it
/// waits for earlier conflicting uses of its buffers as any work does.
///
/// It holds a copy of its values, and keeps its kernel and its buffers' memory alive. It borrows
/// nothing, so the buffers can be read, written or dropped between submissions. That is why
/// submitting it is `unsafe` even for a copy: the compiler no longer sees which buffers it uses.
///
/// ```
/// use hsa::{Command, In, Launch, Out};
///
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// # let module = device.load(&std::fs::read("examples/kernels/saxpy.bundle")?)?;
/// # let saxpy = module.kernel::<(f32, In<f32>, Out<f32>)>("saxpy")?;
/// let (mut x, mut y) = (device.alloc_host(64)?, device.alloc(64)?);
/// let add_twice = Command::dispatch(&saxpy, Launch::new(64, 64), (2.0, &x, &mut y))?;
///
/// let mut queue = device.queue()?;
/// for value in [1.0, 10.0, 100.0] {
///     // This waits until the previous submission has read it.
///     x.write()?.fill(value);
///     // SAFETY: each work-item touches one element of each buffer, and neither is borrowed now.
///     unsafe { queue.enqueue(&add_twice) }?;
/// }
/// assert_eq!(y.to_vec()?, [222.0; 64]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use = "a command does nothing until it is enqueued"]
pub struct Command {
    packet: Dispatch,
    arguments: Box<[u8]>,
    uses: Vec<(Storage, UseKind)>,
    kernel: Option<Arc<LoadedKernel>>,
    device: Device,
}

impl Command {
    /// A dispatch of `kernel`. It fails if the launch or the arguments do not suit the kernel.
    pub fn dispatch<P>(kernel: &Kernel<P>, launch: Launch, args: impl Args<P>) -> Result<Self> {
        args.erase(Token, |args| {
            kernel.loaded.check_arguments(args)?;
            Ok(Self::keep(DispatchPlan::<Untyped, _>::new(&kernel.loaded, &launch, &args)?))
        })
    }

    /// A copy between two buffers of the same length, which `device` makes.
    pub fn copy<T: Element>(
        device: &Device,
        to: &mut impl Buffer<T>,
        from: &impl Buffer<T>,
    ) -> Result<Self> {
        TransferPlan::copy(device, to, from).map(Self::keep)
    }

    /// A fill, which `device` makes. The size of `T` must be 1, 2, 4, 8 or 16, which the compiler
    /// checks.
    pub fn fill<T: Element>(
        device: &Device,
        buffer: &mut impl Buffer<T>,
        value: T,
    ) -> Result<Self> {
        TransferPlan::fill(device, buffer, value).map(Self::keep)
    }

    /// The GPU whose queues can run it.
    pub fn device(&self) -> &Device {
        &self.device
    }

    fn keep(plan: impl Plan) -> Self {
        let mut arguments = vec![0; plan.argument_layout().0 as usize].into_boxed_slice();
        plan.write_arguments(&mut arguments);
        let mut uses = Vec::new();
        plan.for_each_use(|storage, kind| uses.push((storage.clone(), kind)));
        let (kernel, device) = (plan.kernel().cloned(), plan.device().clone());
        Self { packet: plan.packet(), arguments, uses, kernel, device }
    }
}

impl Plan for Command {
    fn device(&self) -> &Device {
        &self.device
    }

    fn kernel(&self) -> Option<&Arc<LoadedKernel>> {
        self.kernel.as_ref()
    }

    fn packet(&self) -> Dispatch {
        self.packet
    }

    fn write_arguments(&self, block: &mut [u8]) {
        block.copy_from_slice(&self.arguments);
    }

    fn all_uses(&self, mut holds: impl FnMut(&Storage, UseKind) -> bool) -> bool {
        self.uses.iter().all(|(storage, kind)| holds(storage, *kind))
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command")
            .field("kernel", &self.kernel.as_ref().map(|kernel| &kernel.metadata.name))
            .field("device", &self.device)
            .finish_non_exhaustive()
    }
}
