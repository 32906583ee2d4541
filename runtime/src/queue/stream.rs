//! Puts packets on a hardware queue, and groups them into submissions.
//!
//! One thread uses it at a time. The GPU may take any packet whose header is valid, doorbell or not, so
//! staging writes only bodies. Submitting moves the write index, then writes the headers, then rings.
//! The last packet carries the submission's completion. Room is proved before anything is written, so
//! staging never fails halfway, and submitting never fails.

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hsa_core::SignalHandle;
use hsa_core::driver::ForkMark;
use hsa_core::machine::{Header, Packet, Scope};
use hsa_core::memory::{Allocation, Location, Pool, Usage};
use hsa_core::queue::{ComputeQueue, QueueOptions};
use hsa_core::report::Failure;
use hsa_core::sync::prepare_to_store;
use kfd_sys::amd::QueueProperties;

use super::kernargs::KernargRing;
use crate::Device;
use crate::fence::FenceSource;
use crate::host_calls::{Formats, HostCalls, LastErrorText, Printer};
use crate::loaded_kernel::{LoadedKernel, MAX_ARGUMENT_BYTES, QueueArguments};
use crate::timeline::{Point, Timeline};
use crate::{Error, Result};

const PACKETS: u32 = 4096;
/// The barriers that give the host its turn to print.
const PRINTING_PACKETS: u64 = 2;
/// An idle ring has room for the largest block, wherever its head is.
const KERNARG_BYTES: u64 = 4 * MAX_ARGUMENT_BYTES as u64;

pub struct Stream {
    hardware: ManuallyDrop<ComputeQueue>,
    pub mark: ForkMark,
    pub timeline: Arc<Timeline>,
    pub source: Arc<FenceSource>,
    kernargs: KernargRing,
    kernarg_memory: ManuallyDrop<Allocation>,
    /// The index of the packet whose header is `held`, or else of the next to be staged.
    newest: u64,
    /// The packets before this index had free slots when the read index was last looked at.
    room_until: u64,
    held: Option<Header>,
    /// The headers of the packets that were staged before it. It has room for a whole ring.
    held_earlier: Vec<Header>,
    /// The host and other queues can have written only before a submission or a barrier.
    acquire: Scope,
    /// Set by the first kernel that may call the host.
    host_calls: Option<HostCalls>,
    /// Set by the first kernel that may print through a buffer.
    printer: Option<Printer>,
    last_error_text: LastErrorText,
    arguments: QueueArguments,
}

impl Stream {
    pub fn new(device: &Device) -> Result<Self> {
        let runtime = device.runtime();
        let pool = Pool { location: Location::Host, usage: Usage::CONTROL };
        let kernarg_memory = runtime.session().memory().allocate(pool, KERNARG_BYTES as usize)?;
        let timeline = runtime
            .dropped_queues()
            .take_idle_timeline()
            .map_or_else(|| Timeline::new(runtime.session().signals()), Ok)?;
        let last_error_text = LastErrorText::default();
        let (failing, words) = (timeline.clone(), last_error_text.clone());
        let on_failure = move |failure: &Failure| {
            let (error, words) = (Error::from(failure.error.clone()), words.lock().take());
            failing.fail(match words {
                Some(words) => error.advice(format_args!("it last said {words:?}")),
                None => error,
            });
        };
        let options =
            QueueOptions { on_failure: Some(Box::new(on_failure)), ..QueueOptions::new(PACKETS) };
        let hardware = device.gpu().create_queue(options)?;
        // For `complete_with`. Relaxed: the first doorbell publishes it (C2).
        let profiling = QueueProperties::ENABLE_PROFILING.bits();
        hardware.ring().abi().queue_properties.fetch_or(profiling, Relaxed);
        let descriptor = std::ptr::from_ref(hardware.ring().abi()) as u64;
        Ok(Self {
            arguments: QueueArguments {
                descriptor,
                services: Default::default(),
                printf_buffer: 0,
            },
            hardware: ManuallyDrop::new(hardware),
            mark: device.gpu().render.fork_mark(),
            source: Arc::new(FenceSource {
                timeline: timeline.clone(),
                runtime: device.runtime().clone(),
            }),
            timeline,
            kernargs: KernargRing::new(KERNARG_BYTES),
            kernarg_memory: ManuallyDrop::new(kernarg_memory),
            newest: 0,
            room_until: 0,
            held: None,
            held_earlier: Vec::with_capacity(PACKETS as usize),
            acquire: Scope::System,
            host_calls: None,
            printer: None,
            last_error_text,
        })
    }

