//! Gives a queue the scratch memory that its dispatches ask for, and takes it back (section S).
//!
//! Only the event thread does this, and but for a recall only while the queue is stalled.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use kfd_sys::amd::{self, QueueProperties};
use kfd_sys::aql::{Dispatch, packet_type};
use zerocopy::transmute;

use super::recall;
use super::ring::Ring;
use crate::context::{GpuContext, Lease, Loan, ScratchCache};
use crate::driver::{Adapter, Connection, Zone, page_size};
use crate::error::{Error, ErrorKind, Result};
use crate::machine::{Coherence, Scope, Scratch, WORKGROUP_SIZE, Waves};
use crate::memory::{BufferObject, Usage};
use crate::signal::Signal;

/// The reserve grows beyond this only for kernels that cannot run with less.
const RESERVE_LIMIT: u64 = 140 << 20;

/// A queue's scratch.
#[derive(Default)]
pub struct QueueScratch {
    /// What the GPU has been told of.
    described: Scratch,
    /// It stays until a larger one exists, or the queue ends. Firmware with recall has no need of it.
    kept: Option<BufferObject>,
    /// It serves one dispatch, or else stays until it is recalled.
    lease: Option<Lease>,
    /// The GPU's reserve, for one dispatch.
    loan: Option<Loan>,
    /// Once the GPU knows of a recall, the index of the last dispatch that uses the lease.
    pub last_use: Option<u64>,
}

/// A queue that is stalled for lack of scratch. Its earlier dispatches are done, so what it has is idle.
pub struct Stalled<'a> {
    pub gpu: &'a GpuContext,
    pub cache: &'a Arc<ScratchCache>,
    pub ring: &'a Ring,
    /// Of a wave of the dispatch that waits.
    pub lanes: u32,
    pub inactive: &'a Signal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supply {
    Given,
    /// Other queues have the only memory that would do. The inactive signal is woken when it is back.
    Later,
}

impl QueueScratch {
    /// Gives the dispatch that lacks scratch the best that can be had.
    pub fn grow(&mut self, queue: &Stalled<'_>) -> Result<Supply> {
        let &Stalled { gpu, ring, lanes, .. } = queue;
        let (context, gpu) = (&gpu.context, gpu.adapter());
        // After a recall, a dispatch asks even if what the queue had would do for it.
        if self.last_use.take().is_some() {
            self.described = Scratch::default();
        }
        let stalled = stalled_dispatch(ring, gpu, self.described, lanes);
        let (index, dispatch) = stalled.ok_or_else(|| {
            Error::new(ErrorKind::InvalidPacket, "the GPU asked for scratch that no packet needs")
        })?;
        let waves = match (queue.is_cooperative(), context.config.scratch_limits_waves) {
            (true, _) => Waves::All,
            (false, true) => Waves::Any,
            (false, false) => Waves::Most,
        };
        let rules = gpu.chip.family.scratch;
        let candidates = rules.candidates(gpu.counts, &dispatch, lanes, queue.keep_limit(), waves);
        self.lease = None;
        let found = self.find_memory(queue, &candidates).map_err(|refusal| {
            let bytes = dispatch.private_segment_size;
            refusal.context(format_args!(
                "cannot give a kernel {bytes} bytes of scratch for each work-item"
            ))
        })?;
        let Some((scratch, address)) = found else { return Ok(Supply::Later) };
        let bytes = scratch.total_bytes(gpu.counts);
        tracing::debug!(bytes, once = scratch.use_once, "gave scratch to a queue on {gpu}");
        describe(ring.abi(), &context.connection, gpu, scratch, address);
        recall::allow_use(ring.abi());
        self.described = scratch;
        if scratch.use_once {
            ask_for_return(ring, gpu, index);
        }
        Ok(Supply::Given)
    }

    /// Whether it keeps scratch that is wanted back. Single-use scratch comes back by itself.
    pub fn is_recalled(&self) -> bool {
        !self.described.use_once && self.lease.as_ref().is_some_and(Lease::is_recalled)
    }

    /// Takes back single-use or recalled scratch, whose last dispatch is done.
    pub fn take_back(&mut self, ring: &Ring, connection: &Connection, gpu: &Adapter) {
        describe_none(ring.abi(), connection, gpu);
        *self = Self { kept: self.kept.take(), ..Self::default() };
    }

