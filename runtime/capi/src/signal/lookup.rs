//! From a client's handle to its signal.

use hsa_core::signal::{Signal, SignalRef};
use hsa_core::{Session, SignalHandle};

use crate::handle::Handle;
use crate::status::{Outcome, Status};

#[inline(always)]
pub fn find(session: &Session, handle: Handle) -> Outcome<SignalRef<'_>> {
    Ok(session.signals().find(SignalHandle(handle.0)).ok_or(Status::INVALID_SIGNAL)?)
}

/// Keeps a signal, even if the client destroys it.
pub fn share(session: &Session, handle: Handle) -> Outcome<Signal> {
    Ok(session.signals().share(SignalHandle(handle.0)).ok_or(Status::INVALID_SIGNAL)?)
}
