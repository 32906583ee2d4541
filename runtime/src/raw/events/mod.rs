//! Threads that react to signals and to the driver's alarms.

mod faults;
mod watcher;

pub use faults::{FaultListener, Faults};
pub use watcher::{Alarms, Next, Watcher};
