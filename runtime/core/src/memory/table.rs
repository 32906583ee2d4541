//! One arena's table of allocations. It makes no driver call, so it can be kept under a lock.

use std::collections::BTreeMap;

use super::blocks::{Blocks, Remains};
use super::entry::{Placement, TableEntry};
use super::history::History;
use super::spares::Spares;
use super::turns::Turns;

#[derive(Default)]
pub struct Table {
    pub(super) blocks: Blocks,
    /// The allocations that are not pieces of blocks.
    pub(super) wholes: BTreeMap<u64, TableEntry>,
    pub(super) spares: Spares,
    pub(super) history: History,
    pub(super) turns: Turns,
}

impl Table {
    pub fn add_whole(&mut self, entry: TableEntry) -> &mut TableEntry {
        self.wholes.entry(entry.placement.address).insert_entry(entry).into_mut()
    }

    /// The allocation that holds `address`.
    #[inline(always)]
    pub fn get(&mut self, address: u64) -> Option<&mut TableEntry> {
        let entry = match self.blocks.get(address) {
            Some(piece) => piece,
            None => last_before(&mut self.wholes, address)?,
        };
        entry.placement.covers(address, 1).then_some(entry)
    }

    #[inline(always)]
    pub(super) fn remove_piece(
        &mut self,
        address: u64,
        agree: impl FnOnce(&TableEntry) -> bool,
    ) -> Option<Remains> {
        // There are no pieces while allocations are debugged, so the history stays short.
        let note = |entry: &TableEntry| self.history.add(entry.placement, true, false);
        self.blocks.remove(address, |entry| agree(entry).then_some(entry).map(note).is_some())
    }

    /// The allocation that a client was given this address for.
    pub(super) fn held_by_address(&mut self, address: u64) -> Option<&mut TableEntry> {
        self.get(address)
            .filter(|entry| entry.held_by_address && entry.placement.address == address)
    }

    pub(super) fn has_freed_any(&self) -> bool {
        self.history.freed().next().is_some()
    }

    /// The live allocations on each side of an address, and then the freed ones from the newest,
    /// each with whether it is freed.
    pub fn around(&self, address: u64) -> Vec<(Placement, bool)> {
        let all = self.blocks.pieces().chain(self.wholes.values()).map(|entry| entry.placement);
        let below = all.clone().filter(|it| it.address < address).max_by_key(|it| it.address);
        let above = all.filter(|it| it.address >= address).min_by_key(|it| it.address);
        let live = below.into_iter().chain(above).map(|placement| (placement, false));
        live.chain(self.history.freed().map(|&placement| (placement, true))).collect()
    }
}

#[inline(never)]
fn last_before(wholes: &mut BTreeMap<u64, TableEntry>, address: u64) -> Option<&mut TableEntry> {
    Some(wholes.range_mut(..=address).next_back()?.1)
}
