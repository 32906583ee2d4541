//! One SDMA queue.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Instant;

use hsa_vgpu_shader::CheckedCopy;
use zerocopy::IntoBytes;

use super::bits::{field, pair};
use super::context::Context;
use super::signal;
use super::transfer::Transfer;
use crate::device::gpu::Gpu;
use crate::device::memory::Route;
use crate::device::seam::{Doorbell, Interrupt, Memory};
use crate::report::{Stop, count, log, objection, require};

/// The most that one step does, so that other queues get their turn.
const BYTES_PER_STEP: u64 = 2 << 20;
const PACKETS_PER_STEP: usize = 256;

const LONGEST_PACKET: usize = 13;
const ADD_64: u32 = 47;
const RETRY_FOREVER: u32 = 0xfff;
const HDP_FLUSH: [u32; 6] = [8, 0, 0x8000_0000, 0, 0, 0];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operation {
    Nop,
    Copy,
    CopyRectangle,
    Fence,
    Trap,
    Poll,
    Atomic,
    Fill,
    Timestamp,
    Gcr,
}

/// The operation that `header` starts, and its length in words (B4).
fn decode(header: u32) -> Result<(Operation, u64), Stop> {
    Ok(match header.to_le_bytes() {
        [0, ..] => (Operation::Nop, 1 + u64::from(field(header, 16, 14))),
        [1, 0, ..] => (Operation::Copy, 7),
        [1, 4, ..] => (Operation::CopyRectangle, 13),
        [5, 0, ..] => (Operation::Fence, 4),
        [6, 0, ..] => (Operation::Trap, 2),
        [8, 0, ..] => (Operation::Poll, 6),
        [10, 0, ..] => (Operation::Atomic, 8),
        [11, 0, ..] => (Operation::Fill, 5),
        [13, 2, ..] => (Operation::Timestamp, 3),
        [17, 1, ..] => (Operation::Gcr, 5),
        _ => {
            return Err(objection!(
                "B4",
                "{header:#x} does not start an SDMA packet that is emulated"
            ));
        }
    })
}

/// What has happened since the queue last waited or told anyone that it was done.
#[derive(Default)]
struct Flushes {
    hdp_flushed: bool,
    l2_invalidated: bool,
}

#[derive(Default)]
pub(super) struct SdmaEngine {
    /// Byte counts that never wrap (B1).
    position: u64,
    limit: u64,
    /// Whether the packet at `position` has been tried before.
    is_under_way: bool,
    transfer: Option<Transfer>,
    flushes: Flushes,
    has_unreleased_writes: bool,
    wrote_mailbox: bool,
    has_transferred: bool,
    /// Under the checker, when the transfers that have been submitted may start.
    held_until: Option<Instant>,
    checked: Option<CheckedCopy>,
}

impl SdmaEngine {
    pub fn new(context: &Context<'_>) -> Result<Self, Stop> {
        let space = context.space()?;
        space.store(context.setup.read_pointer, 0u64)?;
        let written: u64 = space.load(context.setup.write_pointer)?;
        require!(
            "B1",
            written == 0 || context.setup.may_be_in_use,
            "the new SDMA queue's write pointer is {written}, not 0"
        );
        Ok(Self::default())
    }

    pub fn step(&mut self, context: &Context<'_>) -> Result<bool, Stop> {
        let mut progressed = self.answer_doorbell(context)?;
        let start = self.position;
        for _ in 0..PACKETS_PER_STEP {
            if self.position == self.limit || !self.advance(context)? {
                break;
            }
        }
        if self.position != start {
            context.space()?.store(context.setup.read_pointer, self.position)?;
            progressed = true;
        }
        Ok(progressed || self.transfer.is_some())
    }

    fn answer_doorbell(&mut self, context: &Context<'_>) -> Result<bool, Stop> {
        let Some(rung) = context.setup.doorbell.take() else { return Ok(false) };
        let (id, written): (_, u64) =
            (context.setup.id, context.space()?.load(context.setup.write_pointer)?);
        require!(
            "B1",
            !Doorbell::is_half_rung(rung),
            "SDMA queue {id} was rung with a 32-bit store"
        );
        require!(
            "B1",
            rung <= written,
            "SDMA queue {id} was rung with {rung} while its write pointer was {written}"
        );
        require!(
            "B1",
            rung >= self.limit && rung.is_multiple_of(4),
            "SDMA queue {id} was rung with {rung} after {}, which is not a growing count of bytes",
            self.limit
        );
        require!(
            "B1",
            rung - self.position < context.ring_bytes(),
            "SDMA queue {id} was filled to {rung}, a whole ring past its read pointer, {}",
            self.position
        );
        // Rings that polling merges only add up. The filling at the ring's end may be short (B2).
        let (bytes, least) = (rung - self.limit, context.gpu.chip.sdma.shortest_submission);
        require!(
            "B6",
            bytes >= least || bytes == 0 || rung.is_multiple_of(context.ring_bytes()),
            "SDMA queue {id} was given {bytes} bytes of packets, and this GPU needs {least} at a time"
        );
        self.held_until = self.held_until.filter(|_| self.position != self.limit);
        self.limit = rung;
        Ok(true)
    }

