//! A doorbell: a register on a real GPU, and here a word of memory that the engine polls.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use crate::machine::chip::Chip;

/// What the word holds between rings. Neither 0 nor -1 would do, since a runtime can write both.
const NOT_RUNG: u64 = 0xd00b_e110_d00b_e110;

const DOORBELLS: u64 = 1024;

/// The memory of all of a process's doorbells on one GPU.
type Slice = Arc<dyn AsRef<[AtomicU64]> + Send + Sync>;

pub struct Doorbell {
    slice: Slice,
    id: u32,
    /// Whether it has 32 bits (D3).
    is_narrow: bool,
}

impl Doorbell {
    /// The size of a process's doorbells on one GPU (D1, D3).
    pub fn slice_bytes(chip: &Chip) -> u64 {
        DOORBELLS * if chip.is_legacy() { 4 } else { 8 }
    }

    pub fn new(chip: &Chip, slice: Slice, id: u32) -> Self {
        let doorbell = Self::already_rung(chip, slice, id);
        doorbell.take();
        doorbell
    }

    /// One whose word holds a ring that its queue has yet to answer.
    pub fn already_rung(chip: &Chip, slice: Slice, id: u32) -> Self {
        Self { slice, id, is_narrow: chip.is_legacy() }
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    fn word(&self) -> &AtomicU64 {
        &(*self.slice).as_ref()[self.id as usize]
    }

    fn narrow_word(&self) -> &AtomicU32 {
        let pair = (*self.slice).as_ref()[self.id as usize / 2].as_ptr().cast::<u32>();
        // SAFETY: it is half of an aligned word of the slice, all of which is used in halves.
        unsafe { AtomicU32::from_ptr(pair.add(self.id as usize % 2)) }
    }

    /// The latest value rung since the last call. What the ringer wrote before is then visible.
    pub fn take(&self) -> Option<u64> {
        if self.is_narrow {
            let was_rung = self.narrow_word().load(Ordering::Relaxed) != NOT_RUNG as u32;
            return was_rung
                .then(|| self.narrow_word().swap(NOT_RUNG as u32, Ordering::SeqCst).into());
        }
        let was_rung = self.word().load(Ordering::Relaxed) != NOT_RUNG;
        was_rung.then(|| self.word().swap(NOT_RUNG, Ordering::SeqCst))
    }

    /// Whether `value` came from a store of only 32 bits.
    pub fn is_half_rung(value: u64) -> bool {
        value >> 32 == NOT_RUNG >> 32
    }
}
