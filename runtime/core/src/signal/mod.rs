//! Signals: 64-bit values that the CPU and the GPUs change and wait for (E4).
//!
//! Any thread may call anything here. Loads and stores use no table and no lock.

mod events;
mod free_slots;
mod pool;
mod shared;
mod signal_ref;
mod sleep;
mod slot;
mod watcher;

pub use pool::{Notify, Signal, SignalPool};
pub use shared::SharedSignals;
pub use signal_ref::{SignalRef, StampClock};
pub(crate) use watcher::FailureEvents;
pub use watcher::{Next, Watcher};
