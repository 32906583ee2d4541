//! Tells the GPU of new work (section D).

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use kfd_sys::amd::{self, signal_kind};

use crate::signal::SignalRef;
use crate::sync::device_store_fence;

/// A queue's doorbell.
#[derive(Clone, Copy, Debug, Default)]
pub struct Doorbell {
    address: u64,
    /// The `amd_queue_t` that holds a legacy doorbell's lock and last value (D3), or else 0.
    legacy_queue: u64,
}

impl Doorbell {
    pub(super) fn new(address: u64) -> Self {
        Self { address, legacy_queue: 0 }
    }

    pub(super) fn legacy(address: u64, queue: &amd::Queue) -> Self {
        Self { address, legacy_queue: std::ptr::from_ref(queue) as u64 }
    }

    pub fn address(self) -> u64 {
        self.address
    }

    /// The doorbell that a signal stands for, if it stands for one.
    #[inline]
    pub fn of_signal(signal: SignalRef<'_>) -> Option<Self> {
        let signal = signal.abi();

        // Relaxed: these were set before anyone was given the queue.
        let legacy_queue = match signal.kind.load(Ordering::Relaxed) {
            signal_kind::DOORBELL => 0,
            signal_kind::LEGACY_DOORBELL => signal.queue_ptr.load(Ordering::Relaxed),
            _ => return None,
        };
        Some(Self { address: signal.value.load(Ordering::Relaxed) as u64, legacy_queue })
    }

    /// Makes a signal stand for it, for clients and for kernels that submit (E4).
    pub(super) fn describe(self, signal: &amd::Signal, queue: &amd::Queue) {
        let is_legacy = self.legacy_queue != 0;
        let kind = if is_legacy { signal_kind::LEGACY_DOORBELL } else { signal_kind::DOORBELL };
        signal.kind.store(kind, Ordering::Relaxed);
        signal.value.store(self.address as i64, Ordering::Relaxed);
        signal.queue_ptr.store(std::ptr::from_ref(queue) as u64, Ordering::Relaxed);
    }

    /// Tells the GPU of everything stored so far. `value` is the last packet's index (D2), or a
    /// copy engine's write pointer (B1).
    ///
    /// # Safety
    ///
    /// The queue exists, and whatever `value` hands to the GPU is safe to run.
    #[inline]
    pub unsafe fn ring(self, value: u64) {
        if self.legacy_queue != 0 {
            // SAFETY: the caller says that the queue exists, and that its packets are safe to run.
            return unsafe { self.ring_legacy(value.wrapping_add(1)) };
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
    unsafe fn ring_legacy(self, end: u64) {
        // SAFETY: the queue exists, keeps its GPU's doorbells mapped, and is all atomics.
        let (queue, bell) = unsafe {
            (&*(self.legacy_queue as *const amd::Queue), AtomicU32::from_ptr(self.address as _))
        };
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
