//! Moving data in a queue's order: copies, uploads, downloads and prefetches.
//!
//! A large copy to or from other memory than the GPU's own is a copy engine's, which leaves the compute
//! units to other queues. The queue gives the engine its turn with two barriers.

use hsa_core::GpuAddress;
use hsa_core::context::Transfer;
use hsa_core::memory::{Location, svm};
use hsa_core::report::say;
use hsa_core::signal::{Notify, Watcher};
use hsa_core::transfer::{BoxSize, End, EngineCopy, Place, Request};
use zerocopy::IntoBytes;

use super::{Batch, Queue};
use crate::buffer::{Sealed, check_lengths};
use crate::plan::{Plan, TransferPlan};
use crate::storage::Span;
use crate::trace::Work;
use crate::uses::UseKind;
use crate::{Buffer, DeviceBuffer, Element, Fence, HostBuffer, Pitched, Result};

/// Below this, a kernel is done before an engine has been given its turn and handed it back.
const WORTH_AN_ENGINE: u64 = 128 << 10;

impl Queue {
    /// Submits a copy between two buffers of the same length. From 128 KiB, a copy engine makes one
    /// that leaves or enters this GPU's VRAM, so it overlaps other queues' kernels.
    pub fn copy<T: Element>(
        &mut self,
        to: &mut impl Buffer<T>,
        from: &impl Buffer<T>,
    ) -> Result<Fence> {
        self.submit_one(|batch| batch.copy(to, from))
    }

    /// As [`Self::copy`], for a rectangle or a box. It fails if that runs out of either end.
    pub fn copy_pitched<T: Element>(
        &mut self,
        to: &mut impl Buffer<T>,
        from: &impl Buffer<T>,
        shape: Pitched,
    ) -> Result<Fence> {
        self.submit_one(|batch| batch.copy_pitched(to, from, shape))
    }

    /// Submits a copy of `data`, which has the same length as `to`. It does not wait for the GPU: the
    /// data goes to pinned memory first, which is freed after the copy.
    pub fn upload<T: Element>(&mut self, to: &mut impl Buffer<T>, data: &[T]) -> Result<Fence> {
        check_lengths(to.span().bytes(), size_of_val(data))?;
        let mut staged = self.device.alloc_host_unzeroed::<T>(data.len())?;
        staged.write()?.as_mut_bytes().copy_from_slice(data.as_bytes());
        self.copy(to, &staged)
    }

    /// Submits a copy into a new host buffer, and returns that without waiting. Its
    /// [`read`](HostBuffer::read) waits for the copy, and [`Self::fence`] gives something to await.
    ///
    /// ```
    /// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
    /// let mut queue = device.queue()?;
    /// let mut buffer = queue.alloc::<u32>(4)?;
    /// queue.upload(&mut buffer.slice_mut(..2), &[1, 2])?;
    /// let result = queue.download(&buffer)?;
    /// // Nothing has waited for the GPU until here.
    /// assert_eq!(result.read()?, [1, 2, 0, 0]);
    /// # Ok::<(), hsa::Error>(())
    /// ```
    pub fn download<T: Element>(&mut self, from: &impl Buffer<T>) -> Result<HostBuffer<T>> {
        let mut result = self.device.alloc_host_unzeroed(from.len())?;
        self.copy(&mut result, from).map(|_| result)
    }

    /// As [`Device::alloc`](crate::Device::alloc), but it does not wait: this queue does the zeroing.
    pub fn alloc<T: Element>(&mut self, len: usize) -> Result<DeviceBuffer<T>> {
        let buffer = self.device.alloc_unzeroed(len)?;
        let (span, mut batch) = (buffer.span(), self.batch());
        let (to, bytes) = (GpuAddress(span.part.address), span.part.bytes);
        batch.transfer(&TransferPlan::new(
            batch.device,
            Transfer::Fill { to, pattern: [0; 16], bytes },
            span,
            None,
        )?)?;
        Ok(buffer)
    }

    /// Has the driver move [managed memory](crate::Device::alloc_managed) to this queue's GPU, before
    /// the queue's later work. Other memory stays where it is.
    pub fn prefetch<T: Element>(&mut self, buffer: &impl Buffer<T>) -> Result<Fence> {
        let gpu = Location::Gpu(self.device.gpu().index);
        self.submit_one(|batch| batch.move_pages(buffer.span(), gpu))
    }

    /// As [`Self::prefetch`], to the host. That is quicker than the CPU's faults, page by page.
    pub fn prefetch_to_host<T: Element>(&mut self, buffer: &impl Buffer<T>) -> Result<Fence> {
        self.submit_one(|batch| batch.move_pages(buffer.span(), Location::Host))
    }
}

