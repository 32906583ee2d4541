//! The command processor's handling of one AQL queue.
//!
//! Packets start in order, overlap unless they have the barrier bit, and complete in order.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use kfd_sys::amd::{self, QueueProperties, queue_type};
use kfd_sys::aql::{PACKET_SIZE, fence_scope, header_shift, packet_type, vendor_format};
use zerocopy::transmute;

use super::bits::{field, pair};
use super::context::Context;
use super::packet::{Packet, PacketError, Start, barrier, barrier_value};
use super::status::QueueStatus;
use super::{descriptor, dispatch, pm4, reclaim, signal};
use crate::device::gpu::Gpu;
use crate::device::seam::{Doorbell, Interrupt};
use crate::report::{Stop, count, log, require};

const MAX_IN_FLIGHT: usize = 8;

/// The most packets that one step starts, so that other queues get their turn.
const PACKETS_PER_STEP: usize = 64;

/// The read index stays up to this many packets behind, until the queue has been quiet this long (A3).
const LAG: u64 = 3;
const LAG_TIME: Duration = Duration::from_micros(50);

/// How long one valid header may be ahead of the write index. Many programs store the two in that order,
/// one right after the other, and a GPU that is idle waits for their doorbell (A8).
const EARLY_HEADER_TIME: Duration = Duration::from_millis(20);

/// The inactive signal's value that gives single-use scratch back (S7).
const RECLAIM_SCRATCH: i64 = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    AwaitingScratch,
    /// A dispatch is using scratch that must be given back when it ends.
    BorrowingScratch,
    ReturningScratch,
    Failed,
}

/// Always `published <= completed <= completed + in_flight.len()`, which is the next packet's index.
pub(super) struct AqlEngine {
    /// The address of the `amd_queue_t`.
    descriptor: u64,
    phase: Phase,
    /// The index after the last packet that a doorbell has covered.
    limit: u64,
    next: Option<Packet>,
    in_flight: VecDeque<Packet>,
    completed: u64,
    completed_at: Instant,
    /// The index after the last completed packet that used scratch.
    past_scratch: u64,
    published: u64,
    /// The profiling bit as the first dispatch found it, since the queue last came onto the GPU (A6).
    is_profiled: Option<bool>,
    /// The write index, if its own slot has been seen valid, and when that was first.
    early_header: Option<(u64, Instant)>,
}

fn slot(context: &Context<'_>, index: u64) -> u64 {
    context.in_ring(index.wrapping_mul(PACKET_SIZE as u64))
}

fn slots(context: &Context<'_>) -> u64 {
    // A legacy ring holds each slot twice (Q16).
    let copies = if context.gpu.chip.is_legacy() { 2 } else { 1 };
    context.ring_bytes() / PACKET_SIZE as u64 / copies
}

fn is_valid(context: &Context<'_>, index: u64) -> Result<bool, Stop> {
    let first_word: u32 = context.space()?.load(slot(context, index))?;
    Ok(field(first_word, 0, 8) != u32::from(packet_type::INVALID))
}

impl AqlEngine {
    /// Checks how the queue and its ring were set up (A2).
    pub fn new(context: &Context<'_>) -> Result<Self, Stop> {
        let queue = Self {
            descriptor: descriptor::find(context)?,
            phase: Phase::Running,
            limit: 0,
            next: None,
            in_flight: VecDeque::with_capacity(MAX_IN_FLIGHT),
            completed: 0,
            completed_at: Instant::now(),
            past_scratch: 0,
            published: 0,
            is_profiled: None,
            early_header: None,
        };

        signal::check(context, queue.inactive_signal(context)?)?;
        context.status.reclaim.lock().renew(context.gpu, queue.descriptor)?;

        if context.hardware.options.fast {
            return Ok(queue);
        }
        let mut page = [[0u8; PACKET_SIZE]; 16];
        for first in (0..slots(context)).step_by(page.len()) {
            context.space()?.read_into(slot(context, first), page.as_flattened_mut())?;
            // Read after the slots, so that it covers every packet seen in them.
            let written = queue.read(context, |fields| fields.write_dispatch_id.load(SeqCst))?;
            for (index, packet) in (first..).zip(&page) {
                require!(
                    "A2",
                    index < written || u16::from(packet[0]) == packet_type::INVALID,
                    "slot {index} of the new queue is not marked INVALID"
                );
            }
        }
        Ok(queue)
    }

