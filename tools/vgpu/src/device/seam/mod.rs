//! All that the device knows of its driver: translation, interrupts and queues.

mod doorbell;
mod interrupts;
mod queues;
mod translation;
mod unit_mask;

pub use doorbell::Doorbell;
pub use interrupts::{Interrupt, InterruptHandler};
pub use queues::{QueueKind, QueueSetup};
pub use translation::{Memory, PageTable, Translation};
pub use unit_mask::UnitMask;
