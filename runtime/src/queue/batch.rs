//! Turns dispatches, copies, fills and waits into staged packets, and keeps what they use.

use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use hsa_core::GpuAddress;
use hsa_core::context::{Arguments, Transfer};
use hsa_core::machine::Packet;
use hsa_core::signal::{Next, Notify};
use kfd_sys::aql::Dispatch;
use zerocopy::IntoBytes;

use super::stream::Stream;
use crate::args::{Given, sealed::Token};
use crate::buffer::check_lengths;
use crate::entry::{Entry, QueueArguments};
use crate::host_calls::Formats;
use crate::storage::Storage;
use crate::timeline::Point;
use crate::uses::Access;
use crate::{AnyArg, Args, Buffer, Device, Element, Fence, Kernel, Launch, Untyped};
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
        // SAFETY: the caller's promise.
        unsafe { self.dispatch_inlined(&kernel.entry, &launch, &args) }
    }

    #[inline(always)]
    pub(super) unsafe fn dispatch_inlined<P>(
        &mut self,
        kernel: &Entry,
        launch: &Launch,
        args: &impl Args<P>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match kernel.is_checked {
                true => self.dispatch_checked(kernel, launch, args),
                false => args.erase(Token, |args| self.dispatch_untyped(kernel, launch, args)),
            }
        }
    }

    /// The caller's `AsRef` has been asked once, since it need not give the same list again.
    #[inline(never)]
    unsafe fn dispatch_untyped(
        &mut self,
        kernel: &Entry,
        launch: &Launch,
        args: &[AnyArg<'_>],
    ) -> Result<()> {
        kernel.check_arguments(args)?;
        // SAFETY: the caller's promise.
        unsafe { self.dispatch_checked::<Untyped>(kernel, launch, &args) }
    }

    /// Each step erases the arguments anew. While no call is given their list, the compiler knows
    /// their kinds and sizes.
    #[inline(always)]
    unsafe fn dispatch_checked<P>(
        &mut self,
        kernel: &Entry,
        launch: &Launch,
        args: &impl Args<P>,
    ) -> Result<()> {
        self.stream.check()?;
        kernel.module.loaded.image.check_local(self.device, "the kernel")?;
        let packet = args.erase(
            Token,
            #[inline(always)]
            |args| kernel.plan(launch, args),
        )?;
        self.stream.prepare_for(self.device, kernel)?;
        if !args.erase(
            Token,
            #[inline(always)]
            |args| self.are_settled(args),
        ) {
            args.erase(Token, |args| self.order_arguments(args))?;
        }
        if let Some(formats) = &kernel.printf_formats {
            // SAFETY: the caller vouches for the kernel, and its buffers are in order.
            return args.erase(Token, |args| unsafe {
                self.stage_printing(kernel, formats, *launch, args)
            });
        }
        // SAFETY: the caller's promise, and the packet is this launch's.
        args.erase(
            Token,
            #[inline(always)]
            |args| unsafe { self.stage(kernel, packet, launch, args) },
        )
    }

    /// Whether this queue reaches all of the buffers, and no other has ever used them.
    #[inline(always)]
    fn are_settled(&self, args: &[AnyArg<'_>]) -> bool {
        args.iter().all(
            #[inline(always)]
            |arg| match arg.0 {
                Given::Buffer(storage, _) => {
                    storage.is_local(self.device) && storage.uses.is_only_on(&self.stream.timeline)
                }
                _ => true,
            },
        )
    }

    #[inline(always)]
    unsafe fn stage(
        &mut self,
        kernel: &Entry,
        mut packet: Dispatch,
        launch: &Launch,
        args: &[AnyArg<'_>],
    ) -> Result<()> {
        let encode = |block: &mut [u8], address, queue: &QueueArguments| {
            kernel.write_arguments(block, &packet, launch, args, queue);
            packet.kernarg_address = address;
            Packet::dispatch(packet)
        };
        // SAFETY: the caller vouches for the kernel, and the next lines keep what it uses.
        unsafe {
            self.stream.stage_dispatch(kernel.argument_bytes, kernel.argument_alignment, encode)
        }?;
        let (timeline, number) = (&self.stream.timeline, self.stream.latest());
        kernel.module.loaded.image.uses.record(timeline, number, Access::Read);
        for arg in args {
            if let Given::Buffer(storage, access) = arg.0 {
                storage.uses.record(timeline, number, access);
            }
        }
        Ok(())
    }

    /// As [`Self::stage`], and the host then prints. It plans anew, which keeps the usual path's
    /// packet in registers.
    #[cold]
    #[inline(never)]
    unsafe fn stage_printing(
        &mut self,
        kernel: &Entry,
        formats: &Arc<Formats>,
        launch: Launch,
        args: &[AnyArg<'_>],
    ) -> Result<()> {
        self.stream.prepare_to_print(self.device)?;
        // SAFETY: the caller vouches for the kernel, whose dispatch is then the last packet.
        unsafe {
            self.stage(kernel, kernel.plan(&launch, args)?, &launch, args)?;
            self.stream.stage_printing(formats);
        }
        Ok(())
    }

    /// Adds a copy between two buffers of the same length.
    pub fn copy<T: Element>(
        &mut self,
        to: &mut impl Buffer<T>,
        from: &impl Buffer<T>,
    ) -> Result<()> {
        check_lengths(to.bytes(), from.bytes())?;
        let (bytes, to, from) = (to.bytes() as u64, to.storage(), from.storage());
        let copy =
            Transfer::Copy { to: GpuAddress(to.address), from: GpuAddress(from.address), bytes };
        self.transfer(copy, &[(to, Access::Write), (from, Access::Read)])
    }

    /// Adds a fill. The size of `T` must be 1, 2, 4, 8 or 16, which the compiler checks.
    pub fn fill<T: Element>(&mut self, buffer: &mut impl Buffer<T>, value: T) -> Result<()> {
        const {
            assert!(
                matches!(size_of::<T>(), 1 | 2 | 4 | 8 | 16),
                "fill takes elements of 1, 2, 4, 8 or 16 bytes"
            )
        };
        let pattern = std::array::from_fn(|index| value.as_bytes()[index % size_of::<T>()]);
        let fill = Transfer::Fill {
            to: GpuAddress(buffer.storage().address),
            pattern,
            bytes: buffer.bytes() as u64,
        };
        self.transfer(fill, &[(buffer.storage(), Access::Write)])
    }

    /// Holds up later work until `fence` is done.
    pub fn wait_for(&mut self, fence: &Fence) -> Result<()> {
        self.stream.check()?;
        if !fence.origin.runtime.is(self.device.runtime()) {
            return Err(Error::invalid("the fence belongs to another runtime"));
        }
        if Arc::ptr_eq(&fence.origin.timeline, &self.stream.timeline) {
            return Ok(());
        }
        if fence.is_done()? { Ok(()) } else { self.bridge(fence.point()) }
    }

    /// Hands the work to the GPU.
    #[inline(always)]
    pub fn submit(self) -> Fence {
        Fence { origin: self.stream.origin.clone(), number: self.stream.latest() }
    }

    /// As dropping it, but inlined, right after a step that succeeded. Returns the submission's number.
    #[inline(always)]
    pub(super) fn finish(self) -> u64 {
        let stream = &mut ManuallyDrop::new(self).stream;
        let number = stream.latest();
        stream.submit();
        number
    }

    fn transfer(&mut self, transfer: Transfer, buffers: &[(&Storage, Access)]) -> Result<()> {
        self.stream.check()?;
        let builtins = self.device.gpu().builtins()?;
        self.order_after_other_queues(buffers.iter().copied())?;
        let encode = |block: &mut [u8], address, _: &QueueArguments| {
            let (packet, arguments) = builtins.dispatch(transfer, address);
            block.copy_from_slice(arguments.as_bytes());
            packet
        };
        // SAFETY: the transfer stays within the buffers, which the next line keeps.
        unsafe { self.stream.stage_dispatch(size_of::<Arguments>() as u32, 64, encode) }?;
        self.record(buffers.iter().copied());
        Ok(())
    }

    #[inline(never)]
    fn order_arguments(&mut self, args: &[AnyArg<'_>]) -> Result<()> {
        self.order_after_other_queues(args.iter().filter_map(|arg| match arg.0 {
            Given::Buffer(storage, access) => Some((storage, access)),
            _ => None,
        }))
    }

    /// Makes the next packet wait for other queues' conflicting uses of its buffers.
    #[inline]
    fn order_after_other_queues<'a>(
        &mut self,
        buffers: impl Iterator<Item = (&'a Storage, Access)>,
    ) -> Result<()> {
        // Every buffer is checked before the first wait is added.
        let mut awaited = Vec::new();
        for (storage, access) in buffers {
            storage.grant(self.device)?;
            for (timeline, number) in storage.uses.conflicts(access) {
                if !Arc::ptr_eq(timeline, &self.stream.timeline)
                    && timeline.outcome(number).transpose()?.is_none()
                {
                    awaited.push(Point { timeline: timeline.clone(), number });
                }
            }
        }
        awaited.into_iter().try_for_each(|point| self.bridge(point))
    }

    #[inline]
    fn record<'a>(&self, used: impl Iterator<Item = (&'a Storage, Access)>) {
        for (storage, access) in used {
            storage.uses.record(&self.stream.timeline, self.stream.latest(), access);
        }
    }

    /// Waits for another queue. A barrier packet can only wait for zero, so it waits for a signal
    /// of its own, which the event thread clears. If the other queue fails instead, so does this one.
    #[cold]
    pub(crate) fn bridge(&mut self, awaited: Point) -> Result<()> {
        let shared = &self.device.runtime().0;
        // A program that only ever waits on the GPU would otherwise never reuse these signals.
        shared.retired.sweep();
        let monitor = shared.session.event_thread()?;
        let gate = shared.session.signals().create(1, Notify::Never)?;
        // SAFETY: the next line keeps the signal.
        unsafe { self.stream.stage_barrier(gate.handle()) }?;
        shared.retired.keep(vec![self.stream.latest_point()], gate.clone());
        let waiting = self.stream.timeline.clone();
        monitor.watch(awaited.timeline.counter.clone(), move |_| {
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
