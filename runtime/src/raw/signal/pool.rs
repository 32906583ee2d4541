//! Hands out signals from slabs that every GPU reaches (M4).
//!
//! Slabs are never unmapped before the pool is dropped, so a store may still touch a signal that
//! the woken thread has destroyed. A free slot keeps its event, so reuse makes no driver call.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use kfd_sys::amd::{self, signal_kind};

use super::events::Events;
use super::free_slots::FreeSlots;
use super::shared::SharedSlots;
use super::{Signal, SignalRef};
use crate::raw::memory::{BufferObject, Usage};
use crate::raw::process::{ForkMark, Process, Region};
use crate::raw::sync::lock;
use crate::{Error, ErrorKind, Result};

const FIRST_SLAB: usize = 64 << 10;
/// Each slab is twice the size of the one before, so memory runs out before these do.
const SLABS: usize = 24;

/// The bit of [`Slot::owners`] that stands for a client that holds only the handle.
pub(super) const ADOPTED: u32 = 1 << 31;

/// A signal's memory. All zeros is a free slot with no event.
#[repr(C)]
pub(super) struct Slot {
    pub abi: amd::Signal,
    /// The number of [`Signal`]s, and perhaps [`ADOPTED`].
    pub owners: AtomicU32,
    /// Free for that client's use, and zero in a new signal.
    pub note: AtomicU64,
    pub next_free: AtomicU64,
}

/// How a wait learns that the GPU changed a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notify {
    /// The GPU interrupts, and the wait sleeps until then. If the driver gives no event, it polls.
    Interrupt,
    /// The wait polls.
    Never,
}

/// The process's signals.
pub struct SignalPool {
    pub events: Events,
    pub mark: ForkMark,
    /// Filled from the front, under the lock. A handle is checked against them without it.
    slabs: [OnceLock<BufferObject>; SLABS],
    /// The addresses in the newest slab that have never been handed out.
    fresh: Mutex<Range<u64>>,
    with_event: FreeSlots,
    without_event: FreeSlots,
    pub(super) shared: SharedSlots,
}

impl SignalPool {
    pub fn new(process: Arc<Process>) -> Arc<Self> {
        let (slabs, fresh, with_event, without_event, shared) = Default::default();
        Arc::new(Self {
            mark: process.kfd.fork_mark(),
            events: Events::new(process),
            slabs,
            fresh,
            with_event,
            without_event,
            shared,
        })
    }

    #[inline]
    pub fn process(&self) -> &Arc<Process> {
        self.events.process()
    }

    pub fn create(self: &Arc<Self>, value: i64, notify: Notify) -> Result<Signal> {
        Ok(Signal { handle: self.occupy(value, notify, 1)?, pool: self.clone() })
    }

    /// As [`Self::create`] and then [`Signal::into_handle`], without touching what threads share.
    #[inline]
    pub fn create_for_client(&self, value: i64, notify: Notify) -> Result<u64> {
        self.occupy(value, notify, ADOPTED)
    }

    #[inline]
    fn occupy(&self, value: i64, notify: Notify, owners: u32) -> Result<u64> {
        self.mark.check_owner()?;
        let handle = match self.free_slots(notify == Notify::Interrupt).pop() {
            Some(handle) => handle,
            None => self.new_slot(notify).map_err(|it| it.context("cannot create a signal"))?,
        };
        // SAFETY: the slot is this pool's.
        let slot = unsafe { SignalRef::from_handle(self, handle) }.slot;
        slot.abi.kind.store(signal_kind::USER, Ordering::Relaxed);
        for field in [&slot.abi.start_ts, &slot.abi.end_ts, &slot.abi.queue_ptr, &slot.note] {
            field.store(0, Ordering::Relaxed);
        }
        slot.abi.value.store(value, Ordering::Release);
        slot.owners.store(owners, Ordering::Release);
        Ok(handle)
    }

    #[inline]
    fn free_slots(&self, with_event: bool) -> &FreeSlots {
        if with_event { &self.with_event } else { &self.without_event }
    }

