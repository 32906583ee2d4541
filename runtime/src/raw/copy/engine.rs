//! The runtime's queue on one copy engine. All processes share a few such queues (B3), so there may
//! be none to have now, and one later.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::Result;
use crate::raw::queue::SdmaQueue;
use crate::raw::sync::Lazy;

/// Asking in vain costs more than a small copy, so the gaps between attempts grow, to this many.
const MOST_SKIPPED: u32 = 255;

/// Stands for a copy that the engine has yet to be given, and keeps it from counting as idle.
#[derive(Clone, Default)]
pub struct Booking(Arc<()>);

#[derive(Default)]
pub struct Engine {
    queue: Lazy<SdmaQueue>,
    bookings: Booking,
    // Relaxed: a race only moves the next attempt.
    gap: AtomicU32,
    to_skip: AtomicU32,
}

impl Engine {
    /// The queue, if it exists.
    #[inline]
    pub fn ready(&self) -> Option<&SdmaQueue> {
        self.queue.get()
    }

    /// The queue, unless the driver has none to give.
    pub fn queue(&self, create: impl FnOnce() -> Result<SdmaQueue>) -> Result<Option<&SdmaQueue>> {
        if self.to_skip.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
            return Ok(None);
        }
        match self.queue.get_or_build(create) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOMEM | libc::ENOSPC)) => {
                tracing::info!("a kernel stands in for a copy engine: {error}");
                let gap = self.gap.load(Relaxed);
                self.to_skip.store(gap, Relaxed);
                self.gap.store((2 * gap + 1).min(MOST_SKIPPED), Relaxed);
                Ok(None)
            }
            queue => queue.map(Some),
        }
    }

    pub fn book(&self) -> Booking {
        self.bookings.clone()
    }

    pub fn is_idle(&self) -> bool {
        Arc::strong_count(&self.bookings.0) == 1 && self.queue.get().is_none_or(SdmaQueue::is_idle)
    }
}
