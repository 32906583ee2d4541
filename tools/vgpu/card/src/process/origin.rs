//! A process as the origin of interrupts: what its engines raise, in the form that KFD reads.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use hsa_vgpu::device::{Fault, FaultCause, Interrupt, InterruptHandler, Stop};

use super::{Shared, VMIDS};
use crate::interrupts::{COMMAND_PROCESSOR, END_OF_PIPE, Entry, sdma_trap};
use crate::memory::PAGE;

const BAD_PACKET: u32 = 183;
const WAVE_MESSAGE: u32 = 239;

/// The clients that raise page faults before gfx11, and that raise nearly everything from then on.
const ADDRESS_TRANSLATION: u32 = 0x1b;
const GRAPHICS: u32 = 0xa;

/// A compute queue's place and an SDMA ring's that no ring of the kernel's has.
const COMPUTE_PLACE: u32 = 0x24;
const SDMA_PLACE: u32 = 2;

/// Beside the top bits of a fault's page.
const FAULT_IS_WRITE: u32 = 0x20;
const FAULT_IS_RETRIED: u32 = 0x80;

pub struct Origin {
    shared: Arc<Shared>,
    pasid: u32,
    /// The kernel's own, 0, stands for none.
    vmid: AtomicU32,
}

impl Origin {
    pub fn new(shared: Arc<Shared>, pasid: u32) -> Self {
        Self { shared, pasid, vmid: AtomicU32::new(0) }
    }

    pub fn vmid(&self) -> Option<u32> {
        Some(self.vmid.load(SeqCst)).filter(|&vmid| vmid != 0)
    }

    pub fn set_vmid(&self, vmid: Option<u32>) {
        self.vmid.store(vmid.unwrap_or(0), SeqCst);
    }

    fn send(&self, entry: Entry) {
        let vmid = self.vmid().unwrap_or(VMIDS.start);
        self.shared.interrupts.post(Entry { vmid, pasid: self.pasid, ..entry });
    }

    /// As the first XCC raises it.
    fn entry(&self, client: u32, source: u32, ring: u32, data: [u32; 2]) -> Entry {
        let node = u32::from(self.shared.slot.chip.xccs > 1);
        Entry { client, source, ring, node, data, ..Entry::default() }
    }

    /// KFD takes the cause from the field that names a ring elsewhere.
    fn fault(&self, page: u64, cause: FaultCause, flags: u32) -> Entry {
        let client = if self.shared.slot.chip.has_mes() { GRAPHICS } else { ADDRESS_TRANSLATION };
        let cause = match cause {
            FaultCause::NotPresent => 0x08,
            FaultCause::ReadOnly => 0x20,
            FaultCause::NoExecute => 0x40,
        };
        self.entry(client, 0, cause, [page as u32, (page >> 32) as u32 & 0xf | flags])
    }

    pub fn post_retried_fault(&self, page: u64, write: bool) {
        let flags = FAULT_IS_RETRIED | if write { FAULT_IS_WRITE } else { 0 };
        self.send(self.fault(page, FaultCause::NotPresent, flags));
    }

    fn wave_message(&self, data: u32, is_privileged: bool) -> Entry {
        let privileged = u32::from(is_privileged);
        // Each also has a bit that says that an instruction sent it.
        let (client, words) = match self.shared.slot.chip.generation() {
            9 => {
                let low = data & 0xfff | (data & 0xf000) << 16;
                (COMMAND_PROCESSOR, [low | privileged << 13 | 1 << 26, data >> 16])
            }
            10 => (COMMAND_PROCESSOR, [data & 0x7f_ffff | privileged << 24, 1 << 6]),
            _ => (GRAPHICS, [data | privileged << 26, 1 << 6]),
        };
        self.entry(client, WAVE_MESSAGE, 0, words)
    }
}

/// The questions are about the driver's state, of which a card knows little.
impl InterruptHandler for Origin {
    fn post(&self, _: usize, interrupt: Interrupt) -> Result<(), Stop> {
        let from_queue =
            |source, data| self.entry(COMMAND_PROCESSOR, source, COMPUTE_PLACE, [data, 0]);
        self.send(match interrupt {
            Interrupt::EndOfPipe { event } => from_queue(END_OF_PIPE, event),
            Interrupt::BadPacket { doorbell, code } => {
                from_queue(BAD_PACKET, doorbell | code << 10)
            }
            Interrupt::SdmaTrap { event } => {
                Entry { data: [event, 0], ..sdma_trap(&self.shared.slot, 0, SDMA_PLACE) }
            }
            Interrupt::Wave { data, is_privileged } => self.wave_message(data, is_privileged),
            Interrupt::PageFault(Fault { address, cause }) => {
                let flags = if cause == FaultCause::ReadOnly { FAULT_IS_WRITE } else { 0 };
                self.fault(address / PAGE, cause, flags)
            }
            // After an objection, the program must not wait for ever. A fault ends only its own work.
            Interrupt::Reset => self.fault(0, FaultCause::NotPresent, 0),
        });
        Ok(())
    }

    /// The events' mailboxes are consecutive, from the start of a page.
    fn is_mailbox(&self, host: u64, event: Option<u32>) -> bool {
        event.is_none_or(|event| host % PAGE == u64::from(event) * 8 % PAGE)
    }

    fn is_signal_event(&self, _: u32) -> bool {
        true
    }

    fn relays_exceptions(&self, _: usize) -> bool {
        false
    }

    fn has_relayed(&self, _: usize, _: u32) -> bool {
        false
    }
}
