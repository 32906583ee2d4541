//! Stages plans and waits on a queue: orders each after other queues, and records what it uses.

use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use hsa_core::signal::{Notify, Signal};
use kfd_sys::aql::Dispatch;

use super::stream::Stream;
use crate::args::Listed;
use crate::loaded_kernel::{LoadedKernel, QueueArguments};
use crate::plan::{DispatchPlan, Moved, Plan, TransferPlan};
use crate::storage::Span;
use crate::timeline::Point;
use crate::trace::Work;
use crate::uses::UseKind;
use crate::{Args, Buffer, Command, Device, Element, Fence, Graph, Kernel, Launch};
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
                false => self.dispatch_untyped(kernel, launch, args),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Self::dispatch`].
    #[inline(never)]
    unsafe fn dispatch_untyped<P>(
        &mut self,
        kernel: &Arc<LoadedKernel>,
        launch: &Launch,
        args: &impl Args<P>,
    ) -> Result<()> {
        // SAFETY: the caller promises that the kernel stays in bounds, and `args` borrows the buffers.
        Listed::with(args, |args| unsafe {
            self.stage(&DispatchPlan::checked(kernel, launch, args)?)
        })
    }

    /// Adds a fill. The size of `T` must be 1, 2, 4, 8 or 16, which the compiler checks.
    pub fn fill<T: Element>(&mut self, buffer: &mut impl Buffer<T>, value: T) -> Result<()> {
        self.transfer(&TransferPlan::fill(self.device, buffer, value)?)
    }

    /// Has a kernel make it.
    pub(super) fn transfer(&mut self, plan: &TransferPlan<'_>) -> Result<()> {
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

    /// Adds all the steps of a graph.
    ///
    /// # Safety
    ///
    /// As for [`Queue::replay`](super::Queue::replay).
    pub unsafe fn replay(&mut self, graph: &Graph) -> Result<()> {
        self.stream.check()?;
        graph.device().check_is(self.device, "the graph")?;
        for kernel in graph.runs().filter_map(|(_, command)| command?.kernel()) {
            // SAFETY: the caller vouches for each kernel, and so for its module's constructors.
            unsafe { self.prepare_for(kernel) }?;
        }
        let mut awaited = Vec::new();
        for (span, kind) in graph.uses().filter(|&(span, _)| !self.is_only_here(span)) {
            self.find_conflicts(span, kind, &mut awaited)?;
        }
        self.wait_for_each(awaited)?;
        if self.stream.is_timed {
            // SAFETY: the caller promises both that they stay in bounds and that their buffers are free.
            return graph.commands().try_for_each(|command| unsafe { self.stage(command) });
        }
        graph.count_replay();
        let mut recorded = None;
        for (mut packets, command) in graph.runs() {
            while !packets.is_empty() {
                // SAFETY: the caller promises that they stay in bounds, and the records keep their memory.
                packets = unsafe { self.stream.stage_packets(packets) }?;
                let (timeline, number) = (&self.stream.timeline, self.stream.latest());
                if recorded.replace(number) != Some(number) {
                    graph.uses().for_each(|(span, kind)| span.record(timeline, number, kind));
                    self.stream.reaches_outside = true;
                }
            }
            // SAFETY: the caller promises both that it stays in bounds and that its buffers are free.
            command.map_or(Ok(()), |command| unsafe { self.stage(command) })?;
        }
        Ok(())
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
        if fence.is_done()? { Ok(()) } else { self.wait_for_other_queue(&fence.point()) }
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
    pub(super) unsafe fn stage(&mut self, plan: &impl Plan) -> Result<()> {
        let kernel = plan.kernel();
        self.stream.check()?;
        plan.device().check_is(self.device, kernel.map_or("the command", |_| "the kernel"))?;
        if plan.is_empty() {
            return Ok(());
        }
        let has_extras = kernel.is_some_and(|kernel| kernel.has_extras) | self.stream.is_timed;
        if has_extras {
            // SAFETY: the caller vouches for the kernel, and so for its module's constructors.
            unsafe { self.precede_dispatch(kernel) }?;
        }
        let reaches_outside = self.order_after_other_queues(plan)?;

        let (bytes, alignment) = plan.argument_layout();
        // SAFETY: the caller promises that it stays in bounds, and the records below keep its memory.
        unsafe {
            self.stream.stage_dispatch(
                bytes,
                alignment,
                #[inline(always)]
                |block: &mut [u8], address, queue: &QueueArguments| {
                    plan.encode(block, address, queue)
                },
            )
        }?;
        self.stream.reaches_outside |= reaches_outside | has_extras;
        self.record_uses(plan);
        if has_extras {
            // SAFETY: its dispatch has just been staged.
            unsafe { self.follow_dispatch(kernel, plan.packet(), plan.moves()) };
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn record_uses(&self, plan: &impl Plan) {
        let (timeline, number) = (&self.stream.timeline, self.stream.latest());
        plan.for_each_use(
            #[inline(always)]
            |span, kind| span.record(timeline, number, kind),
        );
        if let Some(kernel) = plan.kernel() {
            kernel.module.loaded.image.whole().record(timeline, number, UseKind::Read);
        }
    }

    /// # Safety
    ///
    /// The constructors and the destructors of the kernel's module are safe to run.
    unsafe fn prepare_for(&mut self, kernel: &LoadedKernel) -> Result<()> {
        self.stream.prepare_for(self.device, kernel)?;
        // SAFETY: the caller vouches for them.
        unsafe { kernel.module.construct() }
    }

    /// Does all that may fail, so that [`Self::follow_dispatch`] cannot.
    ///
    /// # Safety
    ///
    /// As for [`Self::prepare_for`].
    #[cold]
    unsafe fn precede_dispatch(&mut self, kernel: Option<&Arc<LoadedKernel>>) -> Result<()> {
        // SAFETY: the caller vouches for the module.
        kernel.map_or(Ok(()), |kernel| unsafe { self.prepare_for(kernel) })?;
        if self.stream.is_timed && self.stream.stamps.is_none() {
            self.stream.stamps = Some(self.new_stamps()?);
        }
        Ok(())
    }

    /// A signal in which the GPU can note a start and an end.
    pub(super) fn new_stamps(&self) -> Result<Signal> {
        self.device.gpu().render.check_owner()?;
        self.device.gpu().start_clock()?;
        let stamps = self.device.runtime().session().signals().create(1, Notify::Never)?;
        stamps.get().set_stamps([0; 2]);
        Ok(stamps)
    }

    /// Records the use of the kernel's libraries, gives the host its turn to print, and times it.
    ///
    /// # Safety
    ///
    /// This dispatch is the packet that was staged last.
    #[cold]
    unsafe fn follow_dispatch(
        &mut self,
        kernel: Option<&Arc<LoadedKernel>>,
        packet: Dispatch,
        moves: Option<Moved>,
    ) {
        let (timeline, number) = (&self.stream.timeline, self.stream.latest());
        for library in kernel.iter().flat_map(|kernel| &kernel.module.loaded.libraries) {
            library.loaded.image.whole().record(timeline, number, UseKind::Read);
        }
        let formats = kernel.and_then(|kernel| kernel.printf_formats.as_ref());
        if let Some(formats) = formats {
            // SAFETY: the caller promises that a dispatch was staged last.
            unsafe { self.stream.stage_printing(formats) };
        }
        if let Some(stamps) = self.stream.stamps.take() {
            // SAFETY: the caller promises that the dispatch is the last step.
            unsafe { self.stream.complete_with(stamps.clone(), formats.is_some()) };
            let name = kernel.map_or("the runtime's own fill", |kernel| &kernel.metadata.name);
            self.trace(moves.map_or(Work::Kernel(name, packet), Work::Copy), stamps);
        }
    }

    /// Tells any trace of the step that was staged last.
    pub(super) fn trace(&self, work: Work<'_>, stamps: Signal) {
        if let Some(trace) = self.device.runtime().trace() {
            trace.add(self.device, self.stream.id(), work, stamps, self.stream.latest_point());
        }
    }

    #[inline(always)]
    fn is_only_here(&self, Span { storage, .. }: Span<'_>) -> bool {
        storage.is_local(self.device) && storage.uses().is_only_on(&self.stream.timeline)
    }

    /// Makes the next packet wait for other queues' conflicting uses of the plan's buffers. Returns
    /// whether any of those lies outside this GPU's VRAM.
    #[inline(always)]
    pub(super) fn order_after_other_queues(&mut self, plan: &impl Plan) -> Result<bool> {
        let mut reaches_outside = false;
        let is_only_here = plan.all_uses(
            #[inline(always)]
            |span, _| {
                reaches_outside |= span.storage.is_in_host_memory();
                self.is_only_here(span)
            },
        );
        if is_only_here {
            return Ok(reaches_outside);
        }
        // Every buffer is checked before the first wait is added.
        let mut awaited = Vec::new();
        plan.try_each_use(
            #[inline(always)]
            |span, kind| {
                reaches_outside |= !span.storage.is_on(self.device);
                self.find_conflicts(span, kind, &mut awaited)
            },
        )?;
        self.wait_for_each(awaited).map(|()| reaches_outside)
    }

    #[cold]
    pub(super) fn wait_for_each(&mut self, awaited: Vec<Point>) -> Result<()> {
        awaited.iter().try_for_each(|point| self.wait_for_other_queue(point))
    }

    /// Opens a buffer to this GPU, and adds other queues' unfinished conflicting uses to `awaited`,
    /// which has the latest of each timeline.
    #[cold]
    pub(super) fn find_conflicts(
        &self,
        span: Span<'_>,
        kind: UseKind,
        awaited: &mut Vec<Point>,
    ) -> Result<()> {
        span.storage.grant(self.device)?;
        for (timeline, number) in span.conflicts(kind, Some(&self.stream.timeline)) {
            if timeline.outcome(number).transpose()?.is_some() {
                continue;
            }
            match awaited.iter_mut().find(|point| Arc::ptr_eq(&point.timeline, timeline)) {
                Some(point) => point.number = point.number.max(number),
                None => awaited.push(Point { timeline: timeline.clone(), number }),
            }
        }
        Ok(())
    }

    /// Has the GPU wait for another queue. If that fails instead, so does this one.
    #[cold]
    pub(crate) fn wait_for_other_queue(&mut self, awaited: &Point) -> Result<()> {
        self.stream.stage_wait(awaited)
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
