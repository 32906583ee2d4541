//! Copies and fills that the caller waits for.
//!
//! The CPU makes a copy if it reaches both ends, and otherwise a GPU does. That uses a copy engine,
//! unless the session also makes asynchronous copies. Those may hold an engine until the caller
//! acts, so kernels serve then, as they do for fills and within one GPU.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::engine_queue::Ending;
use super::engines::EngineQueues;
use super::kernel_queue::{Job, KernelQueue};
use super::own_engines::{EngineCopy, OwnEngines};
use super::place::Place;
use super::request::{BoxSize, End, Request};
use super::route::Route;
use super::started::Started;
use super::{locate, staging};
use crate::address::GpuAddress;
use crate::context::{Context, GpuContext, Transfer};
use crate::driver::Adapter;
use crate::error::{Error, Result};
use crate::machine::{Coherence, GpuIndex};
use crate::memory::{Allocation, Location, Pinned, Pool, Usage};
use crate::queue::ComputeQueue;
use crate::sync::{Lazy, rank};

/// From this size it is cheaper to open pageable memory to a GPU than to stage it.
const WORTH_OPENING: u64 = 1 << 20;

pub struct Transfers {
    /// One for each GPU. It never waits for a client's signal, so it always moves.
    queues: Vec<Lazy<KernelQueue, { rank::TRANSFER_QUEUE }>>,
    pub(super) engines: Vec<EngineQueues>,
    /// Relaxed: it is set before the first asynchronous copy can be asked for.
    pub(super) engines_may_wait: AtomicBool,
    gpus: Vec<Arc<GpuContext>>,
    pub(super) context: Arc<Context>,
}

impl Drop for Transfers {
    fn drop(&mut self) {
        // These are the session's last queues.
        self.engines.clear();
        self.queues.clear();
        if !self.context.deferred.finish() {
            self.context.stop_event_thread();
        }
    }
}

