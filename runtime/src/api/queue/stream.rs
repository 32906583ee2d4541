//! Puts packets on a hardware queue, and groups them into submissions.
//!
//! One thread uses it at a time. The newest packet is held back, so that whichever turns out to be
//! a submission's last can carry its completion. Room is proved before anything is written, so
//! staging never fails halfway, and submitting never fails.

use std::sync::Arc;

use super::kernargs::KernargRing;
use crate::Result;
use crate::api::Device;
use crate::api::kernel::MAX_ARGUMENT_BYTES;
use crate::api::timeline::{Point, Timeline};
use crate::raw::memory::{Allocation, Location, Pool, Usage};
use crate::raw::queue::{ComputeQueue, QueueOptions};
use crate::raw::target::aql::{Packet, Scope};

const PACKETS: u32 = 4096;
/// An idle ring has room for the largest block, wherever its head is.
const KERNARG_BYTES: u64 = 4 * MAX_ARGUMENT_BYTES as u64;

pub struct Stream {
    hardware: ComputeQueue,
    pub timeline: Arc<Timeline>,
    kernargs: KernargRing,
    kernarg_memory: Allocation,
    /// The index of the next packet to be written.
    written: u64,
    held: Option<Packet>,
    /// The host and other queues can have written only before a submission or a barrier.
    acquire: Scope,
}

impl Stream {
    pub fn new(device: &Device) -> Result<Self> {
        let shared = &device.runtime().0;
        let pool = Pool { location: Location::Host, usage: Usage::CONTROL };
        let kernarg_memory = shared.raw.memory().allocate(pool, KERNARG_BYTES as usize)?;
        let timeline = shared
            .retired
            .take_idle_timeline()
            .map_or_else(|| Timeline::new(shared.raw.signals()), Ok)?;
        let failing = timeline.clone();
        let options = QueueOptions {
            on_failure: Some(Box::new(move |failure| failing.fail(failure.error.clone()))),
            ..QueueOptions::new(PACKETS)
        };
        Ok(Self {
            hardware: shared.raw.create_queue(device.gpu(), options)?,
            timeline,
            kernargs: KernargRing::new(KERNARG_BYTES, PACKETS as usize),
            kernarg_memory,
            written: 0,
            held: None,
            acquire: Scope::System,
        })
    }

    /// The address of `amd_queue_t`.
    pub fn queue_address(&self) -> u64 {
        std::ptr::from_ref(self.hardware.ring().abi()) as u64
    }

    /// The number of the submission that the newest packet belongs to.
    #[inline]
    pub fn latest(&self) -> u64 {
        self.timeline.submitted() + u64::from(self.held.is_some())
    }

    pub fn latest_point(&self) -> Point {
        Point { timeline: self.timeline.clone(), number: self.latest() }
    }

    /// Adds a kernel dispatch. `encode` gets the block for its arguments, and the block's address.
    /// If the queue is full, this submits what is staged and waits.
    ///
    /// # Safety
    ///
    /// The packet is safe to run, and what it uses is kept until [`Self::latest`] has settled.
    #[inline]
    pub unsafe fn stage_dispatch(
        &mut self,
        bytes: u32,
        alignment: u32,
        encode: impl FnOnce(&mut [u8], u64) -> Packet,
    ) -> Result<()> {
        let address = self.reserve(bytes.into(), alignment.into())?;
        // SAFETY: the block lies in the ring's memory, and no submission in flight has it.
        let block = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, bytes as usize) };
        let packet = encode(block, address).acquire(self.acquire).release(Scope::Agent);
        self.hold(packet);
        self.acquire = Scope::Agent;
        Ok(())
    }

    /// Holds up later packets until the signal is zero.
    ///
    /// # Safety
    ///
    /// The signal is kept until [`Self::latest`] has settled.
    pub unsafe fn stage_barrier(&mut self, signal: u64) -> Result<()> {
        self.reserve(0, 1)?;
        self.hold(Packet::barrier(&[signal]));
        self.acquire = Scope::System;
        Ok(())
    }

    /// Makes room for one more packet and a block of arguments, and returns the block's address.
    #[inline]
    fn reserve(&mut self, bytes: u64, alignment: u64) -> Result<u64> {
        let room = |stream: &Self| {
            let packets = stream.written + u64::from(stream.held.is_some()) + 1;
            stream
                .kernargs
                .find(bytes, alignment)
                .filter(|_| stream.hardware.ring().has_room_until(packets))
        };
        let room_after_retiring = |stream: &mut Self| {
            stream.kernargs.retire(stream.timeline.completed());
            room(stream)
        };
        let block = match room(self).or_else(|| room_after_retiring(self)) {
            Some(block) => block,
            None => {
                self.submit();
                let counter = self.timeline.counter.clone();
                // No event tells of the read index, so the wait also polls.
                counter.pool().events.wait_forever([counter.get().event_id(), 0], || match self
                    .timeline
                    .check()
                {
                    Ok(()) => room_after_retiring(self).map(Ok),
                    Err(error) => Some(Err(error)),
                })?
            }
        };
        Ok(self.kernarg_memory.address() + self.kernargs.take(block))
    }

    #[inline]
    fn hold(&mut self, packet: Packet) {
        if let Some(earlier) = self.held.replace(packet) {
            self.write(earlier);
        }
    }

    #[inline]
    fn write(&mut self, packet: Packet) {
        // SAFETY: this is the only producer, `reserve` found room, and the stager vouched for it.
        unsafe { self.hardware.ring().write(self.written, packet) };
        self.written += 1;
    }

    /// Hands what is staged to the GPU, with one doorbell and one completion.
    #[inline]
    pub fn submit(&mut self) {
        let number = self.latest();
        let Some(last) = self.held.take() else { return };
        self.write(last.release(Scope::System).completing(self.timeline.counter.handle()));
        self.kernargs.submit(number);
        self.timeline.set_submitted(number);
        self.acquire = Scope::System;
        // SAFETY: this is the only producer, and it has written all of them.
        unsafe { self.hardware.ring().publish(self.written) };
    }

    /// Lets the work that was given to it finish, without waiting for that.
    pub fn retire(mut self, device: &Device) {
        self.submit();
        let retired = &device.runtime().0.retired;
        retired.keep(vec![self.latest_point()], self.kernarg_memory);
        retired.keep_queue(self.hardware, self.timeline);
        retired.sweep();
    }
}
