//! The device: GPUs that run queues, knowing nothing of the driver that serves them.
//!
//! A real card and its kernel driver meet in three places, and so do these two. Together the three
//! are the *seam*. Its traits and plain types are in `seam/`.
//!
//! ```text
//!                    the driver                          the device
//!     translation    implements PageTable         <---   asks where a GPU address leads
//!     interrupts     implements InterruptHandler  <---   posts an Interrupt
//!     queues         fills in a QueueSetup        --->   Engines runs the queue
//! ```
//!
//! A driver makes a [`Gpu`] around each of its page tables, gives them to [`Hardware`] with its
//! interrupt handler, and then adds queues to [`Engines`]. From there on the program talks to the
//! device directly: it writes packets into a ring, and rings a [`Doorbell`]. The engines' threads read
//! the packets and run the kernels. Every address that they touch goes through the page table, and
//! whatever the program must hear of goes to the interrupt handler.
//!
//! There are two such drivers. `crate::kernel` imitates Linux's. The crate `hsa-vgpu-card` is a PCI
//! card that Linux's real one programs. Nothing in this folder may name either, and they can name
//! only what is exported below.

#![allow(missing_debug_implementations)]

mod check;
mod clock;
mod engine;
mod gpu;
mod hardware;
mod kernel_name;
mod memory;
mod seam;

pub(crate) use check::Checks;
pub use clock::Clock;
pub use engine::Engines;
pub use gpu::Gpu;
pub use hardware::{Hardware, ObjectionHandler};
pub use hsa_vgpu_shader::TrapHandler;
pub use memory::AddressSpace;
#[cfg(test)]
pub(crate) use memory::Route;
pub use seam::{
    Doorbell, Interrupt, InterruptHandler, Memory, PageTable, QueueKind, QueueSetup, Translation,
    UnitMask,
};

pub use crate::machine::card::Card;
pub use crate::machine::chip::{Chip, Xnack};
pub use crate::report::{AtomicCounters, Fault, FaultCause, Stop};
