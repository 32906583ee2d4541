//! Remembers freed allocations, so that a fault can name the one that it hit.

use std::collections::VecDeque;

use super::entry::Placement;

/// How many of each kind are remembered, unless allocations are being debugged.
const RECENT: usize = 256;

/// Pieces of shared blocks come and go far more often, and must not push out the others.
#[derive(Default)]
pub(super) struct History([VecDeque<Placement>; 2]);

impl History {
    #[inline]
    pub fn add(&mut self, placement: Placement, is_piece: bool, keep_all: bool) {
        let freed = &mut self.0[usize::from(is_piece)];
        if freed.len() == RECENT && !keep_all {
            freed.pop_back();
        }
        freed.push_front(placement);
    }

    /// The newest of each kind comes first.
    pub fn freed(&self) -> impl Iterator<Item = &Placement> {
        self.0.iter().flatten()
    }
}