    fn read<R>(
        &self,
        context: &Context<'_>,
        using: impl FnOnce(&amd::Queue) -> R,
    ) -> Result<R, Stop> {
        Ok(context.space()?.shared(self.descriptor, false, using)?)
    }

    fn has_property(&self, context: &Context<'_>, property: QueueProperties) -> Result<bool, Stop> {
        self.read(context, |fields| fields.queue_properties.load(SeqCst) & property.bits() != 0)
    }

    fn is_profiled(&self, context: &Context<'_>) -> Result<bool, Stop> {
        let in_memory = || self.has_property(context, QueueProperties::ENABLE_PROFILING);
        self.is_profiled.map_or_else(in_memory, Ok)
    }

    /// Forgets what it has read of the `amd_queue_t` (A6), and writes back what it has kept (S8).
    pub fn reconnect(&mut self, gpu: &Gpu, status: &QueueStatus) {
        self.is_profiled = None;
        let mut reclaim = status.reclaim.lock();
        // If the struct is out of reach, the queue's next step reports that.
        _ = reclaim.tell_last_use(gpu, self.descriptor);
        _ = reclaim.renew(gpu, self.descriptor);
        // Scratch that it was given may have been reclaimed before it could start.
        if let Some(packet) = self.next.as_mut().filter(|_| gpu.chip.reclaims_scratch()) {
            packet.asked_for_scratch = false;
        }
    }

    fn inactive_signal(&self, context: &Context<'_>) -> Result<u64, Stop> {
        let handle = self.read(context, |fields| fields.queue_inactive_signal.load(Relaxed))?;
        require!("A2", handle != 0, "queue {} has no inactive signal", context.setup.id);
        Ok(handle)
    }

    fn next_index(&self) -> u64 {
        self.completed + self.in_flight.len() as u64
    }

    pub fn step(&mut self, context: &Context<'_>) -> Result<bool, Stop> {
        let mut progressed = self.answer_doorbell(context)?;
        if !context.hardware.options.fast {
            self.check_no_early_header(context)?;
        }
        for _ in 0..PACKETS_PER_STEP {
            if !(self.complete_oldest(context)?
                || self.resume(context)?
                || self.start_next(context)?)
            {
                break;
            }
            progressed = true;
        }
        let is_quiet = self.published < self.completed && self.completed_at.elapsed() > LAG_TIME;
        let lag = if is_quiet { 0 } else { LAG };
        if self.phase != Phase::AwaitingScratch {
            self.publish(context, self.completed.saturating_sub(lag))?;
        }
        Ok(progressed)
    }

    fn answer_doorbell(&mut self, context: &Context<'_>) -> Result<bool, Stop> {
        let Some(rung) = context.setup.doorbell.take() else { return Ok(false) };
        count(&context.hardware.counters.aql_doorbells, 1);
        if context.gpu.chip.is_legacy() {
            return self.answer_legacy_doorbell(context, rung as u32).map(|()| true);
        }
        let id = context.setup.id;
        require!("D2", !Doorbell::is_half_rung(rung), "queue {id} was rung with a 32-bit store");
        let (written, kind) = self.read(context, |fields| {
            (fields.write_dispatch_id.load(SeqCst), fields.queue_type.load(Relaxed))
        })?;
        if rung >= written {
            let has_packet = rung < self.published + slots(context) && is_valid(context, rung)?;
            require!(
                "D5",
                !has_packet,
                "queue {id} was rung for packet {rung} while its write index was still {written}"
            );
            // At the write index itself the GPU finds an invalid header, and waits there.
            require!(
                "D2",
                rung == written,
                "queue {id} was rung with {}, which is beyond its write index, {written}",
                rung as i64
            );
        }
        self.check_slot_was_free(context, rung)?;
        // Polling misses a ring that another producer's overwrites, so only a lone producer is held to its word.
        let rung_for = if kind == queue_type::SINGLE { written.min(rung + 1) } else { written };
        self.limit = self.limit.max(rung_for);
        Ok(true)
    }

