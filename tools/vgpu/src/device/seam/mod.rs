//! All that the device knows of its driver: translation, interrupts and queues.

mod doorbell;
mod interrupts;
mod queues;
mod translation;

pub(crate) use doorbell::Doorbell;
pub(crate) use interrupts::{Interrupt, InterruptHandler};
pub(crate) use queues::{QueueKind, QueueSetup};
pub(crate) use translation::{Memory, PageTable, Translation};
