//! A queue of a copy engine (section B). Any thread may submit; a lock keeps them in order (B1).

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use kfd_sys::kfd::{CreateQueue, queue_limit, queue_type};

use super::doorbell::Doorbell;
use super::driver_queue::{DriverQueue, QueueMemory};
use super::placement::InVram;
use crate::context::GpuContext;
use crate::driver::Adapter;
use crate::error::Result;
use crate::machine::Commands;
use crate::memory::{BufferObject, Usage};
use crate::report::log;
use crate::sync::{Mutex, MutexGuard, prepare_to_store, rank};

const RING_BYTES: u64 = 1 << 20;

/// Byte counts that never wrap. They sit in different cache lines.
#[repr(C)]
struct Pointers {
    write: AtomicU64,
    _apart: [AtomicU64; 7],
    read: AtomicU64,
}

/// Which engine the driver should put a queue on (B12).
#[derive(Clone, Copy)]
pub enum SdmaEngine {
    /// One that faces the host.
    Any,
    AnyXgmi,
    /// Those that face the host come first.
    Numbered(u32),
}

pub struct SdmaQueue {
    queue: DriverQueue,
    ring: u64,
    pointers: u64,
    submitting: Mutex<Submitting, { rank::SUBMISSION }>,
}

struct Submitting {
    commands: Commands,
    write: u64,
    /// The read pointer as it was last seen. The engine writes it, so it is slow to fetch.
    read: u64,
}

impl SdmaQueue {
    pub fn create(gpu: &Arc<GpuContext>, engine: SdmaEngine) -> Result<Self> {
        let (queue_type, sdma_engine_id) = match engine {
            SdmaEngine::Any => (queue_type::SDMA, 0),
            SdmaEngine::AnyXgmi => (queue_type::SDMA_XGMI, 0),
            SdmaEngine::Numbered(id) => (queue_type::SDMA_BY_ENG_ID, id),
        };
        let ring = BufferObject::host_for(
            &gpu.context.connection,
            gpu,
            RING_BYTES as usize,
            Usage::COMMANDS,
        )?;
        let page = InVram::default().pointer_page(gpu)?;
        let request = CreateQueue {
            queue_type,
            sdma_engine_id,
            queue_priority: queue_limit::MAX_QUEUE_PRIORITY,
            ring_base_address: ring.address(),
            ring_size: RING_BYTES as u32,
            write_pointer_address: page.address(),
            read_pointer_address: page.address() + std::mem::offset_of!(Pointers, read) as u64,
            ..CreateQueue::default()
        };
        let (ring_address, pointers) = (ring.address(), page.address());
        let memory = QueueMemory { buffers: vec![ring, page], ..QueueMemory::default() };
        // SAFETY: both buffers are in `memory`.
        let queue = unsafe { DriverQueue::create(gpu, request, memory) }?;
        let commands = Commands::new(gpu.chip.family.sdma);
        let submitting = Mutex::new(Submitting { commands, write: 0, read: 0 });
        Ok(Self { queue, ring: ring_address, pointers, submitting })
    }

    fn pointers(&self) -> &Pointers {
        // SAFETY: the queue owns the page, and these are atomics.
        unsafe { &*(self.pointers as *const Pointers) }
    }

    /// Whether the engine has taken all that was submitted. It is only a hint.
    pub fn is_idle(&self) -> bool {
        let Pointers { write, read, .. } = self.pointers();
        read.load(Ordering::Relaxed) == write.load(Ordering::Relaxed)
    }

    /// Ends its work. After success the engine uses none of the memory that commands named.
    pub fn stop(mut self) -> Result<()> {
        self.queue.destroy()
    }

    fn gpu(&self) -> &Adapter {
        &self.queue.gpu
    }

    /// Starts a submission. Other threads wait until it is sent or dropped.
    #[inline]
    pub fn begin(&self) -> Submission<'_> {
        let mut state = self.submitting.lock();
        state.commands.clear();
        Submission { queue: self, state }
    }
}

pub struct Submission<'a> {
    queue: &'a SdmaQueue,
    state: MutexGuard<'a, Submitting, { rank::SUBMISSION }>,
}

impl Submission<'_> {
    #[inline]
    pub fn commands(&mut self) -> &mut Commands {
        &mut self.state.commands
    }

    /// Whether the ring has room now for the commands so far, and for `more` bytes of them.
    #[inline]
    pub fn has_room(&mut self, more: u64) -> bool {
        let Submitting { commands, write, read } = &mut *self.state;
        let bytes = size_of_val(commands.words()) as u64 + more;
        let end = *write + skipped(*write, bytes) + bytes;
        if end - *read >= RING_BYTES {
            // Acquire: the engine has read the words that are about to be overwritten.
            *read = self.queue.pointers().read.load(Ordering::Acquire);
        }
        end - *read < RING_BYTES
    }

    /// # Safety
    ///
    /// The ring has room, and the memory that the commands name stays valid until they are done.
    #[inline]
    pub unsafe fn send(mut self) {
        let (queue, Submitting { commands, write, .. }) = (self.queue, &mut *self.state);
        tracing::trace!(target: log::SDMA, "{}, SDMA: {:x?}", queue.gpu(), commands.words());
        commands.pad();
        let (words, bytes) = (commands.words(), size_of_val(commands.words()) as u64);
        let skipped = skipped(*write, bytes);
        let end = *write + skipped + bytes;
        let place = |position| (queue.ring + position % RING_BYTES) as *mut u32;
        (4..8).for_each(|line| prepare_to_store(place(end + 64 * line) as u64));
        // SAFETY: neither range passes the ring's end, and the engine has read what was there.
        unsafe {
            if skipped != 0 {
                place(*write).write_bytes(0, skipped as usize / 4);
            }
            place(*write + skipped).copy_from_nonoverlapping(words.as_ptr(), words.len());
        }
        *write = end;
        queue.pointers().write.store(end, Ordering::Release);
        // SAFETY: the queue exists, and the caller vouches for the commands.
        unsafe { Doorbell::new(queue.queue.doorbell).ring(end) };
    }
}

/// A submission is never split at the ring's end. It skips there with zeros, which do nothing (B2).
#[inline]
fn skipped(write: u64, bytes: u64) -> u64 {
    let until_end = RING_BYTES - write % RING_BYTES;
    if bytes > until_end { until_end } else { 0 }
}