impl Batch<'_> {
    /// Adds a copy between two buffers of the same length.
    pub fn copy<T: Element>(
        &mut self,
        to: &mut impl Buffer<T>,
        from: &impl Buffer<T>,
    ) -> Result<()> {
        self.copy_either_way(&TransferPlan::copy(self.device, to, from)?)
    }

    /// Adds a copy of a rectangle or a box.
    pub fn copy_pitched<T: Element>(
        &mut self,
        to: &mut impl Buffer<T>,
        from: &impl Buffer<T>,
        shape: Pitched,
    ) -> Result<()> {
        self.copy_either_way(&TransferPlan::pitched(self.device, to, from, shape)?)
    }

    fn copy_either_way(&mut self, plan: &TransferPlan<'_>) -> Result<()> {
        let stays_here = plan.all_uses(|span, _| span.storage.is_on(self.device));
        if plan.transfer.bytes() >= WORTH_AN_ENGINE && !stays_here && self.offer_to_engine(plan)? {
            return Ok(());
        }
        match plan.transfer.parts(self.device.gpu().chip.family.most_groups_across) {
            None => self.transfer(plan),
            Some(mut parts) => parts.try_for_each(|part| {
                self.transfer(&TransferPlan::new(self.device, part, plan.to, plan.from)?)
            }),
        }
    }

    /// Returns whether a copy engine has taken the copy.
    #[cold]
    fn offer_to_engine(&mut self, plan: &TransferPlan<'_>) -> Result<bool> {
        self.stream.check()?;
        self.order_after_other_queues(plan)?;
        let (Some(request), Some(moved)) = (self.locate(plan.transfer)?, plan.moves()) else {
            return Ok(false);
        };
        self.stream.reserve_step()?;
        let (transfers, is_timed) = (self.device.transfers(), self.stream.is_timed);
        if is_timed {
            self.device.gpu().start_clock()?;
        }
        // SAFETY: the plan stays within its buffers and borrows them. The records below keep those, the
        // stream keeps the signals, and its barriers give the engine one copy at a time.
        let copy =
            unsafe { transfers.submit_to(&mut self.stream.hardware.engines, &request, is_timed) }?;
        let Some(EngineCopy { start, done }) = copy else { return Ok(false) };
        // SAFETY: the step has just been reserved.
        unsafe { self.stream.stage_turn(start, done.clone()) };
        self.record_uses(plan);
        self.trace(Work::Copy(moved), done);
        Ok(true)
    }

    fn locate(&self, transfer: Transfer) -> Result<Option<Request>> {
        let end = |it: hsa_core::context::Pitched<GpuAddress>| End {
            place: Place::unknown(it.address.0),
            row: it.row,
            slice: it.slice,
        };
        let mut request = match transfer {
            Transfer::Copy { to, from, bytes } => {
                let [to, from] = [to, from].map(|it| Place::unknown(it.0));
                Request::line(to, from, bytes)
            }
            Transfer::CopyRows { to, from, bytes, rows, slices } => {
                Request { to: end(to), from: end(from), extent: BoxSize { bytes, rows, slices } }
            }
            Transfer::Fill { .. } => return Ok(None),
        };
        self.device.transfers().locate(&mut request)?;
        Ok(Some(request))
    }

    /// Moving pages is a driver call that can take long, so the queue has a thread for it.
    fn move_pages(&mut self, span: Span<'_>, to: Location) -> Result<()> {
        self.stream.check()?;
        let mut awaited = Vec::new();
        self.find_conflicts(span, UseKind::Read, &mut awaited)?;
        if !span.storage.is_managed() || span.bytes() == 0 {
            return Ok(());
        }
        let (runtime, pages) =
            (self.device.runtime(), svm::pages(span.part.address, span.part.bytes)?);
        let signals = runtime.session().signals();
        let (start, done) =
            (signals.create(1, Notify::Interrupt)?, signals.create(1, Notify::Never)?);
        self.wait_for_each(awaited)?;
        self.stream.reserve_step()?;
        let thread = match &mut self.stream.prefetcher {
            Some(thread) => thread,
            absent => absent.insert(Watcher::start("hsa-prefetch", signals, ())?),
        };
        let (prefetch, end) = (runtime.session().prefetcher(), done.clone());
        thread.run_after(vec![start.clone()], move || {
            if let Err(error) = prefetch(pages, to) {
                say(format_args!("a prefetch left its memory where it was: {error}"));
            }
            end.get().store(0);
        });
        // SAFETY: the step has just been reserved.
        unsafe { self.stream.stage_turn(start, done) };
        span.record(&self.stream.timeline, self.stream.latest(), UseKind::Read);
        Ok(())
    }
}
