//! Answers what the GPU asks of a queue's owner: scratch (section S), and notice of errors (X1, X2).
//!
//! `serve` runs on the event thread. The lock keeps the queue alive while it does.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};

use kfd_sys::amd::{self, queue_property};
use kfd_sys::aql::{Dispatch, packet_type};
use kfd_sys::kfd::exception;
use zerocopy::transmute;

use super::compute::FailureHandler;
use super::driver_queue::DriverQueue;
use super::in_flight;
use super::ring::Ring;
use crate::raw::events::{Next, Witness};
use crate::raw::failure::{Cause, Failure};
use crate::raw::memory::{BufferObject, Coherence, Usage};
use crate::raw::process::{Gpu, Process, Zone};
use crate::raw::signal::Signal;
use crate::raw::sync::lock;
use crate::raw::target::aql::Scope;
use crate::raw::target::scratch::Scratch;
use crate::{Error, ErrorKind, Result};

/// Values of the inactive signal (S1, S7).
const WANTS_WAVE64_SCRATCH: i64 = 1;
const WANTS_WAVE32_SCRATCH: i64 = 0x400;
const RETURNS_SCRATCH: i64 = 0x200;

pub struct Service {
    pub failure: OnceLock<Failure>,
    inactive: Signal,
    live: Mutex<Option<Live>>,
}

struct Live {
    ring: Ring,
    queue: DriverQueue,
    gpu: usize,
    scratch: Scratch,
    error_word: Signal,
    on_failure: Option<FailureHandler>,
}

impl Service {
    pub fn new(
        queue: DriverQueue,
        ring: Ring,
        gpu: usize,
        inactive: Signal,
        error_word: Signal,
        on_failure: Option<FailureHandler>,
    ) -> Arc<Self> {
        let live = Live { ring, queue, gpu, scratch: Scratch::default(), error_word, on_failure };
        Arc::new(Self { failure: OnceLock::new(), inactive, live: Mutex::new(Some(live)) })
    }

    pub fn with_queue(&self, action: impl FnOnce(&mut DriverQueue) -> Result<()>) -> Result<()> {
        lock(&self.live).as_mut().map_or(Ok(()), |live| action(&mut live.queue))
    }

    /// Destroys the queue, and lets the event thread forget it.
    pub fn end(&self) {
        let live = lock(&self.live).take();
        drop(live);
        self.inactive.get().wake();
    }

    /// `request` is the value of the inactive signal.
    pub fn serve(&self, request: i64) -> Next {
        let mut guard = lock(&self.live);
        let Some(live) = guard.as_mut().filter(|live| !live.queue.is_destroyed()) else {
            return Next::Done;
        };
        let Err(failure) = live.serve(request, &self.inactive) else { return Next::Wait };
        // If this fails the queue stays stalled, and its memory is kept until it is destroyed.
        _ = live.queue.suspend();
        let failure = match failure.cause {
            Cause::Exception(_) => failure.with_details(&live.details()),
            _ => failure,
        };
        let on_failure = live.on_failure.take();
        drop(guard);
        let failure = self.failure.get_or_init(|| failure);
        if let Some(on_failure) = on_failure {
            on_failure(failure);
        }
        self.inactive.pool().events.wake_all();
        Next::Done
    }
}

impl Witness for Service {
    fn kernels_in_flight(&self) -> Vec<String> {
        let live = lock(&self.live);
        live.iter().filter(|live| !live.queue.is_destroyed()).flat_map(Live::kernels).collect()
    }
}

impl Live {
    fn kernels(&self) -> Vec<String> {
        let context = &self.queue.context;
        in_flight::describe(&self.ring, context, &context.process.gpus[self.gpu])
    }

    fn details(&self) -> String {
        let context = &self.queue.context;
        context.scene.of_kernels(&context.process.gpus[self.gpu], self.kernels())
    }

    fn serve(&mut self, request: i64, inactive: &Signal) -> Result<(), Failure> {
        let context = self.queue.context.clone();
        let gpu = &context.process.gpus[self.gpu];
        if let Some(failure) = gpu.failure.get() {
            return Err(failure.clone());
        }
        let trapped = context.traps(gpu).map_or(0, |traps| traps.errors(self.queue.doorbell));
        let errors = self.error_word.get().load() as u64 | u64::from(trapped);
        // The memory event follows, and has the address (X2).
        let errors = errors & !(1 << (exception::WAVE_MEMORY_VIOLATION - 1));
        if errors != 0 {
            return Err(Failure::exception(&gpu.to_string(), errors.trailing_zeros() + 1));
        }

        let resume = || inactive.get().abi().value.store(0, Ordering::Release);
        if request == RETURNS_SCRATCH {
            self.free_scratch(gpu);
            resume();
            let properties = &self.ring.abi().queue_properties;
            properties.fetch_and(!queue_property::USE_SCRATCH_ONCE, Ordering::Release);
        } else if request & (WANTS_WAVE64_SCRATCH | WANTS_WAVE32_SCRATCH) != 0 {
            let lanes = if request & WANTS_WAVE32_SCRATCH != 0 { 32 } else { 64 };
            self.grow_scratch(gpu, lanes)
                .map_err(|error| Failure::no_scratch(&gpu.to_string(), error))?;
            resume();
        } else if request != 0 && context.kernel_reports_errors_of(gpu) {
            // The kernel's own report follows (X1).
            resume();
        } else if request != 0 {
            return Err(Failure::inactive_signal(&gpu.to_string(), request));
        }
        Ok(())
    }

