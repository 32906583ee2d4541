//! Events and signals.

use std::ops::Deref;

use kfd_sys::amd::{self, signal_kind};
use kfd_sys::kfd::{EventData, event_type, wait_result};

use super::*;

pub fn event_data(event_id: u32, age: u64) -> EventData {
    EventData { payload: [age, 0, 0, 0], event_id, ..Default::default() }
}

#[derive(Clone, Copy)]
pub struct Signal(pub Buffer);

impl Signal {
    /// A signal with the value 1 and no mailbox.
    pub fn at(place: Buffer) -> Self {
        place.write(0, [signal_kind::USER, 1]);
        Self(place)
    }

    pub fn address(&self) -> u64 {
        self.0.address
    }

    pub fn get(&self) -> i64 {
        self.0.read(8)
    }

    pub fn set(&self, value: i64) {
        self.0.write(8, value);
    }
}

impl Deref for Signal {
    type Target = amd::Signal;

    fn deref(&self) -> &amd::Signal {
        self.0.shared(0)
    }
}

impl Process {
    /// The event that comes with the page is of a kind that takes no slot.
    pub fn adopt_event_page(&self, page: Buffer) -> Result<(), Errno> {
        let (event_page_offset, event_type) = (page.handle, event_type::HW_EXCEPTION);
        self.call(kfd::CreateEvent { event_page_offset, event_type, ..Default::default() })?;
        Ok(())
    }

    pub fn create_event(&self, event_type: u32, auto_reset: bool) -> Result<u32, Errno> {
        let auto_reset = auto_reset.into();
        Ok(self.call(kfd::CreateEvent { event_type, auto_reset, ..Default::default() })?.event_id)
    }

    pub fn signal_event(&self) -> u32 {
        self.create_event(event_type::SIGNAL, true).unwrap()
    }

    pub fn destroy_event(&self, event_id: u32) {
        self.call(kfd::DestroyEvent { event_id, pad: 0 }).unwrap();
    }

    pub fn set_event(&self, event_id: u32) -> Result<(), Errno> {
        self.call(kfd::SetEvent { event_id, pad: 0 }).map(drop)
    }

    /// What the kernel wrote back, or nothing if the time ran out.
    pub fn wait_event(
        &self,
        mut data: EventData,
        timeout: u32,
    ) -> Result<Option<EventData>, Errno> {
        let events_ptr = &raw mut data as u64;
        let wait = kfd::WaitEvents { events_ptr, num_events: 1, timeout, ..Default::default() };
        let result = self.call(wait)?.wait_result;
        assert_ne!(result, wait_result::FAIL);
        Ok((result == wait_result::COMPLETE).then_some(data))
    }

    pub fn poll_event(&self, id: u32) -> Option<EventData> {
        self.wait_event(event_data(id, 0), 0).unwrap()
    }

    pub fn mailbox(&self, event: u32) -> Buffer {
        self.event_page.unwrap().from(8 * u64::from(event))
    }

    pub fn signal(&self) -> Signal {
        Signal::at(self.buffer(SYSTEM, PAGE))
    }

    /// A signal that wakes an event, and that event.
    pub fn interrupting_signal(&self) -> (Signal, u32) {
        let (signal, event) = (self.signal(), self.signal_event());
        signal.event_id.store(event, SeqCst);
        signal.event_mailbox_ptr.store(self.mailbox(event).address, SeqCst);
        (signal, event)
    }

    #[track_caller]
    pub fn completion(&self, signal: Signal) -> Outcome {
        self.outcome(|| signal.get() == 0)
    }
}
