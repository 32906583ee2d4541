//! What the software GPU tells its user: objections, counters and the log.

mod counters;
mod log;
mod objection;

pub use counters::Counters;
pub(crate) use counters::{Tally, count, uncount};
pub(crate) use log::{Log, log};
pub use objection::Objection;
pub(crate) use objection::{Stop, objection, require};