    /// The queue will run no more, and may still have waves on the GPU.
    pub fn abandon(&mut self) {
        self.loan.iter_mut().for_each(Loan::write_off);
        self.lease.iter().for_each(Lease::write_off);
    }

    /// The first candidate that there is memory for, with its address. There is none for now if the
    /// queue should wait for other queues.
    fn find_memory(
        &mut self,
        queue: &Stalled<'_>,
        candidates: &[Scratch],
    ) -> Result<Option<(Scratch, u64)>> {
        let mut refusal =
            Error::new(ErrorKind::OutOfMemory, "that is more than the hardware allows");
        let Some(&least) = candidates.last() else { return Err(refusal) };
        let (context, gpu) = (&queue.gpu.context, queue.gpu);
        let (reserve, least_bytes) = (&gpu.scratch_reserve, queue.bytes(least));
        // First, since the dispatch may take all that is left. If this fails it may still run.
        let grow_reserve = |bytes| reserve.grow(bytes, |bytes| queue.allocate(bytes));
        _ = grow_reserve(queue.reserve_bytes(candidates[0], least))
            .or_else(|_| grow_reserve(least_bytes));
        for &scratch in candidates {
            match self.hold(queue, scratch) {
                Ok(address) => return Ok(Some((scratch, address))),
                Err(error) => refusal = error,
            }
            queue.cache.note_shortage();
        }
        if reserve.promises(least_bytes, queue.inactive) {
            return Ok(None);
        }
        // What is held is too small. It goes only if that makes room for something larger.
        let held = reserve.idle_bytes() + self.kept.as_ref().map_or(0, BufferObject::bytes);
        let free = gpu.available_memory(&context.connection).unwrap_or(0);
        let missing = least_bytes.saturating_sub(free as usize + held);
        if missing > queue.cache.leased_bytes() {
            return Err(refusal);
        } else if missing > 0 {
            queue.cache.recall_for(queue.inactive);
            return Ok(None);
        }
        self.kept = None;
        reserve.release();
        grow_reserve(least_bytes)?;
        Ok(Some((least, self.hold(queue, least)?)))
    }

    /// The address of memory for `scratch`, which this then holds.
    fn hold(&mut self, queue: &Stalled<'_>, scratch: Scratch) -> Result<u64> {
        let bytes = queue.bytes(scratch);
        if let Some(kept) = self.kept.as_ref().filter(|kept| kept.bytes() >= bytes) {
            return Ok(kept.address());
        }
        if !scratch.use_once && queue.recallable_limit().is_none() {
            return Ok(self.kept.insert(queue.allocate(bytes)?).address());
        }
        if scratch.use_once
            && let Some(loan) = queue.gpu.scratch_reserve.borrow(bytes)
        {
            return Ok(self.loan.insert(loan).address);
        }
        // A larger buffer that a queue kept would never lie idle again, and so never be freed.
        let most = if scratch.use_once { usize::MAX } else { bytes.next_multiple_of(page_size()) };
        let lease =
            queue.cache.lease(bytes..=most, queue.inactive, |bytes| queue.allocate(bytes))?;
        Ok(self.lease.insert(lease).address)
    }
}

