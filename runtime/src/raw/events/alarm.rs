//! A driver event that reports faults or resets (E8, E9).
//!
//! Such an event has no age, so with auto-reset one that is set as a wait ends would be lost (E6).
//! Without, it stays set, and `RESET_EVENT` refuses it. So one that has fired is replaced.

use std::sync::Arc;

use kfd_sys::kfd::{CreateEvent, DestroyEvent, EventData, WaitEvents, wait_result};

use crate::Result;
use crate::raw::process::Process;

pub struct Alarm {
    process: Arc<Process>,
    event_type: u32,
    pub id: u32,
}

impl Alarm {
    pub fn new(process: &Arc<Process>, event_type: u32) -> Result<Self> {
        let request = CreateEvent { event_type, auto_reset: 0, ..CreateEvent::default() };
        Ok(Self { id: process.kfd.ask(request)?.event_id, process: process.clone(), event_type })
    }

    /// Its data, if it has fired.
    pub fn poll(&self) -> Option<EventData> {
        let mut data = EventData { event_id: self.id, ..EventData::default() };
        let mut request =
            WaitEvents { events_ptr: &raw mut data as u64, num_events: 1, ..WaitEvents::default() };
        // SAFETY: the kernel uses the one entry, during the call.
        unsafe { self.process.kfd.call(&mut request) }.ok()?;
        (request.wait_result == wait_result::COMPLETE).then_some(data)
    }

    /// Becomes a new event. Returns the old one's last data, which another GPU may have overwritten.
    pub fn rearm(&mut self) -> Result<Option<EventData>> {
        let new = Self::new(&self.process, self.event_type)?;
        Ok(std::mem::replace(self, new).poll())
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        _ = self.process.kfd.ask(DestroyEvent { event_id: self.id, pad: 0 });
    }
}
