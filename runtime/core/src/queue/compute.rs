//! Creates and destroys AQL queues (sections Q and A).

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use kfd_sys::amd::{self, QueueFeatures, QueueProperties, signal_kind};
use kfd_sys::aql::PACKET_SIZE;
use kfd_sys::kfd::{CreateQueue, MemoryException, SaveAreaHeader, queue_type};

use super::alias::QueueAlias;
use super::doorbell::Doorbell;
use super::driver_queue::{DriverQueue, NORMAL_PRIORITY, QueueMemory};
use super::placement::InVram;
use super::ring::Ring;
use super::service::{FailureHandler, Service};
use super::{recall, scratch};
use crate::context::{Context, GpuContext};
use crate::driver::{Adapter, Connection, ParentOnly, Region};
use crate::error::{Error, Result};
use crate::machine::{Coherence, SaveArea};
use crate::memory::{BufferObject, Purpose, Usage};
use crate::report::{Cause, log};
use crate::signal::{Notify, Signal};

/// The sizes that a ring may have. Each is a power of two (Q1).
pub const PACKET_COUNTS: RangeInclusive<u32> = 64..=131_072;

/// The buffer in which the GPU keeps the ends of dispatches that it has yet to signal (Q5).
const END_OF_PIPE_BYTES: usize = 4096;

pub struct QueueOptions {
    pub packets: u32,
    /// From 0 to 15.
    pub priority: u32,
    pub in_vram: InVram,
    pub on_failure: Option<FailureHandler>,
}

impl QueueOptions {
    pub fn new(packets: u32) -> Self {
        Self { packets, priority: NORMAL_PRIORITY, in_vram: InVram::default(), on_failure: None }
    }
}

/// An AQL queue. Dropping it ends its work.
pub struct ComputeQueue {
    ring: Ring,
    doorbell_signal: Signal,
    service: ParentOnly<OwnedService>,
    gpu: Arc<GpuContext>,
}

/// The event thread shares the service, so the queue is destroyed by a call.
struct OwnedService(Arc<Service>);

impl Drop for OwnedService {
    fn drop(&mut self) {
        self.0.end();
    }
}

impl ComputeQueue {
    pub(crate) fn create(gpu: &Arc<GpuContext>, options: QueueOptions) -> Result<Self> {
        let QueueOptions { packets, in_vram, .. } = options;
        if !PACKET_COUNTS.contains(&packets) || !packets.is_power_of_two() {
            return Err(Error::invalid(format!(
                "a queue has a power of two of packets in {PACKET_COUNTS:?}, not {packets}"
            )));
        }
        let mut options = options;
        let mut build = |save_area| Self::build(gpu, &mut options, save_area);
        let gpu = gpu.adapter();
        gpu.check()?;
        in_vram.check(gpu)?;
        build(gpu.save_area())
            .or_else(|error| match (error.raw_os_error(), gpu.mistaken_save_area()) {
                (Some(libc::EINVAL), Some(smaller)) => build(smaller).inspect(|_| {
                    static SAID: AtomicBool = AtomicBool::new(false);
                    let line = format_args!(
                        "this Linux kernel saves too little of {gpu}'s registers, so a GPU kernel \
                         that is preempted can compute wrong results or crash; update Linux"
                    );
                    log::say_once(&SAID, line);
                }),
                _ => Err(error),
            })
            .map_err(|error| error.context(format_args!("cannot create a queue on {gpu}")))
    }

