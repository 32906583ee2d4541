//! Hands out signals from slabs that every GPU reaches (M4).
//!
//! Slabs are never unmapped before the pool is dropped, so a store may still touch a signal that
//! the woken thread has destroyed. A free slot keeps its event, so reuse makes no driver call.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use kfd_sys::amd::signal_kind;

use super::events::Events;
use super::free_slots::FreeSlots;
use super::shared::SharedSignals;
use super::signal_ref::SignalRef;
use super::slot::{HELD_BY_HANDLE, Slot};
use crate::address::SignalHandle;
use crate::driver::{Connection, ForkMark, Region};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{BufferObject, Usage};
use crate::sync::{Mutex, rank};

const FIRST_SLAB: usize = 64 << 10;
/// Each slab is twice the size of the one before, so memory runs out before these do.
const SLABS: usize = 24;

/// How a wait learns that the GPU changed a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notify {
    /// The GPU interrupts, and the wait sleeps until then. If the driver gives no event, it polls.
    Interrupt,
    /// The wait polls.
    Never,
}

/// The signals of one connection. They outlast its sessions, as the driver's events do.
pub struct SignalPool {
    pub events: Events,
    pub mark: ForkMark,
    /// Filled from the front, under the lock. A handle is checked against them without it.
    slabs: [OnceLock<BufferObject>; SLABS],
    /// The addresses in the newest slab that have never been handed out.
    fresh: Mutex<Range<u64>, { rank::SIGNAL_MEMORY }>,
    with_event: FreeSlots,
    without_event: FreeSlots,
    pub shared: SharedSignals,
}

impl SignalPool {
    pub fn new(connection: Arc<Connection>) -> Arc<Self> {
        let (slabs, fresh, with_event, without_event) = Default::default();
        Arc::new(Self {
            mark: connection.kfd.fork_mark(),
            shared: SharedSignals::new(connection.clone()),
            events: Events::new(connection),
            slabs,
            fresh,
            with_event,
            without_event,
        })
    }

    #[inline]
    pub fn connection(&self) -> &Arc<Connection> {
        self.events.connection()
    }

    pub fn create(self: &Arc<Self>, value: i64, notify: Notify) -> Result<Signal> {
        Ok(Signal { handle: self.occupy(value, notify, 1)?, pool: self.clone() })
    }

    /// As [`Self::create`] and then [`Signal::into_handle`], without touching what threads share.
    #[inline]
    pub fn create_by_handle(&self, value: i64, notify: Notify) -> Result<SignalHandle> {
        self.occupy(value, notify, HELD_BY_HANDLE)
    }