    /// The doorbell holds the low half of a count of packets, which the write pointer has in full (D3).
    fn answer_legacy_doorbell(&mut self, context: &Context<'_>, rung: u32) -> Result<(), Stop> {
        let id = context.setup.id;
        let pointer: u64 = context.space()?.load(context.setup.write_pointer)?;
        let written = self.read(context, |fields| fields.write_dispatch_id.load(SeqCst))?;
        let behind = (pointer as u32).wrapping_sub(rung);
        require!(
            "D5",
            behind as i32 >= 0,
            "queue {id} was rung with {rung} while its write pointer was still {pointer}"
        );
        let count = pointer.saturating_sub(behind.into());
        require!(
            "D3",
            (self.limit.max(1)..=written).contains(&count),
            "queue {id} was rung with {count} after {}, which is not a growing count of its {written} packets",
            self.limit
        );
        self.check_slot_was_free(context, count - 1)?;
        self.limit = count;
        Ok(())
    }

    /// The GPU may take any packet whose header is valid, so its slot must have been reserved (A8).
    /// It takes them in order, so only a run of them that starts at the write index is within reach.
    fn check_no_early_header(&mut self, context: &Context<'_>) -> Result<(), Stop> {
        let write_index = || self.read(context, |fields| fields.write_dispatch_id.load(SeqCst));
        let written = write_index()?;
        // Later slots still hold packets from the ring's last round.
        let free_slots = written..self.published + slots(context);
        let mut early = 0;
        for index in free_slots.take(2) {
            if !is_valid(context, index)? {
                break;
            }
            early += 1;
        }
        // A correct producer may have moved the index and written its headers meanwhile.
        if early == 0 || write_index()? != written {
            self.early_header = None;
            return Ok(());
        }
        let now = Instant::now();
        let seen = self.early_header.filter(|&(index, _)| index == written);
        let &mut (_, since) = self.early_header.insert(seen.unwrap_or((written, now)));
        require!(
            "A8",
            early == 1 && now - since < EARLY_HEADER_TIME,
            "packet {written} of queue {} has a valid header, and the write index has not passed it",
            context.setup.id
        );
        Ok(())
    }

    fn check_slot_was_free(&self, context: &Context<'_>, index: u64) -> Result<(), Stop> {
        require!(
            "A3",
            index < self.published + slots(context),
            "packet {index} of queue {} took a slot that is not free: the read index is {}",
            context.setup.id,
            self.published
        );
        Ok(())
    }

    /// Frees the slots of the packets before `index`.
    fn publish(&mut self, context: &Context<'_>, index: u64) -> Result<(), Stop> {
        if index > self.published {
            let space = context.space()?;
            for freed in self.published..index {
                let first_word: u32 = space.load(slot(context, freed))?;
                space.store(
                    slot(context, freed),
                    first_word & !0xff | u32::from(packet_type::INVALID),
                )?;
            }
            space.store(context.setup.read_pointer, index)?;
            self.published = index;
        }
        Ok(())
    }