    #[cold]
    fn new_slot(&self, notify: Notify) -> Result<u64> {
        let handle = self.without_event.pop().map_or_else(|| self.fresh_slot(), Ok)?;
        let complain =
            |error: &Error| tracing::warn!("a signal has no event, so waits poll: {error}");
        if notify == Notify::Interrupt
            && let Ok(event) = self.events.obtain().inspect_err(complain)
        {
            // SAFETY: the slot is this pool's.
            let signal = unsafe { SignalRef::from_handle(self, handle) };
            signal.abi().event_id.store(event.id, Ordering::Relaxed);
            signal.abi().event_mailbox_ptr.store(event.mailbox, Ordering::Relaxed);
        }
        Ok(handle)
    }

    fn fresh_slot(&self) -> Result<u64> {
        let mut fresh = lock(&self.fresh);
        if fresh.is_empty() {
            *fresh = self.grow()?;
        }
        let handle = fresh.start;
        fresh.start += size_of::<Slot>() as u64;
        Ok(handle)
    }

    /// Adds a slab, and returns its addresses.
    fn grow(&self) -> Result<Range<u64>> {
        let count = self.slabs().count();
        let place = (self.slabs.get(count))
            .ok_or_else(|| Error::new(ErrorKind::OutOfMemory, "there are too many"))?;
        let new = |bytes| {
            let region = Region::reserve(self.process(), bytes, 0)?;
            BufferObject::host(region, Usage::CONTROL, false)?.mapped(&self.process().gpus)
        };
        // HIP does not survive a signal's refusal, so the smallest slab is tried too.
        let slab = new(FIRST_SLAB << count).or_else(|_| new(FIRST_SLAB))?;
        let slab = place.get_or_init(|| slab);
        Ok(slab.address()..slab.address() + slab.bytes() as u64)
    }

    #[inline]
    fn slabs(&self) -> impl Iterator<Item = &BufferObject> {
        self.slabs.iter().map_while(OnceLock::get)
    }

    /// The signal that [`Signal::into_handle`] gave this handle for. Any number may be asked about.
    #[inline(always)]
    pub fn find(&self, handle: u64) -> Option<SignalRef<'_>> {
        let holds = |slab: &BufferObject| handle.wrapping_sub(slab.address()) < slab.bytes() as u64;
        let is_in_slab = handle.is_multiple_of(size_of::<Slot>() as u64) && self.slabs().any(holds);
        if !is_in_slab && !self.holds_shared(handle) {
            return None;
        }
        // SAFETY: it is the address of a slot.
        let signal = unsafe { SignalRef::from_handle(self, handle) };
        (signal.slot.owners.load(Ordering::Acquire) & ADOPTED != 0).then_some(signal)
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
        self.share(handle).filter(|_| self.destroy(handle))
    }

    /// Ends the client's ownership. Only the first call for a handle returns true.
    #[inline]
    pub fn destroy(&self, handle: u64) -> bool {
        let Some(signal) = self.find(handle) else { return false };
        // AcqRel: every owner's use comes before the slot's reuse.
        let owners = signal.slot.owners.fetch_and(!ADOPTED, Ordering::AcqRel);
        if owners == ADOPTED {
            self.release(signal);
        }
        owners & ADOPTED != 0
    }

    /// The handle of every signal that a client holds.
    pub fn adopted(&self) -> impl Iterator<Item = u64> {
        let handles = |slab: &BufferObject| slab.address()..slab.address() + slab.bytes() as u64;
        let slots = self.slabs().flat_map(move |slab| handles(slab).step_by(size_of::<Slot>()));
        slots.chain(self.shared_handles()).filter(|&handle| self.find(handle).is_some())
    }

    /// Takes a slot that has no owner.
    #[inline]
    pub(super) fn release(&self, signal: SignalRef<'_>) {
        if signal.is_shared() {
            return self.release_shared(signal.handle());
        }
        signal.abi().kind.store(signal_kind::INVALID, Ordering::Relaxed);
        // SAFETY: slabs last as long as the pool, and only its last owner releases a slot.
        unsafe { self.free_slots(signal.event_id() != 0).push(signal.slot) };
    }
}
