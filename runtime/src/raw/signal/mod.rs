//! Signals: 64-bit values that the CPU and the GPUs change and wait for (E4).
//!
//! Any thread may call anything here. Loads and stores use no table and no lock.

mod events;
mod free_slots;
mod pool;
mod shared;
mod sleep;

pub use events::Events;
pub use pool::{Notify, SignalPool};
pub use sleep::{Backoff, LONGEST_SLEEP, Sleeper};

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use kfd_sys::amd;

use self::pool::{ADOPTED, Slot};

/// A shared owner of a signal.
pub struct Signal {
    pool: Arc<SignalPool>,
    handle: u64,
}

/// A signal that someone else owns.
#[derive(Clone, Copy)]
pub struct SignalRef<'a> {
    pool: &'a SignalPool,
    slot: &'a Slot,
}

impl Signal {
    /// In a forked child the signal's memory is absent, so callers check for that first.
    #[inline]
    pub fn get(&self) -> SignalRef<'_> {
        // SAFETY: the handle came from this pool.
        unsafe { SignalRef::from_handle(&self.pool, self.handle) }
    }

    /// The address of its `amd_signal_t`.
    pub fn handle(&self) -> u64 {
        self.handle
    }

    /// Leaves this ownership to a client, until [`SignalPool::take`].
    pub fn into_handle(self) -> u64 {
        self.get().slot.owners.fetch_or(ADOPTED, Ordering::Release);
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
        if !self.pool.process().kfd.is_inherited()
            && self.get().slot.owners.fetch_sub(1, Ordering::AcqRel) == 1
        {
            self.pool.release(self.get());
        }
    }
}

impl<'a> SignalRef<'a> {
    /// # Safety
    ///
    /// `handle` is, or once was, the handle of a signal from `pool`.
    #[inline]
    pub unsafe fn from_handle(pool: &'a SignalPool, handle: u64) -> Self {
        // SAFETY: slabs last as long as the pool, and a slot is all atomics.
        Self { pool, slot: unsafe { &*(handle as *const Slot) } }
    }

    pub fn handle(self) -> u64 {
        std::ptr::from_ref(self.slot) as u64
    }

    pub fn abi(self) -> &'a amd::Signal {
        &self.slot.abi
    }

    /// A word for the client that holds the handle. It is zero in a new signal.
    pub fn note(self) -> &'a AtomicU64 {
        &self.slot.note
    }

    /// The id of its event, or 0 if it has none.
    #[inline]
    pub fn event_id(self) -> u32 {
        self.abi().event_id.load(Ordering::Relaxed)
    }

    /// Acquires what was released before the value was written.
    #[inline]
    pub fn load(self) -> i64 {
        self.abi().value.load(Ordering::Acquire)
    }

    #[inline]
    pub fn store(self, value: i64) {
        self.update(|word| word.store(value, Ordering::Release));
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
        self.pool.events.wake(self.event_id());
    }
}
