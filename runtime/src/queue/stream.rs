//! Puts packets on a hardware queue, and groups them into submissions.
//!
//! One thread uses it at a time. The GPU may take any packet whose header is valid, doorbell or not, so
//! staging writes only bodies. Submitting moves the write index, then writes the headers, then rings.
//! The last packet carries the submission's completion. Room is proved before anything is written, so
//! staging never fails halfway, and submitting never fails.

use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hsa_core::SignalHandle;
use hsa_core::driver::ForkMark;
use hsa_core::machine::{Header, Packet, Scope};
use hsa_core::memory::Allocation;
use hsa_core::queue::QueueOptions;
use hsa_core::report::Failure;
use hsa_core::signal::{Signal, Watcher};
use hsa_core::sync::prepare_to_store;
use kfd_sys::amd::QueueProperties;

use super::kernargs::KernargRing;
use crate::argument_memory::{self, Flush};
use crate::caches::Caches;
use crate::completions::SIGNALS;
use crate::dropped_queues::Hardware;
use crate::fence::FenceSource;
use crate::host_calls::{Formats, HostCalls, LastErrorText, Printer};
use crate::loaded_kernel::{LoadedKernel, MAX_ARGUMENT_BYTES, QueueArguments};
use crate::timeline::{Point, Timeline};
use crate::{Device, Error, Result};

const PACKETS: u32 = 4096;
/// The barriers that give the host its turn to print.
const PRINTING_PACKETS: u64 = 2;
/// A step's own packet, and the barriers for printing and timing that may follow it.
const PACKETS_OF_A_STEP: u64 = 2 + PRINTING_PACKETS;
/// An idle ring has room for the largest block, wherever its head is.
const KERNARG_BYTES: u64 = 4 * MAX_ARGUMENT_BYTES as u64;

pub struct Stream {
    pub hardware: ManuallyDrop<Hardware>,
    pub mark: ForkMark,
    pub timeline: Arc<Timeline>,
    pub source: Arc<FenceSource>,
    kernargs: KernargRing,
    kernarg_memory: ManuallyDrop<Allocation>,
    kernarg_address: u64,
    kernarg_flush: Flush,
    /// The index of the packet whose header is `held`, or else of the next to be staged.
    newest: u64,
    /// The packets before this index had free slots and signals when the GPU was last looked at.
    room_until: u64,
    held: Option<Header>,
    /// The headers of the packets that were staged before it. It has room for a whole ring.
    held_earlier: Vec<Header>,
    /// That of the next dispatch. Within a submission, others can have written only before a barrier.
    acquire: Scope,
    /// Whether what is staged uses memory that others than this GPU's kernels reach at any time.
    pub reaches_outside: bool,
    caches: Arc<Caches>,
    caches_seen: u64,
    /// Whether each step is to be timed, with `stamps` or else a new signal.
    pub is_timed: bool,
    pub stamps: Option<Signal>,
    /// The latest point of each other timeline that it has waited for. That also keeps their signals.
    awaited: Vec<Point>,
    /// Other signals that packets name, each with its submission's number.
    kept: VecDeque<(u64, Signal)>,
    /// Set by the first prefetch.
    pub prefetcher: Option<Watcher>,
    /// Set by the first kernel that may call the host.
    host_calls: Option<HostCalls>,
    /// Set by the first kernel that may print through a buffer.
    printer: Option<Printer>,
    last_error_text: LastErrorText,
    pub arguments: QueueArguments,
}

