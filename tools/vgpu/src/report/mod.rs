//! What the software GPU tells its user: objections, counters and the log.

mod counters;
mod log;
mod objection;
pub(crate) mod stop;

pub use counters::Counters;
pub(crate) use counters::{AtomicCounters, count, uncount};
pub(crate) use log::{Log, log, outcome};
pub use objection::Objection;
pub(crate) use stop::{Fault, FaultCause, Stop, objection, require};