impl Stalled<'_> {
    fn is_cooperative(&self) -> bool {
        self.ring.abi().queue_type.load(Ordering::Relaxed) == amd::queue_type::COOPERATIVE
    }

    /// A cooperative grid that had run with recalled scratch might not fit in the reserve.
    fn recallable_limit(&self) -> Option<u64> {
        let can_recall = recall::is_agreed(self.ring.abi()) && !self.is_cooperative();
        self.gpu.recallable_scratch_limit().filter(|_| can_recall)
    }

    /// The most that the queue may keep.
    fn keep_limit(&self) -> u64 {
        let limit = self.gpu.context.config.scratch_keep_limit;
        match self.recallable_limit() {
            Some(recallable) if self.cache.is_short() => recallable.min(limit),
            recallable => recallable.unwrap_or(limit),
        }
    }

    fn bytes(&self, scratch: Scratch) -> usize {
        scratch.total_bytes(self.gpu.counts) as usize
    }

    /// Enough for `least`, and within the limits for the same kernel in groups of any size. There is
    /// no limit if the queue may keep `best`: other kernels then run unseen, and it may be recalled.
    fn reserve_bytes(&self, best: Scratch, least: Scratch) -> usize {
        let largest_groups = Scratch { waves_per_engine: WORKGROUP_SIZE / self.lanes, ..least };
        let limit = match self.recallable_limit() {
            Some(_) if !best.use_once => usize::MAX,
            _ => self.gpu.context.config.scratch_keep_limit.min(RESERVE_LIMIT) as usize,
        };
        self.bytes(largest_groups).min(limit).max(self.bytes(least))
    }

    fn allocate(&self, bytes: usize) -> Result<BufferObject> {
        let (context, gpu) = (&self.gpu.context, self.gpu);
        let zone = if gpu.chip.family.scratch.is_relative { Zone::Scratch } else { Zone::Cached };
        let usage = Usage::data(Coherence::Coarse);
        let allocate = || BufferObject::vram_in(zone, &context.connection, gpu, bytes, usage);
        // Leases are not recalled for this, as two queues would take the memory from each other.
        let allocate = || context.memory.without_spares(allocate);
        allocate().or_else(|error| if self.cache.free_idle() { allocate() } else { Err(error) })
    }
}

/// Has the GPU give the scratch back after the dispatch with this index (S7).
fn ask_for_return(ring: &Ring, gpu: &Adapter, index: u64) {
    // Relaxed: the store that resumes the queue publishes these.
    let once = QueueProperties::USE_SCRATCH_ONCE.bits();
    ring.abi().queue_properties.fetch_or(once, Ordering::Relaxed);
    if gpu.node.firmware_versions()[0] < gpu.chip.family.scratch.flushes_from_firmware {
        let header = ring.read(index).header().release(Scope::System);
        ring.slot(index).header.store(header.0, Ordering::Relaxed);
    }
}

/// The read index lags, so this is the first dispatch after it that lacks scratch (S2).
fn stalled_dispatch(
    ring: &Ring,
    gpu: &Adapter,
    current: Scratch,
    lanes: u32,
) -> Option<(u64, Dispatch)> {
    // Acquire: a producer's packets come before its write index.
    let first = ring.abi().read_dispatch_id.load(Ordering::Acquire);
    let end = ring.abi().write_dispatch_id.load(Ordering::Acquire);
    let dispatches = (first..end)
        .take(ring.packets() as usize)
        .map(|index| -> (u64, Dispatch) { (index, transmute!(ring.read(index).0)) })
        .filter(|(_, it)| {
            it.header & 0xff == packet_type::KERNEL_DISPATCH && it.private_segment_size > 0
        });
    let lacks_scratch = |(_, dispatch): &(u64, Dispatch)| {
        let needed = gpu.chip.family.scratch.wave_bytes(dispatch.private_segment_size, lanes);
        needed.is_none_or(|bytes| bytes > current.wave_bytes)
    };
    dispatches.clone().find(lacks_scratch).or_else(|| dispatches.clone().next())
}

pub fn describe_none(abi: &amd::Queue, connection: &Connection, gpu: &Adapter) {
    describe(abi, connection, gpu, Scratch::default(), 0);
}

fn describe(abi: &amd::Queue, connection: &Connection, gpu: &Adapter, scratch: Scratch, base: u64) {
    let fields = gpu.chip.family.scratch.fields(gpu.counts, scratch, base);
    // Relaxed: the store that resumes the queue publishes these.
    for (word, value) in abi.scratch_resource_descriptor.iter().zip(fields.descriptor) {
        word.store(value, Ordering::Relaxed);
    }
    abi.compute_tmpring_size.store(fields.tmpring_size, Ordering::Relaxed);
    let location = base.saturating_sub(connection.scratch_base(gpu).unwrap_or(0));
    abi.scratch_backing_memory_location.store(location, Ordering::Relaxed);
    abi.scratch_backing_memory_byte_size.store(fields.bytes_per_xcc, Ordering::Relaxed);
    abi.scratch_wave64_lane_byte_size.store(fields.wave64_lane_bytes, Ordering::Relaxed);
}
