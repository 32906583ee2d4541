//! A queue of the runtime's own, for its kernels and cache commands. Any thread may submit.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crate::Result;
use crate::raw::builtins::{ARGUMENT_BYTES, Arguments, Builtins, Transfer};
use crate::raw::context::Context;
use crate::raw::explain::log;
use crate::raw::memory::{BufferObject, Usage};
use crate::raw::process::Gpu;
use crate::raw::queue::{ComputeQueue, QueueOptions};
use crate::raw::runaway::Guarded;
use crate::raw::signal::SignalRef;
use crate::raw::sync::lock;
use crate::raw::target::aql::{BARRIER_DEPENDENCIES, Packet, Scope};

/// The read index passes a dispatch before its kernel is done. Packets run one after another, so
/// with twice as many argument blocks as slots, a block's last user is done when it is reused.
const BLOCKS_PER_PACKET: u64 = 2;
const BYTES_PER_PACKET: usize = BLOCKS_PER_PACKET as usize * size_of::<Arguments>();

/// What the queue does.
#[derive(Clone, Copy, Debug)]
pub enum Job {
    Transfer(Transfer),
    InvalidateCode,
    WriteBack,
}

pub struct ShaderQueue {
    // Declared first, so that the GPU has stopped before the arguments go.
    queue: ComputeQueue,
    _buffer: Option<Guarded<BufferObject>>,
    arguments: u64,
    context: Arc<Context>,
    next_index: Mutex<u64>,
    is_announced: AtomicBool,
}

impl ShaderQueue {
    /// A GPU has one such queue at a time. Its arguments lie beside the built-in code.
    pub fn create_small(context: &Arc<Context>, gpu: &Gpu) -> Result<Self> {
        let options = QueueOptions::new((ARGUMENT_BYTES / BYTES_PER_PACKET) as u32);
        let queue = ComputeQueue::create(context, gpu, options)?;
        Ok(Self::new(context, queue, context.traps(gpu)?.builtins.arguments, None))
    }

    pub fn create(context: &Arc<Context>, gpu: &Gpu, options: QueueOptions) -> Result<Self> {
        let bytes = options.packets as usize * BYTES_PER_PACKET;
        let buffer = BufferObject::host_for(&context.process, gpu, bytes, Usage::CONTROL)?;
        let queue = ComputeQueue::create(context, gpu, options)?;
        Ok(Self::new(context, queue, buffer.address(), Some(context.runaway.guard(buffer))))
    }

    fn new(
        context: &Arc<Context>,
        queue: ComputeQueue,
        arguments: u64,
        _buffer: Option<Guarded<BufferObject>>,
    ) -> Self {
        let (next_index, is_announced) = Default::default();
        Self { queue, _buffer, arguments, context: context.clone(), next_index, is_announced }
    }

    /// Has a tool told of it, the first time.
    pub fn announced(&self) -> &Self {
        if self.is_announced.swap(true, Ordering::Relaxed) {
            return self;
        }
        let notify = lock(&self.context.on_own_queue).clone();
        if let Some(notify) = notify {
            notify(std::ptr::from_ref(self.queue.ring().abi()) as u64, self.queue.gpu().index);
        }
        self
    }

    pub fn queue(&self) -> &ComputeQueue {
        &self.queue
    }

    /// Runs `job` once each of `after` is zero, then decrements `done`.
    ///
    /// # Safety
    ///
    /// The memory and the signals stay valid until then.
    pub unsafe fn submit(
        &self,
        mut job: Job,
        after: &[SignalRef<'_>],
        done: SignalRef<'_>,
    ) -> Result<()> {
        let builtins = &self.context.traps(self.queue.gpu())?.builtins;
        let ring = self.queue.ring();
        let mut next_index = lock(&self.next_index);
        let mut push = |make: &dyn Fn(u64) -> Packet| {
            let index = *next_index;
            self.context.signals.events.wait_forever([0], || match self.queue.check() {
                Ok(()) => ring.has_room_until(index + 1).then_some(Ok(())),
                failed => Some(failed),
            })?;
            let packet = make(index);
            tracing::trace!(target: log::AQL, "{}, packet {index}: {:x?}", self.queue.gpu(), packet.0);
            // SAFETY: the lock makes this the only producer, and the caller vouches for the rest.
            unsafe {
                ring.write(index, packet);
                ring.publish(index + 1);
            }
            *next_index += 1;
            Ok(())
        };
        for signals in after.chunks(BARRIER_DEPENDENCIES) {
            let handles: Vec<u64> = signals.iter().map(|signal| signal.handle()).collect();
            push(&|_| Packet::barrier(&handles))?;
        }
        if let (Job::InvalidateCode, (Some(commands), _)) = (job, builtins.invalidate_code) {
            push(&|_| commands)?;
        }
        if let Job::Transfer(whole) = job
            && let Some(mut parts) = whole.parts(self.queue.gpu().chip.family.most_groups_across)
        {
            // Packets run in order, so any part can go last and complete the signal (A7).
            job = parts.next().map_or(job, Job::Transfer);
            parts.try_for_each(|part| push(&|index| self.dispatch(builtins, part, index)))?;
        }
        push(&|index| {
            let packet = match job {
                Job::InvalidateCode => builtins.invalidate_code.1,
                Job::WriteBack => Packet::barrier(&[]).release(Scope::System),
                Job::Transfer(transfer) => self.dispatch(builtins, transfer, index),
            };
            packet.completing(done.handle())
        })
    }

    /// Writes the arguments of the packet with this index, and returns the packet.
    fn dispatch(&self, builtins: &Builtins, transfer: Transfer, index: u64) -> Packet {
        let block = self.argument_block(index);
        let (packet, arguments) = builtins.dispatch(transfer, block.as_ptr() as u64);
        for (word, value) in block.iter().zip(arguments) {
            // Relaxed: the packet's header publishes them.
            word.store(value, Ordering::Relaxed);
        }
        packet.acquire(Scope::System).release(Scope::System)
    }

    fn argument_block(&self, index: u64) -> &[AtomicU64; 8] {
        let block = index % (self.queue.ring().packets() * BLOCKS_PER_PACKET);
        // SAFETY: this has that many blocks, and they are used only as atomics.
        unsafe { &*(self.arguments as *const [AtomicU64; 8]).add(block as usize) }
    }
}
