//! Work as a value.

use std::fmt;
use std::sync::Arc;

use kfd_sys::aql::Dispatch;

use crate::args::{Given, Listed};
use crate::loaded_kernel::LoadedKernel;
use crate::part_log::Part;
use crate::plan::{DispatchPlan, Moved, Plan, TransferPlan};
use crate::storage::{Span, Storage};
use crate::uses::UseKind;
use crate::{AnyArg, Args, Buffer, Device, Element, Error, Kernel, Launch, Pitched, Result};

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
    /// Each with the index of its parameter, if it is an argument of a kernel.
    uses: Vec<(Option<usize>, KeptUse)>,
    kernel: Option<Arc<LoadedKernel>>,
    moves: Option<Moved>,
    is_empty: bool,
    device: Device,
}

/// A use that keeps its memory alive.
#[derive(Clone)]
pub(crate) struct KeptUse {
    storage: Storage,
    pub part: Part,
    pub kind: UseKind,
}

impl KeptUse {
    pub fn new(span: Span<'_>, kind: UseKind) -> Self {
        Self { storage: span.storage.clone(), part: span.part, kind }
    }

    #[inline]
    pub fn span(&self) -> Span<'_> {
        Span { storage: &self.storage, part: self.part }
    }
}

impl Command {
    /// A dispatch of `kernel`. It fails if the launch or the arguments do not suit the kernel.
    pub fn dispatch<P>(kernel: &Kernel<P>, launch: Launch, args: impl Args<P>) -> Result<Self> {
        Listed::with(&args, |listed| {
            let (mut command, args) =
                (Self::keep(DispatchPlan::checked(&kernel.loaded, &launch, listed)?), listed.list);
            // A plan lists its arguments first, in order.
            let indices = (0..args.len()).filter(|&it| matches!(args[it].0, Given::Buffer(..)));
            command.uses.iter_mut().zip(indices).for_each(|(used, index)| used.0 = Some(index));
            Ok(command)
        })
    }

    /// A copy between two buffers of the same length, which a kernel on `device` makes.
    pub fn copy<T: Element>(
        device: &Device,
        to: &mut impl Buffer<T>,
        from: &impl Buffer<T>,
    ) -> Result<Self> {
        TransferPlan::copy(device, to, from).map(Self::keep)
    }

    /// As [`Self::copy`], for a rectangle or a box. It is one dispatch, so its rows and its slices are
    /// each [limited](crate::Limits::groups) as a grid's groups are.
    pub fn copy_pitched<T: Element>(
        device: &Device,
        to: &mut impl Buffer<T>,
        from: &impl Buffer<T>,
        shape: Pitched,
    ) -> Result<Self> {
        let plan = TransferPlan::pitched(device, to, from, shape)?;
        let most = device.gpu().chip.family.most_groups_across;
        match plan.transfer.parts(most) {
            None => Ok(Self::keep(plan)),
            Some(_) => {
                Err(Error::invalid(format!("a command on {device} can copy {most} rows or slices")))
            }
        }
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

    /// After an error it is unchanged.
    pub(crate) fn set_argument(&mut self, index: usize, arg: &AnyArg<'_>) -> Result<()> {
        let Some(kernel) = &self.kernel else {
            let cause = "a copy or a fill has no arguments";
            return Err(Error::invalid(cause).advice("replace the whole step"));
        };
        kernel.change_argument(&mut self.arguments, index, arg)?;
        self.uses.retain(|(parameter, _)| *parameter != Some(index));
        if let Given::Buffer(span, kind) = arg.0 {
            self.uses.push((Some(index), KeptUse::new(span, kind)));
        }
        Ok(())
    }

    fn keep(plan: impl Plan) -> Self {
        let mut arguments = vec![0; plan.argument_layout().0 as usize].into_boxed_slice();
        plan.write_arguments(&mut arguments);
        let mut uses = Vec::new();
        plan.for_each_use(|span, kind| uses.push((None, KeptUse::new(span, kind))));
        let (kernel, device) = (plan.kernel().cloned(), plan.device().clone());
        let (moves, is_empty) = (plan.moves(), plan.is_empty());
        Self { packet: plan.packet(), arguments, uses, kernel, moves, is_empty, device }
    }
}

impl Plan for Command {
    fn device(&self) -> &Device {
        &self.device
    }

    fn kernel(&self) -> Option<&Arc<LoadedKernel>> {
        self.kernel.as_ref()
    }

    fn is_empty(&self) -> bool {
        self.is_empty
    }

    fn moves(&self) -> Option<Moved> {
        self.moves
    }

    fn packet(&self) -> Dispatch {
        self.packet
    }

    fn write_arguments(&self, block: &mut [u8]) {
        block.copy_from_slice(&self.arguments);
    }

    fn all_uses(&self, mut holds: impl FnMut(Span<'_>, UseKind) -> bool) -> bool {
        self.uses.iter().all(|(_, used)| holds(used.span(), used.kind))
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
