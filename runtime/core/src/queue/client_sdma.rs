//! A queue of a copy engine whose commands the client writes itself (section B).
//!
//! To the client it is an `amd_queue_t` whose size and indices count bytes. Ringing its doorbell sets
//! the write index too. The client keeps its producers apart, and finds room in the ring.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use kfd_sys::amd::{self, signal_kind};
use kfd_sys::kfd::{CreateQueue, queue_limit, queue_type};

use super::doorbell::Doorbell;
use super::driver_queue::{DriverQueue, QueueMemory};
use super::placement::InVram;
use super::ring::next_queue_id;
use crate::context::GpuContext;
use crate::driver::{Adapter, ParentOnly};
use crate::error::{Error, Result};
use crate::signal::{Notify, Signal};
use crate::sync::{Mutex, flush_device_writes, rank};

/// The driver takes a smaller ring for one of this size (Q1).
const LEAST_RING_BYTES: u32 = 1024;

/// Dropping it ends its work.
pub struct ClientSdmaQueue {
    queue: ParentOnly<Mutex<DriverQueue, { rank::QUEUE }>>,
    abi: u64,
    doorbell: Doorbell,
    doorbell_signal: Signal,
    engine: u32,
    gpu: Arc<GpuContext>,
}

impl ClientSdmaQueue {
    /// How many engines a client can choose from. Those that face the host come first (B12).
    pub(crate) fn engines(gpu: &GpuContext) -> Result<u32> {
        let properties = &gpu.node.properties;
        let count = properties.num_sdma_engines.saturating_add(properties.num_sdma_xgmi_engines);
        let why = if count == 0 || !gpu.has_copy_engines() {
            "it has no copy engine that works"
        } else if !gpu.context.connection.interface.can_choose_sdma_engine() {
            "choosing an engine needs Linux 6.12"
        } else {
            return Ok(count);
        };
        Err(Error::invalid(format!("cannot create a copy queue on {}: {why}", gpu.adapter())))
    }

    pub(crate) fn create(
        gpu: &Arc<GpuContext>,
        engine: u32,
        bytes: u32,
        in_vram: InVram,
    ) -> Result<Self> {
        let (context, engines) = (&gpu.context, Self::engines(gpu)?);
        if engine >= engines || bytes < LEAST_RING_BYTES || !bytes.is_power_of_two() {
            return Err(Error::invalid(format!(
                "a copy queue takes one of {engines} engines and a power of two of bytes from \
                 {LEAST_RING_BYTES}, not engine {engine} and {bytes} bytes"
            )));
        }
        gpu.check()?;
        in_vram.check(gpu)?;
        // It reports the faults that the engine causes.
        context.event_thread()?;
        let doorbell_signal = context.signals.create(0, Notify::Never)?;
        let (ring, page) = (in_vram.ring_buffer(gpu, bytes as usize)?, in_vram.pointer_page(gpu)?);
        // SAFETY: no queue has the ring, which is mapped for the CPU. Zeros do nothing (B2).
        unsafe {
            (ring.address() as *mut u8).write_bytes(0, bytes as usize);
            flush_device_writes(ring.address());
        }
        // SAFETY: the page is zeroed and mapped, and passes to the driver's queue, which this owns.
        let abi = unsafe { &*(page.address() as *const amd::Queue) };
        // Relaxed: nobody else knows of the queue yet.
        abi.queue_type.store(amd::queue_type::SINGLE, Relaxed);
        abi.base_address.store(ring.address(), Relaxed);
        abi.doorbell_signal.store(doorbell_signal.handle().0, Relaxed);
        abi.size.store(bytes, Relaxed);
        abi.id.store(next_queue_id(), Relaxed);
        let request = CreateQueue {
            queue_type: queue_type::SDMA_BY_ENG_ID,
            sdma_engine_id: engine,
            queue_priority: queue_limit::MAX_QUEUE_PRIORITY,
            ring_base_address: ring.address(),
            ring_size: bytes,
            write_pointer_address: abi.write_dispatch_id.as_ptr() as u64,
            read_pointer_address: abi.read_dispatch_id.as_ptr() as u64,
            ..CreateQueue::default()
        };
        let memory = QueueMemory {
            buffers: vec![ring, page],
            purposes: in_vram.purposes(gpu.index).into(),
            ..QueueMemory::default()
        };
        // SAFETY: both buffers are in `memory`.
        let queue = unsafe { DriverQueue::create(gpu, request, memory) }.map_err(|error| {
            error.context(format_args!("cannot create a copy queue on {}", gpu.adapter()))
        })?;
        gpu.share_doorbells();
        queue.share(context.visible_gpus())?;
        let doorbell = Doorbell::setting_write_index(queue.doorbell, abi);
        doorbell.describe(doorbell_signal.get().abi(), abi);
        Ok(Self {
            queue: ParentOnly::new(context.connection.kfd.fork_mark(), Mutex::new(queue)),
            abi: std::ptr::from_ref(abi) as u64,
            doorbell,
            doorbell_signal,
            engine,
            gpu: gpu.clone(),
        })
    }

    pub fn abi(&self) -> &amd::Queue {
        // SAFETY: the driver's queue keeps the page mapped, and the struct is all atomics.
        unsafe { &*(self.abi as *const amd::Queue) }
    }

    pub fn gpu(&self) -> &Adapter {
        &self.gpu
    }

    pub fn engine(&self) -> u32 {
        self.engine
    }

    pub fn doorbell(&self) -> Doorbell {
        self.doorbell
    }

    /// Ends the queue's work. After success the engine uses none of the memory that commands named.
    pub fn stop(&self) -> Result<()> {
        self.gpu.render.check_owner()?;
        let mut queue = self.queue.lock();
        let result = queue.destroy();
        // The driver may give the doorbell to another queue, after some errors too (Q11).
        if queue.is_destroyed() {
            self.doorbell_signal.get().abi().kind.store(signal_kind::INVALID, Relaxed);
        }
        result
    }
}