    fn complete_oldest(&mut self, context: &Context<'_>) -> Result<bool, Stop> {
        let mut later = self.in_flight.iter().skip(1).chain(&self.next);
        let is_last = later.all(|it| it.kind() != packet_type::KERNEL_DISPATCH);
        let checks = context.hardware.checks.as_ref();
        let has_ended = |packet: &mut Packet| {
            packet.job.as_ref().is_none_or(|job| job.is_over(is_last, checks))
        };
        let Some(packet) = self.in_flight.pop_front_if(has_ended) else { return Ok(false) };
        let in_ring: [u32; 16] = context.space()?.read(slot(context, self.completed))?;
        require!(
            "A3",
            in_ring == packet.words,
            "packet {} of queue {} changed after its header was written and before the read index passed it",
            self.completed,
            context.setup.id
        );
        let is_aql = !packet.is_raw_pm4(context);
        let scopes = [packet.acquire(), packet.release()].into_iter();
        let fences = scopes.filter(|&scope| is_aql && scope == fence_scope::SYSTEM).count();
        count(&context.hardware.counters.system_fences, fences as u64);
        context.gpu.fence(is_aql && packet.release() == fence_scope::SYSTEM, false);
        self.completed += 1;
        self.completed_at = Instant::now();
        if packet.uses_scratch() {
            self.past_scratch = self.completed;
        }
        let completion = pair(packet.words[14], packet.words[15]);
        if is_aql && completion != 0 {
            let times =
                self.is_profiled(context)?.then(|| [packet.fetched_at, context.gpu.timestamp()]);
            signal::complete(context, completion, times)?;
        }
        Ok(true)
    }

    /// Moves on from a stall whose end has come (S1, S7).
    fn resume(&mut self, context: &Context<'_>) -> Result<bool, Stop> {
        self.phase = match self.phase {
            Phase::AwaitingScratch
                if signal::value(context, self.inactive_signal(context)?)? == 0 =>
            {
                context.status.reclaim.lock().renew(context.gpu, self.descriptor)?;
                Phase::Running
            }
            Phase::BorrowingScratch if self.in_flight.is_empty() => {
                log!(context.hardware, "scratch-return {context}");
                signal::set(context, self.inactive_signal(context)?, RECLAIM_SCRATCH)?;
                Phase::ReturningScratch
            }
            Phase::ReturningScratch
                if !self.has_property(context, QueueProperties::USE_SCRATCH_ONCE)? =>
            {
                context.status.reclaim.lock().renew(context.gpu, self.descriptor)?;
                Phase::Running
            }
            _ => return Ok(false),
        };
        Ok(true)
    }

    fn fetch(&self, context: &Context<'_>) -> Result<Option<Packet>, Stop> {
        let index = self.next_index();
        let is_due = index < self.limit && index < self.published + slots(context);
        if !(is_due && is_valid(context, index)?) {
            return Ok(None);
        }
        let packet = Packet::new(context.space()?.read(slot(context, index))?);
        count(&context.hardware.counters.aql_packets, 1);
        log!(context.hardware, "aql {context} index={index} {}", packet.describe());
        Ok(Some(packet))
    }

    fn start_next(&mut self, context: &Context<'_>) -> Result<bool, Stop> {
        if self.phase != Phase::Running || self.in_flight.len() == MAX_IN_FLIGHT {
            return Ok(false);
        }
        let Some(mut packet) =
            self.next.take().map_or_else(|| self.fetch(context), |next| Ok(Some(next)))?
        else {
            return Ok(false);
        };
        // Two dispatches at once would need the same scratch slots.
        let shares_scratch =
            packet.uses_scratch() && self.in_flight.iter().any(Packet::uses_scratch);
        let is_held = packet.header(header_shift::BARRIER, 1) == 1 || shares_scratch;
        let is_drained = self.in_flight.is_empty();
        let start =
            if is_held && !is_drained { Start::Blocked } else { self.start(context, &mut packet)? };
        match start {
            Start::Done => {}
            Start::Running(job) => {
                if packet.uses_scratch()
                    && self.has_property(context, QueueProperties::USE_SCRATCH_ONCE)?
                {
                    self.phase = Phase::BorrowingScratch;
                }
                packet.job = Some(job);
            }
            Start::NeedsScratch(request) if is_drained => {
                self.ask_for_scratch(context, &mut packet, request)?;
                self.next = Some(packet);
                return Ok(true);
            }
            Start::Invalid(error) if is_drained => {
                self.fail(context, error)?;
                return Ok(true);
            }
            Start::Blocked | Start::NeedsScratch(_) | Start::Invalid(_) => {
                self.next = Some(packet);
                return Ok(false);
            }
        }
        if packet.kind() == packet_type::KERNEL_DISPATCH {
            self.is_profiled = Some(self.is_profiled(context)?);
        }
        self.in_flight.push_back(packet);
        Ok(true)
    }