impl Stream {
    pub fn new(device: &Device, priority: u32) -> Result<Self> {
        let runtime = device.runtime();
        let (kernarg_memory, kernarg_flush) =
            argument_memory::allocate(device, KERNARG_BYTES as usize)?;
        let idle = runtime.dropped_queues().take_idle_timeline();
        let timeline = idle.map_or_else(|| Timeline::new(runtime.session()), Ok)?;
        let last_error_text = LastErrorText::default();
        let (failing, words) = (timeline.clone(), last_error_text.clone());
        let on_failure = move |failure: &Failure| {
            let (error, words) = (Error::from(failure.error.clone()), words.lock().take());
            failing.fail(match words {
                Some(words) => error.advice(format_args!("it last said {words:?}")),
                None => error,
            });
        };
        let on_failure = Some(Box::new(on_failure) as _);
        let options = QueueOptions { on_failure, priority, ..QueueOptions::new(PACKETS) };
        let compute = device.gpu().create_queue(options)?;
        // For `complete_with`. Relaxed: the first doorbell publishes it (C2).
        let profiling = QueueProperties::ENABLE_PROFILING.bits();
        compute.ring().abi().queue_properties.fetch_or(profiling, Relaxed);
        let descriptor = std::ptr::from_ref(compute.ring().abi()) as u64;
        let engines = device.transfers().own_engines(device.gpu());
        runtime.caches().add_queue(device.index(), &timeline);
        Ok(Self {
            arguments: QueueArguments { descriptor, ..QueueArguments::default() },
            hardware: ManuallyDrop::new(Hardware { compute, engines }),
            mark: device.gpu().render.fork_mark(),
            source: Arc::new(FenceSource {
                timeline: timeline.clone(),
                runtime: device.runtime().clone(),
            }),
            timeline,
            kernargs: KernargRing::new(KERNARG_BYTES),
            kernarg_address: kernarg_memory.address(),
            kernarg_flush,
            kernarg_memory: ManuallyDrop::new(kernarg_memory),
            newest: 0,
            room_until: 0,
            held: None,
            held_earlier: Vec::with_capacity(PACKETS as usize),
            acquire: Scope::Agent,
            reaches_outside: false,
            caches: runtime.caches().clone(),
            caches_seen: 0,
            is_timed: runtime.trace().is_some(),
            stamps: None,
            awaited: Vec::new(),
            kept: VecDeque::new(),
            prefetcher: None,
            host_calls: None,
            printer: None,
            last_error_text,
        })
    }

    /// Fails if the queue or its GPU has, and in a forked child.
    #[inline(always)]
    pub fn check(&self) -> Result<()> {
        self.hardware.compute.gpu().check()?;
        self.timeline.check()
    }

    /// Starts what `kernel` needs of the queue.
    #[cold]
    pub fn prepare_for(&mut self, device: &Device, kernel: &LoadedKernel) -> Result<()> {
        if self.arguments.grid_barrier == 0 {
            kernel.check_not_cooperative()?;
        }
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
        self.hold_turn(turn, turn);
    }

    /// Gives a copy engine or a thread its turn: clears `start`, and waits until `done` is zero.
    ///
    /// # Safety
    ///
    /// Nothing has been staged since [`Self::reserve_step`].
    pub unsafe fn stage_turn(&mut self, start: Signal, done: Signal) {
        self.hold_turn(start.handle(), done.handle());
        [start, done].into_iter().for_each(|signal| self.keep(signal));
    }

    /// A barrier acquires once it has passed. Other queues of this GPU may rely on that.
    fn hold_turn(&mut self, start: SignalHandle, done: SignalHandle) {
        self.hold(Packet::barrier(&[]).release(Scope::System).completing(start));
        self.hold(Packet::barrier(&[done]).acquire(Scope::System));
        self.acquire = Scope::System;
    }

    /// Keeps a signal until what has been staged is done.
    fn keep(&mut self, signal: Signal) {
        while self.kept.pop_front_if(|(number, _)| self.timeline.is_reached(*number)).is_some() {}
        self.kept.push_back((self.latest(), signal));
    }

