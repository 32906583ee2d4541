//! A queue of a copy engine (section B). Any thread may submit; a lock keeps them in order (B1).

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use kfd_sys::kfd::{CreateQueue, queue_limit, queue_type};

use super::doorbell::Doorbell;
use super::driver_queue::{Belongings, DriverQueue, pointer_page};
use crate::raw::context::Context;
use crate::raw::explain::log;
use crate::raw::memory::{BufferObject, Usage};
use crate::raw::process::Gpu;
use crate::raw::sync::lock;
use crate::raw::target::sdma::Commands;
use crate::{Error, Result};

const RING_BYTES: u64 = 1 << 20;
const RING_WORDS: usize = RING_BYTES as usize / 4;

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
    /// The read pointer as it was last seen. The engine writes it, so it is slow to fetch.
    submitting: Mutex<u64>,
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
        Ok(Self { queue, gpu: gpu.index, ring: ring_address, pointers, submitting: Mutex::new(0) })
    }

    fn pointers(&self) -> &Pointers {
        // SAFETY: the queue owns the page, and these are atomics.
        unsafe { &*(self.pointers as *const Pointers) }
    }

    fn words(&self) -> &[AtomicU32; RING_WORDS] {
        // SAFETY: the queue owns the ring, and these are atomics.
        unsafe { &*(self.ring as *const _) }
    }

    /// Whether the engine has taken all that was submitted. It is only a hint.
    pub fn is_idle(&self) -> bool {
        let Pointers { write, read, .. } = self.pointers();
        read.load(Ordering::Relaxed) == write.load(Ordering::Relaxed)
    }

    /// Writes words that do not pass the ring's end, from this count of bytes.
    fn put(&self, position: u64, words: impl Iterator<Item = u32>) {
        for (word, place) in words.zip(&self.words()[(position % RING_BYTES / 4) as usize..]) {
            // Relaxed: the write pointer publishes them.
            place.store(word, Ordering::Relaxed);
        }
    }

    /// Waits for room in the ring if need be.
    ///
    /// # Safety
    ///
    /// The memory that the commands name stays valid until they are done.
    pub unsafe fn submit(&self, commands: &Commands) -> Result<()> {
        let bytes = (commands.words().len() + commands.padding().len()) as u64 * 4;
        if bytes >= RING_BYTES / 2 {
            return Err(Error::invalid("the transfer is too large, or waits for too many signals"));
        }
        let context = &self.queue.context;
        let gpu = &context.process.gpus[self.gpu];
        tracing::trace!(target: log::SDMA, "{gpu}, SDMA: {:x?}", commands.words());
        let mut read = lock(&self.submitting);
        let write = self.pointers().write.load(Ordering::Relaxed);
        // A submission is never split at the ring's end. Zero words do nothing (B2).
        let until_end = RING_BYTES - write % RING_BYTES;
        let padding = if bytes > until_end { until_end } else { 0 };
        let end = write + padding + bytes;
        // Acquire: the engine has read the words that are about to be overwritten.
        let mut has_room = || {
            if end - *read >= RING_BYTES {
                *read = self.pointers().read.load(Ordering::Acquire);
            }
            end - *read < RING_BYTES
        };
        context.signals.events.wait_forever([0], || match gpu.check() {
            Ok(()) => has_room().then_some(Ok(())),
            failed => Some(failed),
        })?;
        self.put(write, std::iter::repeat_n(0, padding as usize / 4));
        self.put(write + padding, commands.words().iter().copied());
        self.put(write + padding + size_of_val(commands.words()) as u64, commands.padding());
        self.pointers().write.store(end, Ordering::Release);
        // SAFETY: the queue exists, and the caller vouches for the commands.
        unsafe { Doorbell::new(self.queue.doorbell).ring(end) };
        Ok(())
    }
}
