//! The calls that create events, set them and wait for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use kfd_sys::kfd::{self, EventData, event_type, wait_result};

use super::offsets::Window;
use crate::host::{self, Errno, ensure};
use crate::kernel::memory::Backing;
use crate::kernel::state::events::{Event, IDLE_SLOT, PAGE_BYTES, SLOTS, Waiter, reset_payload};
use crate::kernel::state::process::{Process, lowest_free};
use crate::kernel::system::System;
use crate::machine::KfdVersion;
use crate::report::{count, objection, uncount};
use crate::sync::Condvar;

const FIRST_OTHER_ID: u32 = 1 << 30;

/// Makes the buffer `handle` the event page (E1).
fn adopt_page(system: &System, process: &mut Process, handle: u64) -> Result<(), Errno> {
    ensure(system.events.0.lock().page.is_none(), libc::EINVAL)?;
    system.bound_gpu(process, (handle >> 32) as u32, libc::ENODEV)?;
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
    let objected = system.hardware.objections.lock().last().map(|objection| objection.gpu);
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
    count(&system.counters.live_events, 1);
    Ok(())
}

pub(super) fn destroy(system: &System, args: &mut kfd::DestroyEvent) -> Result<(), Errno> {
    let mut table = system.events.0.lock();
    for (waiter, _) in table.events.remove(&args.event_id).ok_or(libc::EINVAL)?.waiters {
        waiter.lost_an_event.store(true, Relaxed);
        waiter.wake.notify_one();
    }
    uncount(&system.counters.live_events, 1);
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
        let mut has_slept = false;
        loop {
            ensure(!waiter.lost_an_event.load(Relaxed), libc::EIO)?;
            let activated = waiter.activated.iter().filter(|flag| flag.load(Relaxed)).count();
            if activated == list.len() || activated > 0 && args.wait_for_all == 0 {
                return Ok(true);
            }
            if args.timeout != 0 && !std::mem::replace(&mut has_slept, true) {
                count(&system.counters.sleeps, 1);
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
