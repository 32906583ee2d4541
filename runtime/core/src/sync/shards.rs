//! Spreads threads over several copies of a word that they would otherwise fight over.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

/// How many copies there are of a word that threads would otherwise fight over.
pub const SHARDS: usize = 32;

/// The copy that this thread uses. Past [`SHARDS`] threads, they share.
#[inline]
pub fn own_shard() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static NUMBER: Cell<usize> = const { Cell::new(0) });
    NUMBER.with(|number| {
        if number.get() == 0 {
            number.set(THREADS.fetch_add(1, Ordering::Relaxed) + 1);
        }
        number.get() % SHARDS
    })
}
