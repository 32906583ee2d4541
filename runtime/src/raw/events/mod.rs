//! Threads that react to signals and to the driver's alarms.

mod alarm;
mod faults;
mod scene;
mod watcher;

pub use faults::{FaultListener, Faults};
pub use scene::{Scene, Witness};
pub use watcher::{Alarms, Next, Watcher};
