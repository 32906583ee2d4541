//! The start and end that a dispatch or a copy has left in its signal (C2).

use std::sync::atomic::Ordering::Relaxed;

use hsa::raw::signal::SignalRef;

use crate::handle::Handle;
use crate::library::Library;
use crate::status::{Outcome, Status};

pub fn stamps(signal: SignalRef<'_>) -> [u64; 2] {
    // Relaxed: the client has seen the signal complete.
    [signal.abi().start_ts.load(Relaxed), signal.abi().end_ts.load(Relaxed)]
}

impl Library {
    /// A signal's stamps in system time, if its note names the agent whose clock they are from.
    pub fn times_by_note(&self, signal: SignalRef<'_>) -> Outcome<[u64; 2]> {
        let untimed = |_| Status::ERROR.because("no timed copy has used the signal").routine();
        let agent = self.agents.get(Handle(signal.note().load(Relaxed))).map_err(untimed)?;
        Ok(match agent.gpu(&self.core) {
            Ok(gpu) => self.core.context().system_time(gpu, stamps(signal))?,
            Err(_) => stamps(signal),
        })
    }
}
