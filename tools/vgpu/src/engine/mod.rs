//! What does the work: the command processor, the SDMA engines and the compute units.

mod aql;
mod bus;
mod descriptor;
mod dispatch;
mod doorbell;
mod packet;
mod pm4;
mod queue;
mod scheduler;
mod scratch;
mod sdma;
mod signal;
mod threads;
mod transfer;
mod turn;

pub(crate) use doorbell::Doorbell;
pub(crate) use queue::{Queue, QueueSetup};
pub(crate) use scheduler::Scheduler;
pub(crate) use threads::Threads;

/// The `width` bits of `word` from bit `low` on.
fn field(word: u32, low: u32, width: u32) -> u32 {
    word >> low & ((1 << width) - 1)
}

/// A 64-bit value that a packet holds as two words.
fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}
