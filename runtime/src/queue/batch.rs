//! Stages plans and waits on a queue: orders each after other queues, and records what it uses.

use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use hsa_core::machine::Packet;
use hsa_core::signal::{Next, Notify};

use super::stream::Stream;
use crate::args::sealed::Token;
use crate::loaded_kernel::{LoadedKernel, QueueArguments};
use crate::plan::{DispatchPlan, Plan, TransferPlan};
use crate::storage::Storage;
use crate::timeline::Point;
use crate::uses::UseKind;
use crate::{AnyArg, Args, Buffer, Command, Device, Element, Fence, Kernel, Launch, Untyped};
use crate::{Error, Result};

/// Work that goes to the GPU together, with one doorbell and one completion.
///
/// Its methods are those of [`Queue`](super::Queue). A step that returns an error adds nothing.
/// Dropping the batch submits it, and a batch that outgrows the queue is submitted in parts.
///
/// ```
/// # use hsa::{In, Launch, Out};
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// # let module = device.load(&std::fs::read("examples/kernels/saxpy.bundle")?)?;
/// # let saxpy = module.kernel::<(f32, In<f32>, Out<f32>)>("saxpy")?;
/// let (mut x, mut y) = (device.alloc(64)?, device.alloc(64)?);
/// let mut queue = device.queue()?;
/// let mut batch = queue.batch();
/// batch.fill(&mut x, 1.0)?;
/// for _ in 0..10 {
///     // SAFETY: each work-item touches one element of each buffer.
///     unsafe { batch.dispatch(&saxpy, Launch::new(64, 64), (2.0, &x, &mut y)) }?;
/// }
/// batch.submit().wait()?;
/// assert_eq!(y.to_vec()?, [20.0; 64]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "an empty batch does nothing"]
pub struct Batch<'queue> {
    pub(super) device: &'queue Device,
    pub(super) stream: &'queue mut Stream,
}

