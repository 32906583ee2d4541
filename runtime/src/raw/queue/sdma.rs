//! A queue of a copy engine (section B). Any thread may submit; a lock keeps them in order (B1).

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use kfd_sys::kfd::{CreateQueue, queue_limit, queue_type};

use super::doorbell::Doorbell;
use super::driver_queue::{Belongings, DriverQueue, pointer_page};
use crate::raw::context::Context;
use crate::raw::explain::log;
use crate::raw::memory::{BufferObject, Usage};
use crate::raw::process::Gpu;
use crate::raw::sync::{lock, prepare_to_store};
use crate::raw::target::sdma::Commands;
use crate::{Error, Result};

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
    gpu: usize,
    ring: u64,
    pointers: u64,
    submitting: Mutex<Submitting>,
}

struct Submitting {
    commands: Commands,
    write: u64,
    /// The read pointer as it was last seen. The engine writes it, so it is slow to fetch.
    read: u64,
}

impl SdmaQueue {
    pub fn create(context: &Arc<Context>, gpu: &Gpu, engine: SdmaEngine) -> Result<Self> {
        let (queue_type, sdma_engine_id) = match engine {
            SdmaEngine::Any => (queue_type::SDMA, 0),
            SdmaEngine::AnyXgmi => (queue_type::SDMA_XGMI, 0),
            SdmaEngine::Numbered(id) => (queue_type::SDMA_BY_ENG_ID, id),
        };
        let ring =
            BufferObject::host_for(&context.process, gpu, RING_BYTES as usize, Usage::COMMANDS)?;
        let page = pointer_page(context, gpu)?;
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
        let belongings = Belongings { buffers: vec![ring, page], ..Belongings::default() };
        // SAFETY: both buffers are among the belongings.
        let queue = unsafe { DriverQueue::create(context, gpu, request, belongings) }?;
        let commands = Commands::new(gpu.chip.family.sdma);
        let submitting = Mutex::new(Submitting { commands, write: 0, read: 0 });
        Ok(Self { queue, gpu: gpu.index, ring: ring_address, pointers, submitting })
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

    fn gpu(&self) -> &Gpu {
        &self.queue.context.process.gpus[self.gpu]
    }

    /// Submits what `encode` adds, if it returns true. It waits for room in the ring if need be.
    ///
    /// # Safety
    ///
    /// The memory that the commands name stays valid until they are done.
    #[inline]
    pub unsafe fn submit(&self, encode: impl FnOnce(&mut Commands) -> bool) -> Result<bool> {
        let Submitting { commands, write, read } = &mut *lock(&self.submitting);
        commands.clear();
        if !encode(commands) {
            return Ok(false);
        }
        tracing::trace!(target: log::SDMA, "{}, SDMA: {:x?}", self.gpu(), commands.words());
        commands.pad();
        let words = commands.words();
        let bytes = size_of_val(words) as u64;
        if bytes >= RING_BYTES / 2 {
            return Err(Error::invalid("the transfer is too large, or waits for too many signals"));
        }
        // A submission is never split at the ring's end. Zero words do nothing (B2).
        let until_end = RING_BYTES - *write % RING_BYTES;
        let skipped = if bytes > until_end { until_end } else { 0 };
        let end = *write + skipped + bytes;
        if end - *read >= RING_BYTES {
            *read = self.wait_for_room(end)?;
        }
        let place = |position| (self.ring + position % RING_BYTES) as *mut u32;
        (4..8).for_each(|line| prepare_to_store(place(end + 64 * line) as u64));
        // SAFETY: neither range passes the ring's end, and the engine has read what was there.
        unsafe {
            if skipped != 0 {
                place(*write).write_bytes(0, skipped as usize / 4);
            }
            place(*write + skipped).copy_from_nonoverlapping(words.as_ptr(), words.len());
        }
        *write = end;
        self.pointers().write.store(end, Ordering::Release);
        // SAFETY: the queue exists, and the caller vouches for the commands.
        unsafe { Doorbell::new(self.queue.doorbell).ring(end) };
        Ok(true)
    }

    /// Returns the read pointer, once the ring has room up to `end`.
    #[cold]
    fn wait_for_room(&self, end: u64) -> Result<u64> {
        self.queue.context.signals.events.wait_forever([0], || {
            // Acquire: the engine has read the words that are about to be overwritten.
            let read = self.pointers().read.load(Ordering::Acquire);
            self.gpu().check().map(|()| (end - read < RING_BYTES).then_some(read)).transpose()
        })
    }
}
