//! Hands out signals from slabs that every GPU reaches (M4).
//!
//! Slabs are never unmapped before the pool is dropped, so a store may still touch a signal that
//! the woken thread has destroyed. A free slot keeps its event, so reuse makes no driver call.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use kfd_sys::amd::{self, signal_kind};

use super::events::Events;
use super::{Signal, SignalRef};
use crate::Result;
use crate::raw::memory::{BufferObject, Usage};
use crate::raw::process::{HUGE_PAGE, Process, Region};
use crate::raw::sync::lock;

const FIRST_SLAB: usize = 64 << 10;

/// A signal's memory. All zeros is a free slot with no event.
#[repr(C)]
pub(super) struct Slot {
    pub abi: amd::Signal,
    pub owners: AtomicU32,
}

/// How a wait learns that the GPU changed a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notify {
    /// The GPU interrupts, and the wait sleeps until then.
    Interrupt,
    /// The wait polls.
    Never,
}

/// The process's signals.
pub struct SignalPool {
    pub events: Events,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    slabs: Vec<BufferObject>,
    with_event: Vec<u64>,
    without_event: Vec<u64>,
}

impl SignalPool {
    pub fn new(process: Arc<Process>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { events: Events::new(process)?, state: Mutex::default() }))
    }

    pub fn process(&self) -> &Arc<Process> {
        self.events.process()
    }

    pub fn create(self: &Arc<Self>, value: i64, notify: Notify) -> Result<Signal> {
        self.process().kfd.check_owner()?;
        let handle =
            self.take_slot(notify).map_err(|error| error.context("cannot create a signal"))?;
        // SAFETY: the slot is this pool's.
        let slot = unsafe { SignalRef::from_handle(self, handle) }.slot;
        slot.owners.store(1, Ordering::Relaxed);
        slot.abi.kind.store(signal_kind::USER, Ordering::Relaxed);
        for field in [&slot.abi.start_ts, &slot.abi.end_ts, &slot.abi.queue_ptr] {
            field.store(0, Ordering::Relaxed);
        }
        slot.abi.value.store(value, Ordering::Release);
        Ok(Signal { pool: self.clone(), handle })
    }

    fn take_slot(&self, notify: Notify) -> Result<u64> {
        let mut state = lock(&self.state);
        if notify == Notify::Interrupt
            && let Some(handle) = state.with_event.pop()
        {
            return Ok(handle);
        }
        let handle = match state.without_event.pop() {
            Some(handle) => handle,
            None => self.grow(&mut state)?,
        };
        if notify == Notify::Interrupt {
            let event = self.events.obtain().inspect_err(|_| state.without_event.push(handle))?;
            // SAFETY: the slot is this pool's.
            let abi = unsafe { SignalRef::from_handle(self, handle) }.abi();
            abi.event_id.store(event.id, Ordering::Relaxed);
            abi.event_mailbox_ptr.store(event.mailbox, Ordering::Relaxed);
        }
        Ok(handle)
    }

    /// Adds a slab, and returns its first slot.
    fn grow(&self, state: &mut State) -> Result<u64> {
        let bytes = state.slabs.last().map_or(FIRST_SLAB, |last| (last.bytes() * 2).min(HUGE_PAGE));
        let region = Region::reserve(self.process(), bytes, 0)?;
        let slab =
            BufferObject::host(region, Usage::CONTROL, false)?.mapped(&self.process().gpus)?;
        let first = slab.address();
        let slots = (1..slab.bytes() / size_of::<Slot>()).rev();
        state.without_event.extend(slots.map(|index| first + (index * size_of::<Slot>()) as u64));
        state.slabs.push(slab);
        Ok(first)
    }

    pub(super) fn release(&self, signal: SignalRef<'_>) {
        signal.abi().kind.store(signal_kind::INVALID, Ordering::Relaxed);
        let mut state = lock(&self.state);
        let list =
            if signal.event_id() == 0 { &mut state.without_event } else { &mut state.with_event };
        list.push(signal.handle());
    }
}
