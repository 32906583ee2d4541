//! A queue of the runtime's own, for its kernels and cache commands. Any thread may submit.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use super::started::Started;
use crate::context::{ARGUMENT_BYTES, Arguments, Builtins, GpuContext, Transfer};
use crate::error::Result;
use crate::machine::{BARRIER_DEPENDENCIES, Packet, Scope};
use crate::memory::{BufferObject, UntilStopped, Usage};
use crate::queue::{ComputeQueue, QueueOptions};
use crate::report::log;
use crate::signal::{Signal, SignalRef};
use crate::sync::{Lazy, Mutex, rank};

/// The read index passes a dispatch before its kernel is done. Packets run one after another, so
/// with twice as many argument blocks as slots, a block's last user is done when it is reused.
const BLOCKS_PER_PACKET: u64 = 2;
const BYTES_PER_PACKET: usize = BLOCKS_PER_PACKET as usize * size_of::<Arguments>();

/// What the queue does.
#[derive(Clone, Copy, Debug)]
pub(super) enum Job {
    Transfer(Transfer),
    InvalidateCode,
    /// Only writes the GPU's caches back.
    Barrier,
}

pub(super) struct KernelQueue {
    // Declared first, so that the GPU has stopped before the arguments and the count go.
    queue: ComputeQueue,
    _buffer: Option<UntilStopped<BufferObject>>,
    /// Once it exists, it counts down from 0 for each job that [`Self::start`] is given.
    reserved_signal: Lazy<UntilStopped<Signal>, { rank::FIRST_USE }>,
    arguments: u64,
    gpu: Arc<GpuContext>,
    position: Mutex<Position, { rank::SUBMISSION }>,
    is_announced: AtomicBool,
}

#[derive(Default)]
struct Position {
    next_index: u64,
    reserved_signal_end: i64,
}

impl KernelQueue {
    /// A GPU has one such queue at a time. Its arguments lie beside the built-in code.
    pub fn create_small(gpu: &Arc<GpuContext>) -> Result<Self> {
        let options = QueueOptions::new((ARGUMENT_BYTES / BYTES_PER_PACKET) as u32);
        Self::new(gpu, options, None)
    }

    pub fn create(gpu: &Arc<GpuContext>, options: QueueOptions) -> Result<Self> {
        let bytes = options.packets as usize * BYTES_PER_PACKET;
        let buffer = BufferObject::host_for(&gpu.context.connection, gpu, bytes, Usage::CONTROL)?;
        Self::new(gpu, options, Some(buffer))
    }

    fn new(
        gpu: &Arc<GpuContext>,
        options: QueueOptions,
        buffer: Option<BufferObject>,
    ) -> Result<Self> {
        let queue = ComputeQueue::create(gpu, options)?;
        let (context, beside_code) = (&gpu.context, gpu.traps()?.builtins.arguments);
        Ok(Self {
            reserved_signal: Lazy::default(),
            queue,
            arguments: buffer.as_ref().map_or(beside_code, BufferObject::address),
            _buffer: buffer.map(|it| context.deferred.guard(it)),
            gpu: gpu.clone(),
            position: Mutex::default(),
            is_announced: AtomicBool::new(false),
        })
    }

    /// Has a tool told of it, the first time.
    pub fn announced(&self) -> &Self {
        if self.is_announced.swap(true, Ordering::Relaxed) {
            return self;
        }
        let notify = self.gpu.context.on_own_queue.lock().clone();
        if let Some(notify) = notify {
            notify(std::ptr::from_ref(self.queue.ring().abi()) as u64, self.queue.gpu().index);
        }
        self
    }

    pub fn queue(&self) -> &ComputeQueue {
        &self.queue
    }

    /// Lets later jobs start without making a signal, which can fail.
    pub fn reserve_signal(&self) -> Result<&Signal> {
        let context = &self.gpu.context;
        let create =
            || context.signals.create(0, context.notify()).map(|it| context.deferred.guard(it));
        self.reserved_signal.get_or_build(create).map(|signal| &**signal)
    }

