//! How a driver describes a queue to the device.

use std::ops::Range;

use super::doorbell::Doorbell;

#[derive(Clone, Copy)]
pub enum QueueKind {
    Aql,
    Sdma,
}

/// What a real driver writes into a queue's descriptor, the MQD. The addresses are the GPU's.
pub struct QueueSetup {
    /// The driver's choice. It names the queue in later calls, in the log and in objections.
    pub id: u32,
    pub kind: QueueKind,
    pub gpu: usize,
    pub doorbell: Doorbell,
    pub ring: Range<u64>,
    pub read_pointer: u64,
    pub write_pointer: u64,
    /// A driver may hand a queue to the program first, and to the GPU only after an eviction ends.
    /// Then it need not be empty (A2, B1).
    pub may_be_in_use: bool,
}
