//! How the device tells its driver that something has happened.

use crate::report::{Fault, Stop};

#[derive(Clone, Copy)]
pub enum Interrupt {
    /// The command processor has changed a signal, and written its event's mailbox (E5).
    EndOfPipe { event: u32 },
    /// An SDMA engine has met a trap packet.
    SdmaTrap { event: u32 },
    /// A wave's `MSG_INTERRUPT`, with 24 bits: an event's id, or a trap handler's report (X5).
    Wave { data: u32, is_privileged: bool },
    /// The queue with this doorbell has stopped at a packet. `code` is one of `kfd::exception`.
    BadPacket { doorbell: u32, code: u32 },
    /// An access has faulted, and the GPU has stopped.
    PageFault(Fault),
    /// The GPU has been reset, after an objection or on request.
    Reset,
}

/// The driver's end of the interrupts. Any thread may call it, and GPUs are named by their index.
///
/// A real card only posts. The other methods are questions, by which the device checks that a
/// program would hear of its interrupts. Each says what a driver that cannot know should answer, which
/// weakens that check. They may be asked with an address space locked, so they must lock none.
pub trait InterruptHandler: Send + Sync {
    /// No address space is locked. An error stops the GPU: the interrupt cannot reach the program.
    fn post(&self, gpu: usize, interrupt: Interrupt) -> Result<(), Stop>;

    /// Whether this host address is the mailbox of `event`, or else of any event (E5). If unknown, true.
    fn is_mailbox(&self, host: u64, event: Option<u32>) -> bool;

    /// Whether the process has a signal event with this id (X3). If unknown, true.
    fn is_signal_event(&self, id: u32) -> bool;

    /// Whether the driver passes this GPU's exceptions on to the runtime (X2). If unknown, false.
    fn relays_exceptions(&self, gpu: usize) -> bool;

    /// Whether it has passed on one of the queue with this doorbell (X5). If unknown, false.
    /// Unlike the others, this is asked with no address space locked.
    fn has_relayed(&self, gpu: usize, doorbell: u32) -> bool;
}
