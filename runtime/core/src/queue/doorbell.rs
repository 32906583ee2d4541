//! Tells the GPU of new work (section D).

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use kfd_sys::amd::{self, signal_kind};

use crate::signal::SignalRef;
use crate::sync::device_store_fence;

/// A queue's doorbell.
#[derive(Clone, Copy, Debug, Default)]
pub struct Doorbell {
    address: u64,
    /// The `amd_queue_t` whose write pointer ringing sets too, or else 0.
    queue: u64,
    /// Whether that holds a legacy doorbell's lock and last value (D3).
    is_legacy: bool,
}

impl Doorbell {
    pub(super) fn new(address: u64) -> Self {
        Self { address, ..Self::default() }
    }

    pub(super) fn legacy(address: u64, queue: &amd::Queue) -> Self {
        Self { is_legacy: true, ..Self::setting_write_index(address, queue) }
    }

    /// For a copy engine, which must find in the write pointer what it is rung with (B1).
    pub(super) fn setting_write_index(address: u64, queue: &amd::Queue) -> Self {
        Self { address, queue: std::ptr::from_ref(queue) as u64, is_legacy: false }
    }

    pub fn address(self) -> u64 {
        self.address
    }

    /// The doorbell that a signal stands for, if it stands for one.
    #[inline]
    pub fn of_signal(signal: SignalRef<'_>) -> Option<Self> {
        let signal = signal.abi();

        // Relaxed: these were set before anyone was given the queue.
        let is_legacy = match signal.kind.load(Ordering::Relaxed) {
            signal_kind::DOORBELL => false,
            signal_kind::LEGACY_DOORBELL => true,
            _ => return None,
        };
        let address = signal.value.load(Ordering::Relaxed) as u64;
        Some(Self { address, queue: signal.start_ts.load(Ordering::Relaxed), is_legacy })
    }

    /// Makes a signal stand for it, for clients and for kernels that submit (E4).
    pub(super) fn describe(self, signal: &amd::Signal, queue: &amd::Queue) {
        let kind =
            if self.is_legacy { signal_kind::LEGACY_DOORBELL } else { signal_kind::DOORBELL };
        signal.kind.store(kind, Ordering::Relaxed);
        signal.value.store(self.address as i64, Ordering::Relaxed);
        signal.queue_ptr.store(std::ptr::from_ref(queue) as u64, Ordering::Relaxed);
        // A doorbell has no use for timestamps.
        signal.start_ts.store(self.queue, Ordering::Relaxed);
    }

    /// Tells the GPU of everything stored so far. `value` is the last packet's index (D2), or a
    /// copy engine's write pointer (B1).
    ///
    /// # Safety
    ///
    /// The queue exists, and whatever `value` hands to the GPU is safe to run.
    #[inline]
    pub unsafe fn ring(self, value: u64) {
        // SAFETY: the caller says that the queue exists, and its struct is all atomics.
        if let Some(queue) = unsafe { (self.queue as *const amd::Queue).as_ref() } {
            if self.is_legacy {
                // SAFETY: the queue exists, and the caller says that its packets are safe to run.
                return unsafe { self.ring_legacy(queue, value.wrapping_add(1)) };
            }
            // The engine may follow the pointer unrung, and its ring may be write-combined.
            device_store_fence();
            queue.write_dispatch_id.store(value, Ordering::Release);
        }
        device_store_fence();
        // SAFETY: a queue keeps its GPU's doorbells mapped.
        unsafe { AtomicU64::from_ptr(self.address as *mut u64) }.store(value, Ordering::Release);
    }

    /// The lock is in the queue's struct, because kernels that submit take it too.
    ///
    /// # Safety
    ///
    /// As for [`Self::ring`], and the doorbell is a legacy one.
    #[inline(never)]
    unsafe fn ring_legacy(self, queue: &amd::Queue, end: u64) {
        // SAFETY: the queue exists, and keeps its GPU's doorbells mapped.
        let bell = unsafe { AtomicU32::from_ptr(self.address as _) };
        let backoff = crossbeam_utils::Backoff::new();
        while queue.legacy_doorbell_lock.swap(1, Ordering::Acquire) != 0 {
            backoff.snooze();
        }
        let write_pointer = &queue.max_legacy_doorbell_dispatch_id_plus_1;
        if end > write_pointer.load(Ordering::Relaxed) {
            write_pointer.store(end, Ordering::Release);
            device_store_fence();
            bell.store(end as u32, Ordering::Release);
            // The next holder's larger value must not arrive before this one.
            device_store_fence();
        }
        queue.legacy_doorbell_lock.store(0, Ordering::Release);
    }
}