    /// Fails if the queue or its GPU has, and in a forked child.
    #[inline(always)]
    pub fn check(&self) -> Result<()> {
        self.hardware.gpu().check()?;
        self.timeline.check()
    }

    /// Starts what `kernel` needs of the queue.
    #[cold]
    pub fn prepare_for(&mut self, device: &Device, kernel: &LoadedKernel) -> Result<()> {
        if kernel.calls_host && self.host_calls.is_none() {
            let host_calls = HostCalls::start(device, &self.timeline, &self.last_error_text)?;
            self.arguments.services = host_calls.services;
            self.host_calls = Some(host_calls);
            // The heap may be new.
            self.acquire = Scope::System;
        }
        if kernel.printf_formats.is_some() && self.printer.is_none() {
            let printer = self.printer.insert(Printer::start(device, &self.timeline)?);
            self.arguments.printf_buffer = printer.address();
        }
        Ok(())
    }

    /// Holds up later packets until the host has printed what the last one left in the buffer.
    ///
    /// # Safety
    ///
    /// The packet that was staged last is a dispatch, which has reserved room for this.
    pub unsafe fn stage_printing(&mut self, formats: &Arc<Formats>) {
        let Some(printer) = &self.printer else { return };
        printer.expect(formats.clone());
        let turn = printer.turn.handle();
        self.hold(Packet::barrier(&[]).release(Scope::System).completing(turn));
        self.hold(Packet::barrier(&[turn]));
        self.acquire = Scope::System;
    }

    /// The number of the submission that the newest packet belongs to.
    #[inline]
    pub fn latest(&self) -> u64 {
        self.timeline.submitted() + u64::from(self.held.is_some())
    }

    #[inline]
    pub fn latest_point(&self) -> Point {
        Point { timeline: self.timeline.clone(), number: self.latest() }
    }

