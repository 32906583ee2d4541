//! Breaks each rule of the hardware contract on the software GPU, through the driver interface alone.
//!
//! A test whose name starts with a rule's id is named in `docs/internals/hardware-contract.md`. It
//! shows the right sequence working before it shows the wrong one refused.

mod harness;

mod addresses;
mod apus;
mod captures;
mod chips;
mod clocks;
mod code;
mod coverage;
mod doorbells;
mod events;
mod images;
mod injection;
mod legacy;
mod memory;
mod observation;
mod packets;
mod partitions;
mod peers;
mod process;
mod queues;
mod scratch;
mod sdma;
mod sharing;
mod topology;
mod traps;