impl Transfers {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        let adapters = context.connection.gpus.iter();
        let gpus: Vec<_> =
            adapters.map(|gpu| GpuContext::new(context.clone(), gpu.index)).collect();
        Self {
            queues: gpus.iter().map(|_| Lazy::default()).collect(),
            engines: gpus.iter().cloned().map(EngineQueues::new).collect(),
            engines_may_wait: AtomicBool::new(false),
            gpus,
            context,
        }
    }

    #[inline]
    pub(crate) fn gpu(&self, index: GpuIndex) -> &Arc<GpuContext> {
        &self.gpus[index]
    }

    /// Makes a GPU ready for other queues: this one comes first (Q12), and drops any older code
    /// that the caches hold at the built-in code's address (L5).
    pub(crate) fn prepare(&self, gpu: &Adapter) -> Result<()> {
        self.queue(gpu).map(drop)
    }

    pub(super) fn queue(&self, gpu: &Adapter) -> Result<&KernelQueue> {
        self.queue_and_whether_new(gpu).map(|(queue, _)| queue)
    }

    fn queue_and_whether_new(&self, gpu: &Adapter) -> Result<(&KernelQueue, bool)> {
        gpu.check()?;
        let mut is_new = false;
        let queue = self.queues[gpu.index].get_or_build(|| {
            let queue = KernelQueue::create_small(self.gpu(gpu.index))?;
            is_new = true;
            // SAFETY: the job names no memory.
            unsafe { queue.start(Job::InvalidateCode) }?.wait().map(|()| queue)
        })?;
        queue.announced().queue().check().map(|()| (queue, is_new))
    }

    pub(super) fn existing_queue(&self, gpu: GpuIndex) -> Option<&KernelQueue> {
        self.queues[gpu].get()
    }

    pub(super) fn existing_queues(&self) -> impl Iterator<Item = &ComputeQueue> {
        self.queues.iter().filter_map(Lazy::get).map(KernelQueue::queue)
    }

    /// Makes a GPU forget all cached code, and waits for that (L5).
    pub(crate) fn invalidate_code(&self, gpu: &Adapter) -> Result<()> {
        match self.queue_and_whether_new(gpu)? {
            // A new queue begins with that.
            (_, true) => Ok(()),
            // SAFETY: the job names no memory.
            (queue, false) => unsafe { queue.start(Job::InvalidateCode) }?.wait(),
        }
    }

    /// Writes to memory the stores that a GPU's caches hold, and waits for that (M3).
    pub fn write_back(&self, gpu: &Adapter) -> Result<()> {
        // No kernel has run before this queue exists.
        // SAFETY: the job names no memory.
        self.queues[gpu.index].get().map_or(Ok(()), |it| unsafe { it.start(Job::Barrier) }?.wait())
    }

    /// Queues on the GPU's copy engines, for one compute queue alone. None exists yet.
    pub fn own_engines(&self, gpu: &Adapter) -> OwnEngines {
        OwnEngines::new(self.gpu(gpu.index).clone())
    }

    /// Hands a copy to one of those. `None` leaves it to a kernel: it is within one GPU, there is no engine
    /// or no room, or the engine cannot describe it. If it is `timed`, `done` gets its start and end.
    ///
    /// # Safety
    ///
    /// Both boxes and the two signals stay valid until the copy is done or `own` has been stopped, and
    /// nothing else uses the destination from its start. The copy before it is done by then.
    pub unsafe fn submit_to(
        &self,
        own: &mut OwnEngines,
        request: &Request,
        timed: bool,
    ) -> Result<Option<EngineCopy>> {
        // SAFETY: the caller makes the same promises.
        unsafe { own.submit(&self.engines[own.gpu.index], request, timed) }
    }

    /// Finds out what a range is, to be read or to `write`. It fails if the range runs out of an
    /// allocation.
    pub fn place(&self, address: u64, bytes: u64, write: bool) -> Result<Place> {
        let mut place = Place::unknown(address);
        locate::all(&self.context, [(&mut place, bytes, write)]).map(|()| place)
    }

    /// As [`Self::place`], for both ends of a copy that is not empty.
    #[inline(always)]
    pub fn locate(&self, request: &mut Request) -> Result<()> {
        locate::ends(&self.context, request)
    }

    /// As [`Self::locate`], for a line whose ends are both written, and so must not overlap.
    pub fn locate_for_swap(&self, Request { to, from, extent }: &mut Request) -> Result<()> {
        let starts = to.place.host_address().zip(from.place.host_address());
        if starts.is_some_and(|(to, from)| to.0.abs_diff(from.0) < extent.bytes) {
            return Err(Error::invalid("the two ends of a swap overlap"));
        }
        locate::all(&self.context, [to, from].map(|end| (&mut end.place, extent.bytes, true)))
    }

    /// Host memory for bytes on their way to or from a GPU.
    pub(crate) fn allocate_staging(&self, gpu: &Adapter, bytes: u64) -> Result<Arc<Allocation>> {
        let usage = Usage::data(Coherence::Fine).near(&self.context.connection, gpu);
        let pool = Pool { location: Location::Host, usage };
        self.context.memory.allocate(pool, bytes as usize).map(Arc::new)
    }

    /// Copies, and waits.
    ///
    /// # Safety
    ///
    /// Both boxes are valid, and nothing else uses the destination.
    pub unsafe fn copy(&self, request: &Request) -> Result<()> {
        // SAFETY: the caller keeps both boxes valid and the destination unused, which is all that
        // these calls need.
        unsafe {
            if request.extent.is_empty() || self.try_directly(request)? {
                return Ok(());
            }
            self.prepare_for(request)?;
            match self.open_pageable_end(request) {
                Some((opened, pinned)) => self
                    .try_directly(&opened)
                    .map(drop)
                    .inspect_err(|_| self.context.deferred.keep_until_stopped(pinned)),
                None => self.copy_changing(request, &|_| ()),
            }
        }
    }

    /// As [`Self::copy`], through host memory, where `change` is given whole rows or 2 MiB of one.
    ///
    /// # Safety
    ///
    /// As for [`Self::copy`].
    pub(crate) unsafe fn copy_changing(
        &self,
        request: &Request,
        change: &dyn Fn(&mut [u8]),
    ) -> Result<()> {
        self.prepare_for(request)?;
        let gpu = &self.context.connection.gpus[request.owners().next().unwrap_or(GpuIndex::FIRST)];
        let memory = self.allocate_staging(gpu, staging::bytes_for(request.extent))?;
        // SAFETY: the caller vouches for the boxes, and the memory is new and long enough.
        unsafe { self.copy_staged(request, &memory, change) }
    }

    /// After this, a staged copy needs nothing from the driver, and only a GPU's failure stops it.
    pub(super) fn reserve_for(&self, request: &Request) -> Result<()> {
        self.prepare_for(request)?;
        request.owners().try_for_each(|gpu| self.queue(&self.gpus[gpu])?.reserve_signal().map(drop))
    }

    fn prepare_for(&self, request: &Request) -> Result<()> {
        for place in [&request.from.place, &request.to.place] {
            let Some(gpu) = place.owner().map(|it| &self.context.connection.gpus[it]) else {
                continue;
            };
            if place.address_on(gpu).is_none() {
                return Err(Error::invalid(format!("{gpu} has no access to the memory to copy")));
            }
            self.prepare(gpu)?;
        }
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`staging::copy`].
    pub(super) unsafe fn copy_staged(
        &self,
        request: &Request,
        memory: &Arc<Allocation>,
        change: &dyn Fn(&mut [u8]),
    ) -> Result<()> {
        // SAFETY: the caller vouches for the boxes and the memory, and `staging` waits.
        unsafe { staging::copy(request, memory, change, |leg| self.start(leg)) }.inspect_err(|_| {
            self.keep([&request.to.place, &request.from.place, &Place::of(memory)])
        })
    }

    /// Returns whether the CPU or one GPU reaches both ends, and so has made the copy.
    ///
    /// # Safety
    ///
    /// As for [`Self::copy`].
    pub(super) unsafe fn try_directly(&self, request: &Request) -> Result<bool> {
        // SAFETY: the caller vouches for the boxes.
        if unsafe { request.try_on_cpu() } {
            return Ok(true);
        }
        // SAFETY: the caller vouches for the boxes, and this waits.
        let Some(started) = (unsafe { self.start(request) }) else { return Ok(false) };
        started?.wait().inspect_err(|_| self.keep([&request.to.place, &request.from.place]))?;
        Ok(true)
    }

    /// Starts a copy on a GPU that reaches both ends, if one owns either.
    ///
    /// # Safety
    ///
    /// As for [`Self::copy`], until the caller has waited.
    unsafe fn start(&self, request: &Request) -> Option<Result<Started<'_>>> {
        let (gpu, transfer) = request.direct(&self.context.connection, None)?;
        let start = || {
            let queue = self.queue(gpu)?;
            if !self.engines_may_wait.load(Relaxed)
                && let route = Route::for_copy(&self.context, gpu, request, None)?
                && let engines = &self.engines[gpu.index]
                && let Some(engine) = engines.queue(route)?
                && let signal = self.context.signals.create(1, self.context.notify())?
                && let (done, ending) = (signal.get(), Ending::OwnSignal)
                // SAFETY: the caller vouches for the boxes, and its wait keeps the signal.
                && unsafe { engines.try_submit_ganged((route, request), &transfer, &[], done, ending)? || engine.try_submit(&transfer, &[], done, ending) }
            {
                return Ok(Started { gpu: self.gpu(gpu.index), queue: None, signal, end: 0 });
            }
            // SAFETY: the caller vouches for the boxes.
            unsafe { queue.start(Job::Transfer(transfer)) }
        };
        Some(start())
    }

    /// The same copy, with its pageable end opened to the GPU that owns the other, if that pays.
    /// It is refused for read-only memory on some kernels, and staging then serves.
    ///
    /// # Safety
    ///
    /// The GPU may use the pageable box, which stays mapped while the pin lives.
    unsafe fn open_pageable_end(&self, request: &Request) -> Option<(Request, Option<Pinned>)> {
        let gpu = &self.context.connection.gpus[request.owners().next()?];
        let mut opened = request.clone();
        let write = request.to.place.owner().is_none();
        let end = if write { &mut opened.to } else { &mut opened.from };
        let (Place::Pageable { address }, WORTH_OPENING..) =
            (end.place.clone(), request.extent.total_bytes())
        else {
            return None;
        };
        let bytes = end.span(request.extent);
        // SAFETY: the caller lends the box for the copy, which outlasts the pin.
        let pinned = unsafe { self.context.locks.open_for_copy(gpu, address, bytes, write) }?;
        end.place = match &pinned {
            Some(pinned) => Place::Host { address, gpu_address: pinned.gpu_address() },
            None => Place::Opened { address, gpu: gpu.index },
        };
        Some((opened, pinned))
    }

    /// Repeats `pattern` over `bytes`, cuts the last repeat short if need be, and waits.
    ///
    /// # Safety
    ///
    /// The range is valid, and nothing else uses it.
    pub unsafe fn fill(&self, place: &Place, pattern: [u8; 16], bytes: u64) -> Result<()> {
        let address = match *place {
            Place::Vram { address: to, gpu, .. } => {
                let queue = self.queue(&self.gpus[gpu])?;
                // SAFETY: the caller vouches for the range, which is this GPU's, and this waits.
                let started =
                    unsafe { queue.start(Job::Transfer(Transfer::Fill { to, pattern, bytes })) };
                return started.and_then(Started::wait).inspect_err(|_| self.keep([place]));
            }
            Place::Host { address, .. }
            | Place::Opened { address, .. }
            | Place::Pageable { address } => address.as_ptr(),
        };
        // SAFETY: the caller vouches for the range, and the CPU reaches all but VRAM.
        let range = unsafe { std::slice::from_raw_parts_mut(address, bytes as usize) };
        let (whole, rest) = range.as_chunks_mut();
        whole.fill(pattern);
        rest.copy_from_slice(&pattern[..rest.len()]);
        Ok(())
    }

    /// Repeats an element of up to 16 bytes over a box, and waits. Each row is whole elements.
    ///
    /// # Safety
    ///
    /// The box is valid and not empty, and nothing else uses it.
    pub(crate) unsafe fn fill_box(&self, to: &End, extent: BoxSize, element: &[u8]) -> Result<()> {
        let pattern = std::array::from_fn(|byte| element[byte % element.len()]);
        if extent == BoxSize::line(extent.bytes) {
            // SAFETY: the caller vouches for the box, which is this range.
            return unsafe { self.fill(&to.place, pattern, extent.bytes) };
        }
        let gpu = &self.context.connection.gpus[to.place.owner().unwrap_or(GpuIndex::FIRST)];
        let row = self.allocate_staging(gpu, extent.bytes)?;
        let from = End { place: Place::of(&row), row: 0, slice: 0 };
        // SAFETY: the row is new and that long. Every row of the caller's box is copied from it.
        unsafe {
            self.fill(&from.place, pattern, extent.bytes)?;
            self.copy(&Request { to: to.clone(), from, extent })
        }
    }

    /// Nothing shows that a failed GPU is done with a transfer's memory, until its queues are gone.
    #[cold]
    fn keep<const N: usize>(&self, used: [&Place; N]) {
        for place in used {
            let (Place::Vram { address: GpuAddress(address), .. }
            | Place::Host { gpu_address: GpuAddress(address), .. }) = *place
            else {
                continue;
            };
            self.context.memory.never_reuse(address);
            let buffer = self.context.memory.find(address).map(|found| found.object);
            self.context.deferred.keep_until_stopped((place.clone(), buffer));
        }
    }
}
