//! Events: what threads sleep on, and what interrupts, faults and resets set.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::time::{Duration, Instant};

use kfd_sys::kfd::{self, EventData, event_limit, event_type, wait_result};
use zerocopy::transmute;

use super::mmap::Window;
use super::process::{Process, lowest_free};
use crate::KfdVersion;
use crate::host::{self, Errno, ensure};
use crate::memory::{Backing, Fault, FaultCause};
use crate::report::{count, objection, uncount};
use crate::sync::{Condvar, Mutex};
use crate::system::System;

const SLOTS: u32 = event_limit::SIGNAL_EVENT_LIMIT;
const PAGE_BYTES: u64 = SLOTS as u64 * 8;
const IDLE_SLOT: u64 = u64::MAX;
const FIRST_OTHER_ID: u32 = 1 << 30;

/// One call of `WAIT_EVENTS`. Its fields change only under the table's lock.
struct Waiter {
    activated: Vec<AtomicBool>,
    lost_an_event: AtomicBool,
    wake: Condvar,
}

struct Event {
    kind: u32,
    auto_reset: bool,
    signaled: bool,
    age: u64,
    /// What a memory or hardware exception reports.
    payload: [u64; 4],
    /// Each waiter, with this event's place in its list.
    waiters: Vec<(Arc<Waiter>, usize)>,
}

impl Event {
    fn set(&mut self) {
        self.signaled = !self.auto_reset || self.waiters.is_empty();
        self.age += 1;
        for (waiter, place) in &self.waiters {
            waiter.activated[*place].store(true, Relaxed);
            waiter.wake.notify_one();
        }
    }
}

#[derive(Default)]
struct Table {
    events: BTreeMap<u32, Event>,
    page: Option<Arc<Backing>>,
    /// How many of the page's slots may be given out (E2).
    usable_slots: u32,
}

impl Table {
    fn set_page(&mut self, page: Arc<Backing>, usable_slots: u32) {
        page.words()[..SLOTS as usize].iter().for_each(|slot| slot.store(IDLE_SLOT, Relaxed));
        (self.page, self.usable_slots) = (Some(page), usable_slots);
    }

    /// The only kind that the CPU may set and reset.
    fn signal_event(&mut self, id: u32) -> Result<&mut Event, Errno> {
        self.events
            .get_mut(&id)
            .filter(|event| event.kind == event_type::SIGNAL)
            .ok_or(libc::EINVAL)
    }
}

#[derive(Default)]
pub(crate) struct Events(Mutex<Table>);