impl Batch<'_> {
    /// Adds a kernel dispatch.
    ///
    /// # Safety
    ///
    /// As for [`Queue::dispatch`](super::Queue::dispatch).
    #[inline]
    pub unsafe fn dispatch<P>(
        &mut self,
        kernel: &Kernel<P>,
        launch: Launch,
        args: impl Args<P>,
    ) -> Result<()> {
        // SAFETY: the caller promises that the kernel stays in bounds.
        unsafe { self.dispatch_inlined(&kernel.loaded, &launch, &args) }
    }

    /// # Safety
    ///
    /// As for [`Self::dispatch`].
    #[inline(always)]
    pub(super) unsafe fn dispatch_inlined<P>(
        &mut self,
        kernel: &Arc<LoadedKernel>,
        launch: &Launch,
        args: &impl Args<P>,
    ) -> Result<()> {
        // SAFETY: the caller promises that the kernel stays in bounds, and `args` borrows the buffers.
        unsafe {
            match kernel.is_checked {
                true => self.stage(&DispatchPlan::new(kernel, launch, args)?),
                false => args.erase(Token, |args| self.dispatch_untyped(kernel, launch, args)),
            }
        }
    }

    /// The caller's `AsRef` has been asked once, since it need not give the same list again.
    ///
    /// # Safety
    ///
    /// As for [`Self::dispatch`].
    #[inline(never)]
    unsafe fn dispatch_untyped(
        &mut self,
        kernel: &Arc<LoadedKernel>,
        launch: &Launch,
        args: &[AnyArg<'_>],
    ) -> Result<()> {
        kernel.check_arguments(args)?;
        // SAFETY: the caller promises that the kernel stays in bounds, and `args` borrows the buffers.
        unsafe { self.stage(&DispatchPlan::<Untyped, _>::new(kernel, launch, &args)?) }
    }

    /// Adds a copy between two buffers of the same length.
    pub fn copy<T: Element>(
        &mut self,
        to: &mut impl Buffer<T>,
        from: &impl Buffer<T>,
    ) -> Result<()> {
        self.transfer(&TransferPlan::copy(self.device, to, from)?)
    }

    /// Adds a fill. The size of `T` must be 1, 2, 4, 8 or 16, which the compiler checks.
    pub fn fill<T: Element>(&mut self, buffer: &mut impl Buffer<T>, value: T) -> Result<()> {
        self.transfer(&TransferPlan::fill(self.device, buffer, value)?)
    }

    fn transfer(&mut self, plan: &TransferPlan<'_>) -> Result<()> {
        // SAFETY: a transfer stays within its buffers, and its plan borrows them.
        unsafe { self.stage(plan) }
    }

    /// Adds a command.
    ///
    /// # Safety
    ///
    /// As for [`Queue::enqueue`](super::Queue::enqueue).
    pub unsafe fn enqueue(&mut self, command: &Command) -> Result<()> {
        // SAFETY: the caller promises both that it stays in bounds and that its buffers are free.
        unsafe { self.stage(command) }
    }

    /// Holds up later work until `fence` is done.
    pub fn wait_for(&mut self, fence: &Fence) -> Result<()> {
        self.stream.check()?;
        if !fence.source.runtime.is(self.device.runtime()) {
            return Err(Error::invalid("the fence belongs to another runtime"));
        }
        if Arc::ptr_eq(&fence.source.timeline, &self.stream.timeline) {
            return Ok(());
        }
        if fence.is_done()? { Ok(()) } else { self.wait_for_other_queue(fence.point()) }
    }

    /// Hands the work to the GPU.
    #[inline(always)]
    pub fn submit(self) -> Fence {
        Fence { source: self.stream.source.clone(), number: self.stream.latest() }
    }

    /// As dropping it, but inlined, right after a step that succeeded. Returns the submission's number.
    #[inline(always)]
    pub(super) fn finish(self) -> u64 {
        let stream = &mut ManuallyDrop::new(self).stream;
        let number = stream.latest();
        stream.submit();
        number
    }

    /// Every dispatch, copy, fill and command reaches the ring through this. No call that is not
    /// inlined is given the plan, which keeps its packet in registers.
    ///
    /// # Safety
    ///
    /// The work stays in bounds, and nothing conflicts with a borrow of its buffers during this call.
    #[inline(always)]
    unsafe fn stage(&mut self, plan: &impl Plan) -> Result<()> {
        let kernel = plan.kernel();
        self.stream.check()?;
        plan.device().check_is(self.device, kernel.map_or("the command", |_| "the kernel"))?;
        let with_extras = kernel.filter(|kernel| kernel.has_extras);
        if let Some(kernel) = with_extras {
            self.stream.prepare_for(self.device, kernel)?;
        }
        self.order_after_other_queues(plan)?;

        let (bytes, alignment) = plan.argument_layout();
        // SAFETY: the caller promises that it stays in bounds, and the records below keep its memory.
        unsafe {
            self.stream.stage_dispatch(
                bytes,
                alignment,
                #[inline(always)]
                |block: &mut [u8], address, queue: &QueueArguments| {
                    let mut packet = plan.packet();
                    plan.write_arguments(block);
                    if let Some(kernel) = kernel {
                        kernel.write_hidden(block, &packet, queue);
                    }
                    packet.kernarg_address = address;
                    Packet::dispatch(packet)
                },
            )
        }?;

        let (timeline, number) = (&self.stream.timeline, self.stream.latest());
        plan.for_each_use(
            #[inline(always)]
            |storage, kind| storage.uses().record(timeline, number, kind),
        );
        if let Some(kernel) = kernel {
            kernel.module.loaded.image.uses().record(timeline, number, UseKind::Read);
        }
        if let Some(kernel) = with_extras {
            // SAFETY: its dispatch has just been staged.
            unsafe { self.follow_dispatch(kernel) };
        }
        Ok(())
    }

    /// Records the use of the kernel's libraries, and gives the host its turn to print.
    ///
    /// # Safety
    ///
    /// A dispatch of `kernel` is the packet that was staged last.
    #[cold]
    unsafe fn follow_dispatch(&mut self, kernel: &LoadedKernel) {
        let (timeline, number) = (&self.stream.timeline, self.stream.latest());
        for library in &kernel.module.loaded.libraries {
            library.loaded.image.uses().record(timeline, number, UseKind::Read);
        }
        if let Some(formats) = &kernel.printf_formats {
            // SAFETY: the caller promises that a dispatch was staged last.
            unsafe { self.stream.stage_printing(formats) };
        }
    }

    /// Makes the next packet wait for other queues' conflicting uses of the plan's buffers.
    #[inline(always)]
    fn order_after_other_queues(&mut self, plan: &impl Plan) -> Result<()> {
        let is_only_here = plan.all_uses(
            #[inline(always)]
            |storage, _| {
                storage.is_local(self.device) && storage.uses().is_only_on(&self.stream.timeline)
            },
        );
        if is_only_here {
            return Ok(());
        }
        // Every buffer is checked before the first wait is added.
        let (mut awaited, mut outcome) = (Vec::new(), Ok(()));
        plan.all_uses(
            #[inline(always)]
            |storage, kind| {
                outcome = self.find_conflicts(storage, kind, &mut awaited);
                outcome.is_ok()
            },
        );
        outcome?;
        awaited.into_iter().try_for_each(|point| self.wait_for_other_queue(point))
    }

    /// Opens a buffer to this GPU, and adds other queues' unfinished conflicting uses to `awaited`.
    #[cold]
    fn find_conflicts(
        &self,
        storage: &Storage,
        kind: UseKind,
        awaited: &mut Vec<Point>,
    ) -> Result<()> {
        storage.grant(self.device)?;
        for (timeline, number) in storage.uses().conflicts(kind) {
            if !Arc::ptr_eq(timeline, &self.stream.timeline)
                && timeline.outcome(number).transpose()?.is_none()
            {
                awaited.push(Point { timeline: timeline.clone(), number });
            }
        }
        Ok(())
    }

    /// Waits for another queue. A barrier packet can only wait for zero, so it waits for a signal
    /// of its own, which the event thread clears. If the other queue fails instead, so does this one.
    #[cold]
    pub(crate) fn wait_for_other_queue(&mut self, awaited: Point) -> Result<()> {
        let runtime = self.device.runtime();
        // A program that only ever waits on the GPU would otherwise never reuse these signals.
        runtime.dropped_queues().sweep();
        let event_thread = runtime.session().event_thread()?;
        let gate = runtime.session().signals().create(1, Notify::Never)?;
        // SAFETY: the next line keeps the signal.
        unsafe { self.stream.stage_barrier(gate.handle()) }?;
        runtime.keep_until(vec![self.stream.latest_point()], gate.clone());
        let waiting = self.stream.timeline.clone();
        event_thread.watch(awaited.timeline.counter.clone(), move |_| {
            match awaited.timeline.ending(awaited.number) {
                None => return Next::Wait,
                Some(Ok(())) => gate.get().store(0),
                Some(Err(error)) => {
                    waiting.fail(error.context("work that this queue waited for failed"))
                }
            }
            Next::Done
        });
        Ok(())
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("device", self.device).finish_non_exhaustive()
    }
}

impl Drop for Batch<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.stream.mark.is_inherited() {
            self.stream.submit();
        }
    }
}
