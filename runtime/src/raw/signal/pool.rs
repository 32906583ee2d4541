//! Hands out signals from slabs that every GPU reaches (M4).
//!
//! Slabs are never unmapped before the pool is dropped, so a store may still touch a signal that
//! the woken thread has destroyed. A free slot keeps its event, so reuse makes no driver call.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use kfd_sys::amd::{self, signal_kind};

use super::events::Events;
use super::{Signal, SignalRef};
use crate::raw::memory::{BufferObject, Usage};
use crate::raw::process::{Process, Region};
use crate::raw::sync::lock;
use crate::{Error, ErrorKind, Result};

const FIRST_SLAB: usize = 64 << 10;
/// Each slab is twice the size of the one before, so memory runs out before these do.
const SLABS: usize = 24;

/// A signal's memory. All zeros is a free slot with no event.
#[repr(C)]
pub(super) struct Slot {
    pub abi: amd::Signal,
    pub owners: AtomicU32,
    /// Whether one of the owners is a client that holds only the handle.
    pub adopted: AtomicBool,
    /// Free for that client's use, and zero in a new signal.
    pub note: AtomicU64,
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
    /// Filled from the front, under the lock. A handle is checked against them without it.
    slabs: [OnceLock<BufferObject>; SLABS],
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    with_event: Vec<u64>,
    without_event: Vec<u64>,
}

impl SignalPool {
    pub fn new(process: Arc<Process>) -> Arc<Self> {
        let (slabs, state) = Default::default();
        Arc::new(Self { events: Events::new(process), slabs, state })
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
        for field in [&slot.abi.start_ts, &slot.abi.end_ts, &slot.abi.queue_ptr, &slot.note] {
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
        let count = self.slabs().count();
        let place = (self.slabs.get(count))
            .ok_or_else(|| Error::new(ErrorKind::OutOfMemory, "there are too many"))?;
        let region = Region::reserve(self.process(), FIRST_SLAB << count, 0)?;
        let slab =
            BufferObject::host(region, Usage::CONTROL, false)?.mapped(&self.process().gpus)?;
        let first = slab.address();
        let slots = (1..slab.bytes() / size_of::<Slot>()).rev();
        state.without_event.extend(slots.map(|index| first + (index * size_of::<Slot>()) as u64));
        place.get_or_init(|| slab);
        Ok(first)
    }

    fn slabs(&self) -> impl Iterator<Item = &BufferObject> {
        self.slabs.iter().map_while(OnceLock::get)
    }

    /// The signal that [`Signal::into_handle`] gave this handle for. Any number may be asked about.
    pub fn find(&self, handle: u64) -> Option<SignalRef<'_>> {
        let holds = |slab: &BufferObject| handle.wrapping_sub(slab.address()) < slab.bytes() as u64;
        if !handle.is_multiple_of(size_of::<Slot>() as u64) || !self.slabs().any(holds) {
            return None;
        }
        // SAFETY: it is the address of a slot.
        let signal = unsafe { SignalRef::from_handle(self, handle) };
        signal.slot.adopted.load(Ordering::Acquire).then_some(signal)
    }

    /// As [`Self::find`], for one more owner.
    pub fn share(self: &Arc<Self>, handle: u64) -> Option<Signal> {
        // The client may be destroying it, and a free slot must stay free.
        let add = |owners| (owners != 0).then_some(owners + 1);
        self.find(handle)?
            .slot
            .owners
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, add)
            .ok()?;
        Some(Signal { pool: self.clone(), handle })
    }

    /// Takes the client's ownership back. Only the first call for a handle succeeds.
    pub fn take(self: &Arc<Self>, handle: u64) -> Option<Signal> {
        let adopted = self.find(handle)?.slot.adopted.swap(false, Ordering::Acquire);
        adopted.then(|| Signal { pool: self.clone(), handle })
    }

    /// Destroys every signal that a client still holds.
    pub fn take_all(self: &Arc<Self>) {
        for slab in self.slabs() {
            let handles = slab.address()..slab.address() + slab.bytes() as u64;
            handles.step_by(size_of::<Slot>()).for_each(|handle| drop(self.take(handle)));
        }
    }

    pub(super) fn release(&self, signal: SignalRef<'_>) {
        signal.abi().kind.store(signal_kind::INVALID, Ordering::Relaxed);
        let mut state = lock(&self.state);
        let list =
            if signal.event_id() == 0 { &mut state.without_event } else { &mut state.with_event };
        list.push(signal.handle());
    }
}
