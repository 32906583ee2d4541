//! The driver's interrupt handler, which turns what the GPUs post into events of the process.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use kfd_sys::kfd::SaveAreaHeader;

use super::memory::{Entry, Gpu};
use super::state::events::Events;
use super::state::queue::QueueRecord;
use crate::device::{Interrupt, InterruptHandler};
use crate::host;
use crate::machine::KfdVersion;
use crate::machine::chip::Traps;
use crate::report::{AtomicCounters, Fault, FaultCause, Log, Stop, count, log, objection, require};
use crate::sync::Mutex;

/// A trap handler's report has its queue's doorbell in this many low bits, and exceptions above (X5).
const DOORBELL_BITS: u32 = 10;

/// Where a queue's exceptions go.
struct Recipient {
    queue: u32,
    save_area: u64,
    has_relayed: bool,
}

/// It never locks the process, whose holder may be waiting for the engine that posts.
pub(crate) struct Interrupts {
    /// Whether the process has called `RUNTIME_ENABLE` (P4).
    pub runtime_enabled: AtomicBool,
    kfd: KfdVersion,
    gpus: Vec<Arc<Gpu>>,
    events: Arc<Events>,
    /// By GPU and doorbell. It stays locked during a relay, so none outlasts its queue.
    recipients: Mutex<BTreeMap<(usize, u32), Recipient>>,
    counters: Arc<AtomicCounters>,
    log: Arc<Log>,
}

impl Interrupts {
    pub fn new(
        kfd: KfdVersion,
        gpus: Vec<Arc<Gpu>>,
        events: Arc<Events>,
        counters: Arc<AtomicCounters>,
        log: Arc<Log>,
    ) -> Self {
        let (runtime_enabled, recipients) = Default::default();
        Self { runtime_enabled, kfd, gpus, events, recipients, counters, log }
    }

    pub fn add_queue(&self, queue: u32, record: &QueueRecord) {
        let recipient = Recipient { queue, save_area: record.save_area.start, has_relayed: false };
        self.recipients.lock().insert((record.gpu, record.doorbell), recipient);
    }

    pub fn remove_queue(&self, record: &QueueRecord) {
        self.recipients.lock().remove(&(record.gpu, record.doorbell));
    }

    fn report_fault(&self, gpu: &Gpu, fault @ Fault { address, cause }: Fault) -> Result<(), Stop> {
        let is_userptr = |entry: &Entry| entry.handle.is_some() && entry.pages.backing().is_none();
        let lost_its_pages = cause == FaultCause::NotPresent
            && gpu.space.read().entries().get(address).is_some_and(|(_, it)| is_userptr(it));
        require!(
            "M8",
            !lost_its_pages || self.kfd >= KfdVersion::V1_23,
            "the userptr at {address:#x} has lost its pages, and this kernel lets the GPU use freed ones"
        );
        require!(
            "E8",
            self.events.signal_fault(gpu.id, fault),
            "a memory fault ({cause:?} at {address:#x}) has no memory event to report it"
        );
        Ok(())
    }

    /// Passes a queue's exception bits to a runtime that has asked for them (X2), and says whether it has.
    fn relay(&self, gpu: usize, doorbell: u32, exceptions: u64) -> Result<bool, Stop> {
        let mut recipients = self.recipients.lock();
        let recipient =
            recipients.get_mut(&(gpu, doorbell)).filter(|_| self.relays_exceptions(gpu));
        let Some(recipient) = recipient else { return Ok(false) };
        let id = recipient.queue;
        log!(self, "exception gpu={gpu} queue={id} bits={exceptions:#x}");
        let header: SaveAreaHeader =
            self.gpus[gpu].space_if_running()?.read(recipient.save_area)?;
        // The kernel writes through the CPU's mapping, which the GPU need not share.
        let mut word = 0u64;
        host::read_user(header.err_payload_addr, &mut word)
            .and_then(|()| host::write_user(header.err_payload_addr, &(word | exceptions)))
            .map_err(|_| {
                objection!("Q10", "exceptions {exceptions:#x} of queue {id} are lost: its save area names no error word")
            })?;
        let is_heard = header.err_event_id == 0 || self.events.set(header.err_event_id).is_ok();
        require!("Q10", is_heard, "the save area of queue {id} names no signal event");
        recipient.has_relayed = true;
        Ok(true)
    }
}

impl InterruptHandler for Interrupts {
    fn post(&self, gpu: usize, interrupt: Interrupt) -> Result<(), Stop> {
        match interrupt {
            Interrupt::EndOfPipe { event } | Interrupt::SdmaTrap { event } => {
                self.events.interrupt(event)
            }
            Interrupt::Wave { data, is_privileged } => {
                let (doorbell, exceptions) = (data % (1 << DOORBELL_BITS), data >> DOORBELL_BITS);
                if is_privileged
                    && exceptions != 0
                    && self.relay(gpu, doorbell, exceptions.into())?
                {
                    count(&self.counters.queue_errors, 1);
                } else {
                    self.events.interrupt(data);
                }
            }
            Interrupt::BadPacket { doorbell, code } => {
                self.relay(gpu, doorbell, 1 << (code - 1))?;
            }
            Interrupt::PageFault(fault) => self.report_fault(&self.gpus[gpu], fault)?,
            Interrupt::Reset => self.events.signal_reset(self.gpus[gpu].id),
        }
        Ok(())
    }

    fn is_mailbox(&self, host: u64, event: Option<u32>) -> bool {
        self.events.mailbox_at(host).is_some_and(|owner| event.is_none_or(|event| event == owner))
    }

    fn is_signal_event(&self, id: u32) -> bool {
        self.events.has_signal_event(id)
    }

    fn relays_exceptions(&self, gpu: usize) -> bool {
        self.gpus[gpu].chip.traps != Traps::Unreported && self.runtime_enabled.load(SeqCst)
    }

    fn has_relayed(&self, gpu: usize, doorbell: u32) -> bool {
        self.recipients.lock().get(&(gpu, doorbell)).is_some_and(|it| it.has_relayed)
    }
}
