//! A doorbell: a register on a real GPU, and here a word of memory that the engine polls.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::memory::Backing;

/// What the word holds between rings. Neither 0 nor -1 would do, since a runtime can write both.
const SILENT: u64 = 0xd00b_e110_d00b_e110;

pub(crate) struct Doorbell {
    slice: Arc<Backing>,
    id: u32,
}

impl Doorbell {
    /// The size of a process's doorbells on one GPU (D1).
    pub const SLICE_BYTES: u64 = 8192;

    pub fn new(slice: Arc<Backing>, id: u32) -> Self {
        let doorbell = Self { slice, id };
        doorbell.word().store(SILENT, Ordering::Release);
        doorbell
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    fn word(&self) -> &AtomicU64 {
        &self.slice.words()[self.id as usize]
    }

    /// The latest value rung since the last call. What the ringer wrote before is then visible.
    pub fn take(&self) -> Option<u64> {
        let was_rung = self.word().load(Ordering::Relaxed) != SILENT;
        was_rung.then(|| self.word().swap(SILENT, Ordering::SeqCst))
    }

    /// Whether `value` came from a store of only 32 bits.
    pub fn is_half_rung(value: u64) -> bool {
        value >> 32 == SILENT >> 32
    }
}
