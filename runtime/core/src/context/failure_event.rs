//! A driver event that reports faults or resets (E8, E9).
//!
//! Such an event has no age, so with auto-reset one that is set as a wait ends would be lost (E6).
//! Without, it stays set, and `RESET_EVENT` refuses it. So one that has fired is replaced.

use std::sync::Arc;

use kfd_sys::kfd::{CreateEvent, DestroyEvent, EventData, WaitEvents, wait_result};

use crate::driver::Connection;
use crate::error::Result;

pub struct FailureEvent {
    connection: Arc<Connection>,
    event_type: u32,
    pub id: u32,
}

impl FailureEvent {
    pub fn new(connection: &Arc<Connection>, event_type: u32) -> Result<Self> {
        let request = CreateEvent { event_type, auto_reset: 0, ..CreateEvent::default() };
        Ok(Self {
            id: connection.kfd.ask(request)?.event_id,
            connection: connection.clone(),
            event_type,
        })
    }

    /// Its data, if it has fired.
    pub fn poll(&self) -> Option<EventData> {
        let mut data = EventData { event_id: self.id, ..EventData::default() };
        let mut request =
            WaitEvents { events_ptr: &raw mut data as u64, num_events: 1, ..WaitEvents::default() };
        // SAFETY: the kernel uses the one entry, during the call.
        unsafe { self.connection.kfd.call(&mut request) }.ok()?;
        (request.wait_result == wait_result::COMPLETE).then_some(data)
    }

    /// Becomes a new event. Returns the old one's last data, which another GPU may have overwritten.
    pub fn rearm(&mut self) -> Result<Option<EventData>> {
        let new = Self::new(&self.connection, self.event_type)?;
        Ok(std::mem::replace(self, new).poll())
    }
}

impl Drop for FailureEvent {
    fn drop(&mut self) {
        _ = self.connection.kfd.ask(DestroyEvent { event_id: self.id, pad: 0 });
    }
}