    /// Adds a kernel dispatch. `encode` gets the block for its arguments, its address and the queue's own.
    /// If the queue is full, this submits what is staged and waits.
    ///
    /// # Safety
    ///
    /// The packet is safe to run, and what it uses is kept until [`Self::latest`] has settled.
    #[inline(always)]
    pub unsafe fn stage_dispatch(
        &mut self,
        bytes: u32,
        alignment: u32,
        encode: impl FnOnce(&mut [u8], u64, &QueueArguments) -> Packet,
    ) -> Result<()> {
        let address = self.reserve(bytes.into(), alignment.into())?;
        prepare_to_store(address + 4 * u64::from(bytes));
        // SAFETY: the block lies in the ring's memory, and no submission in flight has it.
        let block = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, bytes as usize) };
        let packet =
            encode(block, address, &self.arguments).acquire(self.acquire).release(Scope::Agent);
        self.hold(packet);
        self.acquire = Scope::Agent;
        Ok(())
    }

    /// Holds up later packets until the signal is zero.
    ///
    /// # Safety
    ///
    /// The signal is kept until [`Self::latest`] has settled.
    pub unsafe fn stage_barrier(&mut self, signal: SignalHandle) -> Result<()> {
        self.reserve(0, 1)?;
        self.hold(Packet::barrier(&[signal]));
        self.acquire = Scope::System;
        Ok(())
    }

    /// Gives the dispatch that was staged last a signal of its own, in which the GPU notes its
    /// start and end. A barrier follows it, to carry the submission's completion.
    ///
    /// # Safety
    ///
    /// A dispatch of `kernel` was the last step, and the signal is kept until [`Self::latest`] has settled.
    pub unsafe fn complete_with(&mut self, kernel: &LoadedKernel, signal: SignalHandle) {
        let dispatch = self.newest - kernel.printf_formats.as_ref().map_or(0, |_| PRINTING_PACKETS);
        // SAFETY: the caller promises a held dispatch, so its header is not written.
        unsafe { self.hardware.ring().write_completion(dispatch, signal) };
        self.hold(Packet::barrier(&[]));
    }

    /// Makes room for a packet, the barriers that may follow it and a block of arguments, and returns
    /// the block's address.
    #[inline(always)]
    fn reserve(&mut self, bytes: u64, alignment: u64) -> Result<u64> {
        let block = match self.room(bytes, alignment) {
            Some(block) => block,
            None => self.make_room(bytes, alignment)?,
        };
        Ok(self.kernarg_memory.address() + self.kernargs.take(block))
    }

    #[inline]
    fn room(&self, bytes: u64, alignment: u64) -> Option<Range<u64>> {
        self.kernargs.find(bytes, alignment).filter(|_| self.packets_needed() <= self.room_until)
    }

    #[inline]
    fn packets_needed(&self) -> u64 {
        self.newest + u64::from(self.held.is_some()) + 2 + PRINTING_PACKETS
    }

    /// Only this looks at what the GPU writes, whose cache lines are slow to fetch.
    #[cold]
    fn make_room(&mut self, bytes: u64, alignment: u64) -> Result<Range<u64>> {
        let room_after_retiring = |stream: &mut Self| {
            stream.kernargs.retire(stream.timeline.completed());
            stream.room_until = stream.hardware.ring().room_until();
            stream.room(bytes, alignment)
        };
        if let Some(block) = room_after_retiring(self) {
            return Ok(block);
        }
        self.submit();
        let counter = self.timeline.counter.clone();
        // No event tells of the read index, so the wait also polls.
        let ids = [counter.get().event_id(), 0];
        counter.pool().events.wait_forever(ids, || match self.timeline.check() {
            Ok(()) => room_after_retiring(self).map(Ok),
            Err(error) => Some(Err(error)),
        })
    }

    #[inline(always)]
    fn hold(&mut self, packet: Packet) {
        if let Some(earlier) = self.held.replace(packet.header()) {
            self.held_earlier.push(earlier);
            self.newest += 1;
        }
        // SAFETY: this is the only producer, and `reserve` found room.
        unsafe { self.hardware.ring().write_body(self.newest, packet) };
    }

    /// Hands what is staged to the GPU, with one doorbell and one completion.
    #[inline(always)]
    pub fn submit(&mut self) {
        let number = self.latest();
        let Some(last) = self.held.take() else { return };
        self.kernargs.submit(number);
        self.timeline.set_submitted(number);
        self.acquire = Scope::System;
        let (ring, newest) = (self.hardware.ring(), self.newest);
        self.newest += 1;
        // Relaxed: each header's store releases it.
        ring.abi().write_dispatch_id.store(newest + 1, Relaxed);
        let first = newest - self.held_earlier.len() as u64;
        // SAFETY: this is the only producer. `hold` wrote each body, and its stager vouched for it.
        // The queue exists, and its doorbell takes the last packet's index (D2).
        unsafe {
            ring.write_completion(newest, self.timeline.counter.handle());
            for (index, &header) in (first..).zip(&self.held_earlier) {
                ring.write_header(index, header);
            }
            ring.write_header(newest, last.release(Scope::System));
            ring.doorbell().ring(newest);
        }
        self.held_earlier.clear();
    }
}

/// Lets its work finish, without waiting for that. The queue has submitted all of it.
impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: neither field is used again.
        let (hardware, kernarg_memory) = unsafe {
            (ManuallyDrop::take(&mut self.hardware), ManuallyDrop::take(&mut self.kernarg_memory))
        };
        let used = (kernarg_memory, self.host_calls.take(), self.printer.take());
        let runtime = &self.source.runtime;
        runtime.keep_until(vec![self.latest_point()], used);
        runtime.dropped_queues().add(hardware, self.timeline.clone());
        runtime.dropped_queues().sweep();
    }
}