    /// The command processor is stalled and its earlier dispatches are done, so the old scratch is idle.
    fn grow_scratch(&mut self, gpu: &Gpu, lanes: u32) -> Result<()> {
        let context = self.queue.context.clone();
        let rules = gpu.chip.family.scratch;
        let (index, dispatch) = self.stalled_dispatch(gpu, lanes).ok_or_else(|| {
            Error::new(ErrorKind::InvalidPacket, "the GPU asked for scratch that no packet needs")
        })?;
        self.free_scratch(gpu);
        // A cooperative grid would wait for ever for the groups that are left out (S9).
        let needs_every_wave = !context.config.scratch_limits_waves
            || self.ring.abi().queue_type.load(Ordering::Relaxed) == amd::queue_type::COOPERATIVE;
        let mut refusal =
            Error::new(ErrorKind::OutOfMemory, "that is more than the hardware allows");
        for scratch in
            rules.candidates(gpu.shape, &dispatch, lanes, context.config.scratch_keep_limit)
        {
            let (bytes, usage) =
                (scratch.total_bytes(gpu.shape) as usize, Usage::data(Coherence::Coarse));
            let zone = if rules.is_relative { Zone::Scratch } else { Zone::Cached };
            match context
                .memory
                .reclaiming(|| BufferObject::vram_in(zone, &context.process, gpu, bytes, usage))
            {
                Ok(buffer) => {
                    tracing::debug!(
                        bytes,
                        once = scratch.use_once,
                        "gave scratch to a queue on {gpu}"
                    );
                    let base = buffer.address();
                    describe_scratch(self.ring.abi(), &context.process, gpu, scratch, base);
                    if scratch.use_once {
                        let properties = &self.ring.abi().queue_properties;
                        properties.fetch_or(queue_property::USE_SCRATCH_ONCE, Ordering::Relaxed);
                        if gpu.node.firmware_versions()[0] < rules.flushes_from_firmware {
                            let packet = self.ring.read(index).release(Scope::System);
                            self.ring.slot(index)[0].store(packet.0[0], Ordering::Relaxed);
                        }
                    }
                    (self.scratch, self.queue.belongings.scratch) = (scratch, Some(buffer));
                    return Ok(());
                }
                Err(error) if scratch.use_once && needs_every_wave => {
                    refusal = error;
                    break;
                }
                Err(error) => refusal = error,
            }
        }
        let bytes = dispatch.private_segment_size;
        Err(refusal.context(format_args!(
            "cannot give a kernel {bytes} bytes of scratch for each work-item"
        )))
    }

    fn free_scratch(&mut self, gpu: &Gpu) {
        clear_scratch(self.ring.abi(), &self.queue.context.process, gpu);
        (self.scratch, self.queue.belongings.scratch) = (Scratch::default(), None);
    }

    /// The read index lags, so this is the first dispatch after it that lacks scratch (S2).
    fn stalled_dispatch(&self, gpu: &Gpu, lanes: u32) -> Option<(u64, Dispatch)> {
        let first = self.ring.abi().read_dispatch_id.load(Ordering::Acquire);
        let end = self.ring.abi().write_dispatch_id.load(Ordering::Acquire);
        let dispatches = (first..end)
            .take(self.ring.packets() as usize)
            .map(|index| -> (u64, Dispatch) { (index, transmute!(self.ring.read(index).0)) })
            .filter(|(_, it)| {
                it.header & 0xff == packet_type::KERNEL_DISPATCH && it.private_segment_size > 0
            });
        let lacks_scratch = |(_, dispatch): &(u64, Dispatch)| {
            let needed = gpu.chip.family.scratch.wave_bytes(dispatch.private_segment_size, lanes);
            needed.is_none_or(|bytes| bytes > self.scratch.wave_bytes)
        };
        dispatches.clone().find(lacks_scratch).or_else(|| dispatches.clone().next())
    }
}

pub fn clear_scratch(abi: &amd::Queue, process: &Process, gpu: &Gpu) {
    describe_scratch(abi, process, gpu, Scratch::default(), 0);
}

fn describe_scratch(abi: &amd::Queue, process: &Process, gpu: &Gpu, scratch: Scratch, base: u64) {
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