    /// Works on the next packet, and says whether that finished it.
    fn advance(&mut self, context: &Context<'_>) -> Result<bool, Stop> {
        let (operation, length) = decode(context.space()?.load(context.in_ring(self.position))?)?;
        require!(
            "B1",
            self.position + 4 * length <= self.limit,
            "SDMA queue {} was rung with {}, which is inside the packet at {}",
            context.setup.id,
            self.limit,
            self.position
        );
        if operation != Operation::Nop {
            let words = &mut [0; LONGEST_PACKET][..length as usize];
            let address = context.in_ring(self.position);
            let before_end = (4 * length).min(context.setup.ring.end - address);
            let (head, wrapped) = words.as_mut_bytes().split_at_mut(before_end as usize);
            context.space()?.read_into(address, head)?;
            context.space()?.read_into(context.setup.ring.start, wrapped)?;
            if !self.is_under_way {
                count(&context.hardware.counters.sdma_packets, 1);
                log!(context.hardware, "sdma {context} {operation:?} {words:x?}");
            }
            self.is_under_way = !self.execute(context, operation, words)?;
            if self.is_under_way {
                return Ok(false);
            }
        }
        self.position += 4 * length;
        Ok(true)
    }

    fn execute(
        &mut self,
        context: &Context<'_>,
        operation: Operation,
        words: &[u32],
    ) -> Result<bool, Stop> {
        if matches!(operation, Operation::Fence | Operation::Atomic) {
            signal::check_if_signal(context, pair(words[1], words[2]))?;
        }
        match operation {
            Operation::Copy => {
                return self.transfer(context, || Transfer::linear(&context.gpu.chip, words));
            }
            Operation::CopyRectangle => {
                return self.transfer(context, || Transfer::rectangle(&context.gpu.chip, words));
            }
            Operation::Fill => return self.transfer(context, || Transfer::fill(words)),
            Operation::Poll => return self.poll(context, words),
            Operation::Nop => {}
            Operation::Fence => self.fence(context, words)?,
            Operation::Atomic => self.atomic(context, words)?,
            Operation::Gcr => self.control_caches(context, words)?,
            Operation::Trap => {
                let has_mail = std::mem::take(&mut self.wrote_mailbox);
                require!(
                    "E5",
                    has_mail,
                    "an SDMA trap follows no write to a mailbox, so the kernel drops it"
                );
                count(&context.hardware.counters.interrupts, 1);
                context.post(Interrupt::SdmaTrap { event: field(words[1], 0, 28) })?;
            }
            Operation::Timestamp => {
                let address = pair(words[1], words[2]);
                require!(
                    "C3",
                    address.is_multiple_of(8),
                    "the timestamp at {address:#x} is not 8-byte aligned"
                );
                context.space()?.store(address, context.gpu.timestamp())?;
            }
        }
        Ok(true)
    }

    fn transfer(
        &mut self,
        context: &Context<'_>,
        decode: impl FnOnce() -> Result<Transfer, Stop>,
    ) -> Result<bool, Stop> {
        let checks = context.hardware.checks.as_ref();
        self.checked = self.checked.take().or_else(|| checks.map(|it| it.checker.start_copy()));
        if checks.is_some_and(|it| {
            Instant::now() < *self.held_until.get_or_insert_with(|| it.end_of_lingering())
        }) {
            return Ok(false);
        }
        let (uses_l2, space) = (context.gpu.chip.sdma_uses_l2(), context.space()?);
        let mut transfer = self.transfer.take().map_or_else(decode, Ok)?;
        if let Some(source) = transfer.source() {
            require!(
                "B9",
                self.flushes.l2_invalidated || !uses_l2,
                "a copy from {source:#x} follows no GCR packet that writes back and invalidates L2"
            );
            let Gpu { chip, card, .. } = context.gpu;
            let has_hdp = chip.sdma.flushes_hdp && !card.has_xgmi_host_link && !card.vram_is_gtt;
            let may_linger = has_hdp
                && matches!(
                    space.lookup(source, false)?.memory,
                    Memory::Vram { owner, is_cpu_writable: true } if owner == context.gpu.index
                );
            require!(
                "B10",
                self.flushes.hdp_flushed || !may_linger,
                "a copy from {source:#x}, VRAM that the CPU can write, follows no HDP flush"
            );
        }
        self.has_unreleased_writes = uses_l2;
        let route = if uses_l2 { Route::ThroughL2 } else { Route::AroundL2 };
        let mut sightings = Vec::new();
        let advanced = transfer.advance(&space, route, BYTES_PER_STEP, |bytes, is_written| {
            let fetch = &mut |address| space.load(address).ok();
            sightings
                .extend(self.checked.as_ref().and_then(|it| it.touch(bytes, is_written, fetch)));
        });
        let fault = advanced
            .err()
            .filter(|it| !space.page_table.will_be_served(it.address, transfer.writes(it.address)));
        drop(space);
        if let Some(checks) = checks {
            sightings.into_iter().for_each(|it| checks.report(it, &context.hardware.gpus));
        }
        if advanced == Ok(true) {
            self.checked = None;
            count(&context.hardware.counters.sdma_bytes, transfer.bytes());
            let is_first = !std::mem::replace(&mut self.has_transferred, true);
            count(&context.hardware.counters.sdma_queues_used, is_first.into());
            return Ok(true);
        }
        if let Some(fault) = fault {
            return Err(fault.into());
        }
        self.transfer = Some(transfer);
        Ok(false)
    }