    /// Starts a job that depends on nothing. It waits for room in the ring if need be.
    ///
    /// # Safety
    ///
    /// The memory stays valid until the job is done.
    pub unsafe fn start(&self, job: Job) -> Result<Started<'_>> {
        let (context, position) = (&self.gpu.context, &mut *self.position.lock());
        let (signal, end) = match self.reserved_signal.get() {
            None => (context.signals.create(1, context.notify())?, 0),
            Some(signal) => {
                position.reserved_signal_end -= 1;
                (Signal::clone(signal), position.reserved_signal_end)
            }
        };
        // SAFETY: the caller vouches for the memory, and waits. The wait keeps the signal.
        unsafe { self.push(&mut position.next_index, job, &[], Some(signal.get())) }?;
        Ok(Started { gpu: &self.gpu, queue: Some(&self.queue), signal, end })
    }

    /// As [`Self::start`], for a job that decrements `done`.
    ///
    /// # Safety
    ///
    /// The memory and the signal stay valid until then.
    pub unsafe fn submit(&self, job: Job, done: SignalRef<'_>) -> Result<()> {
        // SAFETY: the caller vouches for the memory and the signal.
        unsafe { self.push(&mut self.position.lock().next_index, job, &[], Some(done)) }
    }

    /// Makes a transfer once each of `after` is zero, then decrements `done`. Returns false unless
    /// the ring has room for that now, and for one more packet.
    ///
    /// # Safety
    ///
    /// The memory and the signals stay valid until then.
    pub unsafe fn try_submit(
        &self,
        transfer: Transfer,
        after: &[SignalRef<'_>],
        done: SignalRef<'_>,
    ) -> Result<bool> {
        let dispatches = transfer.parts(self.most_rows()).map_or(1, Iterator::count);
        let packets = (after.len().div_ceil(BARRIER_DEPENDENCIES) + dispatches + 1) as u64;
        let next_index = &mut self.position.lock().next_index;
        if !self.queue.ring().has_room_until(*next_index + packets) {
            return self.queue.check().map(|()| false);
        }
        // SAFETY: the caller vouches for the memory and the signals.
        unsafe { self.push(next_index, Job::Transfer(transfer), after, Some(done)) }.map(|()| true)
    }

    /// Starts transfers that depend on nothing. They are done when the signal has fallen to the value.
    ///
    /// # Safety
    ///
    /// There is at least one, and the memory stays valid until they are done.
    pub unsafe fn start_all(
        &self,
        transfers: impl ExactSizeIterator<Item = Transfer>,
    ) -> Result<(&Signal, i64)> {
        let (signal, count) = (self.reserve_signal()?, transfers.len());
        let position = &mut *self.position.lock();
        position.reserved_signal_end -= 1;
        for (number, transfer) in (1..).zip(transfers) {
            let done = (number == count).then(|| signal.get());
            // SAFETY: the caller keeps the memory, and the queue keeps the signal.
            unsafe { self.push(&mut position.next_index, Job::Transfer(transfer), &[], done) }?;
        }
        Ok((signal, position.reserved_signal_end))
    }

    pub fn has_reserved_signal(&self) -> bool {
        self.reserved_signal.get().is_some()
    }

    pub fn has_room_for(&self, packets: u64) -> bool {
        self.queue.ring().has_room_until(self.position.lock().next_index + packets)
    }

    /// Returns whether `is_met` is by `deadline`. It depends on the signal with this event, or with 0 on anything.
    pub fn wait_until(
        &self,
        event: u32,
        deadline: Option<Instant>,
        is_met: impl Fn() -> bool,
    ) -> Result<bool> {
        let look = || if is_met() { Some(Ok(true)) } else { self.queue.check().err().map(Err) };
        self.gpu.context.signals.events.wait([event], deadline, look).unwrap_or(Ok(false))
    }

    fn most_rows(&self) -> u32 {
        self.queue.gpu().chip.family.most_groups_across
    }

    /// # Safety
    ///
    /// `next_index` is the locked position's. The job's memory and the signals stay valid until it
    /// is done.
    unsafe fn push(
        &self,
        next_index: &mut u64,
        mut job: Job,
        after: &[SignalRef<'_>],
        done: Option<SignalRef<'_>>,
    ) -> Result<()> {
        let builtins = &self.gpu.traps()?.builtins;
        let ring = self.queue.ring();
        let mut push = |make: &dyn Fn(u64) -> Packet| {
            let index = *next_index;
            self.gpu.context.signals.events.wait_forever([0], || match self.queue.check() {
                Ok(()) => ring.has_room_until(index + 1).then_some(Ok(())),
                failed => Some(failed),
            })?;
            let packet = make(index);
            tracing::trace!(target: log::AQL, "{}, packet {index}: {:x?}", self.queue.gpu(), packet.0);
            // SAFETY: the lock makes this the only producer, and there is room, and the caller keeps
            // what the packet names.
            unsafe {
                ring.write(index, packet);
                ring.publish(index + 1);
            }
            *next_index += 1;
            Ok(())
        };
        for signals in after.chunks(BARRIER_DEPENDENCIES) {
            let handles: Vec<_> = signals.iter().map(|signal| signal.handle()).collect();
            push(&|_| Packet::barrier(&handles))?;
        }
        if let (Job::InvalidateCode, (Some(commands), _)) = (job, builtins.invalidate_code) {
            push(&|_| commands)?;
        }
        if let Job::Transfer(whole) = job
            && let Some(mut parts) = whole.parts(self.most_rows())
        {
            // Packets run in order, so any part can go last and complete the signal (A7).
            job = parts.next().map_or(job, Job::Transfer);
            parts.try_for_each(|part| push(&|index| self.dispatch(builtins, part, index)))?;
        }
        push(&|index| {
            let packet = match job {
                Job::InvalidateCode => builtins.invalidate_code.1,
                Job::Barrier => Packet::barrier(&[]).release(Scope::System),
                Job::Transfer(transfer) => self.dispatch(builtins, transfer, index),
            };
            done.map_or(packet, |done| packet.completing(done.handle()))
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
