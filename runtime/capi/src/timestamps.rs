//! The start and end that a dispatch or a copy has left in its signal (C2).

use hsa_core::signal::{SignalRef, StampClock};

use crate::library::Library;
use crate::status::{Outcome, Status};

impl Library {
    /// A signal's stamps in system time, if it knows whose clock they are from.
    pub fn times_by_note(&self, signal: SignalRef<'_>) -> Outcome<[u64; 2]> {
        match signal.stamp_clock() {
            None => Err(Status::ERROR.because("no timed copy has used the signal").routine()),
            Some(StampClock::Host) => Ok(signal.stamps()),
            Some(StampClock::Gpu(gpu)) => Ok(self.gpu(gpu)?.system_time(signal.stamps())?),
        }
    }
}