    fn build(
        gpu_context: &Arc<GpuContext>,
        options: &mut QueueOptions,
        sizes: SaveArea,
    ) -> Result<Self> {
        let (context, gpu) = (&gpu_context.context, gpu_context.adapter());
        let (connection, rules) = (&context.connection, gpu.chip.family.queues);
        let event_thread = context.event_thread()?;
        let traps = gpu_context.traps()?;
        let inactive = Arc::new(context.inactive_signals.take(&context.signals, event_thread)?);
        let error_word = context.signals.create(0, Notify::Never)?;
        let doorbell_signal = context.signals.create(0, Notify::Never)?;

        let ring_bytes = options.packets as usize * PACKET_SIZE;
        let ring_size = if rules.doubled_ring { 2 * ring_bytes } else { ring_bytes };
        let slots = options.in_vram.ring_buffer(gpu_context, ring_bytes)?;
        let page = options.in_vram.pointer_page(gpu_context)?;
        let new_end_of_pipe = || {
            BufferObject::vram_for(
                connection,
                gpu,
                END_OF_PIPE_BYTES,
                Usage::code(Coherence::Coarse),
            )
        };
        let purpose = Purpose::EndOfPipe(gpu.index);
        let end_of_pipe = rules
            .end_of_pipe_buffer
            .then(|| context.memory.spare_or(purpose, END_OF_PIPE_BYTES, new_end_of_pipe))
            .transpose()?;
        let save_area = new_save_area(context, gpu, sizes, &error_word, &inactive)?;

        // SAFETY: both buffers pass to the driver's queue, which outlives each copy of the ring.
        let ring = unsafe { Ring::new(slots.address(), options.packets, page.address()) };
        let ring = ring.behind_pcie(options.in_vram.ring && !gpu.has_coherent_host_link()?);
        ring.initialize();
        let abi = ring.abi();
        describe(abi, connection, gpu);
        abi.doorbell_signal.store(doorbell_signal.handle().0, Relaxed);
        abi.queue_inactive_signal.store(inactive.handle().0, Relaxed);

        let write_pointer = match rules.legacy_doorbell {
            true => &abi.max_legacy_doorbell_dispatch_id_plus_1,
            false => &abi.write_dispatch_id,
        };
        let request = CreateQueue {
            queue_type: queue_type::COMPUTE_AQL,
            queue_priority: options.priority,
            ring_base_address: slots.address(),
            ring_size: ring_size as u32,
            write_pointer_address: write_pointer.as_ptr() as u64,
            read_pointer_address: abi.read_dispatch_id.as_ptr() as u64,
            eop_buffer_address: end_of_pipe.as_ref().map_or(0, BufferObject::address),
            eop_buffer_size: end_of_pipe.as_ref().map_or(0, |_| END_OF_PIPE_BYTES as u64),
            ctx_save_restore_address: save_area.address(),
            ctx_save_restore_size: sizes.context,
            ctl_stack_size: sizes.control_stack,
            ..CreateQueue::default()
        };
        let memory = QueueMemory {
            buffers: [slots, page, save_area].into_iter().chain(end_of_pipe).collect(),
            purposes: [
                options.in_vram.purposes(gpu.index),
                [Purpose::SaveArea(gpu.index), purpose],
            ]
            .concat(),
            _signals: vec![error_word.clone(), doorbell_signal.clone()],
            _inactive: Some(inactive.clone()),
            ..QueueMemory::default()
        };
        // SAFETY: every buffer and signal named above is in `memory`.
        let queue = unsafe { DriverQueue::create(gpu_context, request, memory) }?;

        // After the queue exists, as in ROCr, whose order is the one that firmware is known to take.
        if gpu_context.recallable_scratch_limit().is_some() {
            recall::offer(abi);
        }

        let doorbell = match rules.legacy_doorbell {
            true => Doorbell::legacy(queue.doorbell, abi),
            false => Doorbell::new(queue.doorbell),
        };
        doorbell.describe(doorbell_signal.get().abi(), abi);
        traps.arm(doorbell.address(), inactive.get());

        let ring = ring.with_doorbell(doorbell);
        let service = Service::new(
            queue,
            ring.with_doorbell(doorbell),
            inactive.clone(),
            error_word,
            options.on_failure.take(),
        );
        context.fault_details.add_queue(gpu, Arc::<Service>::downgrade(&service));
        tracing::debug!(id = abi.id.load(Relaxed), options.packets, "created a queue on {gpu}");
        inactive.assign(Arc::<Service>::downgrade(&service));
        Ok(Self {
            ring,
            doorbell_signal,
            service: ParentOnly::new(connection.kfd.fork_mark(), OwnedService(service)),
            gpu: gpu_context.clone(),
        })
    }

    #[inline]
    pub fn ring(&self) -> &Ring {
        &self.ring
    }

    #[inline]
    pub fn gpu(&self) -> &Adapter {
        &self.gpu
    }

    /// Fails if the queue or its GPU has.
    pub fn check(&self) -> Result<()> {
        self.gpu().check()?;
        self.service.0.failure.get().map_or(Ok(()), |failure| Err(failure.error.clone()))
    }

    /// The fault that stopped its GPU, if the driver has blamed one of this queue's waves (X2).
    pub fn memory_fault(&self) -> Option<MemoryException> {
        let Cause::MemoryFault(fault) = self.gpu.failure.get()?.cause else { return None };
        self.service.0.has_violated_memory().then_some(fault)
    }

    /// A second address for [`Ring::abi`].
    pub fn alias(&self) -> Result<QueueAlias> {
        let mut region = None;
        self.with_queue(|queue| queue.map_pointers_again().map(|it| region = Some(it)))?;
        region.map(QueueAlias).ok_or_else(|| Error::invalid("the queue has ended"))
    }

    pub fn set_priority(&self, priority: u32) -> Result<()> {
        self.with_queue(|queue| queue.set_priority(priority))
    }

    /// Restricts the queue to the compute units whose bits are set (Q14).
    pub fn set_cu_mask(&self, mask: &[u32]) -> Result<()> {
        self.with_queue(|queue| queue.set_cu_mask(mask))
    }