    fn start(&self, context: &Context<'_>, packet: &mut Packet) -> Result<Start, Stop> {
        if packet.is_raw_pm4(context) {
            return pm4::run_in_place(context, &packet.words).map(|()| Start::Done);
        }
        if packet.acquire().max(packet.release()) > fence_scope::SYSTEM {
            return Ok(Start::Invalid(PacketError::FORMAT));
        }
        let acquires = packet.acquire() == fence_scope::SYSTEM;
        let is_dispatch = packet.kind() == packet_type::KERNEL_DISPATCH;
        if is_dispatch || packet.fetched_at == 0 {
            packet.fetched_at = context.gpu.timestamp();
        }
        if is_dispatch {
            let index = self.next_index();
            let place = dispatch::PacketAddresses {
                queue: self.descriptor,
                packet: slot(context, index),
                index,
            };
            return dispatch::start(context, &transmute!(packet.words), place, acquires);
        }
        let start = match (packet.kind(), packet.vendor_format()) {
            (packet_type::BARRIER_AND | packet_type::BARRIER_OR, _) => barrier(context, packet)?,
            (_, Some(vendor_format::BARRIER_VALUE)) => {
                barrier_value(context, &transmute!(packet.words))?
            }
            (_, Some(pm4::VENDOR_FORMAT)) => {
                pm4::run(context, &packet.words).map(|()| Start::Done)?
            }
            (_, Some(_)) => Start::Invalid(PacketError::VENDOR_FORMAT),
            (_, None) => Start::Invalid(PacketError::FORMAT),
        };
        context.gpu.fence(false, acquires && matches!(start, Start::Done));
        Ok(start)
    }

    fn ask_for_scratch(
        &mut self,
        context: &Context<'_>,
        packet: &mut Packet,
        request: i64,
    ) -> Result<(), Stop> {
        let id = context.setup.id;
        require!(
            "S1",
            !packet.asked_for_scratch,
            "queue {id} was resumed without the scratch that it asked for"
        );
        packet.asked_for_scratch = true;
        // ROCr 6.3 takes the packet at the read index to be the one that asks. Later versions search (S2).
        let may_lag = context.hardware.options.late_read_index;
        let lagging = self.completed.saturating_sub(LAG).max(self.past_scratch);
        self.publish(context, if may_lag { lagging } else { self.completed })?;
        count(&context.hardware.counters.scratch_requests, 1);
        log!(context.hardware, "scratch-request {context} value={request:#x}");
        self.phase = Phase::AwaitingScratch;
        reclaim::check_offer(context.gpu, self.descriptor)?;
        signal::set(context, self.inactive_signal(context)?, request)
    }

    fn fail(&mut self, context: &Context<'_>, error: PacketError) -> Result<(), Stop> {
        self.phase = Phase::Failed;
        self.publish(context, self.completed)?;
        count(&context.hardware.counters.queue_errors, 1);
        log!(context.hardware, "packet-error {context} {error:x?}");
        signal::set(context, self.inactive_signal(context)?, error.bit)?;
        context.post(Interrupt::BadPacket { doorbell: context.status.doorbell, code: error.code })
    }
}