    /// The number by which reports and traces know it.
    pub fn id(&self) -> u64 {
        self.hardware.compute.ring().abi().id.load(Relaxed)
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
        prepare_to_store(address + 8 * u64::from(bytes));
        // SAFETY: the block lies in the ring's memory, and no submission in flight has it.
        let block = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, bytes as usize) };
        let packet =
            encode(block, address, &self.arguments).acquire(self.acquire).release(Scope::Agent);
        self.hold(packet);
        self.acquire = Scope::Agent;
        Ok(())
    }

    /// Adds as many of these dispatches as there is room for, at least one, and returns the rest.
    ///
    /// # Safety
    ///
    /// There are some. They are safe to run, and what they use is kept until [`Self::latest`] has settled.
    pub unsafe fn stage_packets<'a>(&mut self, packets: &'a [Packet]) -> Result<&'a [Packet]> {
        // One doorbell serves them all if the ring can hold them.
        let count = packets.len().min((PACKETS / 2) as usize) as u64;
        if self.next_index() + packets.len() as u64 + PACKETS_OF_A_STEP > self.room_until {
            self.make_room(count, 0, 1)?;
        }
        let room = self.room_until + 1 - self.next_index() - PACKETS_OF_A_STEP;
        let (now, later) = packets.split_at(packets.len().min(room as usize));
        let acquire = std::mem::replace(&mut self.acquire, Scope::Agent);
        self.hold(now[0].acquire(acquire));
        if let [others @ .., last] = &now[1..] {
            let ring = self.hardware.compute.ring();
            for (index, packet) in (self.newest + 1..).zip(&now[1..]) {
                // SAFETY: this is the only producer, and there is room.
                unsafe { ring.write_body(index, *packet) };
            }
            self.held_earlier.extend(self.held.replace(last.header()));
            self.held_earlier.extend(others.iter().map(Packet::header));
            self.newest += now.len() as u64 - 1;
        }
        Ok(later)
    }

    /// Holds up later packets until another queue has reached a point. If that fails, so does this.
    pub fn stage_wait(&mut self, point: &Point) -> Result<()> {
        let Point { timeline: other, number } = point;
        let is_same = |earlier: &Point| Arc::ptr_eq(&earlier.timeline, other);
        if self.awaited.iter().any(|earlier| is_same(earlier) && earlier.number >= *number) {
            return Ok(());
        }
        self.reserve_step()?;
        let own = Point { timeline: self.timeline.clone(), number: self.timeline.submitted() + 1 };
        let Some(signal) = other.completions.lend(*number, &own) else { return Ok(()) };
        // A timeline that has ended for good is kept as long as a barrier may read its signals.
        let has_passed = self.held.is_none() && self.timeline.is_reached(self.timeline.submitted());
        self.awaited.retain(|it| !(is_same(it) || has_passed && it.timeline.is_abandoned()));
        self.awaited.push(point.clone());
        self.hold(Packet::barrier(&[signal]));
        self.acquire = Scope::System;
        // A later failure finds the loan.
        if let Some(Err(error)) = other.ending(*number) {
            own.fail_after(error);
        }
        Ok(())
    }

    /// Adds a barrier that notes its time in `signal`, and clears it.
    pub fn stage_stamp(&mut self, signal: Signal) -> Result<()> {
        self.reserve_step()?;
        self.hold(Packet::barrier(&[]));
        // SAFETY: that packet is the step, and has no barriers for printing.
        unsafe { self.complete_with(signal, false) };
        Ok(())
    }

    /// Gives the packet of the last step a signal of its own, in which the GPU notes its start and
    /// end. A barrier follows it, to carry the submission's completion.
    ///
    /// # Safety
    ///
    /// The step is still held. It is one packet, and the barriers for printing if it `prints`.
    pub unsafe fn complete_with(&mut self, signal: Signal, prints: bool) {
        let packet = self.newest - if prints { PRINTING_PACKETS } else { 0 };
        // SAFETY: the caller promises that it is held, so its header is not written.
        unsafe { self.hardware.compute.ring().write_completion(packet, signal.handle()) };
        self.hold(Packet::barrier(&[]));
        self.keep(signal);
    }

    /// Makes room for a step that has no arguments.
    pub fn reserve_step(&mut self) -> Result<()> {
        self.reserve(0, 1).map(drop)
    }

    /// Makes room for a packet, the barriers that may follow it and a block of arguments, and returns
    /// the block's address.
    #[inline(always)]
    fn reserve(&mut self, bytes: u64, alignment: u64) -> Result<u64> {
        let block = match self.room(1, bytes, alignment) {
            Some(block) => block,
            None => self.make_room(1, bytes, alignment)?,
        };
        Ok(self.kernarg_address + self.kernargs.take(block))
    }

    /// Where the block would go, if it fits and so do the packets. The last of those starts a step.
    #[inline]
    fn room(&self, packets: u64, bytes: u64, alignment: u64) -> Option<Range<u64>> {
        let end = self.next_index() + packets - 1 + PACKETS_OF_A_STEP;
        self.kernargs.find(bytes, alignment).filter(|_| end <= self.room_until)
    }

    #[inline]
    fn next_index(&self) -> u64 {
        self.newest + u64::from(self.held.is_some())
    }

    /// Only this looks at what the GPU writes, whose cache lines are slow to fetch.
    #[cold]
    fn make_room(&mut self, packets: u64, bytes: u64, alignment: u64) -> Result<Range<u64>> {
        let room_after_retiring = |stream: &mut Self| {
            let (timeline, completed) = (&stream.timeline, stream.timeline.completed());
            timeline.completions.retire(completed)?;
            stream.kernargs.retire(completed);
            // Each packet may become a submission, which prepares the signal of the next. The GPU may
            // not be quite done with the signal that it completed last.
            let signals = completed + SIGNALS - 2 - timeline.submitted();
            stream.room_until =
                stream.hardware.compute.ring().room_until().min(stream.newest + signals);
            Ok(stream.room(packets, bytes, alignment))
        };
        if let Some(block) = room_after_retiring(self)? {
            return Ok(block);
        }
        self.submit();
        let wake = self.timeline.wake.clone();
        // No event tells of the read index, so the wait also polls.
        wake.pool().events.wait_forever([wake.get().event_id(), 0], || {
            self.timeline.check().and_then(|()| room_after_retiring(self)).transpose()
        })
    }

    #[inline(always)]
    fn hold(&mut self, packet: Packet) {
        if let Some(earlier) = self.held.replace(packet.header()) {
            self.held_earlier.push(earlier);
            self.newest += 1;
        }
        // SAFETY: this is the only producer, and `reserve` found room.
        unsafe { self.hardware.compute.ring().write_body(self.newest, packet) };
    }

    /// Hands what is staged to the GPU, with one doorbell and one completion.
    #[inline(always)]
    pub fn submit(&mut self) {
        let number = self.latest();
        let Some(mut last) = self.held.take() else { return };
        let is_long = !self.held_earlier.is_empty();
        let needs_both = is_long | std::mem::take(&mut self.reaches_outside);
        let fences =
            self.caches.fences(&self.timeline.releases, number, needs_both, &mut self.caches_seen);
        if fences.acquire {
            let first = self.held_earlier.first_mut().unwrap_or(&mut last);
            *first = first.acquire(Scope::System);
        }
        if fences.release {
            last = last.release(Scope::System);
        }
        self.kernargs.submit(number);
        // SAFETY: the stream owns the ring's memory.
        unsafe { self.kernarg_flush.run() };
        let completion = self.timeline.submit(number, is_long);
        let (ring, newest) = (self.hardware.compute.ring(), self.newest);
        self.newest += 1;
        // Relaxed: each header's store releases it.
        ring.abi().write_dispatch_id.store(newest + 1, Relaxed);
        let first = newest - self.held_earlier.len() as u64;
        // SAFETY: this is the only producer. `hold` wrote each body, and its stager vouched for it.
        // The queue exists, and its doorbell takes the last packet's index (D2).
        unsafe {
            ring.write_completion(newest, completion);
            for (index, &header) in (first..).zip(&self.held_earlier) {
                ring.write_header(index, header);
            }
            ring.write_header(newest, last);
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
        let threads = (self.host_calls.take(), self.printer.take(), self.prefetcher.take());
        let signals = (std::mem::take(&mut self.awaited), std::mem::take(&mut self.kept));
        let used = (kernarg_memory, threads, signals);
        let runtime = &self.source.runtime;
        runtime.keep_until(vec![self.latest_point()], used);
        runtime.dropped_queues().add(hardware, self.timeline.clone());
        runtime.dropped_queues().sweep();
    }
}