impl Events {
    /// An interrupt that names an event. If its slot is idle, the kernel looks for any that is not (E5).
    pub fn interrupt(&self, id: u32) {
        let Table { events, page: Some(page), .. } = &mut *self.0.lock() else { return };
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

fn reset_payload(gpu_id: u32) -> [u64; 4] {
    let reset_cause = kfd::reset_cause::GPU_HANG;
    let exception = kfd::HwException { reset_type: 0, reset_cause, memory_lost: 1, gpu_id };
    transmute!([exception, Default::default()])
}

/// Makes the buffer `handle` the event page (E1).
fn adopt_page(system: &System, process: &mut Process, handle: u64) -> Result<(), Errno> {
    ensure(system.events.0.lock().page.is_none(), libc::EINVAL)?;
    let buffer = process.buffers.get(&handle).ok_or(libc::EINVAL)?;
    let page =
        buffer.pages.backing().filter(|page| page.bytes() >= PAGE_BYTES).ok_or(libc::EINVAL)?;
    system.events.0.lock().set_page(page.clone(), SLOTS);
    process.event_page = Some(handle);
    if !buffer.is_coherent() {
        let stop =
            objection!("E1", "the event page is cached, so the kernel misses mailbox writes");
        system.stop(&system.gpus[buffer.owner], stop);
    }
    Ok(())
}

/// The page that older kernels make for a process that brings none. The slots that are mapped can be used (E2).
pub(super) fn map_own_page(
    system: &System,
    process: &Process,
    length: u64,
) -> Result<Arc<Backing>, Errno> {
    let mut table = system.events.0.lock();
    let allowed = system.options().kfd < KfdVersion::V1_23 && process.event_page.is_none();
    let page =
        table.page.clone().filter(|_| allowed && length <= PAGE_BYTES).ok_or(libc::EINVAL)?;
    table.usable_slots = length as u32 / 8;
    Ok(page)
}

pub(super) fn create(
    system: &System,
    process: &mut Process,
    args: &mut kfd::CreateEvent,
) -> Result<(), Errno> {
    if args.event_page_offset != 0 {
        adopt_page(system, process, args.event_page_offset)?;
    }
    args.event_page_offset = 0;
    // An objection may come before there is an event to hear of it.
    let objected = system.objections.lock().last().map(|objection| objection.gpu);
    let table = &mut *system.events.0.lock();
    let has_slot = matches!(args.event_type, event_type::SIGNAL | event_type::DEBUG_EVENT);
    let first = if has_slot { 1 } else { FIRST_OTHER_ID };
    let id =
        lowest_free(first.into(), table.events.range(first..).map(|(&id, _)| id.into())) as u32;
    if has_slot {
        if table.page.is_none() {
            ensure(system.options().kfd < KfdVersion::V1_23, libc::ENOMEM)?;
            table.set_page(process.allocate_pages(PAGE_BYTES)?, 256);
        }
        let page = table.page.as_ref().filter(|_| id < table.usable_slots).ok_or(libc::ENOSPC)?;
        page.words()[id as usize].store(IDLE_SLOT, Relaxed);
        args.event_page_offset = Window::Events.offset(0);
        args.event_slot_index = id;
    }
    let mut event = Event {
        kind: args.event_type,
        auto_reset: args.auto_reset != 0,
        signaled: false,
        age: 1,
        payload: [0; 4],
        waiters: Vec::new(),
    };
    if let Some(gpu) = objected.filter(|_| event.kind == event_type::HW_EXCEPTION) {
        event.payload = reset_payload(system.gpus[gpu].id);
        event.set();
    }
    table.events.insert(id, event);
    (args.event_id, args.event_trigger_data) = (id, id);
    count(&system.tally.live_events, 1);
    Ok(())
}

pub(super) fn destroy(system: &System, args: &mut kfd::DestroyEvent) -> Result<(), Errno> {
    let mut table = system.events.0.lock();
    for (waiter, _) in table.events.remove(&args.event_id).ok_or(libc::EINVAL)?.waiters {
        waiter.lost_an_event.store(true, Relaxed);
        waiter.wake.notify_one();
    }
    uncount(&system.tally.live_events, 1);
    Ok(())
}

pub(super) fn set(system: &System, args: &mut kfd::SetEvent) -> Result<(), Errno> {
    system.events.set(args.event_id)
}

pub(super) fn reset(system: &System, args: &mut kfd::ResetEvent) -> Result<(), Errno> {
    system.events.0.lock().signal_event(args.event_id).map(|event| event.signaled = false)
}

pub(super) fn wait(system: &System, args: &mut kfd::WaitEvents) -> Result<(), Errno> {
    args.wait_result = wait_result::FAIL;
    ensure(args.num_events <= SLOTS || system.options().kfd < KfdVersion::V1_23, libc::ENOMEM)?;
    let list: Vec<EventData> = host::read_user_array(args.events_ptr, args.num_events)?;
    let deadline = (args.timeout != kfd::WAIT_FOREVER)
        .then(|| Instant::now() + Duration::from_millis(args.timeout.into()));
    let recent = system.options().kfd >= KfdVersion::V1_17;
    let uses_age = |event: &Event, data: &EventData| {
        recent && event.kind == event_type::SIGNAL && data.payload[0] != 0
    };
    let waiter = Arc::new(Waiter {
        activated: list.iter().map(|_| AtomicBool::new(false)).collect(),
        lost_an_event: AtomicBool::new(false),
        wake: Condvar::default(),
    });

    let mut table = system.events.0.lock();
    let enlisted: Result<(), Errno> = list.iter().enumerate().try_for_each(|(place, data)| {
        let event = table.events.get_mut(&data.event_id).ok_or(libc::EINVAL)?;
        if event.signaled || uses_age(event, data) && event.age != data.payload[0] {
            waiter.activated[place].store(true, Relaxed);
        } else {
            event.waiters.push((waiter.clone(), place));
        }
        event.signaled &= !event.auto_reset;
        Ok(())
    });
    let completed = enlisted.and_then(|()| {
        loop {
            ensure(!waiter.lost_an_event.load(Relaxed), libc::EIO)?;
            let activated = waiter.activated.iter().filter(|flag| flag.load(Relaxed)).count();
            if activated == list.len() || activated > 0 && args.wait_for_all == 0 {
                return Ok(true);
            }
            match deadline {
                Some(deadline) if deadline <= Instant::now() => return Ok(false),
                Some(deadline) => waiter
                    .wake
                    .wait(&mut table, Some(deadline.saturating_duration_since(Instant::now()))),
                None => waiter.wake.wait(&mut table, None),
            }
        }
    });

    let mut answers = Vec::new();
    for (place, data) in list.iter().enumerate() {
        let Some(event) = table.events.get_mut(&data.event_id) else { continue };
        event.waiters.retain(|(other, _)| !Arc::ptr_eq(other, &waiter));
        match event.kind {
            _ if !waiter.activated[place].load(Relaxed) => {}
            event_type::MEMORY => answers.push((place, event.payload, 4)),
            event_type::HW_EXCEPTION if recent => answers.push((place, event.payload, 2)),
            _ if uses_age(event, data) => answers.push((place, [event.age, 0, 0, 0], 1)),
            _ => {}
        }
    }
    drop(table);

    if !completed? {
        args.wait_result = wait_result::TIMEOUT;
        return Ok(());
    }
    for (place, payload, words) in answers {
        host::write_user(
            args.events_ptr + (place * size_of::<EventData>()) as u64,
            &payload[..words],
        )?;
    }
    args.wait_result = wait_result::COMPLETE;
    Ok(())
}
