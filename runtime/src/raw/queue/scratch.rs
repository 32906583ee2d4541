//! Gives a queue the scratch memory that its dispatches ask for, and takes it back (section S).

use std::sync::atomic::Ordering;

use kfd_sys::amd::{self, queue_property};
use kfd_sys::aql::{Dispatch, packet_type};
use zerocopy::transmute;

use super::driver_queue::DriverQueue;
use super::ring::Ring;
use crate::raw::memory::{BufferObject, Coherence, Usage};
use crate::raw::process::{Gpu, Process, Zone};
use crate::raw::target::aql::Scope;
use crate::raw::target::scratch::Scratch;
use crate::{Error, ErrorKind, Result};

/// Replaces a queue's scratch, which is `current`, with enough for the dispatch that lacks it.
/// The command processor is stalled and its earlier dispatches are done, so the old scratch is idle.
pub fn grow(
    queue: &mut DriverQueue,
    ring: &Ring,
    gpu: &Gpu,
    current: Scratch,
    lanes: u32,
) -> Result<Scratch> {
    let context = queue.context.clone();
    let rules = gpu.chip.family.scratch;
    let (index, dispatch) = stalled_dispatch(ring, gpu, current, lanes).ok_or_else(|| {
        Error::new(ErrorKind::InvalidPacket, "the GPU asked for scratch that no packet needs")
    })?;
    free(queue, ring, gpu);
    // A cooperative grid would wait for ever for the groups that are left out (S9).
    let needs_every_wave = !context.config.scratch_limits_waves
        || ring.abi().queue_type.load(Ordering::Relaxed) == amd::queue_type::COOPERATIVE;
    let zone = if rules.is_relative { Zone::Scratch } else { Zone::Cached };
    let usage = Usage::data(Coherence::Coarse);
    let mut refusal = Error::new(ErrorKind::OutOfMemory, "that is more than the hardware allows");
    for scratch in rules.candidates(gpu.shape, &dispatch, lanes, context.config.scratch_keep_limit)
    {
        let bytes = scratch.total_bytes(gpu.shape) as usize;
        let allocate = || BufferObject::vram_in(zone, &context.process, gpu, bytes, usage);
        match context.memory.reclaiming(allocate) {
            Ok(buffer) => {
                tracing::debug!(bytes, once = scratch.use_once, "gave scratch to a queue on {gpu}");
                describe(ring.abi(), &context.process, gpu, scratch, buffer.address());
                if scratch.use_once {
                    ask_for_return(ring, gpu, index);
                }
                queue.belongings.scratch = Some(buffer);
                return Ok(scratch);
            }
            Err(error) if scratch.use_once && needs_every_wave => {
                refusal = error;
                break;
            }
            Err(error) => refusal = error,
        }
    }
    let bytes = dispatch.private_segment_size;
    Err(refusal
        .context(format_args!("cannot give a kernel {bytes} bytes of scratch for each work-item")))
}

/// The command processor is stalled, and no dispatch uses the scratch.
pub fn free(queue: &mut DriverQueue, ring: &Ring, gpu: &Gpu) {
    describe_none(ring.abi(), &queue.context.process, gpu);
    queue.belongings.scratch = None;
}

/// Has the GPU give the scratch back after the dispatch with this index (S7).
fn ask_for_return(ring: &Ring, gpu: &Gpu, index: u64) {
    // Relaxed: the store that resumes the queue publishes these.
    ring.abi().queue_properties.fetch_or(queue_property::USE_SCRATCH_ONCE, Ordering::Relaxed);
    if gpu.node.firmware_versions()[0] < gpu.chip.family.scratch.flushes_from_firmware {
        let header = ring.read(index).header().release(Scope::System);
        ring.slot(index).header.store(header.0, Ordering::Relaxed);
    }
}

/// The read index lags, so this is the first dispatch after it that lacks scratch (S2).
fn stalled_dispatch(
    ring: &Ring,
    gpu: &Gpu,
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

pub fn describe_none(abi: &amd::Queue, process: &Process, gpu: &Gpu) {
    describe(abi, process, gpu, Scratch::default(), 0);
}

fn describe(abi: &amd::Queue, process: &Process, gpu: &Gpu, scratch: Scratch, base: u64) {
    let fields = gpu.chip.family.scratch.fields(gpu.shape, scratch, base);
    // Relaxed: the store that resumes the queue publishes these.
    for (word, value) in abi.scratch_resource_descriptor.iter().zip(fields.descriptor) {
        word.store(value, Ordering::Relaxed);
    }
    abi.compute_tmpring_size.store(fields.tmpring_size, Ordering::Relaxed);
    let location = base.saturating_sub(gpu.scratch_base(process).unwrap_or(0));
    abi.scratch_backing_memory_location.store(location, Ordering::Relaxed);
    abi.scratch_backing_memory_byte_size.store(fields.bytes_per_xcc, Ordering::Relaxed);
    abi.scratch_wave64_lane_byte_size.store(fields.wave64_lane_bytes, Ordering::Relaxed);
}
