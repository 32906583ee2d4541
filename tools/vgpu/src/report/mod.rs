//! What the software GPU tells its user: objections, counters and the log.

mod counters;
mod finding;
mod log;
mod objection;
#[doc(hidden)]
pub(crate) mod stop;

pub use counters::{AtomicCounters, Counters};
pub(crate) use counters::{count, uncount};
pub use finding::{Finding, FindingKind, Side, SourceLine};
pub(crate) use log::{Log, log, outcome};
pub use objection::Objection;
pub use stop::{Fault, FaultCause, Stop};
pub(crate) use stop::{objection, require};