    fn control_caches(&mut self, context: &Context<'_>, words: &[u32]) -> Result<(), Stop> {
        require!("B9", context.gpu.chip.sdma_uses_l2(), "this GPU's SDMA has no GCR packet");
        let (invalidate, write_back) = (field(words[2], 30, 1) == 1, field(words[2], 31, 1) == 1);
        context.gpu.fence(write_back, invalidate);
        self.flushes.l2_invalidated |= invalidate && write_back;
        self.has_unreleased_writes &= !write_back;
        Ok(())
    }

    fn poll(&mut self, context: &Context<'_>, words: &[u32]) -> Result<bool, Stop> {
        if field(words[0], 31, 1) == 0 {
            require!(
                "B10",
                words == HDP_FLUSH,
                "the register poll {words:x?} is not the HDP flush"
            );
            let chip = &context.gpu.chip;
            require!(
                "B10",
                chip.sdma.flushes_hdp,
                "the HDP flush is not reliable on {}",
                chip.name
            );
            self.flushes.hdp_flushed = true;
            return Ok(true);
        }
        let address = pair(words[1], words[2]);
        require!(
            "B7",
            address.is_multiple_of(4),
            "the polled word at {address:#x} is not 4-byte aligned"
        );
        let (value, reference) = (context.space()?.load::<u32>(address)? & words[4], words[3]);
        let holds = match field(words[0], 28, 3) {
            0 => true,
            1 => value < reference,
            2 => value <= reference,
            3 => value == reference,
            4 => value != reference,
            5 => value >= reference,
            6 => value > reference,
            _ => return Err(objection!("B7", "a poll uses the reserved comparison 7")),
        };
        let retries = field(words[5], 16, 12);
        require!(
            "B7",
            holds || retries == RETRY_FOREVER,
            "a poll of {address:#x} gives up after {retries} tries"
        );
        let chip = &context.gpu.chip;
        require!(
            "B7",
            holds || !(chip.sdma.polls_pass_early && context.hardware.options.early_polls),
            "a poll has to wait for {address:#x}, and on {} it can pass early",
            chip.name
        );
        // What was waited for may have written anything.
        self.flushes = Flushes::default();
        Ok(holds)
    }

    /// The queue is about to tell someone that its work is done.
    fn announce(&mut self) -> Result<(), Stop> {
        require!(
            "B9",
            !self.has_unreleased_writes,
            "a copy or fill is signalled before a GCR packet writes back L2"
        );
        self.flushes = Flushes::default();
        Ok(())
    }

    fn fence(&mut self, context: &Context<'_>, words: &[u32]) -> Result<(), Stop> {
        self.announce()?;
        let (address, memory_type) = (pair(words[1], words[2]), field(words[0], 16, 3));
        require!(
            "B8",
            address.is_multiple_of(4),
            "the fence at {address:#x} is not 4-byte aligned"
        );
        let is_uncached = memory_type == 3 || !context.gpu.chip.sdma_uses_l2();
        require!("B8", is_uncached, "a fence has mtype {memory_type}, not 3, so it stays in L2");
        let space = context.space()?;
        space.store(address, words[3])?;
        let host = space.lookup(address, true)?.host(address);
        self.wrote_mailbox |= context.hardware.interrupts.is_mailbox(host, None);
        Ok(())
    }

    fn atomic(&mut self, context: &Context<'_>, words: &[u32]) -> Result<(), Stop> {
        self.announce()?;
        let (operation, address) = (words[0] >> 25, pair(words[1], words[2]));
        require!(
            "B8",
            operation == ADD_64,
            "the SDMA atomic operation {operation} is not emulated"
        );
        require!(
            "B8",
            address.is_multiple_of(8),
            "the atomic at {address:#x} is not 8-byte aligned"
        );
        let space = context.space()?;
        let is_local = space.lookup(address, true)?.is_vram_of(context.gpu.index);
        let can_reach = is_local || context.gpu.card.has_atomics;
        require!(
            "B8",
            can_reach,
            "an atomic goes to {address:#x}, over a link that has no atomics"
        );
        space.shared(address, true, |word: &AtomicU64| {
            word.fetch_add(pair(words[3], words[4]), SeqCst)
        })?;
        Ok(())
    }
}