    /// Has later dispatches write their start and end into their signal, or not (C2).
    pub fn set_profiling(&self, on: bool) -> Result<()> {
        let (abi, bit) = (self.ring.abi(), QueueProperties::ENABLE_PROFILING.bits());
        // Under the queue's lock, so that nobody finds the bit changed before the GPU knows of it.
        self.with_queue(|queue| {
            if on {
                self.gpu.start_clock()?;
            }
            // Relaxed: the next doorbell or the system call publishes it.
            if on == (abi.queue_properties.load(Relaxed) & bit != 0) {
                return Ok(());
            }
            let flip = || _ = abi.queue_properties.fetch_xor(bit, Relaxed);
            flip();
            // The GPU keeps what it read at the queue's first dispatch (A6).
            match abi.write_dispatch_id.load(Relaxed) {
                0 => Ok(()),
                _ => queue.reload(|| ()).inspect_err(|_| flip()),
            }
        })
        // If the queue was left off the GPU, the event thread reports that as its failure.
        .inspect_err(|_| self.service.0.wake())
    }

    /// Lets kernels on every visible GPU submit to the queue, as HSA has any agent do.
    pub fn share(&self) -> Result<()> {
        self.gpu.share_doorbells();
        let gpus = self.gpu.context.visible_gpus();
        self.with_queue(|queue| queue.share(gpus))
    }

    /// Gives the queue the GPU's global barrier, which only one queue can have (Q15).
    pub fn make_cooperative(&self) -> Result<()> {
        self.with_queue(DriverQueue::allocate_gws)?;
        self.ring.abi().queue_type.store(amd::queue_type::COOPERATIVE, Relaxed);
        Ok(())
    }

    /// Also gives the failure handler, on this thread, an error that came just before the end.
    pub fn stop_and_report(&self) -> Result<()> {
        self.stop().inspect(|()| self.service.0.report_last_error())
    }

    /// Ends the queue's work. After success the GPU uses none of the memory that packets named.
    /// The ring stays readable until this is dropped.
    pub fn stop(&self) -> Result<()> {
        self.with_queue(|queue| {
            let result = queue.destroy();
            // The driver may give the doorbell to another queue, after some errors too (Q11).
            if queue.is_destroyed() {
                self.doorbell_signal.get().abi().kind.store(signal_kind::INVALID, Relaxed);
            }
            result
        })
    }

    /// Whether [`Self::stop`] has given up its doorbell, which must not be rung then.
    pub fn is_stopped(&self) -> bool {
        self.doorbell_signal.get().abi().kind.load(Relaxed) == signal_kind::INVALID
    }

    fn with_queue(&self, action: impl FnOnce(&mut DriverQueue) -> Result<()>) -> Result<()> {
        self.gpu.render.check_owner()?;
        self.service.0.with_queue(action)
    }
}

/// Fills in what the command processor and kernels read about the queue and its GPU (A2).
fn describe(abi: &amd::Queue, connection: &Connection, gpu: &Adapter) {
    // Relaxed: the system call that creates the queue publishes all of it.
    abi.queue_type.store(amd::queue_type::MULTI, Relaxed);
    abi.features.store(QueueFeatures::KERNEL_DISPATCH.bits(), Relaxed);
    abi.group_segment_aperture_base_hi.store((gpu.apertures.lds_base >> 32) as u32, Relaxed);
    abi.private_segment_aperture_base_hi.store((gpu.apertures.scratch_base >> 32) as u32, Relaxed);
    abi.max_cu_id.store(gpu.counts.compute_units - 1, Relaxed);
    // The driver's figure, even where it is wrong (M14), as the firmware has only ever seen that.
    let waves =
        gpu.node.properties.simd_per_cu.saturating_mul(gpu.node.properties.max_waves_per_simd);
    abi.max_wave_id.store(waves.saturating_sub(1), Relaxed);
    let read_offset = std::mem::offset_of!(amd::Queue, read_dispatch_id);
    abi.read_dispatch_id_field_base_byte_offset.store(read_offset as u32, Relaxed);
    abi.queue_properties.store(QueueProperties::IS_PTR64.bits(), Relaxed);
    recall::allow_use(abi);
    scratch::describe_none(abi, connection, gpu);
}

/// The kernel reports errors in `error_word`'s value, and then sets `wake`'s event (Q9, Q10).
fn new_save_area(
    context: &Context,
    gpu: &Adapter,
    sizes: SaveArea,
    error_word: &Signal,
    wake: &Signal,
) -> Result<BufferObject> {
    let (bytes, usage) = (sizes.total_bytes(), Usage::code(Coherence::Fine));
    // The first header then needs no huge page of its own.
    let new = || {
        let region = Region::reserve_with_small_head(&context.connection, bytes)?;
        BufferObject::host(region, usage.near(&context.connection, gpu), false)?.mapped([gpu])
    };
    let area = context.memory.spare_or(Purpose::SaveArea(gpu.index), bytes, new)?;
    let error_address = error_word.get().value().as_ptr() as u64;
    for (offset, header) in sizes.headers(error_address, wake.get().event_id()) {
        let place = (area.address() as usize + offset) as *mut SaveAreaHeader;
        // SAFETY: no queue has the area, and each part is longer than its header.
        unsafe { place.write_unaligned(header) };
    }
    Ok(area)
}
