//! Events: what threads sleep on, and what interrupts, faults and resets set.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};

use kfd_sys::kfd::{self, event_limit, event_type};
use zerocopy::transmute;

use crate::host::{self, Errno};
use crate::kernel::memory::Backing;
use crate::report::{Fault, FaultCause};
use crate::sync::{Condvar, Mutex};

pub(crate) const SLOTS: u32 = event_limit::SIGNAL_EVENT_LIMIT;
pub(crate) const PAGE_BYTES: u64 = SLOTS as u64 * 8;
pub(crate) const IDLE_SLOT: u64 = u64::MAX;

/// One call of `WAIT_EVENTS`. Its fields change only under the table's lock.
pub(crate) struct Waiter {
    pub activated: Vec<AtomicBool>,
    pub lost_an_event: AtomicBool,
    pub wake: Condvar,
}

pub(crate) struct Event {
    pub kind: u32,
    pub auto_reset: bool,
    pub signaled: bool,
    pub age: u64,
    /// What a memory or hardware exception reports.
    pub payload: [u64; 4],
    /// Each waiter, with this event's place in its list.
    pub waiters: Vec<(Arc<Waiter>, usize)>,
}

impl Event {
    pub fn set(&mut self) {
        self.signaled = !self.auto_reset || self.waiters.is_empty();
        self.age += 1;
        for (waiter, place) in &self.waiters {
            waiter.activated[*place].store(true, Relaxed);
            waiter.wake.notify_one();
        }
    }
}

#[derive(Default)]
pub(crate) struct EventTable {
    pub events: BTreeMap<u32, Event>,
    pub page: Option<Arc<Backing>>,
    /// How many of the page's slots may be given out (E2).
    pub usable_slots: u32,
}

impl EventTable {
    pub fn set_page(&mut self, page: Arc<Backing>, usable_slots: u32) {
        page.words()[..SLOTS as usize].iter().for_each(|slot| slot.store(IDLE_SLOT, Relaxed));
        (self.page, self.usable_slots) = (Some(page), usable_slots);
    }

    /// The only kind that the CPU may set and reset.
    pub fn signal_event(&mut self, id: u32) -> Result<&mut Event, Errno> {
        self.events
            .get_mut(&id)
            .filter(|event| event.kind == event_type::SIGNAL)
            .ok_or(libc::EINVAL)
    }
}

#[derive(Default)]
pub(crate) struct Events(pub Mutex<EventTable>);

impl Events {
    /// An interrupt that names an event. If its slot is idle, the kernel looks for any that is not (E5).
    pub fn interrupt(&self, id: u32) {
        let EventTable { events, page: Some(page), .. } = &mut *self.0.lock() else { return };
        let acknowledge = |id: u32, event: &mut Event| {
            let slot: &AtomicU64 = &page.words()[id as usize];
            let written = slot.load(SeqCst) != IDLE_SLOT;
            if written {
                slot.store(IDLE_SLOT, SeqCst);
                event.set();
            }
            written
        };
        if id >= SLOTS || !events.get_mut(&id).is_some_and(|event| acknowledge(id, event)) {
            for (&id, event) in events.range_mut(..SLOTS) {
                acknowledge(id, event);
            }
        }
    }

    /// The id of the event whose mailbox the emulator sees at `host`.
    pub fn mailbox_at(&self, host: u64) -> Option<u32> {
        let offset = host.checked_sub(self.0.lock().page.as_ref()?.host().start)?;
        (offset < PAGE_BYTES && offset.is_multiple_of(8)).then_some(offset as u32 / 8)
    }

    pub fn set(&self, id: u32) -> Result<(), Errno> {
        self.0.lock().signal_event(id).map(Event::set)
    }

    /// Sets every memory event (E8), and says whether there was one.
    pub fn signal_fault(&self, gpu_id: u32, fault: Fault) -> bool {
        let exception = kfd::MemoryException {
            not_present: (fault.cause == FaultCause::NotPresent).into(),
            read_only: (fault.cause == FaultCause::ReadOnly).into(),
            no_execute: (fault.cause == FaultCause::NoExecute).into(),
            va: host::page_floor(fault.address),
            gpu_id,
            ..Default::default()
        };
        self.broadcast(event_type::MEMORY, transmute!(exception))
    }

    /// Sets every hardware-exception event (E9).
    pub fn signal_reset(&self, gpu_id: u32) {
        self.broadcast(event_type::HW_EXCEPTION, reset_payload(gpu_id));
    }

    /// Sets every hardware-exception event, and leaves its data as it is (E10).
    pub fn signal_bad_opcode(&self) {
        let events = &mut self.0.lock().events;
        events.values_mut().filter(|it| it.kind == event_type::HW_EXCEPTION).for_each(Event::set);
    }

    /// Whether an interrupt with this id is meant for a signal event.
    pub fn has_signal_event(&self, id: u32) -> bool {
        self.0.lock().signal_event(id).is_ok()
    }

    fn broadcast(&self, kind: u32, payload: [u64; 4]) -> bool {
        let mut heard = false;
        for event in self.0.lock().events.values_mut().filter(|event| event.kind == kind) {
            event.payload = payload;
            event.set();
            heard = true;
        }
        heard
    }
}

pub(crate) fn reset_payload(gpu_id: u32) -> [u64; 4] {
    let reset_cause = kfd::reset_cause::GPU_HANG;
    let exception = kfd::HwException { reset_type: 0, reset_cause, memory_lost: 1, gpu_id };
    transmute!([exception, Default::default()])
}