    #[inline]
    fn occupy(&self, value: i64, notify: Notify, owners: u32) -> Result<SignalHandle> {
        self.mark.check_owner()?;
        let handle = match self.free_slots(notify == Notify::Interrupt).pop() {
            Some(handle) => handle,
            None => self.new_slot(notify).map_err(|it| it.context("cannot create a signal"))?,
        };
        // SAFETY: the slot is this pool's.
        let slot = unsafe { self.at(handle) }.slot;
        slot.abi.kind.store(signal_kind::USER, Ordering::Relaxed);
        for field in [&slot.abi.start_ts, &slot.abi.end_ts, &slot.abi.queue_ptr, &slot.stamp_clock]
        {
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
    fn new_slot(&self, notify: Notify) -> Result<SignalHandle> {
        let handle = self.without_event.pop().map_or_else(|| self.fresh_slot(), Ok)?;
        let complain =
            |error: &Error| tracing::warn!("a signal has no event, so waits poll: {error}");
        if notify == Notify::Interrupt
            && let Ok(event) = self.events.obtain().inspect_err(complain)
        {
            // SAFETY: the slot is this pool's.
            let signal = unsafe { self.at(handle) };
            signal.abi().event_id.store(event.id, Ordering::Relaxed);
            signal.abi().event_mailbox_ptr.store(event.mailbox, Ordering::Relaxed);
        }
        Ok(handle)
    }

    fn fresh_slot(&self) -> Result<SignalHandle> {
        let mut fresh = self.fresh.lock();
        if fresh.is_empty() {
            *fresh = self.grow()?;
        }
        let handle = SignalHandle(fresh.start);
        fresh.start += size_of::<Slot>() as u64;
        Ok(handle)
    }

    /// Adds a slab, and returns its addresses.
    fn grow(&self) -> Result<Range<u64>> {
        let count = self.slabs().count();
        let place = (self.slabs.get(count))
            .ok_or_else(|| Error::new(ErrorKind::OutOfMemory, "there are too many"))?;
        let new = |bytes| {
            let region = Region::reserve(self.connection(), bytes, 0)?;
            BufferObject::host(region, Usage::CONTROL, false)?.mapped(&self.connection().gpus)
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
    pub fn find(&self, handle: SignalHandle) -> Option<SignalRef<'_>> {
        let holds =
            |slab: &BufferObject| handle.0.wrapping_sub(slab.address()) < slab.bytes() as u64;
        let is_in_slab =
            handle.0.is_multiple_of(size_of::<Slot>() as u64) && self.slabs().any(holds);
        if !is_in_slab && !self.shared.holds(handle) {
            return None;
        }
        // SAFETY: it is the address of a slot.
        let signal = unsafe { self.at(handle) };
        (signal.slot.owners.load(Ordering::Acquire) & HELD_BY_HANDLE != 0).then_some(signal)
    }

    /// As [`Self::find`], for one more owner.
    pub fn share(self: &Arc<Self>, handle: SignalHandle) -> Option<Signal> {
        self.retain(self.find(handle)?)
    }

    /// Takes the client's ownership back. Only the first call for a handle succeeds.
    ///
    /// # Safety
    ///
    /// As for [`Self::destroy`], once the signal that this returns is gone.
    pub unsafe fn take(self: &Arc<Self>, handle: SignalHandle) -> Option<Signal> {
        // SAFETY: the new owner keeps the slot, and the caller answers for the time after it.
        self.share(handle).filter(|_| unsafe { self.destroy(handle) })
    }

    /// Ends the client's ownership. Only the first call for a handle returns true.
    ///
    /// # Safety
    ///
    /// Unless the signal has another owner, no GPU and no [`SignalRef`] changes it from now on.
    /// Its slot may next tell the core that a copy is done with its memory.
    #[inline]
    pub unsafe fn destroy(&self, handle: SignalHandle) -> bool {
        let Some(signal) = self.find(handle) else { return false };
        // AcqRel: every owner's use comes before the slot's reuse.
        let owners = signal.slot.owners.fetch_and(!HELD_BY_HANDLE, Ordering::AcqRel);
        if owners == HELD_BY_HANDLE {
            self.release(signal);
        }
        owners & HELD_BY_HANDLE != 0
    }

    /// The handle of every signal that a client holds.
    pub fn held_by_handle(&self) -> impl Iterator<Item = SignalHandle> {
        let handles = |slab: &BufferObject| slab.address()..slab.address() + slab.bytes() as u64;
        let slots = self.slabs().flat_map(move |slab| handles(slab).step_by(size_of::<Slot>()));
        slots
            .map(SignalHandle)
            .chain(self.shared.handles())
            .filter(|&handle| self.find(handle).is_some())
    }

    /// Takes a slot that has no owner.
    #[inline]
    fn release(&self, signal: SignalRef<'_>) {
        if signal.is_shared() {
            return self.shared.release(signal.handle());
        }
        signal.abi().kind.store(signal_kind::INVALID, Ordering::Relaxed);
        // SAFETY: slabs last as long as the pool, and only its last owner releases a slot.
        unsafe { self.free_slots(signal.event_id() != 0).push(signal.slot) };
    }

    /// # Safety
    ///
    /// `handle` is, or once was, the handle of one of this pool's signals.
    #[inline]
    pub unsafe fn at(&self, handle: SignalHandle) -> SignalRef<'_> {
        // SAFETY: the pool never unmaps a slot that it has handed out.
        unsafe { SignalRef::new(&self.events, handle) }
    }

    /// One more owner of one of this pool's signals, unless it has just lost its last.
    pub(crate) fn retain(self: &Arc<Self>, signal: SignalRef<'_>) -> Option<Signal> {
        assert!(signal.belongs_to(&self.events));
        // A client may be destroying it, and a free slot must stay free.
        let add = |owners| (owners != 0).then_some(owners + 1);
        signal.slot.owners.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).ok()?;
        Some(Signal { pool: self.clone(), handle: signal.handle() })
    }
}

/// A shared owner of a signal.
pub struct Signal {
    pool: Arc<SignalPool>,
    handle: SignalHandle,
}

impl Signal {
    /// In a forked child the signal's memory is absent, so callers check for that first.
    #[inline]
    pub fn get(&self) -> SignalRef<'_> {
        // SAFETY: the handle came from this pool.
        unsafe { self.pool.at(self.handle) }
    }

    /// The address of its `amd_signal_t`.
    pub fn handle(&self) -> SignalHandle {
        self.handle
    }

    /// Leaves this ownership to a client, until [`SignalPool::take`].
    pub fn into_handle(self) -> SignalHandle {
        self.get().slot.owners.fetch_or(HELD_BY_HANDLE, Ordering::Release);
        self.handle
    }

    pub fn pool(&self) -> &Arc<SignalPool> {
        &self.pool
    }
}

impl Clone for Signal {
    fn clone(&self) -> Self {
        // Relaxed: an owner already keeps the signal.
        self.get().slot.owners.fetch_add(1, Ordering::Relaxed);
        Self { pool: self.pool.clone(), handle: self.handle }
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        // AcqRel: every owner's use comes before the slot's reuse.
        if !self.pool.connection().kfd.is_inherited()
            && self.get().slot.owners.fetch_sub(1, Ordering::AcqRel) == 1
        {
            self.pool.release(self.get());
        }
    }
}
