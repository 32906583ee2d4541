//! The start and end that a dispatch or a copy has left in its signal (C2).

use hsa_core::Session;
use hsa_core::signal::{SignalRef, StampClock};

use crate::status::{Outcome, Status};

/// Refused unless the signal knows whose clock its stamps are from.
pub fn stamps_in_system_time(session: &Session, signal: SignalRef<'_>) -> Outcome<[u64; 2]> {
    match signal.stamp_clock() {
        None => Err(Status::ERROR.because("no timed copy has used the signal").routine()),
        Some(StampClock::Host) => Ok(signal.stamps()),
        Some(StampClock::Gpu(gpu)) => {
            Ok(session.gpu(gpu).ok_or(Status::INVALID_AGENT)?.system_time(signal.stamps())?)
        }
    }
}
