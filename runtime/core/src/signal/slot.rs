//! A signal's memory.

use std::sync::atomic::{AtomicU32, AtomicU64};

use kfd_sys::amd;

/// The bit of [`Slot::owners`] that stands for an owner who keeps only the handle, as C does.
pub(super) const HELD_BY_HANDLE: u32 = 1 << 31;

/// A signal's memory. All zeros is a free slot with no event.
#[repr(C)]
pub(super) struct Slot {
    pub abi: amd::Signal,
    /// The number of owners, and perhaps [`HELD_BY_HANDLE`].
    pub owners: AtomicU32,
    /// A `StampClock`, and zero in a new signal.
    pub stamp_clock: AtomicU64,
    pub next_free: AtomicU64,
}
