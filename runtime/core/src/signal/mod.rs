//! Signals: 64-bit values that the CPU and the GPUs change and wait for (E4).
//!
//! The [`SignalPool`] hands them out. A [`Signal`] owns one, and a [`SignalRef`] loads and stores it,
//! with no table and no lock. A wait spins, and then sleeps on one of the driver's `events`. A
//! [`Watcher`] is a thread that waits for many. [`SharedSignals`] are those that other processes hold.
//!
//! Any thread may call anything here.

mod events;
mod free_slots;
mod pool;
mod shared;
mod signal_ref;
mod sleep;
mod slot;
mod triggers;
mod watcher;

pub use pool::{Notify, Signal, SignalPool};
pub use shared::SharedSignals;
pub use signal_ref::{SignalRef, StampClock};
pub use triggers::Trigger;
pub(crate) use watcher::FailureEvents;
pub use watcher::{Next, Watcher};
