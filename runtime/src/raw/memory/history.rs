//! Remembers freed allocations, so that a fault can name the one that it hit.

use std::collections::VecDeque;

use super::{Memory, Record};
use crate::raw::sync::lock;

/// How many of each kind are remembered, unless allocations are being debugged.
const RECENT: usize = 256;

/// Pieces of shared blocks come and go far more often, and must not push out the others.
#[derive(Default)]
pub(super) struct History([VecDeque<Record>; 2]);

impl History {
    #[inline]
    pub fn add(&mut self, record: Record, is_piece: bool, keep_all: bool) {
        let freed = &mut self.0[usize::from(is_piece)];
        if freed.len() == RECENT && !keep_all {
            freed.pop_back();
        }
        freed.push_front(record);
    }
}

impl Memory {
    /// Whether a new allocation may lie where an earlier one did.
    pub fn has_freed_any(&self) -> bool {
        lock(&self.state).history.0.iter().any(|freed| !freed.is_empty())
    }

    /// The live allocations on each side of an address, and then the freed ones from the newest,
    /// each with whether it is freed.
    pub fn around(&self, address: u64) -> Vec<(Record, bool)> {
        let state = lock(&self.state);
        let all = state.blocks.pieces().chain(state.wholes.values()).map(|entry| entry.record);
        let below = all.clone().filter(|it| it.address < address).max_by_key(|it| it.address);
        let above = all.filter(|it| it.address >= address).min_by_key(|it| it.address);
        let live = below.into_iter().chain(above).map(|record| (record, false));
        live.chain(state.history.0.iter().flatten().map(|&record| (record, true))).collect()
    }
}
