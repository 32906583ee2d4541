//! What can be done with a signal: loads, stores and wakes. None uses a table or a lock.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use kfd_sys::amd;

use super::events::Events;
use super::slot::Slot;
use crate::address::SignalHandle;
use crate::machine::GpuIndex;

/// The clock that wrote a signal's start and end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StampClock {
    Host,
    Gpu(GpuIndex),
}

/// A signal that someone else owns.
#[derive(Clone, Copy)]
pub struct SignalRef<'a> {
    events: &'a Events,
    pub(super) slot: &'a Slot,
}

impl<'a> SignalRef<'a> {
    /// # Safety
    ///
    /// `handle` is the address of a slot that stays mapped for as long as `events` lives.
    #[inline]
    pub(super) unsafe fn new(events: &'a Events, handle: SignalHandle) -> Self {
        // SAFETY: the caller vouches for the slot, which is all atomics.
        Self { events, slot: unsafe { &*(handle.0 as *const Slot) } }
    }

    /// Whether other processes may hold it. Only then is its handle not where a slab has a slot.
    #[inline]
    pub fn is_shared(self) -> bool {
        const { assert!(size_of::<Slot>() == 2 * size_of::<amd::Signal>()) };
        !self.handle().0.is_multiple_of(size_of::<Slot>() as u64)
    }

    pub(crate) fn handle(self) -> SignalHandle {
        SignalHandle(std::ptr::from_ref(self.slot) as u64)
    }

    /// Not for other crates: the GPU stores wherever the mailbox's address points.
    pub(crate) fn abi(self) -> &'a amd::Signal {
        &self.slot.abi
    }

    /// Whether it holds a value, and does not stand for a queue's doorbell.
    #[inline]
    pub fn has_value(self) -> bool {
        self.abi().kind.load(Ordering::Relaxed) == amd::signal_kind::USER
    }

    /// The address of the `amd_queue_t` whose doorbell it is, or 0.
    #[inline]
    pub fn queue_address(self) -> &'a AtomicU64 {
        &self.abi().queue_ptr
    }

    /// The start and end of the timed work that used it last, by its [`Self::stamp_clock`].
    pub fn stamps(self) -> [u64; 2] {
        // Relaxed: whoever asks has seen the work complete.
        [&self.abi().start_ts, &self.abi().end_ts].map(|it| it.load(Ordering::Relaxed))
    }

    pub fn set_stamps(self, [start, end]: [u64; 2]) {
        // Relaxed: the change of value that completes the work publishes them.
        self.abi().start_ts.store(start, Ordering::Relaxed);
        self.abi().end_ts.store(end, Ordering::Relaxed);
    }

    /// Whose clock its start and end are from, once timed work has used it.
    pub fn stamp_clock(self) -> Option<StampClock> {
        // Relaxed: whoever asks has seen the work complete.
        match self.slot.stamp_clock.load(Ordering::Relaxed) {
            0 => None,
            1 => Some(StampClock::Host),
            code => Some(StampClock::Gpu(GpuIndex::new(code as usize - 2))),
        }
    }

    pub fn set_stamp_clock(self, clock: StampClock) {
        let code = if let StampClock::Gpu(gpu) = clock { gpu.get() as u64 + 2 } else { 1 };
        self.slot.stamp_clock.store(code, Ordering::Relaxed);
    }

    /// The id of its event, or 0 if it has none.
    #[inline]
    pub fn event_id(self) -> u32 {
        self.abi().event_id.load(Ordering::Relaxed)
    }

    /// Where the GPU writes before it interrupts, or 0 if it has no event (E5).
    pub fn mailbox(self) -> u64 {
        self.abi().event_mailbox_ptr.load(Ordering::Relaxed)
    }

    /// Acquires what was released before the value was written.
    #[inline]
    pub fn load(self) -> i64 {
        self.abi().value.load(Ordering::Acquire)
    }

    #[inline]
    pub fn store(self, value: i64) {
        self.events.store_and_wake(self.event_id(), self.value(), value);
    }

    /// The value itself. A change that is made through this wakes nobody.
    #[inline]
    pub fn value(self) -> &'a AtomicI64 {
        &self.abi().value
    }

    /// Changes the value, then wakes its waiters. It makes a system call only if one sleeps.
    #[inline]
    pub fn update<T>(self, change: impl FnOnce(&AtomicI64) -> T) -> T {
        let result = change(&self.abi().value);
        self.wake();
        result
    }

    /// Makes its waiters look again.
    #[inline]
    pub fn wake(self) {
        self.events.wake(self.event_id());
    }

    pub(super) fn belongs_to(self, events: &Events) -> bool {
        std::ptr::eq(self.events, events)
    }
}
